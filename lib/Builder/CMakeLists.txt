add_fpq_library(FPQBuilder
  Codec.cpp
  Expr.cpp
  Memory.cpp
  NarrowTensors.cpp
  Rounding.cpp
  ScalarOps.cpp
  ScaleTensors.cpp
  Scales.cpp
  Sizes.cpp
  Slices.cpp
  StoredTensor.cpp
  Tensors.cpp
  LINK_LIBS FPQDialect
)
