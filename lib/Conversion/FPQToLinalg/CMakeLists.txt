add_fpq_library(FPQToLinalg
  FPQToLinalg.cpp
  Pack.cpp
  Quantize.cpp

  LINK_LIBS FPQCodegen
)
