add_fpq_library(FPQKernel
  Attention.cpp
  AttentionLaunch.cpp
  Epilogue.cpp
  FusedOp.cpp
  KernelFunction.cpp
  Launches.cpp
  PackWeights.cpp
  Plan.cpp
  Products.cpp
  Profile.cpp
  StridedView.cpp
  Target.cpp
  TunedPlans.cpp
  LINK_LIBS FPQBuilder FPQSupport
)
target_compile_definitions(FPQKernel PRIVATE FPQ_VERSION="${PROJECT_VERSION}")
