add_custom_target(check-fpq
  COMMAND ${LLVM_TOOLS_BINARY_DIR}/lit -sv ${CMAKE_CURRENT_SOURCE_DIR}
          -Dbuild=${PROJECT_BINARY_DIR} -Dllvm=${LLVM_TOOLS_BINARY_DIR}
          -Dmlir_version=${LLVM_VERSION_MAJOR}
  DEPENDS fpq-compile fpq-opt fpq-run fpq-runtime-test fpq-tables FPQPlugin FPQReference
  USES_TERMINAL)

add_executable(fpq-runtime-test Runtime/runtime-test.cpp)
target_link_libraries(fpq-runtime-test PRIVATE FPQRuntime)

add_fpq_library(FPQFuzzer Fuzz/Fuzzer.cpp LINK_LIBS FPQExecution)
if(FPQ_SANITIZE MATCHES fuzzer-no-link)
  add_executable(fpq-fuzz $<TARGET_OBJECTS:FPQFuzzer>)
  target_link_libraries(fpq-fuzz PRIVATE FPQExecution -fsanitize=fuzzer)
endif()
