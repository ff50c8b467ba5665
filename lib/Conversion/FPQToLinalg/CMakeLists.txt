add_fpq_library(FPQToLinalg
  FPQToLinalg.cpp
  Hadamard.cpp
  NestedScales.cpp
  Pack.cpp
  Products.cpp
  Quantize.cpp
  ScaleSearch.cpp
  Views.cpp
  LINK_LIBS FPQCodegen
)
