add_fpq_library(FPQ SHARED
  Codec.cpp
  Devices.cpp
  Dialect.cpp
  Executable.cpp
  Layers.cpp
  Packing.cpp
  Support.cpp
  Types.cpp
)
# libMLIR lacks MLIR's own C API, which a C program needs beside fpq's.
target_link_libraries(FPQ PRIVATE
  FPQExecution -Wl,--whole-archive $<TARGET_FILE:MLIRCAPIIR> -Wl,--no-whole-archive)
