//===- PatchesOp.cpp - fpq.patches ----------------------------------------===//

#include "fpq/Dialect/FPQ.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fpq;

LogicalResult PatchesOp::verify() {
  RankedTensorType input = getInput().getType(), type = getType();
  if (input.getRank() < 2 || input.getRank() != type.getRank() ||
      input.getElementType() != type.getElementType()) // C1
    return emitOpError() << "expected one element type and one rank, of 2 or "
                            "more, but got "
                         << input << " and " << type;
  if (getSizes().size() != type.getNumDynamicDims()) // C2
    return emitOpError() << "expected " << type.getNumDynamicDims()
                         << " dynamic sizes, but got " << getSizes().size();

  constexpr int64_t kLargest = int64_t{1} << 31;
  for (auto [name, entries, least] :
       {std::tuple("window", getWindow(), 1),
        std::tuple("strides", getStrides(), 1),
        std::tuple("dilations", getDilations(), 1),
        std::tuple("padding", getPadding(), 0)})
    if (static_cast<int64_t>(entries.size()) != type.getRank() - 1 ||
        *llvm::min_element(entries) < least ||
        *llvm::max_element(entries) > kLargest) // C3
      return emitOpError() << "expected " << name << " to have "
                           << type.getRank() - 1 << " entries from " << least
                           << " to 2^31, but got [" << entries << "]";

  int64_t channels = input.getShape().back();
  uint64_t length = channels;
  for (uint64_t taps : getWindow())
    length = llvm::SaturatingMultiply(length, taps);
  if (ShapedType::isDynamic(channels) || type.getShape().back() < 0 ||
      length != static_cast<uint64_t>(type.getShape().back())) // C4
    return emitOpError() << "expected static channels, and rows of that many "
                            "for each tap, but got "
                         << input << " and " << type;
  return success();
}

SmallVector<OpFoldResult> PatchesOp::getMixedSizes() {
  return getMixedValues(getType().getShape(), getSizes(), getContext());
}

/// Asking for their size must not keep the patches from being fused away.
static LogicalResult resolvePatchesDim(tensor::DimOp op,
                                       PatternRewriter &rewriter) {
  auto patches = op.getSource().getDefiningOp<PatchesOp>();
  std::optional<int64_t> dim = op.getConstantIndex();
  if (!patches || !dim || *dim < 0 || *dim >= patches.getType().getRank())
    return rewriter.notifyMatchFailure(op, "not a known dimension of patches");
  rewriter.replaceOp(
      op, getValueOrCreateConstantIndexOp(rewriter, op.getLoc(),
                                          patches.getMixedSizes()[*dim]));
  return success();
}

void PatchesOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                            MLIRContext *) {
  patterns.add(resolvePatchesDim);
}
