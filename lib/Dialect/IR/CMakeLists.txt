add_fpq_library(FPQDialect
  Bufferization.cpp
  Bytecode.cpp
  Constants.cpp
  FPQDialect.cpp
  FPQOps.cpp
  FPQTypes.cpp
  Folders.cpp
  Syntax.cpp

  LINK_LIBS FPQFormat
)
