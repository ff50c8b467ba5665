cmake_minimum_required(VERSION 3.20)
if(SKBUILD)
  include(cmake/WheelToolchain.cmake)
endif()
project(fpq VERSION 0.2.0 LANGUAGES C CXX) # LLVM's CMake package needs C.

option(FPQ_PYTHON "Build the Python package, which needs nanobind" OFF)
set(FPQ_SANITIZE "" CACHE STRING "Values of -fsanitize, such as address,undefined")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(FPQ_SANITIZE)
  add_compile_options(-fsanitize=${FPQ_SANITIZE} -fno-sanitize-recover=all -gline-tables-only)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
  add_link_options(-fsanitize=${FPQ_SANITIZE})
endif()

if(NOT SKBUILD)
  set(FPQ_LLVM LLVM)
  set(FPQ_MLIR MLIR LLVM)
  # libMLIR is off the loader's path.
  set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
endif()

find_package(Threads REQUIRED)
find_package(MLIR REQUIRED CONFIG
  HINTS /usr/lib/llvm-22/lib/cmake/mlir /usr/lib/llvm-23/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR MATCHES "^2[23]$")
  message(FATAL_ERROR "fpq needs MLIR 22 or 23, but found ${LLVM_PACKAGE_VERSION}")
endif()
list(APPEND CMAKE_MODULE_PATH
  ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR} ${PROJECT_SOURCE_DIR}/cmake)
include(TableGen)
include(AddLLVM)
include(AddMLIR)
include(AddFPQ)

include_directories(include)
include_directories(SYSTEM
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/include)
# The host codec must round after every operation, as generated code does.
add_compile_options(-Wall -Wextra -Wno-unused-parameter -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # These are set off by LLVM's containers, by references into the storage of a
  # temporary MLIR type, and by fpq's hints for Clang.
  add_compile_options(
    -Wno-maybe-uninitialized -Wno-dangling-reference -Wno-unknown-pragmas)
endif()

add_subdirectory(include/fpq)
add_subdirectory(lib)
if(FPQ_PYTHON OR SKBUILD)
  add_subdirectory(python)
endif()
if(SKBUILD)
  include(Wheel)
  return()
endif()
add_subdirectory(tools)
include(InstallFPQ)
add_subdirectory(docs)
add_subdirectory(test)
