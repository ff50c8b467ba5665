//===- Lowering.cpp - A GPU's engines and schedules -----------------------===//
//
// `fpq tune` times every schedule, and several splits of K.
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
  LoopTraits traits;
};

/// One row of the table of schedules.
struct Schedule {
  /// It is taken up to this M. With 0 it is only a candidate for tuning.
  int64_t maxRows;
  const Pipeline &pipeline;
  TileShape shape;

  Tiling getTiling(const MmaConfig &mma) const {
    return {shape, pipeline.traits, mma};
  }
};
} // namespace

static constexpr int64_t kAny = ProductLowering::kAnyRows;

// clang-format off
// name, kernel, engine, {is persistent, uses tensor memory, pairing}
static constexpr Pipeline
    kMma        {"multistage_mma",         launchMultistageKernel,      emitMmaSync, {}},
    kTmaMma     {"warp_specialized_mma",   launchWarpSpecializedKernel, emitMmaSync, {}},
    kWgmma      {"warp_specialized_wgmma", launchWarpSpecializedKernel, emitWgmma,   {}},
    kPersistent {"persistent_wgmma",       launchWarpSpecializedKernel, emitWgmma,   {true}},
    kMulticast  {"multicast_wgmma",        launchWarpSpecializedKernel, emitWgmma,   {true, false, Pairing::Multicast}},
    kDecoding   {"decoding_tcgen05",       launchDecodingKernel,        nullptr,     {true, true}},
    kTcgen05    {"persistent_tcgen05",     launchBlockScaledKernel,     nullptr,     {true, true}},
    kPaired     {"paired_tcgen05",         launchBlockScaledKernel,     nullptr,     {true, true, Pairing::Product}};

// up to M, pipeline, {rows, column warps, fragments, depth warps, stages}
static constexpr Schedule kFewRowsSchedules[] = {
    {8,    kMma,        {  8, 4, 2, 2, 3}},
    {16,   kMma,        { 16, 4, 2, 2, 3}},
    {16,   kMma,        { 16, 4, 1, 2, 4}},
};
static constexpr Schedule kFewRowsTmaSchedules[] = {
    {8,    kTmaMma,     {  8, 4, 2, 2, 3}},
    {16,   kTmaMma,     { 16, 4, 2, 2, 3}},
    {16,   kTmaMma,     { 16, 4, 1, 2, 4}},
    {0,    kMma,        { 16, 4, 2, 2, 3}},
};
static constexpr Schedule kMmaSchedules[] = {
    {64,   kMma,        { 64, 8, 1, 1, 4}},
    {kAny, kMma,        {128, 8, 1, 1, 3}},
    {0,    kMma,        { 64, 4, 2, 1, 4}},
    {0,    kMma,        { 32, 4, 2, 2, 3}},
};
static constexpr Schedule kWgmmaFloat16Schedules[] = {
    {64,   kWgmma,      { 64, 8, 1, 1, 4}},
    {128,  kWgmma,      {128, 8, 1, 1, 5}},
    {kAny, kWgmma,      {256, 8, 1, 1, 3}},
    {0,    kWgmma,      { 16, 8, 1, 1, 8}},
    {0,    kWgmma,      { 32, 8, 1, 1, 6}},
    {0,    kPersistent, {128, 8, 1, 1, 5}},
    {0,    kPersistent, {192, 8, 1, 1, 3}},
    {0,    kMulticast,  {192, 8, 1, 1, 3}},
};
static constexpr Schedule kWgmmaFP8Schedules[] = {
    {16,   kWgmma,      { 16, 4, 1, 1, 8}},
    {64,   kWgmma,      { 64, 8, 1, 1, 4}},
    {kAny, kWgmma,      {128, 8, 1, 1, 6}},
    {0,    kWgmma,      { 64, 4, 1, 1, 6}},
    {0,    kPersistent, {128, 8, 1, 1, 6}},
    {0,    kMulticast,  {128, 8, 1, 1, 6}},
};
static constexpr Schedule kDecodingSchedules[] = {
    {16,   kDecoding,   { 16, 8, 1, 1, 4}},
    {64,   kDecoding,   { 64, 8, 1, 1, 4}},
    {128,  kDecoding,   {128, 8, 1, 1, 4}},
    {kAny, kDecoding,   {256, 8, 1, 1, 4}},
};
static constexpr Schedule kBlockScaledSchedules[] = {
    {16,   kTmaMma,     { 16, 4, 1, 1, 4}},
    {64,   kTmaMma,     { 64, 4, 2, 1, 4}},
    {kAny, kTmaMma,     {128, 4, 2, 1, 3}},
    {0,    kTmaMma,     {128, 8, 1, 1, 3}},
};
static constexpr Schedule kTcgen05Schedules[] = {
    {kAny, kTcgen05,    {128, 4, 2, 1, 6}},
    {0,    kTcgen05,    {256, 4, 2, 1, 4}},
    {0,    kPaired,     {128, 4, 2, 1, 6}},
    {0,    kPaired,     {256, 4, 2, 1, 5}},
};
// clang-format on

static SmallVector<ArrayRef<Schedule>> getScheduleTables(const MmaConfig &mma) {
  const Chip &chip = mma.chip;
  if (mma.layout.order == PackedLayout::Order::Swizzled)
    return {kTcgen05Schedules};
  if (mma.arithmetic == Arithmetic::BlockScaled)
    return {kBlockScaledSchedules};
  // On these chips `mma.sync` only emulates FP8.
  if (mma.arithmetic == Arithmetic::FP8 && chip.has(Chip::Wgmma))
    return {kWgmmaFP8Schedules};
  if (mma.arithmetic == Arithmetic::FP8 && chip.has(Chip::Tcgen05))
    return {kDecodingSchedules};

  if (chip.has(Chip::Wgmma))
    return {kFewRowsTmaSchedules, kWgmmaFloat16Schedules};
  if (chip.has(Chip::Tcgen05))
    return {kFewRowsTmaSchedules, kDecodingSchedules};
  if (chip.has(Chip::TMA))
    return {kFewRowsTmaSchedules, kMmaSchedules};
  return {kFewRowsSchedules, kMmaSchedules};
}

/// Returns the schedules that fit. The first for each M is the default, and the
/// last default takes any M.
static std::vector<Schedule> getSchedules(const MmaConfig &mma) {
  std::vector<Schedule> schedules;
  int64_t covered = 0;
  for (ArrayRef<Schedule> table : getScheduleTables(mma))
    for (Schedule schedule : table) {
      if (!schedule.getTiling(mma).fits())
        continue;
      if (schedule.maxRows <= covered)
        schedule.maxRows = 0;
      covered = std::max(covered, schedule.maxRows);
      schedules.push_back(schedule);
    }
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
      Tiling tiling(shape, pipeline.traits, mma);
      auto schedule = builder.getAttr<ScheduleAttr>(
          builder.getStringAttr(pipeline.name),
          builder.getDenseI64ArrayAttr(
              {shape.rows, shape.getColumns(), layout.step}),
          builder.getDenseI64ArrayAttr({shape.columnWarps, shape.depthWarps}),
          tiling.stages, /*max_rows=*/0);
      candidates.push_back({schedule, maxRows});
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
    MatmulOperands operands(builder, op, mma, library);
    assertFitsInt({operands.rows, operands.columns, operands.depth},
                  "the matmul");
    Value result = epilogue.createResult(builder);
    int64_t fewest = 0;
    for (auto entry : plan.getSchedules().getAsRange<ScheduleAttr>()) {
      int64_t most = entry.getMaxRows() ? entry.getMaxRows() : kAny;
      Expr isChosen = isInRange(operands, fewest, most);
      fewest = std::max(fewest, most);
      if (isZeroInteger(Value(isChosen)))
        continue;
      const Schedule &own = schedules[findCandidate(entry) - candidates.data()];
      Tiling tiling = own.getTiling(mma);
      Grid grid(operands, tiling, isChosen, plan.getSplits());
      result = own.pipeline.launch(library, {builder, operands, tiling,
                                             own.pipeline.engine, grid,
                                             epilogue, result});
    }
    return result;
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
