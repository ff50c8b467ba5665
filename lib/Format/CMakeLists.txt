add_library(FPQFormat STATIC
  Codec.cpp
  Element.cpp
  Layout.cpp
  Packer.cpp
  ScaleRule.cpp
  Scheme.cpp
)
target_link_libraries(FPQFormat PUBLIC FPQRuntime LLVM)
