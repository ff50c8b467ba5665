add_fpq_library(FPQKernel
  Epilogue.cpp
  Groups.cpp
  KernelFunction.cpp
  Products.cpp
  LINK_LIBS FPQBuilder
)
