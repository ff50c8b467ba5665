//===- AttentionOp.cpp - fpq.attention ------------------------------------===//

#include "fpq/Dialect/FPQ.h"

using namespace mlir;
using namespace mlir::fpq;

SmallVector<SharedSize> AttentionOp::getSharedSizes() {
  int64_t last = getType().getRank() - 1, token = last - 1, head = last - 2;
  Value query = getQuery(), key = getKey(), value = getValue();
  SmallVector<SharedSize> sizes = {{"D", query, last, key, last},
                                   {"S", key, token, value, token},
                                   {"Hkv", key, head, value, head},
                                   {"Dv", value, last, getResult(), last}};
  for (int64_t dim : llvm::seq(last)) {
    StringRef name = dim == token ? "T" : dim == head ? "H" : "leading size";
    if (dim < head)
      sizes.append(
          {{name, query, dim, key, dim}, {name, query, dim, value, dim}});
    if (getMask() && getMask().getType().getDimSize(dim) != 1)
      sizes.push_back({name, query, dim, getMask(), dim});
    sizes.push_back({name, query, dim, getResult(), dim});
  }
  if (getMask())
    sizes.push_back({"S", key, token, getMask(), last});
  if (getSinks())
    sizes.push_back({"H", query, head, getSinks(), 0});
  return sizes;
}

LogicalResult AttentionOp::verify() {
  int64_t rank = getType().getRank();
  for (Value operand : {Value(getQuery()), getKey(), getValue()})
    if (int64_t own = getLogicalType(operand).getRank();
        own != rank || rank < 3) // C1
      return emitOpError() << "expected the query, key, value and result to "
                              "have the same rank, of 3 or more, but got "
                           << own << " and " << rank;
  if (getMask() && getMask().getType().getRank() != rank) // C2
    return emitOpError() << "expected a mask of rank " << rank << ", but got "
                         << getMask().getType();
  if (getSinks() && getSinks().getType().getRank() != 1) // C2
    return emitOpError() << "expected sinks of rank 1, but got "
                         << getSinks().getType();
  if (failed(verifySharedSizes(*this, getSharedSizes()))) // C3
    return failure();

  int64_t heads = getQuery().getType().getDimSize(rank - 3);
  int64_t keyHeads = getLogicalType(getKey()).getDimSize(rank - 3);
  if (heads > 0 && ShapedType::isStatic(keyHeads) &&
      (keyHeads == 0 || heads % keyHeads != 0)) // C4
    return emitOpError() << "expected the key heads to divide the query heads, "
                            "but got "
                         << keyHeads << " and " << heads;
  if (getWindow() && !getCausalOffset()) // C5
    return emitOpError("has a window, but no causal offset");
  if (getWindow() && *getWindow() - 1 >= Scheme::kMaxElements) // C5
    return emitOpError() << "expected a window of 1 to 2^48, but got "
                         << getWindowAttr().getInt();
  if (std::optional<APFloat> cap = getSoftCap();
      cap && (!cap->isNormal() || cap->isNegative())) // C6
    return emitOpError() << "expected a positive, finite soft cap, but got "
                         << getSoftCapAttr();
  return success();
}

LogicalResult
AttentionOp::reifyResultShapes(OpBuilder &builder,
                               ReifiedRankedShapedTypeDims &shapes) {
  SmallVector<OpFoldResult> &sizes = shapes.emplace_back();
  for (auto [dim, size] : llvm::enumerate(getType().getShape())) {
    bool isLast = static_cast<int64_t>(dim) == getType().getRank() - 1;
    sizes.push_back(ShapedType::isStatic(size)
                        ? builder.getIndexAttr(size)
                        : getLogicalSize(builder, getLoc(),
                                         isLast ? getValue() : getQuery(),
                                         static_cast<int64_t>(dim)));
  }
  return success();
}

LogicalResult fpq::readQuantizedOperands(AttentionOp op,
                                         RewriterBase &rewriter) {
  bool changed = false;
  for (OpOperand *operand : {&op.getKeyMutable(), &op.getValueMutable()}) {
    DequantizeOp source = getExactDequantize(operand->get());
    if (!source || source.getInput().getType().getPacking())
      continue;
    rewriter.modifyOpInPlace(op, [&] { operand->set(source.getInput()); });
    changed = true;
  }
  return changed ? success()
                 : rewriter.notifyMatchFailure(
                       op, "no operand is an f32 dequantize");
}

LogicalResult AttentionOp::canonicalize(AttentionOp op,
                                        PatternRewriter &rewriter) {
  return readQuantizedOperands(op, rewriter);
}
