//===- Pipelines.cpp - The named pipelines --------------------------------===//

#include "fpq/Pipelines/Pipelines.h"

#include "fpq/Conversion/Common/Passes.h"
#include "fpq/Conversion/FPQToCPU/Passes.h"
#include "fpq/Conversion/FPQToLinalg/Passes.h"
#include "fpq/Conversion/FPQToNVVM/Chip.h"
#include "fpq/Conversion/FPQToNVVM/Passes.h"
#include "fpq/Conversion/Scaled/Passes.h"
#include "fpq/Dialect/IR/FPQ.h"
#include "fpq/Dialect/Transforms/Passes.h"

#include "mlir/Conversion/Passes.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::fpq;

/// On unrolled kernels, simplifying regions takes as long as all the patterns.
static void addCanonicalizer(OpPassManager &pm) {
  pm.addPass(createCanonicalizerPass(
      GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled)));
}

static void addCleanup(OpPassManager &pm) {
  addCanonicalizer(pm);
  pm.addPass(createCSEPass());
}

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

static void addDecomposition(OpPassManager &pm) {
  pm.addPass(createConvertElementwisePass());
  pm.addPass(createDecomposePass());
}

static void addFusion(OpPassManager &pm) {
  pm.addPass(createLinalgGeneralizeNamedOpsPass());
  pm.addPass(createFoldUnitDimsPass());
  addCanonicalizer(pm);
  pm.addPass(createFuseElementwisePass());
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

static void addBufferization(OpPassManager &pm) {
  bufferization::OneShotBufferizePassOptions options;
  options.allowReturnAllocsFromLoops = true;
  options.bufferizeFunctionBoundaries = true;
  options.functionBoundaryTypeConversion =
      bufferization::LayoutMapOption::IdentityLayoutMap;
  pm.addPass(createVerifyBufferizablePass());
  pm.addPass(createSplitEmptyTensorsPass());
  pm.addPass(bufferization::createOneShotBufferizePass(options));
  pm.addPass(createSeparateResultsPass());
  pm.addPass(createDropUpdatedResultsPass());
  addCleanup(pm);
  pm.addPass(createConvertCopiesPass());
}

static void addDeallocation(OpPassManager &pm) {
  pm.addPass(createSymbolDCEPass());
  pm.addPass(createDeallocatePass());
  addCanonicalizer(pm);
  pm.addPass(bufferization::createBufferDeallocationSimplificationPass());
  pm.addPass(bufferization::createLowerDeallocationsPass());
  addCleanup(pm);
  pm.addNestedPass<func::FuncOp>(
      bufferization::createOptimizeAllocationLivenessPass());
  pm.addPass(createConvertBufferizationToMemRefPass());
  // A function that returns what it does not own now copies it.
  pm.addPass(createConvertCopiesPass());
}

/// Most processors have no bf16 arithmetic, and LLVM would call a library.
static void addNarrowFloatEmulation(OpPassManager &pm) {
  pm.addPass(math::createMathExtendToSupportedTypes());
  pm.addPass(createKeepRoundingsPass());
  arith::ArithEmulateUnsupportedFloatsOptions emulation;
  emulation.sourceTypeStrs = {"bf16"};
  pm.addPass(arith::createArithEmulateUnsupportedFloats(emulation));
  pm.addPass(createKeepRoundingsPass());
  arith::ArithExpandOpsPassOptions expansion;
  expansion.includeBf16 = true;
  pm.addPass(arith::createArithExpandOpsPass(expansion));
}

static void addLoopsAndAddresses(OpPassManager &pm) {
  pm.addPass(createConvertLinalgToLoopsPass());
  pm.addPass(createConvertVectorToSCFPass(
      VectorTransferToSCFOptions().enableFullUnroll()));
  pm.addPass(memref::createFoldMemRefAliasOpsPass());
  pm.addPass(createExpandViewsPass());
  pm.addPass(createLowerAffinePass());
}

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

static void addConversionToLLVM(OpPassManager &pm) {
  addNarrowFloatEmulation(pm);
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createCallRuntimePass());

  ConvertVectorToLLVMPassOptions vectors;
  vectors.reassociateFPReductions = true;
  pm.addPass(createConvertVectorToLLVMPass(vectors));
  pm.addPass(createConvertMathToFuncs());
  pm.addPass(createConvertMathToLLVMPass());
  pm.addPass(createConvertMathToLibmPass());
  FinalizeMemRefToLLVMConversionPassOptions memrefs;
  memrefs.useGenericFunctions = true;
  pm.addPass(createFinalizeMemRefToLLVMConversionPass(memrefs));
  pm.addPass(createConvertToLLVMPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
  pm.addPass(createMoveBF16AsIntegersPass());
  pm.addPass(createFinalizeLLVMPass());
}

static void addHostLoops(OpPassManager &pm, bool optimize) {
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

static void addDeviceLoops(OpPassManager &pm) {
  pm.addPass(createMoveBuffersToDevicePass());
  pm.addPass(createOutlineDeviceKernelsPass());
  addCanonicalizer(pm);
  addDeallocation(pm);
  pm.addPass(createOutlineDeviceKernelsPass());
  addLoopsAndAddresses(pm);
  addConversionToNVVM(pm, /*flatParameters=*/false);
}

void fpq::buildLowerKernelsPipeline(OpPassManager &pm) {
  addCleanup(pm);
  pm.addNestedPass<func::FuncOp>(createVectorizeKernelsPass());
  addLoopsAndAddresses(pm);
  addConversionToLLVM(pm);
}

void fpq::buildLowerDeviceKernelsPipeline(OpPassManager &pm) {
  addCleanup(pm);
  addConversionToNVVM(pm, /*flatParameters=*/true);
  pm.addPass(createReconcileUnrealizedCastsPass());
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
    addHostLoops(pm, !target.reference);
  else
    addDeviceLoops(pm);
  addConversionToLLVM(pm);
}

llvm::Error Target::select(StringRef name) {
  reference = name == "reference";
  chip = reference || name == "cpu" ? "" : name;
  if (reference || name == "cpu")
    return llvm::Error::success();
  if (!name.starts_with("sm"))
    return llvm::createStringError(
        "unknown target '" + name +
        "'; expected cpu, reference, or a chip such as sm_90a");
  return Chip::get(name).takeError();
}
