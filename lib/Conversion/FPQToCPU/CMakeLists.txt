add_fpq_library(FPQToCPU
  CallRuntime.cpp
  FinalizeLLVM.cpp
  KeepLoopsScalar.cpp
  MatmulToKernels.cpp
  MoveBF16AsIntegers.cpp
  OutlineKernels.cpp
  PackWeights.cpp
  Processor.cpp
  QuantizeToKernels.cpp
  VectorizeKernels.cpp

  Kernel/Activations.cpp
  Kernel/BitVectors.cpp
  Kernel/ChunkKernel.cpp
  Kernel/DotEngines.cpp
  Kernel/ElementDecoders.cpp
  Kernel/InstructionSet.cpp
  Kernel/KernelPlan.cpp
  Kernel/MatmulKernel.cpp
  Kernel/RegisterTile.cpp
  Kernel/ScaleAppliers.cpp
  Kernel/Segments.cpp

  LINK_LIBS FPQCodegen
)
