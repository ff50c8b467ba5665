//===- Candidates.cpp - A module's matmuls, by their labels ---------------===//

#include "Candidates.h"

#include "Globals.h"
#include "Weight.h"
#include "fpq/Frontend/LayerNames.h"
#include "fpq/Support/Text.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fpq;

/// Adds the weight's shape and names to `candidate`.
static void describeWeight(const WeightedContraction &match,
                           Candidate &candidate) {
  SmallVector<int64_t> shape = {match.contraction.getN(),
                                match.contraction.getK()};
  StringRef name;
  if (match.constant) {
    shape = llvm::to_vector(
        ArrayRef<int64_t>(match.constant->getShape()).take_back(2));
    name = getWeightName(*match.constant);
  }
  auto print = [](int64_t size) {
    return ShapedType::isDynamic(size) ? "?" : std::to_string(size);
  };
  candidate.label += " " + print(shape[0]) + "x" + print(shape[1]) +
                     (name.empty() ? "" : " " + name.str());
  // A tied weight has all its names, with `__` between them.
  for (StringRef layer : llvm::split(name, "__")) {
    layer.consume_back(".weight");
    if (!layer.empty())
      candidate.names.emplace_back(layer);
  }
}

SmallVector<Candidate> fpq::findCandidates(ModuleOp module,
                                           bool runtimeWeights) {
  SmallVector<Candidate> candidates;
  DenseMap<Operation *, int> ordinals;
  for (linalg::LinalgOp op : findContractions(module)) {
    // The function may be of an unregistered dialect.
    Operation *function = op;
    while (!isa<ModuleOp>(function->getParentOp()))
      function = function->getParentOp();
    auto name = dyn_cast_if_present<StringAttr>(
        getAttrOrProperty(function, SymbolTable::getSymbolAttrName()));
    std::string label = llvm::formatv("{0}#{1}", name ? name.getValue() : "",
                                      ordinals[function]++);
    Candidate candidate{op, label, {label}, /*reason=*/""};
    if (llvm::Expected<WeightedContraction> match =
            WeightedContraction::match(op)) {
      describeWeight(*match, candidate);
      if (!match->constant && !runtimeWeights)
        candidate.reason =
            "neither operand is a constant (runtime-weights=true "
            "quantizes the right-hand one)";
      else if (match->contraction.getK() == 1)
        candidate.reason = "it is an outer product, which sums nothing";
    } else {
      candidate.reason = toString(match.takeError());
    }
    candidates.push_back(std::move(candidate));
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
