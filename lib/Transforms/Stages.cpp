//===- Stages.cpp - Sequences of passes that all targets run --------------===//

#include "fpq/Transforms/Passes.h"

#include "mlir/Conversion/Passes.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

/// On unrolled kernels, simplifying regions takes as long as all the patterns.
void fpq::addCanonicalizer(OpPassManager &pm) {
  pm.addPass(createCanonicalizerPass(
      GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled)));
}

void fpq::addCleanup(OpPassManager &pm) {
  addCanonicalizer(pm);
  pm.addPass(createCSEPass());
}

void fpq::addDecomposition(OpPassManager &pm) {
  pm.addPass(createConvertElementwisePass());
  pm.addPass(createDecomposePass());
}

void fpq::addFusion(OpPassManager &pm) {
  pm.addPass(createLinalgGeneralizeNamedOpsPass());
  pm.addPass(createFoldUnitDimsPass());
  addCanonicalizer(pm);
  pm.addPass(createFuseElementwisePass());
  addCleanup(pm);
}

void fpq::addBufferization(OpPassManager &pm) {
  bufferization::OneShotBufferizePassOptions options;
  options.allowReturnAllocsFromLoops = true;
  options.bufferizeFunctionBoundaries = true;
  options.functionBoundaryTypeConversion =
      bufferization::LayoutMapOption::IdentityLayoutMap;
  pm.addPass(createVerifyBufferizablePass());
  pm.addPass(createSplitEmptyTensorsPass());
  pm.addPass(bufferization::createOneShotBufferizePass(options));
  pm.addPass(createCopyStridedViewsPass());
  pm.addPass(createSeparateResultsPass());
  pm.addPass(createDropUpdatedResultsPass());
  addCleanup(pm);
  pm.addPass(createConvertCopiesPass());
}

void fpq::addDeallocation(OpPassManager &pm) {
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

void fpq::addLoopsAndAddresses(OpPassManager &pm) {
  pm.addPass(createConvertLinalgToLoopsPass());
  pm.addPass(createConvertVectorToSCFPass(
      VectorTransferToSCFOptions().enableFullUnroll()));
  pm.addPass(memref::createFoldMemRefAliasOpsPass());
  pm.addPass(createExpandViewsPass());
  pm.addPass(createLowerAffinePass());
}
