//===- Pipelines.cpp - The named pipelines --------------------------------===//

#include "fpq/Pipelines/Pipelines.h"

#include "fpq/Conversion/FPQToCPU/Passes.h"
#include "fpq/Conversion/FPQToLinalg/Passes.h"
#include "fpq/Dialect/IR/FPQ.h"
#include "fpq/Dialect/Transforms/Passes.h"

#include "mlir/Conversion/Passes.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::fpq;

static void addCleanup(OpPassManager &pm) {
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createCSEPass());
}

void fpq::buildLowerToLinalgPipeline(OpPassManager &pm) {
  pm.addPass(createConvertFPQToLinalgPass());
  pm.addPass(createSplitTensorsPass());
  addCleanup(pm);
}

static void addDecomposition(OpPassManager &pm) {
  pm.addPass(createConvertElementwiseToLinalgPass());
  pm.addPass(createDecomposePass());
}

static void addFusion(OpPassManager &pm) {
  pm.addPass(createLinalgGeneralizeNamedOpsPass());
  pm.addPass(createLinalgFoldUnitExtentDimsPass());
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createFuseElementwisePass());
  addCleanup(pm);
}

static void addKernels(OpPassManager &pm) {
  pm.addPass(createRaiseContractionsPass());
  addCleanup(pm);
  pm.addPass(createPackWeightsPass());
  // What follows a matmul becomes one op, which its epilogue can take in.
  addDecomposition(pm);
  addFusion(pm);
  pm.addPass(createConvertMatmulToKernelsPass());
  pm.addPass(createCSEPass());
  pm.addPass(createConvertQuantizeToKernelsPass());
}

static void addBufferization(OpPassManager &pm) {
  bufferization::OneShotBufferizePassOptions options;
  options.allowReturnAllocsFromLoops = true;
  options.bufferizeFunctionBoundaries = true;
  options.functionBoundaryTypeConversion =
      bufferization::LayoutMapOption::IdentityLayoutMap;
  pm.addPass(bufferization::createOneShotBufferizePass(options));
  addCleanup(pm);
  pm.addPass(createConvertCopiesPass());
}

static void addDeallocation(OpPassManager &pm) {
  pm.addPass(createSymbolDCEPass());
  pm.addPass(createDeallocatePass());
  pm.addPass(createCanonicalizerPass());
  pm.addPass(bufferization::createBufferDeallocationSimplificationPass());
  pm.addPass(bufferization::createLowerDeallocationsPass());
  addCleanup(pm);
  pm.addNestedPass<func::FuncOp>(
      bufferization::createOptimizeAllocationLivenessPass());
  pm.addPass(createConvertBufferizationToMemRefPass());
}

/// Most processors have no bf16 arithmetic, and LLVM would call a library.
static void addNarrowFloatEmulation(OpPassManager &pm) {
  pm.addPass(math::createMathExtendToSupportedTypes());
  arith::ArithEmulateUnsupportedFloatsOptions emulation;
  emulation.sourceTypeStrs = {"bf16"};
  pm.addPass(arith::createArithEmulateUnsupportedFloats(emulation));
  arith::ArithExpandOpsPassOptions expansion;
  expansion.includeBf16 = true;
  pm.addPass(arith::createArithExpandOpsPass(expansion));
}

static void addConversionToLLVM(OpPassManager &pm) {
  pm.addPass(createConvertLinalgToLoopsPass());
  pm.addPass(createConvertVectorToSCFPass(
      VectorTransferToSCFOptions().enableFullUnroll()));
  pm.addPass(memref::createFoldMemRefAliasOpsPass());
  pm.addPass(createExpandViewsPass());
  pm.addPass(createLowerAffinePass());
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
  pm.addPass(createFinalizeLLVMPass());
}

void fpq::buildLowerToCPUPipeline(OpPassManager &pm,
                                  const LowerToCPUOptions &options) {
  bool optimize = !options.reference;
  pm.addPass(createSetProcessorPass({options.cpu, options.triple}));
  pm.addPass(createSymbolDCEPass());
  pm.addPass(createGuardBuffersPass());
  if (optimize)
    addKernels(pm);
  buildLowerToLinalgPipeline(pm);
  addDecomposition(pm);
  if (optimize)
    addFusion(pm);
  addBufferization(pm);
  if (optimize) {
    pm.addPass(createOutlineKernelsPass());
    pm.addPass(createCanonicalizerPass());
  }
  addDeallocation(pm);
  if (optimize)
    pm.addNestedPass<func::FuncOp>(createVectorizeKernelsPass());
  addConversionToLLVM(pm);
}

void fpq::registerPassesAndPipelines() {
  registerTransformsPasses();
  registerFPQToLinalgPasses();
  registerFPQToCPUPasses();
  PassPipelineRegistration<>("fpq-lower-to-linalg",
                             "Lowers fpq to upstream dialects on tensors",
                             buildLowerToLinalgPipeline);
  PassPipelineRegistration<LowerToCPUOptions>(
      "fpq-lower-to-cpu",
      "Lowers a whole module to the LLVM dialect, for a CPU",
      buildLowerToCPUPipeline);
}

void fpq::registerDialects(DialectRegistry &registry) {
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registry.insert<FPQDialect>();
  registerBufferizableOpInterfaceExternalModels(registry);
}
