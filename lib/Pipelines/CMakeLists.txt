add_fpq_library(FPQPipelines
  Pipelines.cpp
  Registration.cpp
  LINK_LIBS FPQFrontend FPQTargetCPU FPQTargetIREE FPQTargetLinalg FPQTargetNVVM
)
