add_fpq_library(FPQPipelines
  LaunchToCalls.cpp
  Pipelines.cpp
  Registration.cpp

  LINK_LIBS FPQCommonConversion FPQScaledConversion FPQToCPU FPQToLinalg FPQToNVVM
)
