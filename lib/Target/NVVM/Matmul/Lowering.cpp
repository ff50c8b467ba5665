//===- Lowering.cpp - A GPU's engines and schedules -----------------------===//
//
// `./run bench gpu --sweep` times every schedule, and every split of K.
//
//===----------------------------------------------------------------------===//

#include "MatmulKernel.h"
#include "fpq/Dialect/Constants.h"
#include "fpq/Target/NVVM/Target.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

namespace {
/// A main loop, which fills shared memory, and the instruction that it feeds.
struct Pipeline {
  StringRef name;
  KernelLauncher *launch;
  /// Null if the sums are in tensor memory.
  MmaEngine engine;
};

/// One row of the table of schedules.
struct Schedule {
  /// It is taken up to this M. With 0 it is only a candidate for tuning.
  int64_t maxRows;
  const Pipeline &pipeline;
  TileShape shape;
};
} // namespace

static constexpr int64_t kAny = ProductLowering::kAnyRows;

// clang-format off
static constexpr Pipeline
    kMma      {"multistage_mma",         launchMultistageKernel,      emitMmaSync},
    kTmaMma   {"warp_specialized_mma",   launchWarpSpecializedKernel, emitMmaSync},
    kTmaWgmma {"warp_specialized_wgmma", launchWarpSpecializedKernel, emitWgmma},
    kTcgen05  {"persistent_tcgen05",     launchTensorMemoryKernel,    nullptr};

// up to M, pipeline, {rows, column warps, fragments, depth warps, stages}
static constexpr Schedule kMmaSchedules[] = {
    {8,    kMma,      {  8, 4, 1, 2, 4}},
    {16,   kMma,      { 16, 4, 1, 2, 4}},
    {64,   kMma,      { 64, 8, 1, 1, 4}},
    {kAny, kMma,      {128, 8, 1, 1, 3}},
    {0,    kMma,      { 64, 4, 2, 1, 4}},
    {0,    kMma,      { 16, 2, 2, 4, 3}},
    {0,    kMma,      { 32, 4, 2, 2, 3}},
};
static constexpr Schedule kWgmmaFloat16Schedules[] = {
    {8,    kMma,      {  8, 4, 1, 2, 4}},
    {16,   kMma,      { 16, 4, 1, 2, 4}},
    {64,   kTmaWgmma, { 64, 8, 1, 1, 4}},
    {128,  kTmaWgmma, {128, 8, 1, 1, 5}},
    {kAny, kTmaWgmma, {256, 8, 1, 1, 3}},
    {0,    kTmaMma,   { 16, 4, 1, 1, 8}},
    {0,    kTmaWgmma, { 16, 8, 1, 1, 8}},
    {0,    kTmaWgmma, { 32, 8, 1, 1, 6}},
};
// Hopper's `mma.sync` only emulates FP8.
static constexpr Schedule kWgmmaFP8Schedules[] = {
    {16,   kTmaWgmma, { 16, 4, 1, 1, 8}},
    {64,   kTmaWgmma, { 64, 8, 1, 1, 4}},
    {kAny, kTmaWgmma, {128, 8, 1, 1, 6}},
    {0,    kTmaWgmma, { 64, 4, 1, 1, 6}},
};
static constexpr Schedule kBlockScaledSchedules[] = {
    {16,   kTmaMma,   { 16, 4, 1, 1, 4}},
    {64,   kTmaMma,   { 64, 4, 2, 1, 4}},
    {kAny, kTmaMma,   {128, 4, 2, 1, 3}},
    {0,    kTmaMma,   {128, 8, 1, 1, 3}},
};
static constexpr Schedule kTcgen05Schedules[] = {
    {kAny, kTcgen05,  {128, 4, 2, 1, 6}},
};
// clang-format on

static ArrayRef<Schedule> getScheduleTable(const MmaConfig &mma) {
  if (mma.layout.order == PackedLayout::Order::Swizzled)
    return kTcgen05Schedules;
  if (mma.arithmetic == Arithmetic::BlockScaled)
    return kBlockScaledSchedules;
  if (!mma.chip.has(Chip::Wgmma))
    return kMmaSchedules;
  if (mma.arithmetic == Arithmetic::FP8)
    return kWgmmaFP8Schedules;
  return kWgmmaFloat16Schedules;
}

/// Returns the schedules that fit. The last default one then takes any M.
static std::vector<Schedule> getSchedules(const MmaConfig &mma) {
  std::vector<Schedule> schedules;
  for (const Schedule &schedule : getScheduleTable(mma))
    if (Tiling(schedule.shape, mma).fits())
      schedules.push_back(schedule);
  llvm::find_if(llvm::reverse(schedules), [](const Schedule &schedule) {
    return schedule.maxRows > 0;
  })->maxRows = kAny;
  return schedules;
}

/// Returns whether the schedule for more than `fewest` rows, up to `most`, is
/// the one. Groups are taken to be twice their mean size at most.
static Expr isInRange(const MatmulOperands &operands, int64_t fewest,
                      int64_t most) {
  Expr rows = operands.matrixRows;
  if (operands.grouped)
    rows = min(ceilDiv(rows * 2, max(operands.matrices, 1)), rows);
  rows = min(max(rows, 1), kAny);
  return (fewest < rows) & (rows <= most);
}

/// Tensor cores take no E4M3 scale with its sign bit set.
static bool hasNegativeScales(Value operand) {
  auto constant = operand.getDefiningOp<ConstantOp>();
  const Element *scale =
      constant ? constant.getType().getScheme().getScale() : nullptr;
  if (!scale || scale->getName() != "f8E4M3FN")
    return false;
  std::vector<char> storage;
  return llvm::any_of(
      readBytes(constant.getParts()[1], storage).value_or(ArrayRef<char>()),
      [](uint8_t code) { return code >= 0x80; });
}

namespace {
struct NVVMLowering : ProductLowering {
  NVVMLowering(const MmaConfig &mma, Builder builder)
      : ProductLowering(mma.weights, mma.layout), mma(mma),
        schedules(getSchedules(mma)) {
    canSplitK = true;
    if (mma.activations.getElement() != mma.activationOperand)
      drawback = "both operands are decoded to " +
                 mma.activationOperand.getName().str();
    operandKind = mma.arithmetic == Arithmetic::BlockScaled
                      ? mma.getKind().str()
                      : getPtxName(mma.weightOperand);
    for (const auto &[maxRows, pipeline, shape] : schedules) {
      Tiling tiling(shape, mma);
      auto schedule = builder.getAttr<ScheduleAttr>(
          builder.getStringAttr(pipeline.name),
          builder.getDenseI64ArrayAttr(
              {shape.rows, shape.getColumns(), layout.step}),
          builder.getDenseI64ArrayAttr({shape.columnWarps, shape.depthWarps}),
          tiling.stages, /*max_rows=*/0);
      auto [scalesOffset, scalesBytes] = tiling.activationScales;
      candidates.push_back({schedule, maxRows,
                            scalesOffset - tiling.data.offset,
                            tiling.data.offset + scalesBytes});
    }
  }

  void checkWeight(ImplicitLocOpBuilder &builder, Value weight) const override {
    if (mma.arithmetic == Arithmetic::BlockScaled)
      assertScalesAreUnsigned(builder, weight);
  }

  /// Launches every schedule that M may choose. All but one have no tiles.
  Value emit(ImplicitLocOpBuilder &builder, ProductOpInterface op,
             PlanAttr plan, const Epilogue &epilogue,
             KernelLibrary &library) override {
    MatmulOperands operands(builder, op, mma);
    SmallVector<std::pair<const Schedule *, Grid>> choices;
    Expr splits = Expr::getIndex(builder, 1);
    int64_t fewest = 0;
    for (auto entry : plan.getSchedules().getAsRange<ScheduleAttr>()) {
      int64_t most = entry.getMaxRows() ? entry.getMaxRows() : kAny;
      Expr isChosen = isInRange(operands, fewest, most);
      fewest = std::max(fewest, most);
      if (isZeroInteger(Value(isChosen)))
        continue;
      const Schedule &own = schedules[findCandidate(entry) - candidates.data()];
      choices.emplace_back(&own, Grid(operands, Tiling(own.shape, mma),
                                      isChosen, plan.getSplits()));
      splits = select(isChosen, choices.back().second.splits, splits);
    }

    MatmulResults results{epilogue.createResult(builder), nullptr};
    if (!isOneInteger(Value(splits))) {
      Expr count =
          select(1 < splits, splits * operands.rows * operands.columns, 0);
      results.partialSums = tensor::EmptyOp::create(
          builder, ArrayRef(toSize(count)), builder.getF32Type());
    }
    for (const auto &[schedule, grid] : choices)
      results = schedule->pipeline.launch(
          library, {builder, operands, Tiling(schedule->shape, mma),
                    schedule->pipeline.engine, grid, epilogue, results});
    if (!results.partialSums)
      return results.result;
    return launchSumOfSplits(builder, library, operands, epilogue, results,
                             splits);
  }

  MmaConfig mma;
  /// One for each candidate.
  std::vector<Schedule> schedules;
};
} // namespace

llvm::Expected<std::unique_ptr<ProductLowering>>
NVVMTarget::getLowering(ProductOpInterface op, StringRef engine) const {
  std::optional<MmaConfig> mma;
  if (llvm::Error error = MmaConfig::get(engine, getSchemeOf(op.getRhs()),
                                         getSchemeOf(op.getLhs()), chip)
                              .moveInto(mma))
    return error;
  if (!mma)
    return nullptr;
  if (mma->arithmetic == Arithmetic::BlockScaled &&
      (hasNegativeScales(op.getRhs()) || hasNegativeScales(op.getLhs())))
    return llvm::createStringError("tensor cores take no negative block scale");
  return std::make_unique<NVVMLowering>(*mma, Builder(op));
}
