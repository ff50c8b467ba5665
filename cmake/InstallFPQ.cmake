# FPQ::Compiler is all of the C++ API, and FPQ::C the shared library for C.
add_library(FPQCompiler INTERFACE)
target_link_libraries(FPQCompiler INTERFACE FPQExecution FPQTargetIREE)
target_compile_features(FPQCompiler INTERFACE cxx_std_17)
set_target_properties(FPQCompiler PROPERTIES EXPORT_NAME Compiler)
set_target_properties(FPQ PROPERTIES EXPORT_NAME C)
set_target_properties(FPQRuntime PROPERTIES EXPORT_NAME Runtime)

get_property(libraries GLOBAL PROPERTY FPQ_LIBRARIES)
install(
  TARGETS fpq-compile fpq-opt fpq-run FPQCompiler FPQFormat FPQPlugin FPQRuntime ${libraries}
  EXPORT FPQTargets
  # fpq-compile finds the runtime here.
  ARCHIVE DESTINATION lib
  LIBRARY DESTINATION lib
  INCLUDES DESTINATION include ${MLIR_INCLUDE_DIRS})
install(DIRECTORY include ${PROJECT_BINARY_DIR}/include DESTINATION .
  FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td PATTERN CMakeFiles EXCLUDE)

include(CMakePackageConfigHelpers)
configure_file(cmake/FPQConfig.cmake.in package/FPQConfig.cmake @ONLY)
write_basic_package_version_file(package/FPQConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION lib/cmake/FPQ)
install(EXPORT FPQTargets NAMESPACE FPQ:: DESTINATION lib/cmake/FPQ)
