//===- Plan.cpp - Chooses each product's kernel ---------------------------===//

#include "fpq/Kernel/Passes.h"
#include "fpq/Kernel/Target.h"

#include "mlir/Support/DebugStringHelper.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_PLANPASS
#include "fpq/Kernel/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

static constexpr StringLiteral kLinalgEngine = "linalg";

std::unique_ptr<Target> Target::get(ModuleOp module) {
  auto *dialect = module.getContext()->getLoadedDialect<FPQDialect>();
  if (auto *factory = dialect->getRegisteredInterface<TargetFactory>())
    return factory->create(module);
  emitError(getFileLoc(module), "no target is known; call registerDialects");
  return nullptr;
}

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
      return PlannedProduct{nullptr, std::move(lowering),
                            drawback.empty() ? "" : explain(drawback)};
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
  return PlannedProduct{nullptr, nullptr,
                        explain("the matmul takes the plain kernel")};
}

const ProductLowering::Candidate *
ProductLowering::findCandidate(ScheduleAttr wanted) const {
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

/// Returns the M of each of the product's matrices, if that is known.
static std::optional<int64_t> getStaticRows(ProductOpInterface op) {
  ArrayRef<int64_t> shape = getLogicalType(op.getLhs()).getShape().drop_back();
  if (getLogicalType(op.getRhs()).getRank() > 2)
    shape = shape.take_back();
  if (isa<GroupedMatmulOp>(*op) || ShapedType::isDynamicShape(shape))
    return std::nullopt;
  return ShapedType::getNumElements(shape);
}

/// Completes the `given` schedules, or else takes the default ones. Leaves out
/// those that the op's M cannot reach.
static llvm::Expected<ArrayAttr>
chooseSchedules(const ProductLowering &lowering, ProductOpInterface op,
                ArrayAttr given) {
  llvm::MapVector<const ProductLowering::Candidate *, int64_t> limits;
  SmallVector<Attribute> all, chosen;
  for (const ProductLowering::Candidate &candidate : lowering.candidates) {
    all.push_back(candidate.schedule);
    if (!given && candidate.defaultRows > 0)
      limits[&candidate] = candidate.defaultRows;
  }
  for (Attribute entry : given ? given.getValue() : ArrayRef<Attribute>()) {
    auto wanted = cast<ScheduleAttr>(entry);
    const ProductLowering::Candidate *found = lowering.findCandidate(wanted);
    if (!found || limits.contains(found))
      return createStringError(
          "expected schedules from " +
          debugString(ArrayAttr::get(op.getContext(), all)) +
          ", each at most once, but got " + debugString(given));
    limits[found] = wanted.getMaxRows() ? wanted.getMaxRows()
                                        : found->schedule.getMaxRows();
  }

  std::optional<int64_t> rows = getStaticRows(op);
  for (auto [candidate, limit] : limits) {
    bool takesAny = limit == 0 || limit >= ProductLowering::kAnyRows;
    if (!takesAny && rows > limit)
      continue;
    ScheduleAttr own = candidate->schedule;
    chosen.push_back(ScheduleAttr::get(op.getContext(), own.getName(),
                                       own.getTile(), own.getWarps(),
                                       own.getStages(), takesAny ? 0 : limit));
    if (takesAny || rows)
      return ArrayAttr::get(op.getContext(), chosen);
  }
  return createStringError(
      "none of its schedules takes " +
      (rows ? "an M of " + std::to_string(*rows) : "any M, which is dynamic"));
}

FailureOr<PlannedProduct> PlannedProduct::get(const Target &target,
                                              ProductOpInterface op,
                                              int schedule, int splits) {
  Builder builder(op);
  auto refuse = [&] {
    return emitError(op.getLoc(), "cannot follow the matmul's plan: ");
  };
  auto given = dyn_cast<PlanAttr>(
      op->hasAttr(kAttrName) ? op->getAttr(kAttrName)
                             : builder.getAttr<PlanAttr>(nullptr, 0, nullptr));
  if (!given)
    return refuse() << "expected a #fpq.plan, but got "
                    << op->getAttr(kAttrName);
  StringRef engine = given.getEngine() ? given.getEngine().getValue() : "";
  FailureOr<PlannedProduct> planned =
      diagnose(chooseEngine(target, op, engine), refuse);
  if (failed(planned))
    return failure();

  const ProductLowering *lowering = planned->lowering.get();
  FailureOr<ArrayAttr> schedules = given.getSchedules();
  uint32_t parts = given.getSplits();
  if (lowering) {
    if (schedule >= static_cast<int>(lowering->candidates.size()))
      return refuse() << "it has only " << lowering->candidates.size()
                      << " schedules";
    if (schedule >= 0 && !*schedules)
      schedules = builder.getArrayAttr(lowering->candidates[schedule].schedule);
    parts = parts ? parts : std::max(splits, 0);
    schedules = diagnose(chooseSchedules(*lowering, op, *schedules), refuse);
    if (failed(schedules))
      return failure();
  } else if (*schedules) {
    return refuse() << "the engine '" << engine << "' has no schedules";
  }
  if (parts > 1 && !(lowering && lowering->canSplitK))
    return refuse() << "the engine '" << engine << "' does not split K";
  planned->plan = builder.getAttr<PlanAttr>(builder.getStringAttr(engine),
                                            parts, *schedules);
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

void PlannedProduct::remarkIfSlow(Location loc) const {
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
    getOperation().walk([&](ProductOpInterface op) {
      auto planned = PlannedProduct::get(*target, op, schedule, splits);
      if (failed(planned))
        return signalPassFailure();
      planned->remarkIfSlow(op.getLoc());
      op->setAttr(PlannedProduct::kAttrName, planned->plan);
    });
  }
};
} // namespace
