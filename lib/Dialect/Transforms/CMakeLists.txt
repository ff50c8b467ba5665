add_fpq_library(FPQTransforms
  Candidates.cpp
  ConstantView.cpp
  Contraction.cpp
  Encodings.cpp
  Globals.cpp
  Instrument.cpp
  Lookups.cpp
  Quantize.cpp
  RaiseContractions.cpp
  RecipeFile.cpp
  Sizes.cpp
  SplitTensors.cpp
  Tiling.cpp
  Weight.cpp

  LINK_LIBS FPQDialect
)
