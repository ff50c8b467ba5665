//===- OutlineKernels.cpp - linalg ops to launches ------------------------===//

#include "fpq/Builder/Tensors.h"
#include "fpq/Dialect/FPQ.h"
#include "fpq/Kernel/KernelFunction.h"
#include "fpq/Target/CPU/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_OUTLINEKERNELSPASS
#include "fpq/Target/CPU/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// A few microseconds of work, which is what handing over a tile costs.
static constexpr int64_t kIterationsPerTile = 8192;

/// Returns the loop to share among threads: the outermost that is long enough
/// to balance them, or else the longest.
static std::optional<unsigned> chooseSharedLoop(linalg::LinalgOp op) {
  constexpr int64_t kEnough = 32;
  if (!op.hasOnlyProjectedPermutations())
    return std::nullopt;
  std::optional<unsigned> best;
  int64_t bestSize = 1;
  for (auto [loop, range] : llvm::enumerate(op.getStaticLoopRanges())) {
    int64_t size =
        ShapedType::isDynamic(range) ? kEnough : std::min(range, kEnough);
    // Splitting the contiguous loop would leave its vectors short.
    AffineMap resultMap = op.getIndexingMapsArray().back();
    bool isInnermost =
        resultMap.getNumResults() > 0 &&
        resultMap.getDimPosition(resultMap.getNumResults() - 1) == loop;
    bool splitsResults = llvm::all_of(
        op.getDpsInitsMutable(), [&, loop = loop](OpOperand &init) {
          return op.getMatchingIndexingMap(&init).isFunctionOfDim(loop);
        });
    if (splitsResults && size > bestSize && !(isInnermost && best) &&
        linalg::isParallelIterator(op.getIteratorTypesArray()[loop])) {
      best = loop;
      bestSize = size;
    }
  }
  return best;
}

namespace {
/// How an op's iterations are cut into tiles.
struct Tiling {
  Tiling(ImplicitLocOpBuilder &builder, linalg::LinalgOp op, unsigned loop)
      : loop(loop) {
    Expr others = Expr::getIndex(builder, 1);
    for (auto [index, range] :
         llvm::enumerate(op.createLoopRanges(builder, op.getLoc()))) {
      sizes.push_back(range.size);
      if (index != loop)
        others = others * Expr::getIndex(builder, range.size);
    }
    length = Expr::getIndex(builder, sizes[loop]);
    tileLength = ceilDiv(kIterationsPerTile, max(others, 1));
  }

  Expr countTiles() const { return ceilDiv(length, tileLength); }

  /// Replaces `op` with its `tile`-th tile.
  void restrict(linalg::LinalgOp op, Expr tile) {
    ImplicitLocOpBuilder &builder = tile.getBuilder();
    SmallVector<OpFoldResult> offsets(sizes.size(), builder.getIndexAttr(0));
    Expr offset = tile * tileLength;
    offsets[loop] = Value(offset);
    if (getConstantIntValue(Value(countTiles())) == 1)
      return;
    sizes[loop] = toSize(min(length - offset, tileLength));
    if (succeeded(cast<TilingInterface>(*op).getTiledImplementation(
            builder, offsets, sizes)))
      op.erase();
  }

  unsigned loop;
  SmallVector<OpFoldResult> sizes;
  Expr length, tileLength;
};
} // namespace

static void outline(linalg::LinalgOp op, KernelLibrary &library) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  LaunchedKernel kernel(builder, "fpq_linalg");
  linalg::LinalgOp clone = kernel.takeIn(op);
  Expr tiles = Expr::getIndex(builder, 1);
  if (std::optional<unsigned> loop = chooseSharedLoop(op)) {
    tiles = Tiling(builder, op, *loop).countTiles();
    kernel.builder.setInsertionPoint(clone);
    Tiling(kernel.builder, clone, *loop).restrict(clone, kernel.tile);
  }
  // One empty loop spares the others, however long they are.
  for (Range range : op.createLoopRanges(builder, op.getLoc()))
    tiles = tiles * min(Expr::getIndex(builder, range.size), 1);
  kernel.launch(library, tiles);
  op.erase();
}

namespace {
struct OutlineKernelsPass
    : fpq::impl::OutlineKernelsPassBase<OutlineKernelsPass> {
  void runOnOperation() override {
    KernelLibrary library(getOperation());
    for (linalg::LinalgOp op : findOpsToOutline(getOperation()))
      outline(op, library);
  }
};
} // namespace
