//===- Stages.cpp - From buffers to a CPU's loops -------------------------===//

#include "fpq/Target/CPU/Passes.h"
#include "fpq/Target/Host/Passes.h"
#include "fpq/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

void fpq::addCPULoops(OpPassManager &pm, bool optimize) {
  if (optimize) {
    pm.addPass(createOutlineKernelsPass());
    addCanonicalizer(pm);
  }
  addDeallocation(pm);
  if (optimize)
    pm.addNestedPass<func::FuncOp>(createVectorizeKernelsPass());
  addLoopsAndAddresses(pm);
  if (!optimize)
    pm.addPass(createKeepLoopsScalarPass());
}

void fpq::buildLowerKernelsPipeline(OpPassManager &pm) {
  addCleanup(pm);
  pm.addNestedPass<func::FuncOp>(createVectorizeKernelsPass());
  addLoopsAndAddresses(pm);
  addConversionToLLVM(pm);
}
