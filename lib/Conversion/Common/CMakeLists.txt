add_fpq_library(FPQCommonConversion
  ConvertCopies.cpp
  ConvertElementwise.cpp
  Deallocate.cpp
  Decompose.cpp
  ExpandViews.cpp
  FoldUnitDims.cpp
  FuseElementwise.cpp
  GuardBuffers.cpp
  GuardDivisions.cpp
  GuardIndices.cpp
  KeepRoundings.cpp
  SeparateResults.cpp
  SplitEmptyTensors.cpp
  UpdateArguments.cpp
  VerifyBufferizable.cpp
  LINK_LIBS FPQCodegen
)
