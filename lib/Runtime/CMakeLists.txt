add_library(FPQRuntime STATIC
  Casts.cpp
  Failure.cpp
  Features.cpp
  Ledger.cpp
  Library.cpp
  Memory.cpp
  Parallel.cpp
  Processors.cpp
  GPU/Allocation.cpp
  GPU/Context.cpp
  GPU/Driver.cpp
  GPU/Gpu.cpp
)
target_link_libraries(FPQRuntime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
