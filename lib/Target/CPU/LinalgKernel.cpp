//===- LinalgKernel.cpp - A linalg op's tiles -----------------------------===//

#include "LinalgKernel.h"

#include "Lanes.h"
#include "fpq/Builder/Tensors.h"
#include "fpq/Target/CPU/Target.h"

using namespace mlir;
using namespace mlir::fpq;

/// A few microseconds of work, which is what handing over a tile costs.
static constexpr int64_t kIterationsPerTile = 8192;

/// Returns the loop to share among threads: the outermost that is long enough
/// to balance them, or else the longest.
static std::optional<unsigned> chooseSharedLoop(linalg::LinalgOp op) {
  constexpr int64_t kEnough = 32;
  if (!cpu::hasRegularAccesses(op))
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
    if (size > bestSize && !(isInnermost && best) && isShareable(op, loop)) {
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
      : loop(loop), loopSizes(emitLoopSizes(builder, op)),
        length(loopSizes[loop]) {
    Expr others = Expr::getIndex(builder, 1);
    for (auto [index, size] : llvm::enumerate(loopSizes))
      if (index != loop)
        others = others * size;
    tileLength = ceilDiv(kIterationsPerTile, max(others, 1));
  }

  Expr countTiles() const { return ceilDiv(length, tileLength); }

  /// Replaces `op` with its `tile`-th tile, and returns that.
  linalg::LinalgOp restrict(linalg::LinalgOp op, Expr tile) {
    ImplicitLocOpBuilder &builder = tile.getBuilder();
    SmallVector<OpFoldResult> sizes = llvm::map_to_vector(loopSizes, toSize);
    SmallVector<OpFoldResult> offsets(sizes.size(), builder.getIndexAttr(0));
    Expr offset = tile * tileLength;
    offsets[loop] = Value(offset);
    if (getConstantIntValue(Value(countTiles())) == 1)
      return op;
    sizes[loop] = toSize(min(length - offset, tileLength));
    FailureOr<TilingResult> tiled =
        cast<TilingInterface>(*op).getTiledImplementation(builder, offsets,
                                                          sizes);
    if (failed(tiled))
      return op;
    op.erase();
    return cast<linalg::LinalgOp>(tiled->tiledOps.front());
  }

  unsigned loop;
  Exprs loopSizes;
  Expr length, tileLength;
};
} // namespace

Expr cpu::restrictToTile(LaunchedKernel &kernel, linalg::LinalgOp op,
                         linalg::LinalgOp &clone) {
  std::optional<unsigned> loop = chooseSharedLoop(op);
  // Upstream's tiling takes a size of 0 to mean that a loop is not tiled.
  auto isEmpty = [](Expr size) { return isZeroInteger(Value(size)); };
  if (!loop || llvm::any_of(emitLoopSizes(kernel.caller, op), isEmpty))
    return Expr::getIndex(kernel.caller, 1);
  kernel.builder.setInsertionPoint(clone);
  clone = Tiling(kernel.builder, clone, *loop).restrict(clone, kernel.tile);
  return Tiling(kernel.caller, op, *loop).countTiles();
}

void CPUTarget::emitLinalg(linalg::LinalgOp op, KernelLibrary &library) const {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  LaunchedKernel kernel(builder, "fpq_linalg");
  linalg::LinalgOp clone = kernel.cloneInto(op);
  Expr tiles = cpu::restrictToTile(kernel, op, clone);
  // If any loop is empty there is no tile, however long the others are.
  for (Expr size : emitLoopSizes(builder, op))
    tiles = tiles * min(size, 1);
  kernel.launch(library, tiles);
}
