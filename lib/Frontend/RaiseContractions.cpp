//===- RaiseContractions.cpp - Float matmuls to fpq -----------------------===//

#include "Globals.h"
#include "Weight.h"
#include "fpq/Frontend/Passes.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_RAISECONTRACTIONSPASS
#include "fpq/Frontend/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// Up to this many rows, packing a matrix at run time costs more than the
/// product.
static constexpr int64_t kMaxRowsLeftInLinalg = 4;

/// Returns the quantized tensor that `value` is the exact copy of, or else
/// `value`. Canonicalizing would first fold a small constant to floats.
static Value bypassDequantize(Value value) {
  DequantizeOp op = findDequantize(value);
  bool isCopy = op && op.getType() == value.getType() &&
                op.getType().getElementType().isF32() &&
                op.getType().getNumDynamicDims() <= 1 &&
                !op.getInput().getType().getPacking();
  return isCopy ? op.getInput() : value;
}

static LogicalResult raiseContraction(linalg::LinalgOp op,
                                      WeightEncoder &encoder,
                                      bool onlyQuantized) {
  bool isQuantized = llvm::any_of(op.getDpsInputs(), findDequantize);
  std::optional<WeightedContraction> match =
      llvm::expectedToOptional(WeightedContraction::match(op));
  if (!match)
    return success();
  auto &[contraction, constant] = *match;
  bool hasFewRows = ShapedType::isStatic(contraction.getM()) &&
                    contraction.getM() <= kMaxRowsLeftInLinalg;
  if (!isQuantized &&
      (onlyQuantized || contraction.getN() == 1 || (hasFewRows && !constant)))
    return success();

  IRRewriter rewriter(op);
  Value weight;
  if (constant) {
    std::optional<Element> element = getElementOf(constant->getNarrowestType());
    if (element)
      weight = encoder.encode(*constant, Scheme::getBare(*element));
  } else {
    weight = bypassDequantize(contraction.arrangeWeight(rewriter));
  }
  if (!weight)
    return failure();
  contraction.replace(rewriter,
                      bypassDequantize(contraction.arrangeActivation(rewriter)),
                      weight);
  return success();
}

namespace {
struct RaiseContractionsPass
    : fpq::impl::RaiseContractionsPassBase<RaiseContractionsPass> {
  using Base::Base;

  void runOnOperation() override {
    BlobReleaser blobs(getOperation());
    ResolvedGlobals globals(getOperation());
    WeightEncoder encoder;
    for (linalg::LinalgOp op : findContractions(getOperation()))
      if (failed(raiseContraction(op, encoder, onlyQuantized)))
        return signalPassFailure();
    blobs.releaseUnused();
  }
};
} // namespace
