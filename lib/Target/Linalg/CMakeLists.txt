add_fpq_library(FPQTargetLinalg
  ExportScalingExtF.cpp
  FPQToLinalg.cpp
  FittedScales.cpp
  Hadamard.cpp
  NestedScales.cpp
  Pack.cpp
  Quantize.cpp
  ScaleSearch.cpp
  SplitTensors.cpp
  Views.cpp
  LINK_LIBS FPQKernel
)
