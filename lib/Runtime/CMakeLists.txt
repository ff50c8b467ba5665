add_library(FPQRuntime STATIC Failure.cpp Memory.cpp Parallel.cpp)
target_link_libraries(FPQRuntime PUBLIC Threads::Threads)
