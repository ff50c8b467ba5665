add_library(FPQFormat STATIC
  BitPlanes.cpp
  Codebooks.cpp
  Dequantize.cpp
  Element.cpp
  FitScales.cpp
  Floats.cpp
  Hadamard.cpp
  Layout.cpp
  LowRank.cpp
  NarrowScaleSearch.cpp
  PackedLayout.cpp
  Packer.cpp
  Panels.cpp
  Quantize.cpp
  Rounding.cpp
  Rows.cpp
  ScaleReader.cpp
  ScaleRule.cpp
  Scheme.cpp
)
add_dependencies(FPQFormat FPQIncGen)
target_link_libraries(FPQFormat PUBLIC FPQRuntime ${FPQ_LLVM})
