add_fpq_library(FPQToCPU
  CallRuntime.cpp
  ConvertCopies.cpp
  Deallocate.cpp
  Decompose.cpp
  ExpandViews.cpp
  FinalizeLLVM.cpp
  FuseElementwise.cpp
  GuardBuffers.cpp
  MatmulToKernels.cpp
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
  Kernel/Epilogue.cpp
  Kernel/InstructionSet.cpp
  Kernel/KernelPlan.cpp
  Kernel/MatmulKernel.cpp
  Kernel/RegisterTile.cpp
  Kernel/ScaleAppliers.cpp
  Kernel/Segments.cpp

  LINK_LIBS FPQCodegen
)
