cmake_minimum_required(VERSION 3.20)
project(host C CXX)

find_package(FPQ REQUIRED)

add_executable(host-opt host-opt.cpp)
target_link_libraries(host-opt PRIVATE FPQ::Compiler)

add_executable(c-api c-api.c)
target_link_libraries(c-api PRIVATE FPQ::C)

add_custom_target(check
  COMMAND ${LLVM_TOOLS_BINARY_DIR}/lit -sv ${PROJECT_SOURCE_DIR}/test
          -Dbuild=${PROJECT_BINARY_DIR} -Dllvm=${LLVM_TOOLS_BINARY_DIR}
  DEPENDS c-api host-opt)
