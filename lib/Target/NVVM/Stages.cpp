//===- Stages.cpp - From buffers to a GPU's kernels -----------------------===//

#include "fpq/Kernel/Passes.h"
#include "fpq/Target/NVVM/Passes.h"
#include "fpq/Transforms/Passes.h"

#include "mlir/Conversion/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::fpq;

/// The kernels go first, since they keep bf16 and take no library.
static void addConversionToNVVM(OpPassManager &pm, bool flatParameters) {
  pm.addPass(createCallDeviceRuntimePass({flatParameters}));
  OpPassManager &kernels = pm.nest<gpu::GPUModuleOp>();
  kernels.addPass(createExpandDeviceMathPass());
  kernels.addPass(createCSEPass());

  kernels.addPass(createSCFToControlFlowPass());
  kernels.addPass(createLowerDeviceAssertionsPass());
  kernels.addPass(createConvertVectorToLLVMPass());
  kernels.addPass(createConvertToLLVMPass());
  kernels.addPass(createConvertNVVMToLLVMPass());
}

void fpq::addDeviceLoops(OpPassManager &pm) {
  pm.addPass(createMoveBuffersToDevicePass());
  pm.addPass(createFuseChainsPass());
  pm.addPass(createOutlineKernelsPass());
  addCanonicalizer(pm);
  pm.addPass(createSinkScalarsPass());
  addDeallocation(pm);
  pm.addPass(createOutlineKernelsPass());
  // This takes in the partial sums of a token's matmuls.
  pm.addPass(createPlanBuffersPass({/*maxBytes=*/int64_t{16} << 20}));
  addLoopsAndAddresses(pm);
}

void fpq::addDeviceCode(OpPassManager &pm) {
  addConversionToNVVM(pm, /*flatParameters=*/false);
}

void fpq::buildLowerDeviceKernelsPipeline(OpPassManager &pm) {
  addCleanup(pm);
  addConversionToNVVM(pm, /*flatParameters=*/true);
  pm.addPass(createReconcileUnrealizedCastsPass());
}
