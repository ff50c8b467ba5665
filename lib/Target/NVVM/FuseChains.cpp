//===- FuseChains.cpp - One kernel for several linalg ops -----------------===//

#include "LinalgKernel.h"
#include "Parts/DeviceKernel.h"
#include "fpq/Target/NVVM/Passes.h"

#include "mlir/Analysis/AliasAnalysis.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_FUSECHAINSPASS
#include "fpq/Target/NVVM/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;
using linalg::LinalgOp;

/// One block computes so many points sooner than another kernel would start.
static constexpr int64_t kMaxPointsOfBlock = 16384;
/// A longer chain would keep too many addresses in registers.
static constexpr size_t kMaxChainLength = 12;

static bool canJoinChain(Operation *candidate) {
  auto op = dyn_cast<LinalgOp>(candidate);
  if (!op || !op.hasPureBufferSemantics() || !nvvm::hasOwnResults(op))
    return false;
  return !op.getBlock()
              ->walk([](Operation *inner) {
                bool isKnown =
                    isa<AssertOp, cf::AssertOp, memref::LoadOp>(inner) ||
                    isMemoryEffectFree(inner) ||
                    inner->hasTrait<OpTrait::HasRecursiveMemoryEffects>();
                return isKnown ? WalkResult::advance()
                               : WalkResult::interrupt();
              })
              .wasInterrupted();
}

static bool isSmall(LinalgOp op) {
  int64_t points = 1;
  for (int64_t size : op.getStaticLoopRanges())
    if (ShapedType::isDynamic(size) || llvm::MulOverflow(points, size, points))
      return false;
  return points <= kMaxPointsOfBlock;
}

namespace {
/// A buffer that an op reads or writes.
struct Access {
  Value buffer;
  bool writes;
  /// Whether each row keeps to its own part of it.
  bool isByRow;
};
} // namespace

static SmallVector<Access> getAccesses(LinalgOp op, unsigned rowLoops) {
  SmallVector<Access> accesses;
  auto rows = AffineMap::getMultiDimIdentityMap(rowLoops, op.getContext());
  for (OpOperand &operand : op->getOpOperands())
    if (!op.isScalar(&operand))
      accesses.push_back(
          {operand.get(), op.isDpsInit(&operand),
           op.getMatchingIndexingMap(&operand).getResults().take_front(
               rowLoops) == rows.getResults()});
  op.getBlock()->walk([&](memref::LoadOp load) {
    accesses.push_back({load.getMemref(), false, rowLoops == 0});
  });
  return accesses;
}

/// Returns how many of `ops` work row by row on what the others wrote, with at
/// most one more loop. Without a long reduction, each is better off with
/// threads of its own.
static size_t countRowChain(ArrayRef<LinalgOp> ops, unsigned rowLoops,
                            AliasAnalysis &aliases) {
  SmallVector<Access> earlier;
  size_t count = 0;
  bool reduces = false;
  for (LinalgOp op : ops) {
    if (op.getNumLoops() < rowLoops || op.getNumLoops() > rowLoops + 1 ||
        op.getNumDpsInits() == 0 ||
        !llvm::all_of(llvm::seq(rowLoops),
                      [&](unsigned loop) { return isShareable(op, loop); }))
      break;
    SmallVector<Access> own = getAccesses(op, rowLoops);
    bool isLinked = count == 0, conflicts = false;
    for (const Access &access : own)
      for (const Access &other : earlier) {
        if (!(access.writes || other.writes) ||
            aliases.alias(access.buffer, other.buffer).isNo())
          continue;
        bool isSameRow =
            access.buffer == other.buffer && access.isByRow && other.isByRow;
        isLinked |= isSameRow;
        conflicts |= !isSameRow && rowLoops > 0;
      }
    if (!isLinked || conflicts)
      break;
    earlier.append(own);
    ++count;
    if (op.getNumReductionLoops() > 0) {
      int64_t length = op.getStaticLoopRanges().back();
      reduces |= ShapedType::isDynamic(length) || length >= nvvm::kLanes;
    }
  }
  return reduces ? count : 0;
}

/// Takes the longest chain from each op on.
static void fuseRun(ArrayRef<LinalgOp> run, AliasAnalysis &aliases,
                    KernelLibrary &library) {
  while (!run.empty()) {
    ArrayRef<LinalgOp> ops = run.take_front(kMaxChainLength);
    size_t length = ops.take_while(isSmall).size();
    unsigned rowLoops = 0, loops = LinalgOp(ops.front()).getNumLoops();
    for (unsigned each : llvm::seq_inclusive(loops - (loops > 0), loops))
      if (size_t count = countRowChain(ops, each, aliases);
          count > length || (count == length && count > 0)) {
        length = count;
        rowLoops = each;
      }
    if (length > 1) {
      nvvm::launchChain(ops.take_front(length), rowLoops, library);
      for (LinalgOp op : ops.take_front(length))
        op.erase();
    }
    run = run.drop_front(std::max<size_t>(length, 1));
  }
}

namespace {
struct FuseChainsPass : fpq::impl::FuseChainsPassBase<FuseChainsPass> {
  void runOnOperation() override {
    // A run has nothing between its ops that they could not move past.
    SmallVector<SmallVector<LinalgOp>> runs;
    getOperation().walk([&](Block *block) {
      if (isa<LinalgOp>(block->getParentOp()) ||
          block->getParentOp()->hasAttr(kKernelAttr))
        return;
      runs.emplace_back();
      for (Operation &op : *block) {
        if (canJoinChain(&op))
          runs.back().push_back(cast<LinalgOp>(op));
        else if (!isMemoryEffectFree(&op) &&
                 !isa<AssertOp, cf::AssertOp, memref::AllocOp>(op))
          runs.emplace_back();
      }
    });
    KernelLibrary library(getOperation());
    for (ArrayRef<LinalgOp> run : runs)
      fuseRun(run, getAnalysis<AliasAnalysis>(), library);
  }
};
} // namespace
