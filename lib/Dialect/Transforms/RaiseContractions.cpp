//===- RaiseContractions.cpp - Float matmuls to fpq -----------------------===//

#include "fpq/Dialect/Transforms/Passes.h"

#include "Weight.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_RAISECONTRACTIONSPASS
#include "fpq/Dialect/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

static LogicalResult raiseContraction(linalg::LinalgOp op,
                                      WeightEncoder &encoder) {
  std::optional<WeightedContraction> match =
      llvm::expectedToOptional(WeightedContraction::match(op));
  if (!match)
    return success();
  auto &[contraction, constant] = *match;
  if (contraction.getN() == 1 || (contraction.getM() == 1 && !constant))
    return success();

  IRRewriter rewriter(op);
  Value weight;
  if (constant) {
    std::optional<Element> element = getElementOf(constant->getNarrowestType());
    if (element)
      weight = encoder.encode(*constant, Scheme::getBare(*element));
  } else {
    weight = contraction.arrangeWeight(rewriter);
  }
  if (!weight)
    return failure();
  contraction.replace(rewriter, contraction.arrangeActivation(rewriter),
                      weight);
  return success();
}

namespace {
struct RaiseContractionsPass
    : fpq::impl::RaiseContractionsPassBase<RaiseContractionsPass> {
  void runOnOperation() override {
    BlobReleaser blobs(getOperation());
    WeightEncoder encoder;
    for (linalg::LinalgOp op : findContractions(getOperation()))
      if (failed(raiseContraction(op, encoder)))
        return signalPassFailure();
    blobs.releaseUnused();
  }
};
} // namespace
