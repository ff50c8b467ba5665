add_fpq_library(FPQDialect
  AttentionOp.cpp
  Bufferization.cpp
  Bytecode.cpp
  Constants.cpp
  FPQDialect.cpp
  FPQOps.cpp
  FPQPlan.cpp
  FPQTypes.cpp
  Folders.cpp
  PatchesOp.cpp
  ProductOps.cpp
  Syntax.cpp
  ViewOps.cpp
  LINK_LIBS FPQFormat
)
