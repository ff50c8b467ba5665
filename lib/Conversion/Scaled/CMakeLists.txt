add_fpq_library(FPQScaledConversion
  ExportScalingExtF.cpp
  ImportScalingExtF.cpp
  ImportTosa.cpp
  NarrowTensors.cpp
  LINK_LIBS FPQCodegen
)
