add_fpq_library(FPQBuilder
  Codec.cpp
  Expr.cpp
  Memory.cpp
  NarrowTensors.cpp
  Patches.cpp
  Rounding.cpp
  ScalarOps.cpp
  ScaleTensors.cpp
  Scales.cpp
  Sizes.cpp
  Slices.cpp
  StoredTensor.cpp
  Tensors.cpp
  Windows.cpp
  LINK_LIBS FPQDialect
)
