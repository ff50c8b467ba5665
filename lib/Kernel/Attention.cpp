//===- Attention.cpp - What targets do alike with attention ---------------===//

#include "fpq/Kernel/Attention.h"

#include "fpq/Builder/Sizes.h"
#include "fpq/Builder/StoredTensor.h"

using namespace mlir;
using namespace mlir::fpq;

AttentionShape AttentionShape::get(ImplicitLocOpBuilder &builder,
                                   AttentionOp op) {
  assertSharedSizes(builder, op);
  AttentionShape shape;
  shape.leading =
      toIndices(builder, getLogicalSizes(builder, op.getLoc(), op.getQuery()));
  shape.leading.pop_back();
  shape.tokens = shape.leading.pop_back_val();
  Expr heads = shape.leading.pop_back_val();
  shape.keyHeads = emitSize(builder, op.getKey(), -3);
  shape.keys = emitSize(builder, op.getKey(), -2);
  shape.group = heads / max(shape.keyHeads, 1);
  emitAssert(isEqual(shape.group * shape.keyHeads, heads),
             "the key heads of an attention do not divide its query heads",
             "{} and {}", {shape.keyHeads, heads});
  if (op.getCausalOffset()) {
    // Past this, a query sees what it would at the limit.
    constexpr int64_t kLimit = 4 * Scheme::kMaxElements;
    Expr offset(builder, op.getCausalOffset());
    offset = offset.make<arith::MinSIOp>(offset, offset.like(kLimit));
    shape.offset = offset.make<arith::MaxSIOp>(offset, offset.like(-kLimit));
  }
  shape.window = op.getWindow();
  return shape;
}

Expr AttentionShape::countMatrices() const {
  return emitProduct(keyHeads.getBuilder(),
                     llvm::map_to_vector(leading, toSize)) *
         keyHeads;
}

IndexRange AttentionShape::getVisibleKeys(IndexRange range) const {
  return {window ? clampSigned(range.begin + offset - (*window - 1), keys)
                 : keys.like(0),
          offset ? clampSigned(range.end + offset, keys) : keys};
}

IndexRange AttentionShape::getCommonKeys(IndexRange range) const {
  return getVisibleKeys({range.end - 1, range.begin + 1});
}

IndexRange AttentionShape::getSeeingTokens(Expr key) const {
  return {offset ? clampSigned(key - offset, tokens) : key.like(0),
          window ? clampSigned(key - offset + *window, tokens) : tokens};
}

Expr fpq::emitScoreScale(ImplicitLocOpBuilder &builder, AttentionOp op) {
  if (op.getScale())
    return {builder, op.getScale()};
  Expr depth = max(emitSize(builder, op.getQuery(), -1), 1)
                   .toInt(64)
                   .to(builder.getF64Type());
  return (1 / depth.make<math::SqrtOp>(depth)).toF32();
}

Expr fpq::emitSoftCap(AttentionOp op, Expr scores) {
  if (!op.getSoftCap())
    return scores;
  float cap = op.getSoftCap()->convertToFloat();
  return scores.make<math::TanhOp>(scores * (1 / cap)) * cap;
}

Expr fpq::emitSoftmaxShift(Expr maximum) {
  return select(isEqual(maximum, kMinusInfinity), 0, maximum);
}

Expr fpq::emitSoftmaxDivisor(AttentionOp op, Expr sum) {
  return op.getNanIfAllMasked() ? sum : select(isEqual(sum, 0), 1, sum);
}

namespace {
/// The loops are the leading dimensions, the key heads, the group, the tokens,
/// and then up to two that each step names.
class PlainAttention {
public:
  PlainAttention(ImplicitLocOpBuilder &builder, AttentionOp op)
      : builder(builder), op(op), f32(builder.getF32Type()),
        shape(AttentionShape::get(builder, op)),
        headLoop(static_cast<int64_t>(shape.leading.size())),
        rowLoops(headLoop + 3) {
    rowSizes = llvm::map_to_vector(shape.leading, toSize);
    rowSizes.append(
        {toSize(shape.keyHeads), toSize(shape.group), toSize(shape.tokens)});
  }

  Value emit() {
    Value scores = adjustScores(multiply(splitHeads(op.getQuery(), headLoop),
                                         op.getKey(), shape.keys,
                                         /*isTransposed=*/true));
    Value sinks = getSinks();
    Value maxima = emitReduce(builder, atSameIndex(scores), byRow(sinks),
                              [](ArrayRef<Expr> x) {
                                return x[0].make<arith::MaximumFOp>(x[0], x[1]);
                              });
    Value weights = exponentiate(scores, maxima);
    Value sums = emitReduce(builder, atSameIndex(weights),
                            byRow(exponentiate(sinks, maxima)),
                            [](ArrayRef<Expr> x) { return x[1] + x[0]; });
    Value mixed =
        multiply(weights, op.getValue(), emitSize(builder, op.getValue(), -1),
                 /*isTransposed=*/false);
    Type type = op.getType().getElementType();
    Value result =
        emitMap(builder, getSizes(mixed), type,
                {atSameIndex(mixed), byRow(sums)}, [&](ArrayRef<Expr> x) {
                  return (x[0] / emitSoftmaxDivisor(op, x[1])).to(type);
                });
    return tensor::CollapseShapeOp::create(builder, result,
                                           getHeadGroups(rowLoops, headLoop));
  }

private:
  SmallVector<OpFoldResult> getSizes(Value tensor) {
    return tensor::getMixedSizes(builder, op.getLoc(), tensor);
  }

  IndexedTensor byRow(Value tensor) const {
    return atLeadingIndices(tensor, rowLoops + 1);
  }

  /// Returns how a tensor of `rank` splits its `dim` in two.
  static SmallVector<ReassociationIndices> getHeadGroups(int64_t rank,
                                                         int64_t dim) {
    auto groups = llvm::map_to_vector(llvm::seq(rank), [&](int64_t each) {
      return ReassociationIndices{each <= dim ? each : each + 1};
    });
    groups[dim].push_back(dim + 1);
    return SmallVector<ReassociationIndices>(groups);
  }

  /// Returns `tensor` in f32, with its `dim` of query heads as the key heads
  /// and their groups.
  Value splitHeads(Value tensor, int64_t dim) {
    SmallVector<OpFoldResult> sizes = getSizes(tensor);
    auto groups = getHeadGroups(static_cast<int64_t>(sizes.size()), dim);
    bool isBroadcast = isOneInteger(sizes[dim]);
    sizes.insert(sizes.begin() + dim, sizes[dim]);
    if (!isBroadcast)
      llvm::copy(ArrayRef(rowSizes).slice(headLoop, 2), sizes.begin() + dim);
    auto type = RankedTensorType::get(decomposeMixedValues(sizes).first, f32);
    Value joined = builder.createOrFold<tensor::CastOp>(
        tensor::CollapseShapeOp::inferCollapsedType(type, groups),
        emitConvert(builder, tensor, f32));
    return tensor::ExpandShapeOp::create(builder, type, joined, groups, sizes);
  }

  /// Indexes `tensor` by the loops from `first` on, and broadcasts its static
  /// sizes of 1.
  IndexedTensor broadcast(Value tensor, int64_t first, int64_t loops) {
    SmallVector<AffineExpr> indices;
    for (auto [dim, size] : llvm::enumerate(getLogicalType(tensor).getShape()))
      indices.push_back(size == 1 ? builder.getAffineConstantExpr(0)
                                  : builder.getAffineDimExpr(first + dim));
    return {tensor, AffineMap::get(loops, 0, indices, builder.getContext())};
  }

  /// Multiplies each group's `rows` by its head's `matrix`.
  Value multiply(Value rows, Value matrix, Expr columns, bool isTransposed) {
    auto all = AffineMap::getMultiDimIdentityMap(rowLoops + 2, op.getContext());
    auto indices = llvm::to_vector(llvm::seq<unsigned>(headLoop + 1));
    indices.push_back(isTransposed ? rowLoops : rowLoops + 1);
    indices.push_back(isTransposed ? rowLoops + 1 : rowLoops);
    SmallVector<OpFoldResult> sizes = rowSizes;
    sizes.push_back(toSize(columns));
    return emitReduce(
        builder,
        {{rows, all.dropResult(rowLoops)},
         {emitDequantize(builder, matrix, f32), all.getSubMap(indices)}},
        {emitZeros(builder, sizes, f32), all.dropResult(rowLoops + 1)},
        [](ArrayRef<Expr> x) { return x[2] + x[0] * x[1]; });
  }

  /// Scales, caps and masks the products of queries and keys.
  Value adjustScores(Value products) {
    Expr scale = emitScoreScale(builder, op);
    SmallVector<IndexedTensor> inputs = {atSameIndex(products)};
    if (op.getMask())
      inputs.push_back(
          broadcast(splitHeads(op.getMask(), headLoop), 0, rowLoops + 1));
    return emitMap(builder, getSizes(products), f32, inputs,
                   [&](ArrayRef<Expr> x) {
                     Expr score = emitSoftCap(op, x[0] * scale);
                     if (op.getMask())
                       score = score + x[1];
                     if (!shape.offset)
                       return score;
                     Exprs indices = emitLoopIndices(builder, rowLoops + 1);
                     Expr key = indices.back(), token = indices.end()[-2];
                     IndexRange seen = shape.getVisibleKeys({token, token + 1});
                     return select((seen.begin <= key) & (key < seen.end),
                                   score, kMinusInfinity);
                   });
  }

  /// Returns each row's sink. One of minus infinity has no weight.
  Value getSinks() {
    SmallVector<IndexedTensor> inputs;
    if (op.getSinks())
      inputs.push_back(
          broadcast(splitHeads(op.getSinks(), 0), headLoop, rowLoops));
    return emitMap(builder, rowSizes, f32, inputs, [&](ArrayRef<Expr> x) {
      return x.empty() ? Expr::getConstant(builder, f32, kMinusInfinity) : x[0];
    });
  }

  Value exponentiate(Value scores, Value maxima) {
    return emitMap(builder, getSizes(scores), f32,
                   {atSameIndex(scores),
                    atLeadingIndices(maxima, getLogicalType(scores).getRank())},
                   [](ArrayRef<Expr> x) {
                     return x[0].make<math::ExpOp>(x[0] -
                                                   emitSoftmaxShift(x[1]));
                   });
  }

  ImplicitLocOpBuilder &builder;
  AttentionOp op;
  Type f32;
  AttentionShape shape;
  int64_t headLoop, rowLoops;
  SmallVector<OpFoldResult> rowSizes;
};
} // namespace

Value fpq::emitPlainAttention(ImplicitLocOpBuilder &builder, AttentionOp op) {
  return PlainAttention(builder, op).emit();
}
