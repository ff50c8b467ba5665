add_fpq_library(FPQCodegen
  Codec.cpp
  Expr.cpp
  Memory.cpp
  StoredTensor.cpp
  Tensors.cpp

  LINK_LIBS FPQTransforms
)
