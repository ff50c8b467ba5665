//===- Candidates.cpp - A module's layers, by their labels ----------------===//

#include "Candidates.h"

#include "Experts.h"
#include "Globals.h"
#include "Weight.h"
#include "fpq/Builder/Windows.h"
#include "fpq/Frontend/LayerNames.h"
#include "fpq/Support/Text.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fpq;

/// Adds the weight's shape and names to `candidate`.
static void describeWeight(ArrayRef<int64_t> shape,
                           const std::optional<ConstantView> &weight,
                           Candidate &candidate) {
  StringRef name = weight ? getWeightName(*weight) : "";
  auto print = [](int64_t size) {
    return ShapedType::isDynamic(size) ? "?" : std::to_string(size);
  };
  if (!shape.empty())
    candidate.label += " " + print(shape.end()[-2]) + "x" + print(shape.back());
  candidate.label += name.empty() ? "" : " " + name.str();
  candidate.shape.assign(shape.begin(), shape.end());
  candidate.source = weight ? weight->getSource() : nullptr;
  // A tied weight has all its names, with `__` between them.
  for (StringRef layer : llvm::split(name, "__")) {
    layer.consume_back(".weight");
    if (!layer.empty())
      candidate.names.emplace_back(layer);
  }
}

/// Adds the ops that `root` is computed by to `ops`.
static void collectProducers(Value root, DenseSet<Operation *> &ops) {
  SetVector<Value> worklist;
  worklist.insert(root);
  for (size_t i = 0; i < worklist.size(); ++i)
    if (Operation *op = worklist[i].getDefiningOp();
        op && ops.insert(op).second) {
      worklist.insert_range(op->getOperands());
      getUsedValuesDefinedAbove(op->getRegions(), worklist);
    }
}

namespace {
/// What some contractions' weights tell of other ops.
struct Roles {
  /// Those that compute an index, with the number of experts that it is into.
  DenseSet<std::pair<Operation *, int64_t>> routers;
  /// Those that compute a weight, as a low-rank update does.
  DenseSet<Operation *> weightParts;
};
} // namespace

static void describeContraction(Candidate &candidate, bool runtimeWeights,
                                Roles &roles) {
  candidate.isInteger = isIntegerContraction(candidate.op);
  llvm::Expected<WeightedContraction> match =
      WeightedContraction::match(candidate.op);
  if (!match) {
    candidate.reason = toString(match.takeError());
    std::optional<ConstantView> weight =
        ConstantView::trace(candidate.op->getOperand(1));
    return describeWeight({}, weight, candidate);
  }
  SmallVector<int64_t> shape = {match->contraction.getN(),
                                match->contraction.getK()};
  if (match->constant)
    shape = match->constant->getShape();
  describeWeight(shape, match->constant, candidate);
  if (match->constant)
    collectProducers(match->constant->getExpression().root, roles.weightParts);
  if (match->selectedDims) {
    const Selection &selection = *match->constant->getSelection();
    roles.weightParts.insert(selection.op);
    for (Operation *router : findRouters(selection))
      roles.routers.insert({router, shape.front()});
  }
  if (candidate.isInteger)
    return;
  if (!match->constant && !runtimeWeights)
    candidate.reason = "neither operand is a constant (runtime-weights=true "
                       "quantizes the right-hand one)";
  else if (match->contraction.getK() == 1)
    candidate.reason = "it is an outer product, which sums nothing";
}

SmallVector<Candidate> fpq::findCandidates(ModuleOp module,
                                           bool runtimeWeights) {
  SmallVector<Candidate> candidates;
  DenseMap<std::pair<Operation *, StringRef>, int> ordinals;
  auto add = [&](linalg::LinalgOp op, Candidate::Kind kind,
                 StringRef prefix) -> Candidate & {
    // The function may be of an unregistered dialect.
    Operation *function = op;
    while (!isa<ModuleOp>(function->getParentOp()))
      function = function->getParentOp();
    auto name = dyn_cast_if_present<StringAttr>(
        getAttrOrProperty(function, SymbolTable::getSymbolAttrName()));
    std::string label = llvm::formatv("{0}#{1}{2}", name ? name.getValue() : "",
                                      prefix, ordinals[{function, prefix}]++);
    return candidates.emplace_back(Candidate{op, kind, label, {label}});
  };

  Roles roles;
  for (linalg::LinalgOp op : findContractions(module))
    describeContraction(hasWindow(op)
                            ? add(op, Candidate::Kind::Convolution, "conv")
                            : add(op, Candidate::Kind::Matmul, ""),
                        runtimeWeights, roles);
  for (Candidate &candidate : candidates)
    if (auto match =
            llvm::expectedToOptional(WeightedContraction::match(candidate.op)))
      candidate.isRouter =
          roles.routers.contains({candidate.op, match->contraction.getN()});
  for (const Selection &lookup : findLookups(module))
    if (std::optional<ConstantView> table = ConstantView::trace(lookup.table);
        table && !table->getSelection() &&
        ShapedType::isStaticShape(table->getShape()) &&
        !isTooLargeToExpand(table->getSource(),
                            computeProduct(table->getShape())))
      describeWeight(table->getShape(), table,
                     add(cast<linalg::LinalgOp>(lookup.op),
                         Candidate::Kind::Lookup, "lookup"));

  for (Candidate &candidate : candidates) {
    candidate.isWeightPart = roles.weightParts.contains(candidate.op);
    if (candidate.isWeightPart)
      candidate.reason = "it computes part of another weight";
    if (auto named = candidate.op->getLoc()->findInstanceOf<NameLoc>()) {
      candidate.label += " " + named.getName().str();
      candidate.names.insert(candidate.names.begin(), named.getName().str());
    }
  }
  return candidates;
}

LogicalResult fpq::filterCandidates(Location loc,
                                    MutableArrayRef<Candidate> candidates,
                                    StringRef option, StringRef pattern,
                                    bool keepMatches) {
  if (pattern.empty())
    return success();
  FailureOr<NamePattern> search = diagnose(
      compilePattern(pattern), [&] { return emitError(loc) << option << " "; });
  if (failed(search))
    return failure();
  bool anyMatch = false;
  for (Candidate &candidate : candidates) {
    bool matches = (*search)(candidate.label);
    anyMatch |= matches;
    if (matches != keepMatches && candidate.reason.empty())
      candidate.reason = llvm::formatv("it {0} {1}={2}",
                                       matches ? "matches" : "does not match",
                                       option, pattern);
  }
  if (anyMatch)
    return success();
  InFlightDiagnostic error = emitError(loc) << option << " pattern '" << pattern
                                            << "' matches no matmul";
  if (!candidates.empty())
    error << "; labels look like '" << escapeText(candidates.front().label)
          << "'";
  return error;
}
