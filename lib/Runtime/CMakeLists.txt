add_library(FPQRuntime STATIC Casts.cpp Failure.cpp Memory.cpp Parallel.cpp)
target_link_libraries(FPQRuntime PUBLIC Threads::Threads)
