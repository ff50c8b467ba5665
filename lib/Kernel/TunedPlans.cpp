//===- TunedPlans.cpp - Plans that a tuner has chosen ---------------------===//

#include "fpq/Kernel/TunedPlans.h"

#include "fpq/Support/JSON.h"

#include "mlir/AsmParser/AsmParser.h"

using namespace mlir;
using namespace mlir::fpq;
namespace json = llvm::json;

static constexpr StringLiteral kTunedPlansAttr = "fpq.tuned_plans";

/// Plain floats go by their type's name.
static std::string spellScheme(Value operand) {
  Scheme scheme = getSchemeOf(operand);
  return isa<QuantizedTensorType>(operand.getType())
             ? stringifyScheme(scheme)
             : scheme.getElement().getName().str();
}

/// Returns the key of `op` for any M, which is empty if it cannot be tuned.
static std::string getKey(ProductOpInterface op) {
  RankedTensorType weight = getLogicalType(op.getRhs());
  if (weight.getRank() != 2 || !weight.hasStaticShape() ||
      weight.getNumElements() == 0)
    return "";
  return llvm::formatv("{0}x{1} {2} by {3}", weight.getDimSize(0),
                       weight.getDimSize(1), spellScheme(op.getRhs()),
                       spellScheme(op.getLhs()));
}

LogicalResult fpq::attachTunedPlans(ModuleOp module, StringRef text,
                                    StringRef name) {
  Builder builder(module);
  auto fail = [&] {
    return emitError(builder.getUnknownLoc()) << name << ": ";
  };
  std::string version, target;
  std::map<std::string, std::string> entries;
  llvm::Expected<json::Value> file = parseJSONFile(text);
  if (!file)
    return fail() << "expected a plan file in JSON: "
                  << toString(file.takeError());
  json::Path::Root root("the plan file");
  json::ObjectMapper fields(*file, root);
  if (fields && fields.map("version", version) && version != FPQ_VERSION)
    return fail() << "the plans are for fpq " << version << ", but this is "
                  << FPQ_VERSION << "; run fpq tune again";
  if (version != FPQ_VERSION || !fields.map("target", target) ||
      !fields.map("plans", entries))
    return fail() << toString(root.getError());

  builder.getContext()->loadDialect<FPQDialect>();
  NamedAttrList plans;
  for (const auto &[key, spelling] : entries) {
    PlanAttr plan;
    if (!key.empty() && StringRef(spelling).starts_with("#fpq.plan<")) {
      ScopedDiagnosticHandler quiet(builder.getContext(),
                                    [](Diagnostic &) { return success(); });
      plan = dyn_cast_if_present<PlanAttr>(
          parseAttribute(spelling, builder.getContext()));
    }
    if (!plan)
      return fail() << "expected a #fpq.plan for '" << key << "', but got '"
                    << spelling << "'";
    plans.append(key, plan);
  }
  module->setAttr(kTunedPlansAttr,
                  builder.getDictionaryAttr(
                      {{"file", builder.getStringAttr(name)},
                       {"target", builder.getStringAttr(target)},
                       {"plans", plans.getDictionary(builder.getContext())}}));
  return success();
}

FailureOr<TunedPlans> TunedPlans::take(ModuleOp module, const Target &target) {
  TunedPlans tuned;
  auto given =
      dyn_cast_if_present<DictionaryAttr>(module->removeAttr(kTunedPlansAttr));
  if (!given)
    return tuned;
  auto getText = [&](StringRef key) {
    auto text = given.getAs<StringAttr>(key);
    return text ? text.getValue() : "";
  };
  if (getText("target") != target.getName())
    return emitError(UnknownLoc::get(module.getContext()))
           << getText("file") << ": the plans are for " << getText("target")
           << ", but the target is " << target.getName();
  tuned.plans = given.getAs<DictionaryAttr>("plans");
  return tuned;
}

PlanAttr TunedPlans::find(ProductOpInterface op) const {
  if (!plans)
    return nullptr;
  std::string key = getKey(op);
  std::optional<int64_t> rows = getStaticRows(op);
  auto exact = rows
                   ? plans.getAs<PlanAttr>(key + ", M=" + std::to_string(*rows))
                   : nullptr;
  return exact ? exact : plans.getAs<PlanAttr>(key);
}

static json::Value describeCandidate(const Lowering::Candidate &candidate) {
  ScheduleAttr schedule = candidate.schedule;
  auto toArray = [](DenseI64ArrayAttr sizes) {
    return sizes ? json::Array(sizes.asArrayRef()) : json::Array();
  };
  return json::Object{{"name", schedule.getName().str()},
                      {"tile", toArray(schedule.getTile())},
                      {"warps", toArray(schedule.getWarps())},
                      {"stages", schedule.getStages()},
                      {"max_rows", schedule.getMaxRows() ? schedule.getMaxRows()
                                                         : Lowering::kAnyRows},
                      {"default_rows", candidate.defaultRows}};
}

FailureOr<json::Value> fpq::listCandidates(ModuleOp module,
                                           const Target &target) {
  json::Array matmuls;
  WalkResult result = module.walk([&](ProductOpInterface op) {
    std::string key = getKey(op);
    if (key.empty() || op->hasAttr(kPlanAttr))
      return WalkResult::advance();
    FailureOr<PlannedProduct> planned = PlannedProduct::get(target, op);
    if (failed(planned))
      return WalkResult::interrupt();
    if (const ProductLowering *lowering = planned->lowering.get())
      matmuls.push_back(json::Object{
          {"key", key},
          {"m", getStaticRows(op)},
          {"n", getLogicalType(op.getRhs()).getDimSize(0)},
          {"k", getLogicalType(op.getRhs()).getDimSize(1)},
          {"weights", spellScheme(op.getRhs())},
          {"activations", spellScheme(op.getLhs())},
          {"engine", planned->plan.getEngine().str()},
          {"can_split", lowering->canSplitK},
          {"schedules", json::Array(llvm::map_range(lowering->candidates,
                                                    describeCandidate))}});
    return WalkResult::advance();
  });
  if (result.wasInterrupted())
    return failure();
  return json::Value(json::Object{{"version", FPQ_VERSION},
                                  {"target", target.getName().str()},
                                  {"plans", json::Object()},
                                  {"matmuls", std::move(matmuls)}});
}
