add_fpq_library(FPQPipelines
  Pipelines.cpp

  LINK_LIBS FPQToCPU FPQToLinalg
)
