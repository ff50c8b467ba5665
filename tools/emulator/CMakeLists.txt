# Stands in for the CUDA driver. It shares no code with fpq, and needs no LLVM.
add_library(PTXEmulator SHARED
  Arithmetic.cpp
  Block.cpp
  Control.cpp
  Driver.cpp
  Handoffs.cpp
  Memory.cpp
  Numbers.cpp
  Parser.cpp
  Streams.cpp
  TensorCores.cpp
  TensorMemory.cpp
  Transfers.cpp
)
set_target_properties(PTXEmulator PROPERTIES
  OUTPUT_NAME cuda
  SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulator)
target_precompile_headers(PTXEmulator PRIVATE
  <algorithm> <array> <cmath> <functional> <map> <memory> <optional> <string> <vector>)
