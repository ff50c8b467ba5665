//===- Legalize.cpp - Ops whose meaning upstream would change -------------===//

#include "fpq/Builder/Tensors.h"
#include "fpq/Dialect/Constants.h"
#include "fpq/Transforms/Passes.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_LEGALIZEPASS
#include "fpq/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// Returns whether `op` is sure to write each element of `init`. It is not if
/// it writes only a diagonal or a stride, or if a loop that it reduces may be
/// empty.
static bool writesAll(linalg::LinalgOp op, OpOperand &init) {
  AffineMap map = op.getMatchingIndexingMap(&init);
  if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return false;
  for (auto [index, size] : llvm::zip(map.getResults(), op.getShape(&init)))
    if (index == 0 && size != 1)
      return false;
  return llvm::all_of(
      llvm::enumerate(op.getStaticLoopRanges()), [&](auto loop) {
        return map.isFunctionOfDim(loop.index()) || loop.value() > 0;
      });
}

/// Upstream drops the old contents of an output that the body does not read. So
/// the body selects between the new and the old, by a condition that always
/// holds, but that only LLVM can fold.
static void keepUnwrittenElements(linalg::LinalgOp op) {
  for (OpOperand &init : op.getDpsInitsMutable()) {
    if (op.payloadUsesValueFromOperand(&init) || writesAll(op, init))
      continue;
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    Expr always = 0 < Expr(builder, index::SizeOfOp::create(builder));
    OpOperand *yielded = op.getMatchingYieldValue(&init);
    builder.setInsertionPoint(yielded->getOwner());
    yielded->set(arith::SelectOp::create(builder, always, yielded->get(),
                                         op.getMatchingBlockArgument(&init)));
  }
}

/// Upstream works out a result's dynamic sizes from the last index that the op
/// writes. So users get a slice of it, which has the sizes of the output.
static void keepResultSizes(linalg::LinalgOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op.getContext());
  builder.setInsertionPointAfter(op);
  for (auto [init, result] :
       llvm::zip_equal(op.getDpsInitsMutable(), op->getResults())) {
    auto type = cast<RankedTensorType>(result.getType());
    AffineMap map = op.getMatchingIndexingMap(&init);
    if (llvm::all_of_zip(map.getResults(), type.getShape(),
                         [](AffineExpr index, int64_t size) {
                           return ShapedType::isStatic(size) ||
                                  isa<AffineDimExpr>(index);
                         }))
      continue;
    SmallVector<OpFoldResult> zeros(type.getRank(), builder.getIndexAttr(0)),
        ones(type.getRank(), builder.getIndexAttr(1));
    auto whole = tensor::ExtractSliceOp::create(
        builder, type, result, zeros,
        tensor::getMixedSizes(builder, op.getLoc(), init.get()), ones);
    result.replaceAllUsesExcept(whole, whole);
  }
}

/// A negative padding crops, as in PyTorch. Upstream would write out of bounds.
static void cropBeforePadding(tensor::PadOp op) {
  auto mayCrop = [](OpFoldResult width) {
    return getConstantIntValue(width).value_or(-1) < 0;
  };
  SmallVector<OpFoldResult> lows = op.getMixedLowPad(),
                            highs = op.getMixedHighPad();
  if (llvm::none_of(lows, mayCrop) && llvm::none_of(highs, mayCrop))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  // Leaves the positive part of `width` in it, and returns the negative part.
  auto takeCrop = [&](OpFoldResult &width) {
    Expr given = Expr::getIndex(builder, width);
    Expr padding = given.make<arith::MaxSIOp>(given, given.like(0));
    width = toSize(padding);
    return padding - given;
  };
  SmallVector<OpFoldResult> offsets,
      sizes = tensor::getMixedSizes(builder, op.getLoc(), op.getSource());
  for (auto [size, low, high] : llvm::zip_equal(sizes, lows, highs)) {
    Expr offset = takeCrop(low);
    Expr tail = Expr::getIndex(builder, size) - offset;
    // The verifier refuses a static offset at the end, even of an empty slice.
    offsets.push_back(getConstantIntValue(Value(tail)).value_or(1) <= 0
                          ? OpFoldResult(Value(offset))
                          : toSize(offset));
    Expr rest = tail - takeCrop(high);
    // A negative size is for the run-time check to refuse, not the verifier.
    size = getConstantIntValue(Value(rest)).value_or(-1) < 0
               ? OpFoldResult(Value(rest))
               : toSize(rest);
  }
  SmallVector<OpFoldResult> strides(sizes.size(), builder.getIndexAttr(1));
  Value cropped = tensor::ExtractSliceOp::create(builder, op.getSource(),
                                                 offsets, sizes, strides);
  // Its type may know sizes that the old one left dynamic, or the reverse.
  auto pad = tensor::PadOp::create(builder, Type(), cropped, lows, highs);
  pad.getRegion().takeBody(op.getRegion());
  op.replaceAllUsesWith(
      builder.createOrFold<tensor::CastOp>(op.getType(), pad.getResult()));
  op.erase();
}

/// Upstream's lowering compares only 32 bits, so this numbers the cases first.
static void numberCases(scf::IndexSwitchOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  auto count = static_cast<int64_t>(op.getNumCases());
  Expr value(builder, op.getArg()), number = value.like(count);
  for (auto [position, label] : llvm::enumerate(op.getCases()))
    number = select(isEqual(value, Expr::getIndex(builder, label)), position,
                    number);
  op.getArgMutable().set(number);
  op.setCases(llvm::to_vector(llvm::seq(count)));
}

/// The stack has no way to say that it is out of memory.
static void moveToHeap(memref::AllocaOp op) {
  constexpr int64_t kMaxStackElements = 1024;
  MemRefType type = op.getType();
  if (type.hasStaticShape() && type.getNumElements() <= kMaxStackElements)
    return;
  IRRewriter rewriter(op);
  rewriter.replaceOpWithNewOp<memref::AllocOp>(op, type, op.getDynamicSizes(),
                                               op.getSymbolOperands(),
                                               op.getAlignmentAttr());
}

/// torch-mlir's loops fill a new buffer, whose tensor they ask for first and
/// without `restrict`. It has their result only once they are done with it.
static void takeFinishedBuffer(bufferization::ToTensorOp op) {
  Block *block = op->getBlock();
  auto buffer = op.getBuffer().getDefiningOp<memref::AllocOp>();
  if (op.getRestrict() || !buffer || buffer->getBlock() != block)
    return;
  Operation *last = op;
  for (Operation *user : op.getBuffer().getUsers()) {
    Operation *outer = block->findAncestorOpInBlock(*user);
    if (user != op &&
        !(outer &&
          isa<memref::CopyOp, memref::DimOp, memref::LoadOp, memref::StoreOp>(
              user)))
      return;
    if (last->isBeforeInBlock(outer))
      last = outer;
  }
  if (!llvm::all_of(op->getUsers(), [&](Operation *user) {
        Operation *outer = block->findAncestorOpInBlock(*user);
        return !outer || last->isBeforeInBlock(outer);
      }))
    return;
  if (last != op)
    op->moveAfter(last);
  op.setRestrict(true);
}

/// Bufferization does not see what reads the buffer later on, and would let
/// another op write there. So the buffer is a copy that no tensor shares.
static void copyToOwnBuffer(bufferization::ToBufferOp op) {
  auto type = dyn_cast<RankedTensorType>(op.getTensor().getType());
  if (!type || matchPattern(op.getTensor(), m_Constant()))
    return;
  OpBuilder builder(op);
  op.getTensorMutable().assign(bufferization::AllocTensorOp::create(
      builder, op.getLoc(), type, ValueRange(), op.getTensor()));
}

/// Lowers affine ops, and makes each `vector.mask` an operand of its op.
/// Upstream's passes for these also fold every other op, which must wait until
/// its sizes are checked.
static LogicalResult lowerWithoutFolding(Operation *root) {
  MLIRContext *context = root->getContext();
  RewritePatternSet masks(context);
  vector::populateVectorMaskLoweringPatternsForSideEffectingOps(masks);
  walkAndApplyPatterns(root, std::move(masks));

  RewritePatternSet patterns(context);
  populateAffineToStdConversionPatterns(patterns);
  populateAffineToVectorConversionPatterns(patterns);
  ConversionTarget target(*context);
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  target.addLegalDialect<arith::ArithDialect, memref::MemRefDialect,
                         scf::SCFDialect, vector::VectorDialect>();
  return applyPartialConversion(root, target, std::move(patterns), config);
}

/// Upstream's folders read the element of a constant that has only one, and
/// abort if that is in a resource.
static void inlineSingleElements(Operation *root) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([](DenseResourceElementsAttr attr) -> Attribute {
    FailureOr<ArrayRef<char>> bytes = getRawBytes(attr);
    if (attr.getType().getNumElements() != 1 || failed(bytes) ||
        !attr.getElementType().isIntOrFloat())
      return attr;
    if (attr.getElementType().isInteger(1))
      return DenseElementsAttr::get(attr.getType(), bytes->front() != 0);
    return DenseElementsAttr::getFromRawBuffer(attr.getType(), *bytes);
  });
  root->walk([&](Operation *op) {
    if (isa<arith::ConstantOp, ConstantOp>(op))
      replacer.replaceElementsIn(op);
  });
}

namespace {
struct LegalizePass : fpq::impl::LegalizePassBase<LegalizePass> {
  void runOnOperation() override {
    if (failed(lowerWithoutFolding(getOperation())))
      return signalPassFailure();
    inlineSingleElements(getOperation());
    getOperation()->walk([](Operation *op) {
      llvm::TypeSwitch<Operation *>(op)
          .Case<linalg::GenericOp, linalg::ReduceOp>(
              [](linalg::LinalgOp known) {
                if (!known.hasPureTensorSemantics())
                  return;
                keepUnwrittenElements(known);
                keepResultSizes(known);
              })
          .Case<tensor::PadOp>(cropBeforePadding)
          .Case<bufferization::ToBufferOp>(copyToOwnBuffer)
          .Case<scf::IndexSwitchOp>(numberCases)
          .Case<memref::AllocaOp>(moveToHeap);
    });
    SmallVector<bufferization::ToTensorOp> views;
    getOperation()->walk(
        [&](bufferization::ToTensorOp op) { views.push_back(op); });
    llvm::for_each(views, takeFinishedBuffer);
  }
};
} // namespace
