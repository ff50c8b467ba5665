# Headers dominate the build, so the libraries that see MLIR share one
# precompiled header. clang-tidy reads it too.
add_library(FPQHeaders OBJECT ${CMAKE_CURRENT_LIST_DIR}/Precompiled.cpp)
target_precompile_headers(FPQHeaders PRIVATE ${CMAKE_CURRENT_LIST_DIR}/Precompiled.h)

# add_fpq_library(<name> [SHARED] <source>... [LINK_LIBS <library>...])
#
# Declares a library that builds on MLIR.
function(add_fpq_library name)
  cmake_parse_arguments(ARG "SHARED" "" "LINK_LIBS" ${ARGN})
  set(kind STATIC)
  if(ARG_SHARED)
    set(kind SHARED)
  endif()
  add_library(${name} ${kind} ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ${ARG_LINK_LIBS} ${FPQ_MLIR})
  target_precompile_headers(${name} REUSE_FROM FPQHeaders)
  add_dependencies(${name} FPQIncGen)
  set_property(GLOBAL APPEND PROPERTY FPQ_LIBRARIES ${name})
endfunction()
