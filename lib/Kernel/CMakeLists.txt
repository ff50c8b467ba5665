add_fpq_library(FPQKernel
  Epilogue.cpp
  KernelFunction.cpp
  Launches.cpp
  PackWeights.cpp
  Plan.cpp
  Products.cpp
  LINK_LIBS FPQBuilder
)
