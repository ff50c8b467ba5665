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
  VectorizeKernels.cpp

  Kernel/Activations.cpp
  Kernel/DotEngines.cpp
  Kernel/ElementDecoders.cpp
  Kernel/InstructionSet.cpp
  Kernel/KernelPlan.cpp
  Kernel/MatmulKernel.cpp
  Kernel/RegisterTile.cpp
  Kernel/ScaleAppliers.cpp

  LINK_LIBS FPQCodegen
)
