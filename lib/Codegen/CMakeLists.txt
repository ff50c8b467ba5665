add_fpq_library(FPQCodegen
  Codec.cpp
  Epilogue.cpp
  Expr.cpp
  Groups.cpp
  KernelFunction.cpp
  Memory.cpp
  Products.cpp
  Rounding.cpp
  RuntimeCaller.cpp
  ScalarOps.cpp
  Scales.cpp
  ScaleTensors.cpp
  StoredTensor.cpp
  Tensors.cpp

  LINK_LIBS FPQTransforms
)
