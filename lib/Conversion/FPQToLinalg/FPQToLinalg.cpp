//===- FPQToLinalg.cpp - The meaning of each op ---------------------------===//

#include "fpq/Conversion/FPQToLinalg/Passes.h"

#include "Lowerings.h"
#include "fpq/Codegen/StoredTensor.h"
#include "fpq/Codegen/Tensors.h"
#include "fpq/Dialect/Transforms/Sizes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_CONVERTFPQTOLINALGPASS
#include "fpq/Conversion/FPQToLinalg/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

Value fpq::castTo(ImplicitLocOpBuilder &builder, Value tensor, Type type) {
  return builder.createOrFold<tensor::CastOp>(type, tensor);
}

Value fpq::assemble(ImplicitLocOpBuilder &builder, QuantizedTensorType type,
                    const Parts<Value> &parts, ArrayRef<OpFoldResult> sizes) {
  SmallVector<Value> storage;
  for (auto [part, partType] :
       llvm::zip_equal(parts.toList(type.getScheme()), type.getPartTypes()))
    storage.push_back(castTo(builder, part, partType));
  for (int64_t dim : type.getExplicitDims())
    storage.push_back(Expr::getIndex(builder, sizes[dim]));
  return AssembleOp::create(builder, type, storage);
}

static Value lowerToLinalg(ImplicitLocOpBuilder &builder, DequantizeOp op) {
  Value values =
      emitDequantize(builder, op.getInput(), op.getType().getElementType());
  return castTo(builder, values, op.getType());
}

static Value lowerToLinalg(ImplicitLocOpBuilder &builder, MatmulOp op) {
  assertSharedSizes(builder, op);
  // The loops are the leading dimensions, M, N and K.
  int64_t rank = op.getType().getRank();
  auto loops = AffineMap::getMultiDimIdentityMap(rank + 1, op.getContext());
  AffineMap rhsMap = loops.dropResult(rank - 2);

  Type f32 = builder.getF32Type();
  IndexedTensor lhs{emitDequantize(builder, op.getLhs(), f32),
                    loops.dropResult(rank - 1)};
  IndexedTensor rhs{emitDequantize(builder, op.getRhs(), f32),
                    op.isBatched() ? rhsMap : rhsMap.getMinorSubMap(2)};
  IndexedTensor init{emitConvert(builder, op.getInit(), f32),
                     loops.dropResult(rank)};
  Value sums = emitReduce(builder, {lhs, rhs}, init,
                          [](ArrayRef<Expr> x) { return x[2] + x[0] * x[1]; });
  return castTo(builder,
                emitConvert(builder, sums, op.getType().getElementType()),
                op.getType());
}

namespace {
struct ConvertFPQToLinalgPass
    : fpq::impl::ConvertFPQToLinalgPassBase<ConvertFPQToLinalgPass> {
  void runOnOperation() override {
    SmallVector<Operation *> ops;
    getOperation()->walk([&](Operation *op) {
      if (isa<DequantizeOp, MatmulOp, PackOp, QuantizeOp>(op))
        ops.push_back(op);
    });
    // Users go first, so that they can see through their operands' ops.
    for (Operation *op : llvm::reverse(ops)) {
      ImplicitLocOpBuilder builder(op->getLoc(), op);
      if (!op->use_empty())
        llvm::TypeSwitch<Operation *>(op)
            .Case<DequantizeOp, MatmulOp, PackOp, QuantizeOp>([&](auto op) {
              op.getResult().replaceAllUsesWith(lowerToLinalg(builder, op));
            });
      op->erase();
    }
  }
};
} // namespace
