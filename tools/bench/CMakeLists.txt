add_library(FPQBench MODULE Ceilings.cpp Matmuls.cpp)
target_link_libraries(FPQBench PRIVATE FPQExecution)
target_precompile_headers(FPQBench REUSE_FROM FPQHeaders)
