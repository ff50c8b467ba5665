add_fpq_library(FPQTargetHost
  CallRuntime.cpp
  FinalizeLLVM.cpp
  MoveBF16AsIntegers.cpp
  Processor.cpp
  RuntimeCaller.cpp
  Stages.cpp
  Translation.cpp
  LINK_LIBS FPQTransforms
)
