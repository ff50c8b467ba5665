//===- Lanes.cpp - Which loop runs in a vector's lanes --------------------===//

#include "Lanes.h"

#include "fpq/Builder/Dialects.h"
#include "fpq/Builder/ScalarOps.h"
#include "fpq/Builder/Windows.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

bool cpu::hasRegularAccesses(linalg::LinalgOp op) {
  if (!hasWindow(op))
    return op.hasOnlyProjectedPermutations();
  return llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    return op.isDpsInput(&operand) ? llvm::all_of(map.getResults(), matchWindow)
                                   : map.isProjectedPermutation();
  });
}

bool cpu::variesAlong(linalg::LinalgOp op, OpOperand &operand, unsigned loop) {
  return op.getMatchingIndexingMap(&operand).isFunctionOfDim(loop);
}

bool cpu::isContiguousAlong(linalg::LinalgOp op, OpOperand &operand,
                            unsigned loop) {
  auto type = cast<MemRefType>(operand.get().getType());
  if (!isWholeBytes(type.getElementType()) || !type.isLastDimUnitStride())
    return false;
  ArrayRef<AffineExpr> indices =
      op.getMatchingIndexingMap(&operand).getResults();
  auto usesLoop = [&](AffineExpr index) { return index.isFunctionOfDim(loop); };
  // An op with a window keeps its sizes of 1, which may follow the loop's.
  size_t dim = llvm::find_if(indices, usesLoop) - indices.begin();
  return llvm::count_if(indices, usesLoop) == 1 &&
         type.getStridesAndOffset().first[dim] == 1 &&
         (dim + 1 == indices.size() || hasWindow(op)) &&
         matchWindow(indices[dim])->lookup(loop) == 1;
}

/// Returns whether `read` takes a run of a row, as a lookup does.
static bool readsRun(memref::LoadOp read, const DenseSet<Value> &varying) {
  return isWholeBytes(read.getType()) &&
         read.getMemRefType().isLastDimUnitStride() &&
         read.getIndices().back().getDefiningOp<linalg::IndexOp>() &&
         llvm::none_of(read->getOperands().drop_back(),
                       [&](Value value) { return varying.contains(value); });
}

/// What does not vary along `loop` stays scalar, and so may be more.
static bool canVectorizeBody(linalg::LinalgOp op, unsigned loop) {
  DenseSet<Value> varying;
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs())
    if (op.isDpsInit(operand) || variesAlong(op, *operand, loop))
      varying.insert(op.getMatchingBlockArgument(operand));
  for (Operation &inner : op.getBlock()->without_terminator()) {
    auto index = dyn_cast<linalg::IndexOp>(inner);
    bool varies = index ? index.getDim() == loop
                        : llvm::any_of(inner.getOperands(), [&](Value value) {
                            return varying.contains(value);
                          });
    if (varies)
      varying.insert_range(inner.getResults());
    if (index || isVectorizable(&inner) ||
        isa<arith::ConstantOp, affine::AffineApplyOp>(inner) ||
        (!varies && isa<AssertOp, cf::AssertOp>(inner)))
      continue;
    auto read = dyn_cast<memref::LoadOp>(inner);
    if (!read || !read.getType().isIntOrIndexOrFloat() ||
        (varies && !readsRun(read, varying)))
      return false;
  }
  return true;
}

static bool canVectorizeOperand(linalg::LinalgOp op, OpOperand &operand,
                                unsigned loop) {
  if (!variesAlong(op, operand, loop))
    return op.isDpsInput(&operand) ||
           (!hasWindow(op) && matchCombiner(op, operand.getOperandNumber() -
                                                    op.getNumDpsInputs()));
  // A window with a stride is read lane by lane.
  return isContiguousAlong(op, operand, loop) ||
         (op.isDpsInput(&operand) && hasWindow(op));
}

std::optional<unsigned> cpu::chooseVectorLoop(linalg::LinalgOp op) {
  if (!op.hasPureBufferSemantics() || !hasRegularAccesses(op) ||
      !llvm::all_of(op.getBlock()->getArgumentTypes(),
                    [](Type type) { return type.isIntOrIndexOrFloat(); }))
    return std::nullopt;
  for (unsigned loop : llvm::reverse(llvm::seq(op.getNumLoops())))
    if (!(hasWindow(op) && op.getStaticLoopRanges()[loop] == 1) &&
        canVectorizeBody(op, loop) &&
        llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
          return canVectorizeOperand(op, operand, loop);
        }))
      return loop;
  return std::nullopt;
}
