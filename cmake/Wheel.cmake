# In the wheel, libFPQ.so holds what fpq uses of LLVM, and the tools' mains. It
# hides all else, so that other packages' copies of LLVM never meet it.
file(GLOB archives
  ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a ${LLVM_LIBRARY_DIR}/libPolly*.a)
target_link_libraries(FPQ PRIVATE FPQTargetIREE ${archives} -l:libz.a -l:libzstd.a)
file(CONFIGURE OUTPUT exports.map CONTENT
  "FPQ { global: fpq*; mlir*; _Z*fpq_*_main*; local: *; };")
target_link_options(FPQ PRIVATE
  -fuse-ld=lld LINKER:--gc-sections,-Bsymbolic,-z,defs,--version-script=${PROJECT_BINARY_DIR}/exports.map)

foreach(tool fpq-compile fpq-opt fpq-run)
  string(MAKE_C_IDENTIFIER ${tool}_main main)
  set(source ${PROJECT_SOURCE_DIR}/tools/${tool}/${tool}.cpp)
  add_library(${main} OBJECT ${source})
  target_compile_definitions(${main} PRIVATE main=${main})
  add_dependencies(${main} FPQIncGen)
  target_link_libraries(FPQ PRIVATE ${main})

  file(CONFIGURE OUTPUT ${tool}.cpp CONTENT
    "int ${main}(int, char **);\nint main(int argc, char **argv) { return ${main}(argc, argv); }\n")
  add_executable(${tool} ${PROJECT_BINARY_DIR}/${tool}.cpp)
  target_link_libraries(${tool} PRIVATE FPQ)
  set_target_properties(${tool} PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  install(TARGETS ${tool} DESTINATION fpq/bin)
endforeach()

set_target_properties(FPQPython PROPERTIES INSTALL_RPATH $ORIGIN/lib)
install(TARGETS FPQPython DESTINATION fpq)
install(TARGETS FPQ FPQRuntime DESTINATION fpq/lib)
