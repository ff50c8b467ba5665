//===- FPQToLinalg.cpp - The meaning of each op ---------------------------===//

#include "Lowerings.h"
#include "fpq/Builder/Patches.h"
#include "fpq/Builder/Sizes.h"
#include "fpq/Kernel/Attention.h"
#include "fpq/Kernel/Products.h"
#include "fpq/Target/Linalg/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_CONVERTFPQTOLINALGPASS
#include "fpq/Target/Linalg/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

static Value lowerToLinalg(ImplicitLocOpBuilder &builder, AttentionOp op) {
  return emitPlainAttention(builder, op);
}

static Value lowerToLinalg(ImplicitLocOpBuilder &builder, DequantizeOp op) {
  return emitDequantize(builder, op.getInput(), op.getType().getElementType());
}

static Value lowerToLinalg(ImplicitLocOpBuilder &builder, GatherOp op) {
  StoredTensor table(builder, op.getTable());
  SmallVector<OpFoldResult> sizes =
      getLogicalSizes(builder, op.getLoc(), op.getIndices());
  size_t rank = sizes.size();
  // IREE takes no tensor of `index`.
  Value rows = emitMap(
      builder, sizes, builder.getI64Type(), atSameIndex(op.getIndices()),
      [&](ArrayRef<Expr> x) {
        Expr row = emitIndexCast(x[0]);
        Expr count = Expr::getIndex(builder, table.getSizes().front());
        emitAssert(row < count, "an index of fpq.gather is no row of its table",
                   "{} of {}", {row, count});
        return row.toInt(64);
      });

  llvm::append_range(sizes, table.getSizes().drop_front());
  Type type = op.getType().getElementType();
  return emitGenerate(builder, sizes, type, [&](const Exprs &indices) {
    Expr row = indices.back().make<tensor::ExtractOp>(
        rows, llvm::to_vector_of<Value>(ArrayRef(indices).take_front(rank)));
    Exprs source = {row.toIndex()};
    llvm::append_range(source, ArrayRef(indices).drop_front(rank));
    return table.readValue(source).to(type);
  });
}

static Value lowerToLinalg(ImplicitLocOpBuilder &builder, PatchesOp op) {
  SmallVector<OpFoldResult> sizes = op.getMixedSizes();
  assertValidShape(builder, toIndices(builder, sizes), "fpq.patches");
  Exprs inputSizes =
      toIndices(builder, getLogicalSizes(builder, op.getLoc(), op.getInput()));
  Expr channels = max(inputSizes.back(), 1);
  Type type = op.getType().getElementType();
  return emitGenerate(builder, sizes, type, [&](Exprs position) {
    Expr column = position.pop_back_val();
    Exprs indices = locateTap(op, position, column / channels);
    indices.push_back(column % channels);
    return emitIf(
        isInside(indices, inputSizes),
        [&] { return Exprs{emitExtract(op.getInput(), indices)}; },
        [&] { return Exprs{Expr::getConstant(builder, type, 0)}; })[0];
  });
}

static Value lowerToLinalg(ImplicitLocOpBuilder &builder, MatmulOp op) {
  assertSharedSizes(builder, op);
  int64_t rank = op.getType().getRank();
  AffineMap map = AffineMap::getMultiDimIdentityMap(rank + 1, op.getContext())
                      .dropResult(rank - 2)
                      .getMinorSubMap(getLogicalType(op.getRhs()).getRank());
  IndexedTensor weights{
      emitDequantize(builder, op.getRhs(), builder.getF32Type()), map};
  return emitSumOfProducts(builder, op, weights,
                           [](ArrayRef<Expr> x) { return x[0]; });
}

static Value lowerToLinalg(ImplicitLocOpBuilder &builder, GroupedMatmulOp op) {
  assertSharedSizes(builder, op);
  return emitPlainProduct(builder, op);
}

namespace {
struct ConvertFPQToLinalgPass
    : fpq::impl::ConvertFPQToLinalgPassBase<ConvertFPQToLinalgPass> {
  void runOnOperation() override {
    convert<AttentionOp, DequantizeOp, GatherOp, GroupedMatmulOp, HadamardOp,
            InsertSliceOp, MatmulOp, PackOp, PatchesOp, QuantizeOp, ReshapeOp,
            SliceOp>();
  }

  template <typename... Ops>
  void convert() {
    SmallVector<Operation *> ops;
    getOperation()->walk([&](Operation *op) {
      if (isa<Ops...>(op))
        ops.push_back(op);
    });
    // Users go first, so that they can see through their operands' ops.
    for (Operation *op : llvm::reverse(ops)) {
      ImplicitLocOpBuilder builder(op->getLoc(), op);
      Value result = op->getResult(0);
      if (!result.use_empty()) {
        Value lowered = llvm::TypeSwitch<Operation *, Value>(op).Case<Ops...>(
            [&](auto op) { return lowerToLinalg(builder, op); });
        // The lowered type may have other static sizes than the op's.
        if (lowered.getType() != result.getType())
          lowered = tensor::CastOp::create(builder, result.getType(), lowered);
        result.replaceAllUsesWith(lowered);
      }
      op->erase();
    }
  }
};
} // namespace
