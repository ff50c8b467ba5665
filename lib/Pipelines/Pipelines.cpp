//===- Pipelines.cpp - The named pipelines --------------------------------===//

#include "fpq/Pipelines/Pipelines.h"

#include "fpq/Frontend/Passes.h"
#include "fpq/Kernel/Passes.h"
#include "fpq/Target/CPU/Passes.h"
#include "fpq/Target/Host/Passes.h"
#include "fpq/Target/IREE/IREE.h"
#include "fpq/Target/Linalg/Passes.h"
#include "fpq/Target/NVVM/Passes.h"
#include "fpq/Transforms/Passes.h"

#include "mlir/Conversion/Passes.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::fpq;

static void addImport(OpPassManager &pm) {
  pm.addPass(createConvertTosaToFPQPass());
  pm.addPass(createConvertScalingExtFToFPQPass());
}

void fpq::buildImportScaledPipeline(OpPassManager &pm) {
  pm.addPass(createExposeWeightsPass());
  addImport(pm);
  pm.addPass(createRaiseContractionsPass({/*onlyQuantized=*/true}));
  addCleanup(pm);
}

static void addLinalgLowering(OpPassManager &pm, bool keepAssertions = false) {
  pm.addPass(createConvertFPQToLinalgPass());
  pm.addPass(createSplitTensorsPass({keepAssertions}));
}

void fpq::buildLowerToLinalgPipeline(OpPassManager &pm, bool scalingExtF,
                                     StringRef bitcast) {
  if (scalingExtF)
    pm.addPass(createConvertFPQToScalingExtFPass({bitcast.str()}));
  addLinalgLowering(pm);
  addCleanup(pm);
}

static void addTarget(OpPassManager &pm, const TargetOptions &target) {
  pm.addPass(createSetProcessorPass({target.cpu, target.triple}));
  if (target.backend->isOnDevice)
    pm.addPass(createSetChipPass({target.chip}));
}

void fpq::buildFindProductsPipeline(OpPassManager &pm,
                                    const TargetOptions &target) {
  addTarget(pm, target);
  pm.addPass(createImportAttentionPass());
  pm.addPass(createExposeWeightsPass());
  addImport(pm);
  pm.addPass(createRaiseAttentionPass());
  pm.addPass(createRaiseContractionsPass());
  addCleanup(pm);
}

void fpq::buildPackWeightsPipeline(OpPassManager &pm,
                                   const TargetOptions &target) {
  addTarget(pm, target);
  pm.addPass(createPackWeightsPass());
}

static void addKernels(OpPassManager &pm, const TargetOptions &target,
                       bool fuses) {
  if (fuses)
    addCleanup(pm);
  if (fuses && target.backend->isOnDevice)
    pm.addPass(createCastActivationsPass());
  pm.addPass(createPlanPass({target.schedule, target.splits}));
  pm.addPass(createPackWeightsPass());
  if (fuses) {
    // What follows a matmul becomes one op, which its epilogue can fuse.
    addDecomposition(pm);
    addFusion(pm);
  }
  pm.addPass(createConvertMatmulToKernelsPass({fuses}));
  if (fuses)
    addCleanup(pm);
  pm.addPass(createConvertQuantizeToKernelsPass());
}

void fpq::buildLowerToLaunchesPipeline(OpPassManager &pm,
                                       const TargetOptions &target,
                                       bool fuses) {
  addTarget(pm, target);
  pm.addPass(createConvertAttentionToKernelsPass());
  addKernels(pm, target, fuses);
  addLinalgLowering(pm);
  if (fuses)
    addCleanup(pm);
}

void fpq::buildLowerForIREEPipeline(OpPassManager &pm,
                                    const TargetOptions &target) {
  const Backend &backend = *target.backend;
  pm.addPass(createLegalizePass());
  pm.addPass(createConvertElementwisePass({/*onlyUnsafe=*/true}));
  pm.addPass(createGuardDivisionsPass());
  bool compilesLinalg = compilesLinalgForIREE(target);
  if (compilesLinalg)
    buildFindProductsPipeline(pm, target);
  if (backend.hasKernels)
    buildLowerToLaunchesPipeline(pm, target, /*fuses=*/true);
  else
    buildLowerToLinalgPipeline(pm, /*scalingExtF=*/backend.isOnDevice,
                               "flow.tensor.bitcast");
  pm.addPass(createConvertElementwisePass());
  if (compilesLinalg) {
    pm.addPass(createDecomposePass());
    addFusion(pm);
  }
}

void fpq::buildLowerToLLVMPipeline(OpPassManager &pm,
                                   const TargetOptions &target) {
  addTarget(pm, target);
  pm.addPass(createImportAttentionPass());
  pm.addPass(createExposeWeightsPass());
  pm.addPass(createSymbolDCEPass());
  pm.addPass(createLegalizePass());
  pm.addPass(createUpdateArgumentsPass());
  pm.addPass(createGuardBuffersPass());
  pm.addPass(createConvertElementwisePass({/*onlyUnsafe=*/true}));
  pm.addPass(createGuardDivisionsPass());
  addImport(pm);
  if (target.backend->hasKernels) {
    pm.addPass(createRaiseAttentionPass());
    pm.addPass(createConvertAttentionToKernelsPass());
    pm.addPass(createRaiseContractionsPass());
    pm.addPass(createSinkTransposesPass());
    addKernels(pm, target, /*fuses=*/true);
  }
  addLinalgLowering(pm, /*keepAssertions=*/true);
  // Upstream's deallocation takes no loop of branches.
  pm.addPass(createLiftControlFlowToSCFPass());
  addCleanup(pm);
  addDecomposition(pm);
  if (target.backend->hasKernels)
    addFusion(pm);
  if (target.backend->hasKernels && !target.backend->isOnDevice)
    pm.addPass(createMergeMatmulLaunchesPass());
  addBufferization(pm);
  target.backend->addLoops(pm);
  if (target.profiles)
    pm.addPass(createProfileLaunchesPass());
  if (target.backend->isOnDevice)
    target.backend->addDeviceCode(pm);
  addConversionToLLVM(pm);
}
