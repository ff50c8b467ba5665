//===- Candidates.cpp - A module's matmuls, by their labels ---------------===//

#include "Candidates.h"

#include "Globals.h"
#include "Weight.h"
#include "fpq/Support/Text.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace mlir::fpq;

/// Returns the part of a label that follows the ordinal.
static std::string describeWeight(const WeightedContraction &match) {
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
  return " " + print(shape[0]) + "x" + print(shape[1]) +
         (name.empty() ? "" : " " + name.str());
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
    std::string reason;
    if (llvm::Expected<WeightedContraction> match =
            WeightedContraction::match(op)) {
      label += describeWeight(*match);
      if (!match->constant && !runtimeWeights)
        reason = "neither operand is a constant (runtime-weights=true "
                 "quantizes the right-hand one)";
      else if (match->contraction.getK() == 1)
        reason = "it is an outer product, which sums nothing";
    } else {
      reason = toString(match.takeError());
    }
    candidates.push_back({op, label, reason});
  }
  return candidates;
}

LogicalResult fpq::filterCandidates(Location loc,
                                    MutableArrayRef<Candidate> candidates,
                                    StringRef option, StringRef pattern,
                                    bool keepMatches) {
  if (pattern.empty())
    return success();
  llvm::Regex regex(pattern);
  if (std::string error; !regex.isValid(error))
    return emitError(loc) << option << " pattern '" << pattern
                          << "' is no regular expression: " << error;
  bool anyMatch = false;
  for (Candidate &candidate : candidates) {
    bool matches = regex.match(candidate.label);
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
