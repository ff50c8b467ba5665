//===- Plan.cpp - Chooses each op's kernel --------------------------------===//

#include "fpq/Kernel/Passes.h"
#include "fpq/Kernel/TunedPlans.h"
#include "fpq/Support/Remarks.h"

#include "mlir/Support/DebugStringHelper.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_PLANPASS
#include "fpq/Kernel/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

static constexpr StringLiteral kLinalgEngine = "linalg";

/// Also refuses an engine that cannot read the weight as it is already packed.
static llvm::Expected<std::unique_ptr<ProductLowering>>
getLowering(const Target &target, ProductOpInterface op, StringRef engine) {
  auto lowering = target.getLowering(op, engine);
  auto type = dyn_cast<QuantizedTensorType>(op.getRhs().getType());
  if (lowering && *lowering && !(*lowering)->dequantizesWeight && type &&
      type.getPacking() && !(*type.getPacking() == (*lowering)->layout))
    return createStringError("the weight is packed for another kernel");
  return lowering;
}

/// Sets `engine` to the fastest that fits, unless it names one already.
static llvm::Expected<PlannedProduct>
chooseEngine(const Target &target, ProductOpInterface op, StringRef &engine) {
  // Why a faster engine for these schemes was passed over, if one was.
  std::string obstacle;
  auto explain = [&](const std::string &drawback) {
    if (!obstacle.empty())
      return drawback + ", since " + obstacle;
    return drawback + ", since no faster kernel for " + target.getName().str() +
           " multiplies " + stringifyScheme(getSchemeOf(op.getLhs())) + " by " +
           stringifyScheme(getSchemeOf(op.getRhs()));
  };
  for (StringRef name : target.getEngines()) {
    std::unique_ptr<ProductLowering> lowering;
    std::string reason =
        toString(getLowering(target, op, name).moveInto(lowering));
    if (lowering && (engine.empty() || engine == name)) {
      engine = name;
      std::string drawback = lowering->drawback;
      if (drawback.empty() && !obstacle.empty())
        drawback = "the matmul takes the engine '" + name.str() + "'";
      return PlannedProduct{
          {nullptr, drawback.empty() ? "" : explain(drawback)},
          std::move(lowering)};
    }
    if (engine == name)
      return createStringError(
          "the engine '" + name + "' of " + target.getName() +
          " does not fit, since " +
          (reason.empty() ? "it takes no such operands there" : reason));
    if (lowering || obstacle.empty())
      obstacle = lowering ? "its plan asks for that" : reason;
  }
  if (!engine.empty() && engine != kLinalgEngine)
    return createStringError(
        "expected one of the engines " + llvm::join(target.getEngines(), ", ") +
        " or " + kLinalgEngine + ", but got " +
        debugString(StringAttr::get(op.getContext(), engine)));
  engine = kLinalgEngine;
  return PlannedProduct{{nullptr, explain("the matmul takes the plain kernel")},
                        nullptr};
}

const Lowering::Candidate *Lowering::findCandidate(ScheduleAttr wanted) const {
  auto agrees = [](auto given, auto own) { return !given || given == own; };
  for (const Candidate &candidate : candidates)
    if (ScheduleAttr own = candidate.schedule;
        agrees(wanted.getName(), own.getName()) &&
        agrees(wanted.getTile(), own.getTile()) &&
        agrees(wanted.getWarps(), own.getWarps()) &&
        agrees(wanted.getStages(), own.getStages()) &&
        (!own.getMaxRows() || wanted.getMaxRows() <= own.getMaxRows()))
      return &candidate;
  return nullptr;
}

std::optional<int64_t> fpq::getStaticRows(ProductOpInterface op) {
  ArrayRef<int64_t> shape = getLogicalType(op.getLhs()).getShape().drop_back();
  if (getLogicalType(op.getRhs()).getRank() > 2)
    shape = shape.take_back();
  if (isa<GroupedMatmulOp>(*op) || ShapedType::isDynamicShape(shape))
    return std::nullopt;
  return ShapedType::getNumElements(shape);
}

/// Completes the `given` schedules, or else takes the default ones. Leaves out
/// those that the op's M cannot reach.
static llvm::Expected<ArrayAttr> chooseSchedules(const Lowering &lowering,
                                                 MLIRContext *context,
                                                 std::optional<int64_t> rows,
                                                 ArrayAttr given) {
  llvm::MapVector<const Lowering::Candidate *, int64_t> limits;
  SmallVector<Attribute> all, chosen;
  for (const Lowering::Candidate &candidate : lowering.candidates) {
    all.push_back(candidate.schedule);
    if (!given && candidate.defaultRows > 0)
      limits[&candidate] = candidate.defaultRows;
  }
  for (Attribute entry : given ? given.getValue() : ArrayRef<Attribute>()) {
    auto wanted = cast<ScheduleAttr>(entry);
    const Lowering::Candidate *found = lowering.findCandidate(wanted);
    if (!found || limits.contains(found))
      return createStringError("expected schedules from " +
                               debugString(ArrayAttr::get(context, all)) +
                               ", each at most once, but got " +
                               debugString(given));
    limits[found] = wanted.getMaxRows() ? wanted.getMaxRows()
                                        : found->schedule.getMaxRows();
  }

  for (auto [candidate, limit] : limits) {
    bool takesAny = limit == 0 || limit >= Lowering::kAnyRows;
    if (!takesAny && rows > limit)
      continue;
    ScheduleAttr own = candidate->schedule;
    chosen.push_back(ScheduleAttr::get(context, own.getName(), own.getTile(),
                                       own.getWarps(), own.getStages(),
                                       takesAny ? 0 : limit));
    if (takesAny || rows)
      return ArrayAttr::get(context, chosen);
  }
  return createStringError(
      "none of its schedules takes " +
      (rows ? "an M of " + std::to_string(*rows) : "any M, which is dynamic"));
}

static InFlightDiagnostic refusePlan(Operation *op) {
  return emitError(op->getLoc(), "cannot follow the ")
         << (isa<AttentionOp>(op) ? "attention" : "matmul") << "'s plan: ";
}

/// Returns the plan on `op`, which is empty if it has none.
static FailureOr<PlanAttr> getGivenPlan(Operation *op) {
  Attribute given = op->getAttr(kPlanAttr);
  if (!given)
    return PlanAttr::get(op->getContext(), nullptr, 0, nullptr);
  if (auto plan = dyn_cast<PlanAttr>(given))
    return plan;
  return refusePlan(op) << "expected a #fpq.plan, but got " << given;
}

/// Returns the plan of `engine`, whose `lowering` is null if it is linalg.
static FailureOr<PlanAttr> completePlan(Operation *op, StringRef engine,
                                        const Lowering *lowering,
                                        std::optional<int64_t> rows,
                                        ArrayAttr given, uint32_t splits) {
  MLIRContext *context = op->getContext();
  FailureOr<ArrayAttr> schedules = given;
  if (lowering)
    schedules = diagnose(chooseSchedules(*lowering, context, rows, given),
                         [&] { return refusePlan(op); });
  else if (given)
    return refusePlan(op) << "the engine '" << engine << "' has no schedules";
  if (failed(schedules))
    return failure();
  if (splits > 1 && !(lowering && lowering->canSplitK))
    return refusePlan(op) << "the engine '" << engine << "' does not split K";
  return PlanAttr::get(context, StringAttr::get(context, engine), splits,
                       *schedules);
}

FailureOr<PlannedProduct> PlannedProduct::get(const Target &target,
                                              ProductOpInterface op,
                                              int schedule, int splits) {
  FailureOr<PlanAttr> given = getGivenPlan(op);
  if (failed(given))
    return failure();
  StringRef engine = given->getEngine() ? given->getEngine().getValue() : "";
  FailureOr<PlannedProduct> planned = diagnose(chooseEngine(target, op, engine),
                                               [&] { return refusePlan(op); });
  if (failed(planned))
    return failure();

  const Lowering *lowering = planned->lowering.get();
  ArrayAttr schedules = given->getSchedules();
  uint32_t parts = given->getSplits();
  if (lowering) {
    if (schedule >= static_cast<int>(lowering->candidates.size()))
      return refusePlan(op)
             << "it has only " << lowering->candidates.size() << " schedules";
    if (schedule >= 0 && !schedules)
      schedules = ArrayAttr::get(op.getContext(),
                                 lowering->candidates[schedule].schedule);
    parts = parts ? parts : std::max(splits, 0);
  }
  FailureOr<PlanAttr> plan =
      completePlan(op, engine, lowering, getStaticRows(op), schedules, parts);
  if (failed(plan))
    return failure();
  planned->plan = *plan;
  return planned;
}

FailureOr<PlannedAttention> PlannedAttention::get(const Target &target,
                                                  AttentionOp op) {
  FailureOr<PlanAttr> given = getGivenPlan(op);
  if (failed(given))
    return failure();
  StringRef wanted = given->getEngine() ? given->getEngine().getValue() : "";
  PlannedAttention planned;
  std::string obstacle =
      wanted == kLinalgEngine
          ? "its plan asks for that"
          : toString(
                target.getAttentionLowering(op).moveInto(planned.lowering));
  StringRef engine =
      planned.lowering ? planned.lowering->engine : StringRef(kLinalgEngine);
  if (!wanted.empty() && wanted != engine)
    return refusePlan(op) << "expected the engine '" << engine << "', but got "
                          << given->getEngine()
                          << (obstacle.empty() ? "" : "; " + obstacle);
  planned.slowPath =
      planned.lowering ? planned.lowering->drawback
                       : "the attention stores every score, since " + obstacle;

  int64_t tokens = op.getQuery().getType().getShape().end()[-2];
  FailureOr<PlanAttr> plan = completePlan(
      op, engine, planned.lowering.get(),
      ShapedType::isStatic(tokens) ? std::optional(tokens) : std::nullopt,
      given->getSchedules(), given->getSplits());
  if (failed(plan))
    return failure();
  planned.plan = *plan;
  return planned;
}

PlannedProduct PlannedProduct::get(const Target &target, const Scheme &weights,
                                   const Scheme &activations,
                                   MLIRContext *context) {
  context->loadDialect<FPQDialect>();
  Block block;
  auto builder = ImplicitLocOpBuilder(UnknownLoc::get(context), context);
  builder.setInsertionPointToEnd(&block);
  auto matrix = RankedTensorType::get(
      {ShapedType::kDynamic, ShapedType::kDynamic}, builder.getF32Type());
  for (const Scheme &scheme : {activations, weights})
    block.addArgument(QuantizedTensorType::get(matrix, scheme),
                      builder.getLoc());
  block.addArgument(matrix, builder.getLoc());
  return *get(target, MatmulOp::create(builder, matrix, block.getArguments()));
}

void Planned::remarkIfSlow(Location loc) const {
  if (!slowPath.empty())
    emitRemark(loc) << "slow path: " << slowPath;
}

namespace {
struct PlanPass : fpq::impl::PlanPassBase<PlanPass> {
  using Base::Base;

  void runOnOperation() override {
    std::unique_ptr<Target> target = Target::get(getOperation());
    if (!target)
      return signalPassFailure();
    FailureOr<TunedPlans> tuned = TunedPlans::take(getOperation(), *target);
    if (failed(tuned))
      return signalPassFailure();
    auto planProduct = [&](ProductOpInterface op) {
      FailureOr<PlannedProduct> usual =
          PlannedProduct::get(*target, op, schedule, splits);
      // Other values of the same shapes may need another engine.
      PlanAttr plan = tuned->find(op);
      if (failed(usual) || !plan || op->hasAttr(kPlanAttr) || schedule >= 0 ||
          plan.getEngine() != usual->plan.getEngine())
        return usual;
      op->setAttr(kPlanAttr, plan);
      return PlannedProduct::get(*target, op, schedule, splits);
    };
    RemarkFolder remarks;
    auto record = [&](Operation *op, auto planned) {
      if (failed(planned))
        return signalPassFailure();
      if (const std::string &reason = planned->slowPath; !reason.empty())
        remarks.add(op->getLoc(), "slow path: " + reason, reason);
      op->setAttr(kPlanAttr, planned->plan);
    };
    getOperation().walk([&](Operation *op) {
      if (auto product = dyn_cast<ProductOpInterface>(op))
        record(op, planProduct(product));
      else if (auto attention = dyn_cast<AttentionOp>(op))
        record(op, PlannedAttention::get(*target, attention));
    });
    remarks.emit();
  }
};
} // namespace
