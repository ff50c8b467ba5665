add_fpq_library(FPQSupport
  Array.cpp
  CheckpointFiles.cpp
  JSON.cpp
  Npy.cpp
  NpyHeader.cpp
  Remarks.cpp
  Safetensors.cpp
  Text.cpp
  ToolMain.cpp
  Tools.cpp
  Output/OutputFile.cpp
  Output/Outputs.cpp
  Output/PassFiles.cpp
  Output/Permissions.cpp
  LINK_LIBS FPQRuntime
)
target_compile_definitions(FPQSupport PRIVATE FPQ_VERSION="${PROJECT_VERSION}")
