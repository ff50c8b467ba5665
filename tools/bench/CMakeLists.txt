add_library(FPQBench MODULE Ceilings.cpp Matmuls.cpp)
# It shares a process, and so one copy of the compiler, with the Python package.
target_link_libraries(FPQBench PRIVATE FPQ)
target_precompile_headers(FPQBench REUSE_FROM FPQHeaders)
