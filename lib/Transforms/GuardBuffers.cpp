//===- GuardBuffers.cpp - No stray reads or writes ------------------------===//
//
// linalg and tensor ops take it on trust that their dynamic sizes fit. Here the
// sizes come from users' arrays, so they are checked before anything folds them
// away. Integers compare as unsigned, so a negative one is never in bounds.
//
//===----------------------------------------------------------------------===//

#include "Guards.h"
#include "fpq/Builder/ScalarOps.h"
#include "fpq/Builder/Sizes.h"
#include "fpq/Builder/Tensors.h"
#include "fpq/Transforms/Passes.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_GUARDBUFFERSPASS
#include "fpq/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

namespace {
/// Emits the checks of one op, before it.
class OpGuard {
public:
  OpGuard(Operation *op, SizeFinder &finder)
      : builder(op->getLoc(), op), op(op), finder(finder),
        name(("'" + op->getName().getStringRef() + "'").str()) {
    // The terminator of a parallel loop holds nothing but its inserts.
    if (isa<tensor::ParallelInsertSliceOp>(op))
      builder.setInsertionPoint(op->getParentOp());
  }

  void emit() {
    if (isElementwiseOnTensors(op) ||
        isa<bufferization::MaterializeInDestinationOp, linalg::SoftmaxOp,
            memref::CopyOp>(op))
      return checkSameShapes();
    llvm::TypeSwitch<Operation *>(op)
        .Case<bufferization::AllocTensorOp, memref::AllocOp, tensor::EmptyOp,
              tensor::SplatOp>(
            [&](auto maker) { checkNewShape(maker.getDynamicSizes()); })
        .Case([&](tensor::GenerateOp generate) {
          checkNewShape(generate.getDynamicExtents());
        })
        .Case<memref::CastOp, tensor::BitcastOp, tensor::CastOp>(
            [&](auto) { checkCast(); })
        .Case<memref::DimOp, tensor::DimOp>(
            [&](auto dim) { checkDim(dim.getSource(), dim.getIndex()); })
        .Case<memref::ExpandShapeOp, tensor::ExpandShapeOp>(
            [&](auto expand) { checkExpansion(expand); })
        .Case<memref::SubViewOp, tensor::ExtractSliceOp>(
            [&](auto slice) { checkSlice(slice, slice.getSource()); })
        .Case<tensor::InsertSliceOp, tensor::ParallelInsertSliceOp>(
            [&](auto insert) { checkInsertion(insert); })
        .Case([&](linalg::PackOp pack) {
          checkTiles(pack, pack.getSource(), pack.getDest(),
                     /*isPadded=*/pack.getPaddingValue() != nullptr);
        })
        .Case([&](linalg::UnPackOp unpack) {
          checkTiles(unpack, unpack.getDest(), unpack.getSource(),
                     /*isPadded=*/true);
        })
        .Case<linalg::LinalgOp, LoopLikeOpInterface, tensor::ConcatOp,
              tensor::PadOp, tensor::ReshapeOp>(
            [&](auto known) { check(known); });
  }

private:
  Exprs getSizes(Value value) { return finder.getSizes(builder, value); }
  Expr toExpr(OpFoldResult size) { return Expr::getIndex(builder, size); }
  Expr toExpr(int64_t size) { return Expr::getIndex(builder, size); }
  Expr multiply(ArrayRef<Expr> sizes) {
    return emitProduct(builder, llvm::map_to_vector(sizes, toSize));
  }

  void checkEqual(Expr first, Expr second, const Twine &message) {
    assertSameSize(builder, op->getLoc(), toSize(first), toSize(second),
                   message);
  }
  void checkAgreement(Expr first, Expr second) {
    checkEqual(first, second,
               "the operands of " + name + " disagree on a size");
  }

  /// Checks that the operands have one shape, but for dimension `except`.
  void checkSameShapes(std::optional<size_t> except = std::nullopt) {
    Exprs first;
    for (Value operand : op->getOperands()) {
      Exprs sizes = getSizes(operand);
      if (first.empty())
        first = sizes;
      for (auto [dim, size] : llvm::enumerate(sizes))
        if (dim != except)
          checkAgreement(first[dim], size);
    }
  }

  /// Every tensor passes this, so no later count of elements can overflow.
  void checkShape(ArrayRef<Expr> sizes) {
    assertValidShape(builder, sizes, name);
  }

  void checkNewShape(ValueRange dynamicSizes) {
    auto type = cast<ShapedType>(op->getResult(0).getType());
    if (dynamicSizes.size() == static_cast<size_t>(type.getNumDynamicDims()))
      checkShape(toIndices(
          builder, getMixedValues(type.getShape(), dynamicSizes, builder)));
  }

  void checkCast() {
    Value source = op->getOperand(0);
    auto type = cast<ShapedType>(op->getResult(0).getType());
    if (!type.hasRank() || !isa<TensorType, MemRefType>(source.getType()))
      return;
    Exprs sizes = getSizes(source);
    if (!isRankedArray(source.getType())) {
      checkEqual(toExpr(type.getRank()), getRank(source),
                 name + " expected a rank of " + Twine(type.getRank()));
      for (int64_t dim : llvm::seq(type.getRank()))
        sizes.emplace_back(builder,
                           tensor::DimOp::create(builder, source, dim));
    }
    checkResultType(sizes);
  }

  Expr getRank(Value value) {
    return {builder, isa<TensorType>(value.getType())
                         ? builder.createOrFold<tensor::RankOp>(value)
                         : builder.createOrFold<memref::RankOp>(value)};
  }

  void checkDim(Value source, Value index) {
    Expr dim(builder, index), rank = getRank(source);
    emitAssert(dim < rank, "the index of " + name + " is past the rank",
               "{} of {}", {dim, rank});
  }

  template <typename ExpandOp>
  void checkExpansion(ExpandOp expand) {
    if (expand.getSrcType().hasStaticShape() &&
        expand.getType().hasStaticShape())
      return;
    Exprs sizes = toIndices(builder, expand.getMixedOutputShape());
    checkShape(sizes);
    for (auto [group, size] : llvm::zip_equal(expand.getReassociationIndices(),
                                              getSizes(expand.getSrc())))
      checkEqual(multiply(ArrayRef(sizes).slice(group.front(), group.size())),
                 size, name + " cannot split a size evenly");
  }

  void checkSlice(OffsetSizeAndStrideOpInterface slice, Value whole) {
    Exprs sizes = toIndices(builder, slice.getMixedSizes());
    checkShape(sizes);
    for (auto [offset, size, stride, limit] : llvm::zip_equal(
             toIndices(builder, slice.getMixedOffsets()), sizes,
             toIndices(builder, slice.getMixedStrides()), getSizes(whole))) {
      Expr endsInside =
          isOneInteger(toSize(stride))
              ? size <= limit - offset
              : widenIndex(offset) + widenIndex(size - 1) * widenIndex(stride) <
                    widenIndex(limit);
      emitAssert(isEqual(size, 0) | ((offset < limit) & endsInside),
                 "a slice runs past its tensor",
                 "offset {}, size {} and stride {}, in a dimension of {}",
                 {offset, size, stride, limit});
    }
  }

  template <typename InsertOp>
  void checkInsertion(InsertOp insert) {
    checkSlice(insert, insert.getDest());
    llvm::SmallBitVector dropped = insert.getDroppedDims();
    Exprs kept;
    for (auto [dim, size] : llvm::enumerate(insert.getMixedSizes()))
      if (!dropped[dim])
        kept.push_back(toExpr(size));
    for (auto [actual, expected] :
         llvm::zip(getSizes(insert.getSource()), kept))
      checkEqual(actual, expected,
                 "the source of " + name + " is not the size of its slice");
  }

  /// Checks that the tiles of `packed` cover `plain`.
  template <typename PackOp>
  void checkTiles(PackOp pack, Value plain, Value packed, bool isPadded) {
    Exprs sizes = getSizes(plain), covered = getSizes(packed);
    SmallVector<OpFoldResult> innerTiles = pack.getMixedTiles();
    for (OpFoldResult tile : llvm::reverse(innerTiles))
      checkAgreement(covered.pop_back_val(), toExpr(tile));
    if (!pack.getOuterDimsPerm().empty())
      applyPermutationToVector(
          covered, invertPermutationVector(pack.getOuterDimsPerm()));
    DenseMap<int64_t, OpFoldResult> tiles = pack.getDimAndTileMapping();
    for (auto [dim, size, count] : llvm::enumerate(sizes, covered)) {
      OpFoldResult tile = tiles.lookup(dim);
      Expr room = tile ? count * toExpr(tile) : count;
      emitAssert(tile && isPadded ? size <= room : isEqual(size, room),
                 "the tiles of " + name + " do not fit its tensor", "{} and {}",
                 {size, room});
    }
  }

  void check(tensor::ConcatOp concat) {
    checkSameShapes(concat.getDim());
    Expr sum = toExpr(0);
    for (Value input : concat.getInputs())
      sum = sum + getSizes(input)[concat.getDim()];
    Exprs sizes = getSizes(concat.getInputs().front());
    sizes[concat.getDim()] = sum;
    checkResult(sizes);
  }

  void check(tensor::PadOp pad) {
    Exprs sizes = getSizes(pad.getSource());
    for (auto [size, low, high] :
         llvm::zip_equal(sizes, toIndices(builder, pad.getMixedLowPad()),
                         toIndices(builder, pad.getMixedHighPad()))) {
      emitAssert(max(low, high) <= Scheme::kMaxElements,
                 "the padding of " + name + " is negative, or more than 2^48",
                 "{} and {}", {low, high});
      size = size + low + high;
    }
    checkResult(sizes);
  }

  void check(tensor::ReshapeOp reshape) {
    if (!reshape.getType().hasRank() ||
        !reshape.getSource().getType().hasRank())
      return;
    Exprs sizes;
    for (int64_t dim : llvm::seq(reshape.getType().getRank()))
      sizes.push_back(
          emitIndexCast(emitExtract(reshape.getShape(), toExpr(dim))));
    checkShape(sizes);
    checkEqual(multiply(getSizes(reshape.getSource())), multiply(sizes),
               name + " changes the number of elements");
    checkResultType(sizes);
  }

  void checkResult(ArrayRef<Expr> sizes) {
    checkShape(sizes);
    checkResultType(sizes);
  }

  /// A result's type may be more static than its operands are.
  void checkResultType(ArrayRef<Expr> sizes) {
    auto type = cast<ShapedType>(op->getResult(0).getType());
    for (auto [expected, size] : llvm::zip_equal(type.getShape(), sizes))
      if (ShapedType::isStatic(expected))
        checkEqual(toExpr(expected), size,
                   name + " expected a size of " + Twine(expected));
  }

  /// A loop whose step is not positive would never end.
  void check(LoopLikeOpInterface loop) {
    for (OpFoldResult step :
         loop.getLoopSteps().value_or(SmallVector<OpFoldResult>())) {
      Expr value = emitIndexCast(toExpr(step));
      emitAssert(value - 1 < value.make<arith::ConstantIndexOp>(INT64_MAX),
                 "the step of " + name + " is not positive", "{}", value);
    }
  }

  void check(linalg::LinalgOp structured) {
    // The verifier checks static sizes, but only the corners of a window.
    if (!structured.hasDynamicShape() &&
        structured.hasOnlyProjectedPermutations())
      return;
    Exprs loopSizes(structured.getNumLoops());
    SmallVector<std::pair<AffineExpr, Expr>> windows;
    for (OpOperand &operand : op->getOpOperands())
      for (auto [index, size] :
           llvm::zip(structured.getMatchingIndexingMap(&operand).getResults(),
                     getSizes(operand.get()))) {
        auto loop = dyn_cast<AffineDimExpr>(index);
        if (!loop)
          windows.emplace_back(index, size);
        else if (Expr &known = loopSizes[loop.getPosition()])
          checkAgreement(known, size);
        else
          known = size;
      }
    for (auto [index, size] : windows)
      guardWindow(op, index, loopSizes, size);
  }

  ImplicitLocOpBuilder builder;
  Operation *op;
  SizeFinder &finder;
  std::string name;
};
} // namespace

/// The caller's arrays are read only, unless they say otherwise.
static void protectArguments(func::FuncOp op) {
  StringRef writable = bufferization::BufferizationDialect::kWritableAttrName;
  if (!op.isPublic() || op.isExternal())
    return;
  // They are set together, since setting one copies the whole list.
  SmallVector<DictionaryAttr> all;
  for (auto [index, type] : llvm::enumerate(op.getArgumentTypes())) {
    NamedAttrList attrs(op.getArgAttrDict(index));
    if (isa<TensorType, QuantizedTensorType>(type) && !attrs.get(writable))
      attrs.set(writable, BoolAttr::get(op.getContext(), false));
    all.push_back(attrs.getDictionary(op.getContext()));
  }
  op.setAllArgAttrs(all);
}

namespace {
struct GuardBuffersPass : fpq::impl::GuardBuffersPassBase<GuardBuffersPass> {
  void runOnOperation() override {
    getOperation().walk(protectArguments);
    // An op's own sizes are checked before the indices in its body.
    SmallVector<Operation *> ops;
    getOperation().walk<WalkOrder::PreOrder>(
        [&](Operation *op) { ops.push_back(op); });
    SizeFinder finder;
    for (Operation *op : ops) {
      OpGuard(op, finder).emit();
      guardElementAccess(op, finder);
      guardVectorAccess(op, finder);
    }
  }
};
} // namespace
