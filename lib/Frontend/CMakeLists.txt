add_fpq_library(FPQFrontend
  Candidates.cpp
  ConstantView.cpp
  Contraction.cpp
  Encodings.cpp
  Globals.cpp
  ImportScalingExtF.cpp
  ImportTosa.cpp
  Instrument.cpp
  Lookups.cpp
  Quantize.cpp
  RaiseContractions.cpp
  RecipeFile.cpp
  Weight.cpp
  LINK_LIBS FPQBuilder FPQSupport
)
