//===- Lowering.cpp - A CPU's schedules for attention ---------------------===//

#include "AttentionKernel.h"
#include "fpq/Builder/StoredTensor.h"
#include "fpq/Target/CPU/Target.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;
using llvm::createStringError;

/// The kernels unroll a head.
static constexpr int64_t kMaxHeadSize = 1024;
/// The streaming schedule keeps the scores of a whole group.
static constexpr int64_t kMaxStreamingGroup = 256;

static bool canRead(Value operand, const InstructionSet &isa) {
  return RowReader::canRead(getSchemeOf(operand), getHeadSize(operand),
                            isa.lanes);
}

namespace {
struct CPUAttention : AttentionLowering {
  CPUAttention(AttentionOp op, const InstructionSet &isa) : isa(isa) {
    Builder builder(op);
    auto add = [&](StringRef name, std::pair<int64_t, int64_t> tile,
                   int64_t defaultRows) {
      auto sizes = builder.getDenseI64ArrayAttr(
          {tile.first, tile.second, getHeadSize(op.getQuery())});
      candidates.push_back(
          {builder.getAttr<ScheduleAttr>(builder.getStringAttr(name), sizes,
                                         nullptr, 0, 0),
           defaultRows});
    };
    int64_t heads = op.getQuery().getType().getShape().end()[-3];
    int64_t keyHeads = getLogicalType(op.getKey()).getShape().end()[-3];
    // Streaming costs a query about three times what a full tile does.
    if (heads > 0 && keyHeads > 0 && heads / keyHeads <= kMaxStreamingGroup)
      add("streaming", getStreamingTile(isa, heads / keyHeads),
          std::max<int64_t>(getTiledTile(isa).first / 3 / (heads / keyHeads),
                            1));
    add("tiled", getTiledTile(isa), kAnyRows);

    engine = "f32";
    for (Value operand : {op.getKey(), op.getValue()})
      if (!canRead(operand, isa))
        drawback = "the attention decodes all of its cache to f32 first, since "
                   "no kernel reads blocks of " +
                   stringifyScheme(getSchemeOf(operand));
  }

  Value emit(ImplicitLocOpBuilder &builder, AttentionOp op, PlanAttr plan,
             KernelLibrary &library) override {
    op->setAttr(kPlanAttr, plan);
    for (OpOperand *operand : {&op.getKeyMutable(), &op.getValueMutable()})
      if (!canRead(operand->get(), isa))
        operand->set(
            emitDequantize(builder, operand->get(), builder.getF32Type()));
    AttentionCall call{builder, op, isa, library,
                       AttentionShape::get(builder, op)};
    return launchSchedules(
        op, call.shape, plan,
        [&](ScheduleAttr schedule, Expr isChosen, Value result) {
          return schedule.getName() == "streaming"
                     ? launchStreamingAttention(call, isChosen, result)
                     : launchTiledAttention(call, isChosen, result);
        });
  }

  const InstructionSet &isa;
};
} // namespace

llvm::Expected<std::unique_ptr<AttentionLowering>>
CPUTarget::getAttentionLowering(AttentionOp op) const {
  for (Value operand : {Value(op.getQuery()), op.getKey(), op.getValue()})
    if (int64_t size = getHeadSize(operand); size < 1 || size > kMaxHeadSize)
      return createStringError("the kernels need a static head size of 1 to " +
                               Twine(kMaxHeadSize));
  return std::make_unique<CPUAttention>(op, InstructionSet::get(processor));
}
