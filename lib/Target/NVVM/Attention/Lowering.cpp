//===- Lowering.cpp - A GPU's schedules for attention ---------------------===//

#include "AttentionKernel.h"
#include "fpq/Target/NVVM/Target.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

/// Two warps keep a row's sums in their registers.
static constexpr int64_t kMaxHeadSize = 256;
/// With more rows than this, there are tiles enough without splitting the keys.
static constexpr int64_t kMaxStreamingRows = 32;

// Each schedule takes the first of its tiles that fits.
// {row warps, key warps, keys for each warp, splits keys}
static constexpr AttentionTile kStreamingTiles[] = {
    {1, 4, 16, true}, {1, 2, 16, true}, {1, 1, 16, true}};
static constexpr AttentionTile kTiledTiles[] = {{4, 1, 64, false},
                                                {4, 1, 32, false},
                                                {4, 1, 16, false},
                                                {2, 1, 16, false},
                                                {1, 1, 16, false}};

static AttentionTiling chooseTiling(ArrayRef<AttentionTile> tiles,
                                    AttentionOp op, const Chip &chip) {
  // With more scores and sums in a thread, the assembler spills.
  constexpr int64_t kMaxAccumulators = 96;
  for (const AttentionTile &tile : tiles.drop_back()) {
    AttentionTiling tiling(tile, op);
    if (tiling.getSharedBytes() <= chip.sharedBytes &&
        (tile.keysPerWarp == 16 ||
         (tile.keysPerWarp + tiling.getColumnsPerWarp()) / 2 <=
             kMaxAccumulators))
      return tiling;
  }
  return {tiles.back(), op};
}

namespace {
struct NVVMAttention : AttentionLowering {
  NVVMAttention(AttentionOp op, const Chip &chip)
      : tilings{chooseTiling(kStreamingTiles, op, chip),
                chooseTiling(kTiledTiles, op, chip)} {
    engine = "mma";
    int64_t heads = op.getQuery().getType().getShape().end()[-3];
    int64_t keyHeads = getLogicalType(op.getKey()).getShape().end()[-3];
    int64_t fewTokens =
        heads > 0 && keyHeads > 0
            ? std::max<int64_t>(kMaxStreamingRows * keyHeads / heads, 1)
            : 1;
    Builder builder(op);
    for (const AttentionTiling &tiling : tilings)
      candidates.push_back(
          {builder.getAttr<ScheduleAttr>(
               builder.getStringAttr(tiling.splitsKeys ? "streaming" : "tiled"),
               builder.getDenseI64ArrayAttr({tiling.getRows(), tiling.getKeys(),
                                             getHeadSize(op.getQuery())}),
               builder.getDenseI64ArrayAttr({tiling.rowWarps, tiling.keyWarps}),
               /*stages=*/0, /*max_rows=*/0),
           tiling.splitsKeys ? fewTokens : kAnyRows});
  }

  Value emit(ImplicitLocOpBuilder &builder, AttentionOp op, PlanAttr plan,
             KernelLibrary &library) override {
    auto shape = AttentionShape::get(builder, op);
    return launchSchedules(
        op, shape, plan,
        [&](ScheduleAttr schedule, Expr isChosen, Value result) {
          result = launchAttention(
              library, op, shape,
              tilings[findCandidate(schedule) - candidates.data()], isChosen,
              result);
          result.getDefiningOp()->setAttr(kPlanAttr, plan);
          return result;
        });
  }

  /// One for each candidate.
  std::array<AttentionTiling, 2> tilings;
};
} // namespace

llvm::Expected<std::unique_ptr<AttentionLowering>>
NVVMTarget::getAttentionLowering(AttentionOp op) const {
  if (!chip.has(Chip::MmaSync))
    return llvm::createStringError("fpq has no tensor-core kernel for " +
                                   chip.target);
  for (Value operand : {Value(op.getQuery()), op.getKey(), op.getValue()})
    if (int64_t size = getHeadSize(operand); size < 1 || size > kMaxHeadSize)
      return llvm::createStringError(
          "the kernels need a static head size of 1 to " + Twine(kMaxHeadSize));
  for (Value cache : {op.getKey(), op.getValue()})
    if (getSchemeOf(cache).hasOffsets())
      return llvm::createStringError("the kernels read no cache with offsets");
  return std::make_unique<NVVMAttention>(op, chip);
}
