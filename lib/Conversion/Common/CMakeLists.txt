add_fpq_library(FPQCommonConversion
  ConvertCopies.cpp
  Deallocate.cpp
  Decompose.cpp
  ExpandViews.cpp
  FuseElementwise.cpp
  GuardBuffers.cpp
  KeepRoundings.cpp
  SplitEmptyTensors.cpp
  UpdateArguments.cpp
  LINK_LIBS FPQCodegen
)
