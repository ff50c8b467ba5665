add_fpq_library(FPQCodegen
  Codec.cpp
  Expr.cpp
  Groups.cpp
  Memory.cpp
  Rounding.cpp
  Scales.cpp
  StoredTensor.cpp
  Tensors.cpp

  LINK_LIBS FPQTransforms
)
