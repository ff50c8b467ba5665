add_fpq_library(FPQTransforms
  ConstantView.cpp
  Contraction.cpp
  Lookups.cpp
  Quantize.cpp
  RaiseContractions.cpp
  Sizes.cpp
  SplitTensors.cpp
  Weight.cpp

  LINK_LIBS FPQDialect
)
