//===- GuardBuffers.cpp - No stray reads or writes ------------------------===//
//
// linalg and tensor ops take it on trust that their dynamic sizes fit. Here the
// sizes come from users' arrays, so they are checked before anything folds them
// away.
//
//===----------------------------------------------------------------------===//

#include "fpq/Codegen/Tensors.h"
#include "fpq/Conversion/Common/Passes.h"
#include "fpq/Dialect/Transforms/Sizes.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_GUARDBUFFERSPASS
#include "fpq/Conversion/Common/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

static SmallVector<OpFoldResult> getSizes(ImplicitLocOpBuilder &builder,
                                          Value tensor) {
  return tensor::getMixedSizes(builder, builder.getLoc(), tensor);
}

static void assertAgreement(ImplicitLocOpBuilder &builder, Operation *op,
                            OpFoldResult first, OpFoldResult second) {
  assertSameSize(builder, op->getLoc(), first, second,
                 "the operands of '" + op->getName().getStringRef() +
                     "' disagree on a size");
}

/// Checks that the operands of `op` have one shape, but for dimension `except`.
static void guardShapes(ImplicitLocOpBuilder &builder, Operation *op,
                        std::optional<size_t> except = std::nullopt) {
  SmallVector<OpFoldResult> first;
  for (Value operand : op->getOperands()) {
    if (!isa<RankedTensorType>(operand.getType()))
      continue;
    SmallVector<OpFoldResult> sizes = getSizes(builder, operand);
    if (first.empty())
      first = sizes;
    for (auto [dim, expected, size] : llvm::enumerate(first, sizes))
      if (dim != except)
        assertAgreement(builder, op, expected, size);
  }
}

static void guard(ImplicitLocOpBuilder &builder, tensor::ConcatOp op) {
  guardShapes(builder, op, op.getDim());
}

static void guard(ImplicitLocOpBuilder &builder, linalg::SoftmaxOp op) {
  guardShapes(builder, op);
}

static void guard(ImplicitLocOpBuilder &builder,
                  bufferization::MaterializeInDestinationOp op) {
  guardShapes(builder, op);
}

static void guard(ImplicitLocOpBuilder &builder, linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics() || !op.hasDynamicShape())
    return;
  DenseMap<AffineExpr, OpFoldResult> loopSizes;
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isa<RankedTensorType>(operand.get().getType()))
      continue;
    for (auto [index, size] :
         llvm::zip_equal(op.getMatchingIndexingMap(&operand).getResults(),
                         getSizes(builder, operand.get())))
      if (isa<AffineDimExpr>(index))
        assertAgreement(builder, op,
                        loopSizes.try_emplace(index, size).first->second, size);
  }
}

static void guard(ImplicitLocOpBuilder &builder, tensor::ReshapeOp op) {
  auto type = dyn_cast<RankedTensorType>(op.getType());
  if (!type || !op.getSource().getType().hasRank())
    return;
  Expr before = Expr::getIndex(builder, 1);
  Expr after = before;
  for (OpFoldResult size : getSizes(builder, op.getSource()))
    before = before * Expr::getIndex(builder, size);
  for (int64_t dim = 0; dim < type.getRank(); ++dim)
    after = after * emitExtract(op.getShape(), Expr::getIndex(builder, dim))
                        .to(builder.getIndexType());
  assertSameSize(builder, op.getLoc(), toSize(before), toSize(after),
                 "'tensor.reshape' changes the number of elements");
}

static void guard(ImplicitLocOpBuilder &builder, tensor::CastOp op) {
  auto type = dyn_cast<RankedTensorType>(op.getType());
  if (!type || !op.getSource().getType().hasRank())
    return;
  for (auto [expected, actual] :
       llvm::zip_equal(type.getShape(), getSizes(builder, op.getSource())))
    if (ShapedType::isStatic(expected))
      assertSameSize(builder, op.getLoc(), builder.getIndexAttr(expected),
                     actual,
                     "'tensor.cast' expected a size of " + Twine(expected));
}

static void guard(ImplicitLocOpBuilder &builder, tensor::ExpandShapeOp op) {
  if (op.getSrcType().hasStaticShape() && op.getType().hasStaticShape())
    return;
  SmallVector<OpFoldResult> sizes = op.getMixedOutputShape();
  for (auto [group, size] : llvm::zip_equal(op.getReassociationIndices(),
                                            getSizes(builder, op.getSrc()))) {
    Expr product = Expr::getIndex(builder, 1);
    for (int64_t dim : group)
      product = product * Expr::getIndex(builder, sizes[dim]);
    assertSameSize(builder, op.getLoc(), toSize(product), size,
                   "'tensor.expand_shape' cannot split a size evenly");
  }
}

static void guardSlice(ImplicitLocOpBuilder &builder,
                       OffsetSizeAndStrideOpInterface op, Value whole) {
  auto toExpr = [&](OpFoldResult size) {
    return Expr::getIndex(builder, size);
  };
  for (auto [offset, size, stride, limit] :
       llvm::zip_equal(op.getMixedOffsets(), op.getMixedSizes(),
                       op.getMixedStrides(), getSizes(builder, whole))) {
    Expr last = toExpr(offset) + (toExpr(size) - 1) * toExpr(stride);
    Expr fits =
        isEqual(toExpr(size), 0) | (max(toExpr(offset), last) < toExpr(limit));
    emitAssert(fits, "a slice runs past its tensor");
  }
}

static void guard(ImplicitLocOpBuilder &builder, tensor::ExtractSliceOp op) {
  guardSlice(builder, op, op.getSource());
}

static void guard(ImplicitLocOpBuilder &builder, tensor::InsertSliceOp op) {
  guardSlice(builder, op, op.getDest());
}

static void guard(ImplicitLocOpBuilder &builder, func::FuncOp op) {
  StringRef writable = bufferization::BufferizationDialect::kWritableAttrName;
  if (!op.isPublic() || op.isExternal())
    return;
  // All at once, since setting one copies the list of all.
  SmallVector<DictionaryAttr> all;
  for (auto [index, type] : llvm::enumerate(op.getArgumentTypes())) {
    NamedAttrList attrs(op.getArgAttrDict(index));
    if (isa<TensorType, QuantizedTensorType>(type) && !attrs.get(writable))
      attrs.set(writable, builder.getBoolAttr(false));
    all.push_back(attrs.getDictionary(op.getContext()));
  }
  op.setAllArgAttrs(all);
}

namespace {
struct GuardBuffersPass : fpq::impl::GuardBuffersPassBase<GuardBuffersPass> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      ImplicitLocOpBuilder builder(op->getLoc(), op);
      if (OpTrait::hasElementwiseMappableTraits(op))
        guardShapes(builder, op);
      llvm::TypeSwitch<Operation *>(op)
          .Case<bufferization::MaterializeInDestinationOp, func::FuncOp,
                linalg::LinalgOp, linalg::SoftmaxOp, tensor::CastOp,
                tensor::ConcatOp, tensor::ExpandShapeOp, tensor::ExtractSliceOp,
                tensor::InsertSliceOp, tensor::ReshapeOp>(
              [&](auto known) { guard(builder, known); });
    });
  }
};
} // namespace
