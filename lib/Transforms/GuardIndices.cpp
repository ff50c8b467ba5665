//===- GuardIndices.cpp - Checks the index of an element ------------------===//
//
// A lookup reads by computed indices in the body of a linalg op. Their checks
// go before that op: one of the ends of a range, or else a smaller op over only
// the loops along which the index varies.
//
//===----------------------------------------------------------------------===//

#include "Guards.h"
#include "fpq/Builder/ScalarOps.h"
#include "fpq/Builder/Tensors.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fpq;

namespace {
/// The part of a linalg body that computes one value.
struct BodySlice {
  /// Fails if that part cannot run apart from the rest of the body.
  static FailureOr<BodySlice> get(linalg::LinalgOp op, Value value);

  /// Returns whether it is plain arithmetic on values from outside the body.
  bool isInvariant() const {
    return loops.none() && inputs.empty() &&
           llvm::none_of(ops, [](Operation *op) {
             return canTrap(op) || isa<tensor::ExtractOp>(op);
           });
  }

  /// Emits a copy of it. `values` has its inputs and loop indices.
  Expr emit(ImplicitLocOpBuilder &builder, IRMapping values = {}) const {
    for (Operation *op : ops)
      builder.clone(*op, values);
    return {builder, values.lookupOrDefault(value)};
  }

  Value value;
  /// The loops along which `value` may vary.
  llvm::SmallBitVector loops;
  SmallVector<OpOperand *> inputs;
  SmallVector<linalg::IndexOp> loopIndices;
  SmallVector<Operation *> ops;
};

/// The check of one index of `access`, in dimension `dim` of `shaped`.
struct IndexGuard {
  void emit(Value index);

  void emitCheck(Expr holds, Expr index, Expr size) const {
    emitAssert(holds,
               "an index of '" + access->getName().getStringRef() +
                   "' is out of bounds",
               "{}, where dimension " + Twine(dim) + " has a size of {}",
               {index, size});
  }
  LogicalResult emitBefore(linalg::LinalgOp op, Value index);

  Operation *access;
  Value shaped;
  size_t dim;
  SizeFinder &finder;
};
} // namespace

FailureOr<BodySlice> BodySlice::get(linalg::LinalgOp op, Value value) {
  Block *body = op.getBlock();
  BodySlice slice{value, llvm::SmallBitVector(op.getNumLoops()), {}, {}, {}};
  DenseSet<Value> needed = {value};
  for (Operation &inner : llvm::reverse(*body)) {
    if (llvm::none_of(inner.getResults(),
                      [&](Value result) { return needed.contains(result); }))
      continue;
    if (inner.getNumRegions() > 0 || !isMemoryEffectFree(&inner) ||
        llvm::any_of(inner.getResultTypes(), llvm::IsaPred<ShapedType>))
      return failure();
    needed.insert_range(inner.getOperands());
    if (auto index = dyn_cast<linalg::IndexOp>(inner)) {
      slice.loops.set(index.getDim());
      slice.loopIndices.push_back(index);
    } else {
      slice.ops.push_back(&inner);
    }
  }
  std::reverse(slice.ops.begin(), slice.ops.end());

  for (OpOperand *operand : op.getOpOperandsMatchingBBargs()) {
    if (!needed.contains(op.getMatchingBlockArgument(operand)))
      continue;
    if (op.isDpsInit(operand))
      return failure();
    slice.inputs.push_back(operand);
    slice.loops |= ~getUnusedDimsBitVector(op.getMatchingIndexingMap(operand));
  }
  return slice;
}

/// Matches `linalg.index`, alone or plus an invariant. Returns its loop, and
/// its first value.
static std::optional<std::pair<unsigned, Expr>>
matchRange(ImplicitLocOpBuilder &builder, linalg::LinalgOp op, Value index) {
  auto getOwnIndex = [&](Value value) {
    return value.getParentBlock() == op.getBlock()
               ? value.getDefiningOp<linalg::IndexOp>()
               : nullptr;
  };
  if (linalg::IndexOp loop = getOwnIndex(index))
    return {{loop.getDim(), Expr::getIndex(builder, 0)}};
  auto sum = index.getDefiningOp<arith::AddIOp>();
  if (!sum)
    return std::nullopt;
  for (unsigned side : {0, 1}) {
    linalg::IndexOp loop = getOwnIndex(sum->getOperand(side));
    FailureOr<BodySlice> start = BodySlice::get(op, sum->getOperand(1 - side));
    if (loop && succeeded(start) && start->isInvariant())
      return {{loop.getDim(), start->emit(builder)}};
  }
  return std::nullopt;
}

/// Calls `check` on each value of `slice`, in an op over its own loops alone.
static void emitForEachValue(ImplicitLocOpBuilder &builder, linalg::LinalgOp op,
                             const BodySlice &slice, ArrayRef<Expr> loopSizes,
                             function_ref<void(Expr)> check) {
  SmallVector<unsigned> loops(slice.loops.set_bits());
  auto sizes = llvm::map_to_vector(
      loops, [&](unsigned loop) { return toSize(loopSizes[loop]); });
  auto inputs = llvm::map_to_vector(slice.inputs, [&](OpOperand *input) {
    return IndexedTensor{
        input->get(),
        compressDims(op.getMatchingIndexingMap(input), ~slice.loops)};
  });
  emitMap(builder, sizes, builder.getI8Type(), inputs, [&](ArrayRef<Expr> x) {
    IRMapping values;
    for (auto [input, element] : llvm::zip(slice.inputs, x))
      values.map(op.getMatchingBlockArgument(input), Value(element));
    Exprs indices = emitLoopIndices(builder, loops.size());
    for (linalg::IndexOp index : slice.loopIndices)
      values.map(
          index.getResult(),
          Value(indices[llvm::find(loops, index.getDim()) - loops.begin()]));
    check(slice.emit(builder, values));
    return Expr::getConstant(builder, builder.getI8Type(), 0);
  });
}

/// Fails if the index changes with every iteration of `op`, in a way that only
/// running them can tell.
LogicalResult IndexGuard::emitBefore(linalg::LinalgOp op, Value index) {
  FailureOr<BodySlice> slice = BodySlice::get(op, index);
  if (failed(slice))
    return failure();
  ImplicitLocOpBuilder builder(access->getLoc(), op);
  Expr size = finder.getSizes(builder, shaped)[dim];
  Exprs loopSizes = emitLoopSizes(builder, op);
  Expr isEmpty = emitIsEmpty(builder, loopSizes);
  auto check = [&](Expr value) {
    emitCheck(isEmpty | (value < size), value, size);
  };

  if (slice->isInvariant()) {
    check(slice->emit(builder));
    return success();
  }
  if (auto range = matchRange(builder, op, index)) {
    auto [loop, first] = *range;
    check(first);
    check(first + loopSizes[loop] - 1);
    return success();
  }
  if (llvm::all_of(llvm::enumerate(op.getStaticLoopRanges()), [&](auto loop) {
        return slice->loops[loop.index()] || loop.value() == 1;
      }))
    return failure();
  emitForEachValue(builder, op, *slice, loopSizes, check);
  return success();
}

void IndexGuard::emit(Value index) {
  auto op = dyn_cast<linalg::LinalgOp>(access->getParentOp());
  if (op && op.hasPureTensorSemantics() &&
      shaped.getParentBlock() != op.getBlock() &&
      succeeded(emitBefore(op, index)))
    return;
  // A size is asked for outside the body, which may become a kernel.
  ImplicitLocOpBuilder builder(access->getLoc(), access);
  builder.setInsertionPointAfterValue(shaped);
  Expr size = finder.getSizes(builder, shaped)[dim];
  builder.setInsertionPoint(access);
  Expr value(builder, index);
  emitCheck(value < size, value, size);
}

void fpq::guardWindow(Operation *op, AffineExpr index, ArrayRef<Expr> loopSizes,
                      Expr size) {
  ImplicitLocOpBuilder &builder = size.getBuilder();
  std::string message = ("a window of '" + op->getName().getStringRef() +
                         "' runs past its operand")
                            .str();
  Expr isEmpty = emitIsEmpty(builder, loopSizes);
  auto [least, greatest] = emitIndexBounds(builder, index, loopSizes);
  Expr fits = isEmpty | (max(least, greatest) < widenIndex(size));
  if (isRangeTight(index) || matchPattern(Value(fits), m_One()))
    return emitAssert(fits, message,
                      "it reads from {} to {}, in a dimension of {}",
                      {emitIndexCast(least), emitIndexCast(greatest), size});

  // The range is not tight, so each value is checked. A loop that the index
  // ignores needs only one iteration.
  SmallVector<OpFoldResult> sizes;
  for (auto [loop, length] : llvm::enumerate(loopSizes))
    sizes.push_back(index.isFunctionOfDim(loop) ? toSize(length)
                                                : builder.getIndexAttr(1));
  emitGenerate(builder, sizes, builder.getI8Type(), [&](const Exprs &indices) {
    Expr value(builder, affine::expandAffineExpr(
                            builder, builder.getLoc(), index,
                            llvm::to_vector_of<Value>(indices), {}));
    emitAssert(isEmpty | (value < size), message,
               "it reads {}, in a dimension of {}", {value, size});
    return Expr::getConstant(builder, builder.getI8Type(), 0);
  });
}

void fpq::guardElementAccess(Operation *op, SizeFinder &finder) {
  auto guard = [&](Value shaped, ValueRange indices) {
    for (auto [dim, index] : llvm::enumerate(indices))
      IndexGuard{op, shaped, dim, finder}.emit(index);
  };
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](tensor::ExtractOp read) {
        guard(read.getTensor(), read.getIndices());
      })
      .Case([&](tensor::InsertOp write) {
        guard(write.getDest(), write.getIndices());
      })
      .Case<memref::AtomicRMWOp, memref::GenericAtomicRMWOp, memref::LoadOp,
            memref::StoreOp>(
          [&](auto access) { guard(access.getMemref(), access.getIndices()); });
}
