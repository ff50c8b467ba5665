add_fpq_library(FPQExecution
  Array.cpp
  Executable.cpp
  Jit.cpp
  NpyHeader.cpp
  OutputFile.cpp

  LINK_LIBS FPQPipelines
)
