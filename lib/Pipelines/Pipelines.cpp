//===- Pipelines.cpp - The named pipelines --------------------------------===//

#include "fpq/Pipelines/Pipelines.h"

#include "fpq/Frontend/Passes.h"
#include "fpq/Target/CPU/Passes.h"
#include "fpq/Target/Host/Passes.h"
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

static void addTarget(OpPassManager &pm, const Target &target) {
  pm.addPass(createSetProcessorPass({target.cpu, target.triple}));
  if (!target.chip.empty())
    pm.addPass(createSetChipPass({target.chip}));
}

static void addKernels(OpPassManager &pm, const Target &target, bool fuses) {
  bool onHost = target.chip.empty();
  if (fuses)
    addCleanup(pm);
  pm.addPass(onHost ? createPackWeightsPass() : createPackDeviceWeightsPass());
  if (fuses) {
    // What follows a matmul becomes one op, which its epilogue can take in.
    addDecomposition(pm);
    addFusion(pm);
  }
  pm.addPass(onHost ? createConvertMatmulToKernelsPass({fuses})
                    : createConvertMatmulToDeviceKernelsPass(
                          {target.schedule, target.splits}));
  if (fuses)
    pm.addPass(createCSEPass());
  pm.addPass(onHost ? createConvertQuantizeToKernelsPass()
                    : createConvertQuantizeToDeviceKernelsPass());
}

void fpq::buildLowerToLaunchesPipeline(OpPassManager &pm, const Target &target,
                                       bool fuses) {
  addTarget(pm, target);
  addKernels(pm, target, fuses);
  addLinalgLowering(pm);
  if (fuses)
    addCleanup(pm);
}

void fpq::buildLowerForIREEPipeline(OpPassManager &pm, const Target &target) {
  if (target.reference || target.isAmd())
    buildLowerToLinalgPipeline(pm, target.isAmd(), "flow.tensor.bitcast");
  else
    buildLowerToLaunchesPipeline(pm, target, /*fuses=*/true);
}

void fpq::buildLowerToLLVMPipeline(OpPassManager &pm, const Target &target) {
  addTarget(pm, target);
  pm.addPass(createSymbolDCEPass());
  pm.addPass(createLegalizePass());
  pm.addPass(createUpdateArgumentsPass());
  pm.addPass(createGuardBuffersPass());
  pm.addPass(createConvertElementwisePass({/*onlyUnsafe=*/true}));
  pm.addPass(createGuardDivisionsPass());
  addImport(pm);
  if (!target.reference) {
    pm.addPass(createRaiseContractionsPass());
    addKernels(pm, target, /*fuses=*/true);
  }
  addLinalgLowering(pm, /*keepAssertions=*/true);
  // Upstream's deallocation takes no loop of branches.
  pm.addPass(createLiftControlFlowToSCFPass());
  addCleanup(pm);
  addDecomposition(pm);
  if (!target.reference)
    addFusion(pm);
  addBufferization(pm);
  if (target.chip.empty())
    addCPULoops(pm, !target.reference);
  else
    addDeviceLoops(pm);
  addConversionToLLVM(pm);
}
