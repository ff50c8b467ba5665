//===- RaiseContractions.cpp - Float matmuls to fpq -----------------------===//

#include "Candidates.h"
#include "Globals.h"
#include "IntegerProducts.h"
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
  std::optional<WeightedContraction> match =
      llvm::expectedToOptional(WeightedContraction::match(op));
  if (!match)
    return success();
  const Contraction &contraction = match->contraction;
  std::optional<ConstantView> &constant = match->constant;
  IRRewriter rewriter(op);
  if (Value stack = match->selectGatheredExperts()) {
    match->replace(rewriter, stack, bypassDequantize);
    return success();
  }
  Value weight;
  if (constant && !isIntegerContraction(op) && isPrequantized(*constant))
    weight =
        llvm::expectedToOptional(encoder.import(*constant)).value_or(nullptr);
  bool isQuantized = weight || llvm::any_of(op.getDpsInputs(), findDequantize);
  bool hasFewRows = ShapedType::isStatic(contraction.getM()) &&
                    contraction.getM() <= kMaxRowsLeftInLinalg;
  if (!isQuantized && (contraction.getN() == 1 || (hasFewRows && !constant)))
    return success();
  if (isIntegerContraction(op)) {
    llvm::consumeError(raiseIntegerProduct(rewriter, *match));
    return success();
  }
  if (!isQuantized && onlyQuantized)
    return success();

  // A weight that cannot be had now is one that is given at run time.
  if (constant && !weight && errorToBool(loadFloats(*constant))) {
    if (match->selectedDims || hasFewRows)
      return success();
    match->contraction = cantFail(Contraction::match(
        op, op.getDpsInputOperand(
                op->getOperand(1) == contraction.getWeight() ? 1 : 0)));
    constant.reset();
  }
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  if (!constant)
    weight = bypassDequantize(contraction.arrangeWeight(builder));
  else if (std::optional<Element> element =
               getElementOf(constant->getNarrowestType());
           !weight)
    weight = encoder.encode(*constant, Scheme::getBare(*element));
  if (!weight)
    return failure();
  match->replace(rewriter, weight, bypassDequantize);
  return success();
}

/// Looks rows up in a table's codes, which would otherwise all be decoded.
static void raiseLookup(Operation *op, WeightEncoder &encoder) {
  // Its table may be a lookup that has been replaced since.
  Selection lookup = *Selection::match(op);
  std::optional<ConstantView> table = ConstantView::trace(lookup.table);
  if (!table || table->getSelection() || !isPrequantized(*table) ||
      ShapedType::isDynamicShape(table->getShape()))
    return;
  IRRewriter rewriter(lookup.op);
  if (std::optional<Value> codes =
          llvm::expectedToOptional(encoder.import(*table)))
    replaceWithGather(rewriter, lookup, *codes);
}

namespace {
struct RaiseContractionsPass
    : fpq::impl::RaiseContractionsPassBase<RaiseContractionsPass> {
  using Base::Base;

  void runOnOperation() override {
    BlobReleaser blobs(getOperation());
    ResolvedGlobals globals(getOperation());
    WeightEncoder encoder;
    // A part of a weight is folded with it.
    for (const Candidate &candidate :
         findCandidates(getOperation(), /*runtimeWeights=*/true))
      if (candidate.kind != Candidate::Kind::Lookup &&
          !candidate.isWeightPart &&
          failed(raiseContraction(candidate.op, encoder, onlyQuantized)))
        return signalPassFailure();
    for (const Selection &lookup : findLookups(getOperation()))
      raiseLookup(lookup.op, encoder);
    blobs.releaseUnused();
  }
};
} // namespace
