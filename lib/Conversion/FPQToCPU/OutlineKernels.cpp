//===- OutlineKernels.cpp - linalg ops to launches ------------------------===//

#include "fpq/Conversion/FPQToCPU/Passes.h"

#include "Kernel/KernelFunction.h"
#include "fpq/Codegen/Tensors.h"
#include "fpq/Dialect/IR/FPQ.h"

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
#include "fpq/Conversion/FPQToCPU/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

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
    bool isInnermost = loop + 1 == op.getNumLoops();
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
  SetVector<Value> outputs(llvm::from_range, op.getDpsInits());
  SetVector<Value> inputs(llvm::from_range, op.getDpsInputs());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  inputs.set_subtract(outputs);

  KernelFunction kernel(op.getLoc(), "fpq_linalg");
  IRMapping mapping;
  inputs.remove_if([&](Value input) {
    auto constant = input.getDefiningOp<arith::ConstantOp>();
    return constant && kernel.builder.clone(*constant, mapping);
  });
  for (Value operand : llvm::concat<const Value>(inputs, outputs))
    mapping.map(operand, Value(kernel.addParameter(operand.getType())));
  auto clone = cast<linalg::LinalgOp>(kernel.builder.clone(*op, mapping));

  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Expr tiles = Expr::getIndex(builder, 1);
  if (std::optional<unsigned> loop = chooseSharedLoop(op)) {
    tiles = Tiling(builder, op, *loop).countTiles();
    kernel.builder.setInsertionPoint(clone);
    Tiling(kernel.builder, clone, *loop).restrict(clone, kernel.tile);
  }
  // An assertion's message names its own place.
  bool asserts = !op.getBlock()->getOps<cf::AssertOp>().empty();
  LaunchOp::create(builder, TypeRange(), library.add(kernel.finish(), asserts),
                   tiles, /*scratch_bytes=*/0, inputs.getArrayRef(),
                   outputs.getArrayRef());
  op.erase();
}

namespace {
struct OutlineKernelsPass
    : fpq::impl::OutlineKernelsPassBase<OutlineKernelsPass> {
  void runOnOperation() override {
    SmallVector<linalg::LinalgOp> ops;
    getOperation().walk<WalkOrder::PreOrder>([&](linalg::LinalgOp op) {
      if (op.hasPureBufferSemantics())
        ops.push_back(op);
      return WalkResult::skip();
    });
    KernelLibrary library(getOperation());
    for (linalg::LinalgOp op : ops)
      outline(op, library);
  }
};
} // namespace
