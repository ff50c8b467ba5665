//===- ExportScalingExtF.cpp - fpq to arith.scaling_extf ------------------===//

#include "fpq/Builder/NarrowTensors.h"
#include "fpq/Builder/Sizes.h"
#include "fpq/Target/Linalg/Passes.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_CONVERTFPQTOSCALINGEXTFPASS
#include "fpq/Target/Linalg/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// Returns whether `value` is MX, in rows that are whole blocks.
static bool isMx(Value value) {
  auto type = dyn_cast<QuantizedTensorType>(value.getType());
  if (!type || type.getPacking() ||
      ShapedType::isDynamic(type.getShape().back()))
    return false;
  const Scheme &scheme = type.getScheme();
  return getMxScheme(getTypeOf(scheme.getElement(), value.getContext()),
                     scheme.getRowBlockSize()) == scheme &&
         type.getShape().back() % scheme.getRowBlockSize() == 0;
}

static Expr scale(Expr element, Expr scale) {
  return element.make<arith::ScalingExtFOp>(element.getBuilder().getF32Type(),
                                            Value(element), Value(scale),
                                            arith::FastMathFlagsAttr());
}

namespace {
struct ConvertFPQToScalingExtFPass
    : fpq::impl::ConvertFPQToScalingExtFPassBase<ConvertFPQToScalingExtFPass> {
  using Base::Base;

  void runOnOperation() override {
    getOperation()->walk([&](MatmulOp op) {
      ImplicitLocOpBuilder builder(op.getLoc(), op);
      if (isExported(op.getLhs()) && isExported(op.getRhs()) &&
          getSchemeOf(op.getLhs()).getBlock() ==
              getSchemeOf(op.getRhs()).getBlock())
        return IRRewriter(op).replaceOp(op, multiply(builder, op));
      for (OpOperand *operand : {&op.getLhsMutable(), &op.getRhsMutable()})
        if (isExported(operand->get()))
          operand->set(decode(builder, operand->get(), builder.getF32Type()));
    });
    getOperation()->walk([&](DequantizeOp op) {
      ImplicitLocOpBuilder builder(op.getLoc(), op);
      if (isExported(op.getInput()))
        IRRewriter(op).replaceOp(
            op, decode(builder, op.getInput(), op.getType().getElementType()));
    });
  }

  /// A bitcast leaves the elements packed, and IREE cannot load those that
  /// straddle bytes.
  bool isExported(Value value) {
    return isMx(value) &&
           (bitcast.empty() ||
            8 % getSchemeOf(value).getElement().getBitWidth() == 0);
  }

  /// Returns the elements as [..., block, k] and the scales as [..., block],
  /// where `map` reads the former.
  SmallVector<IndexedTensor> split(ImplicitLocOpBuilder &builder, Value value,
                                   AffineMap map) {
    Scheme scheme = getSchemeOf(value);
    ValueRange parts = DisassembleOp::create(builder, value).getParts();
    SmallVector<int64_t> blocks(getLogicalType(value).getRank());
    blocks.back() =
        scheme.getRowBlockSize() * scheme.getElement().getBitWidth() / 8;
    return {{emitNarrowFloats(
                 builder, emitSplitIntoBlocks(builder, parts[0], blocks),
                 getTypeOf(scheme.getElement(), &getContext()), bitcast),
             map},
            {emitNarrowFloats(builder, parts[1],
                              builder.getType<Float8E8M0FNUType>(), bitcast),
             map.dropResult(blocks.size())}};
  }

  Value decode(ImplicitLocOpBuilder &builder, Value value, Type type) {
    SmallVector<int64_t> blocks(getLogicalType(value).getRank());
    blocks.back() = getSchemeOf(value).getRowBlockSize();
    SmallVector<IndexedTensor> parts = split(
        builder, value, builder.getMultiDimIdentityMap(blocks.size() + 1));
    Value values = emitMap(
        builder, getLogicalSizes(builder, builder.getLoc(), parts[0].tensor),
        type, parts,
        [&](ArrayRef<Expr> x) { return scale(x[0], x[1]).to(type); });
    return emitJoinBlocks(builder, values, blocks);
  }

  /// The loops are [..., m, n, block, k].
  Value multiply(ImplicitLocOpBuilder &builder, MatmulOp op) {
    assertSharedSizes(builder, op);
    int64_t rank = op.getType().getRank();
    AffineMap loops = builder.getMultiDimIdentityMap(rank + 2);
    SmallVector<IndexedTensor> lhs =
        split(builder, op.getLhs(), loops.dropResult(rank - 1));
    SmallVector<IndexedTensor> rhs =
        split(builder, op.getRhs(),
              loops.dropResult(rank - 2).getMinorSubMap(
                  getLogicalType(op.getRhs()).getRank() + 1));
    Value sums =
        emitReduce(builder, {lhs[0], rhs[0], lhs[1], rhs[1]},
                   {emitConvert(builder, op.getInit(), builder.getF32Type()),
                    loops.getMajorSubMap(rank)},
                   [](ArrayRef<Expr> x) {
                     Expr left = scale(x[0], x[2]);
                     return x[4] + left * scale(x[1], x[3]);
                   });
    return emitConvert(builder, sums, op.getType().getElementType());
  }
};
} // namespace
