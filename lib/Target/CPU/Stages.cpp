//===- Stages.cpp - From buffers to a CPU's loops -------------------------===//

#include "fpq/Kernel/Passes.h"
#include "fpq/Target/CPU/Passes.h"
#include "fpq/Target/Host/Passes.h"
#include "fpq/Transforms/Passes.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;

void fpq::addCPULoops(OpPassManager &pm) {
  pm.addPass(createOutlineKernelsPass());
  addCanonicalizer(pm);
  addDeallocation(pm);
  pm.addPass(createPlanBuffersPass());
  pm.addNestedPass<func::FuncOp>(createVectorizeKernelsPass());
  addLoopsAndAddresses(pm);
}

void fpq::addScalarLoops(OpPassManager &pm) {
  addDeallocation(pm);
  addLoopsAndAddresses(pm);
  pm.addPass(createKeepLoopsScalarPass());
}

void fpq::buildLowerKernelsPipeline(OpPassManager &pm) {
  addCleanup(pm);
  pm.addNestedPass<func::FuncOp>(createVectorizeKernelsPass());
  addLoopsAndAddresses(pm);
  addConversionToLLVM(pm);
}
