# What building the wheel takes, with one message for all that is missing.
set(llvm /usr/lib/llvm-22)
set(system /usr/include)
set(needs
  clang-22 ${llvm}/bin/clang++
  libmlir-22-dev ${llvm}/lib/cmake/mlir
  libpolly-22-dev ${llvm}/lib/libPolly.a
  libzstd-dev ${system}/zstd.h
  lld-22 ${llvm}/bin/ld.lld
  llvm-22-dev ${llvm}/lib/libLLVMCore.a
  mlir-22-tools ${llvm}/bin/mlir-tblgen
  zlib1g-dev ${system}/zlib.h)
set(missing "")
while(needs)
  list(POP_FRONT needs package path)
  if(NOT EXISTS ${path})
    string(APPEND missing " ${package}")
  endif()
endwhile()
if(DEFINED Python_INCLUDE_DIR AND NOT EXISTS ${Python_INCLUDE_DIR}/Python.h)
  string(APPEND missing " python3-dev")
endif()
if(missing)
  message(FATAL_ERROR "Building fpq needs more packages:\n  apt-get install${missing}\n")
endif()

set(CMAKE_C_COMPILER ${llvm}/bin/clang)
set(CMAKE_CXX_COMPILER ${llvm}/bin/clang++)
