add_fpq_library(FPQTargetIREE
  Cpu.cpp
  Cuda.cpp
  IREE.cpp
  Workarounds.cpp
  Workgroups.cpp
  LINK_LIBS FPQTargetCPU FPQTargetNVVM
)
