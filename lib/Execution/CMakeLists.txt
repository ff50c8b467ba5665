add_fpq_library(FPQExecution
  AheadOfTime.cpp
  Array.cpp
  DeviceCode.cpp
  Executable.cpp
  Jit.cpp
  ModuleFile.cpp
  NpyHeader.cpp
  OutputFile.cpp
  Translation.cpp
  LINK_LIBS FPQPipelines
)
