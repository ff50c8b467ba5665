add_fpq_library(FPQTransforms
  ConstantView.cpp
  Contraction.cpp
  Globals.cpp
  Lookups.cpp
  Quantize.cpp
  RaiseContractions.cpp
  Sizes.cpp
  SplitTensors.cpp
  Tiling.cpp
  Weight.cpp

  LINK_LIBS FPQDialect
)
