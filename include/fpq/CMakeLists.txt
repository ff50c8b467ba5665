# fpq_tablegen(<source> <output> <flag>...)
#
# Generates <output> beside the build tree's copy of the folder of <source>.
macro(fpq_tablegen source output)
  get_filename_component(folder ${source} DIRECTORY)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  set(LLVM_TARGET_DEFINITIONS ${source})
  mlir_tablegen(${folder}/${output} ${ARGN})
endmacro()

fpq_tablegen(Dialect/FPQDialect.td FPQDialect.h.inc -gen-dialect-decls)
fpq_tablegen(Dialect/FPQDialect.td FPQDialect.cpp.inc -gen-dialect-defs)
fpq_tablegen(Dialect/FPQTypes.td FPQTypes.h.inc -gen-typedef-decls -typedefs-dialect=fpq)
fpq_tablegen(Dialect/FPQTypes.td FPQTypes.cpp.inc -gen-typedef-defs -typedefs-dialect=fpq)
fpq_tablegen(Dialect/FPQInterfaces.td FPQInterfaces.h.inc -gen-op-interface-decls)
fpq_tablegen(Dialect/FPQInterfaces.td FPQInterfaces.cpp.inc -gen-op-interface-defs)
fpq_tablegen(Dialect/FPQOps.td FPQOps.h.inc -gen-op-decls)
fpq_tablegen(Dialect/FPQOps.td FPQOps.cpp.inc -gen-op-defs)
fpq_tablegen(Dialect/FPQOps.td Reference.md -gen-dialect-doc -dialect=fpq)

foreach(passes Frontend Transforms Target/Linalg Target/Host Target/CPU Target/NVVM)
  get_filename_component(group ${passes} NAME)
  fpq_tablegen(${passes}/Passes.td Passes.h.inc -gen-pass-decls -name ${group})
  fpq_tablegen(${passes}/Passes.td Reference.md -gen-pass-doc)
endforeach()

add_public_tablegen_target(FPQIncGen)
