add_fpq_library(FPQPipelines
  Pipelines.cpp

  LINK_LIBS FPQCommonConversion FPQToCPU FPQToLinalg FPQToNVVM
)
