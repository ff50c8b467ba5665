add_fpq_library(FPQFrontend
  Candidates.cpp
  ConstantView.cpp
  Contraction.cpp
  Globals.cpp
  ImportScalingExtF.cpp
  ImportTosa.cpp
  Instrument.cpp
  LayerNames.cpp
  Lookups.cpp
  Quantize.cpp
  RaiseContractions.cpp
  Recipe.cpp
  Weight.cpp
  LINK_LIBS FPQBuilder FPQSupport
)
