add_custom_target(check-fpq
  COMMAND ${LLVM_TOOLS_BINARY_DIR}/lit -sv ${CMAKE_CURRENT_SOURCE_DIR}
          -Dbuild=${PROJECT_BINARY_DIR} -Dllvm=${LLVM_TOOLS_BINARY_DIR}
  DEPENDS fpq-compile fpq-opt fpq-run fpq-tables FPQPlugin FPQReference
  USES_TERMINAL)

add_subdirectory(support/emulator)
