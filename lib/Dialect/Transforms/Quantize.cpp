//===- Quantize.cpp - Quantizes linalg matmuls ----------------------------===//

#include "Globals.h"
#include "Lookups.h"
#include "Weight.h"
#include "fpq/Dialect/Transforms/Passes.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"

#include <cmath>

namespace mlir::fpq {
#define GEN_PASS_DEF_QUANTIZEPASS
#include "fpq/Dialect/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

namespace {
/// One operand's scheme, and how its scales and codes are chosen.
struct Encoding {
  Scheme scheme;
  Recipe recipe;
};

/// A matmul of the module, and what is to become of it.
struct Candidate {
  linalg::LinalgOp op;
  std::string label;
  /// Why the matmul is left alone. Empty if it is to be quantized.
  std::string reason;
};

struct QuantizePass : fpq::impl::QuantizePassBase<QuantizePass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(run()))
      signalPassFailure();
  }

private:
  LogicalResult run();
  LogicalResult parseEncodings(SmallVectorImpl<Encoding> &encodings);
  SmallVector<Candidate> findCandidates();
  LogicalResult filter(MutableArrayRef<Candidate> candidates, StringRef option,
                       StringRef pattern, bool keepMatches);
  void quantizeLookups(const Scheme &scheme, const WeightEncoder &encoder);
  void summarize(ArrayRef<Candidate> candidates, const WeightEncoder &encoder);
  Location getFileLoc() { return fpq::getFileLoc(getOperation()); }
};
} // namespace

//===----------------------------------------------------------------------===//
// Choosing matmuls
//===----------------------------------------------------------------------===//

/// Appends the weights' encoding, and the activations' if they have one.
LogicalResult
QuantizePass::parseEncodings(SmallVectorImpl<Encoding> &encodings) {
  SmallVector<StringRef> names = {weights.getValue()};
  if (!StringRef(activations).equals_insensitive("none"))
    names.push_back(activations.getValue());
  for (StringRef name : names) {
    FailureOr<Scheme> scheme = parseScheme(name, getFileLoc());
    if (failed(scheme))
      return failure();
    encodings.push_back({*scheme, {}});
  }
  auto emitOptionError = [&] { return emitError(getFileLoc()); };
  FailureOr<Rounding> mode = diagnose(parseRounding(rounding), emitOptionError);
  if (failed(mode))
    return failure();
  encodings.front().recipe.rounding = *mode;
  encodings.front().recipe.seed = seed;
  if (scaleRule.empty())
    return success();

  FailureOr<ScaleRule> rule =
      diagnose(parseScaleRule(scaleRule), emitOptionError);
  if (failed(rule))
    return failure();
  // The rule is for whichever operands it fits, but must fit one. A search
  // would take longer than the matmul, so activations never get one.
  std::string misfit;
  bool fits = false;
  for (Encoding &encoding : llvm::reverse(
           MutableArrayRef(encodings).take_front(isSearch(*rule) ? 1 : 2))) {
    if (llvm::Error error = verifyScaleRule(*rule, encoding.scheme)) {
      misfit = toString(std::move(error));
    } else {
      encoding.recipe.rule = *rule;
      fits = true;
    }
  }
  return fits ? success() : emitOptionError() << misfit;
}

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

SmallVector<Candidate> QuantizePass::findCandidates() {
  SmallVector<Candidate> candidates;
  DenseMap<Operation *, int> ordinals;
  for (linalg::LinalgOp op : findContractions(getOperation())) {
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
    } else {
      reason = toString(match.takeError());
    }
    candidates.push_back({op, label, reason});
  }
  return candidates;
}

LogicalResult QuantizePass::filter(MutableArrayRef<Candidate> candidates,
                                   StringRef option, StringRef pattern,
                                   bool keepMatches) {
  if (pattern.empty())
    return success();
  llvm::Regex regex(pattern);
  if (std::string error; !regex.isValid(error))
    return emitError(getFileLoc()) << option << " pattern '" << pattern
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
  InFlightDiagnostic error = emitError(getFileLoc())
                             << option << " pattern '" << pattern
                             << "' matches no matmul";
  if (!candidates.empty())
    error << "; labels look like '" << candidates.front().label << "'";
  return error;
}

//===----------------------------------------------------------------------===//
// Rewriting them
//===----------------------------------------------------------------------===//

static void reportNonFinite(const Candidate &candidate,
                            const ConstantView &weight,
                            ArrayRef<float> values) {
  const float *bad =
      llvm::find_if_not(values, [](float v) { return std::isfinite(v); });
  SmallVector<int64_t> position =
      weight.getSourcePosition(bad - values.begin());
  emitError(candidate.op->getLoc())
      << candidate.label << ": the weight holds "
      << (std::isnan(*bad) ? "a NaN" : "an infinity") << " at ["
      << ArrayRef(position) << "] of its " << weight.getSource().getType()
      << " constant";
}

/// Returns `value` quantized at run time, or null after an error.
static Value createQuantize(OpBuilder &builder, Location loc, Value value,
                            const Encoding &encoding) {
  auto type = QuantizedTensorType::getChecked(
      loc, cast<ShapedType>(value.getType()), encoding.scheme);
  if (!type)
    return {};
  return QuantizeOp::create(builder, loc, type, value, encoding.recipe);
}

static LogicalResult rewrite(const Candidate &candidate,
                             ArrayRef<Encoding> encodings,
                             WeightEncoder &encoder) {
  // Matched anew, since an earlier rewrite may have replaced an operand.
  WeightedContraction match =
      cantFail(WeightedContraction::match(candidate.op));
  IRRewriter rewriter(candidate.op);
  Location loc = candidate.op->getLoc();
  const Encoding &weights = encodings.front();

  Value rhs;
  if (const std::optional<ConstantView> &constant = match.constant)
    rhs = encoder.encode(*constant, weights.scheme, weights.recipe,
                         [&](ArrayRef<float> values) {
                           reportNonFinite(candidate, *constant, values);
                         });
  else
    rhs = createQuantize(rewriter, loc,
                         match.contraction.arrangeWeight(rewriter), weights);
  Value lhs = match.contraction.arrangeActivation(rewriter);
  if (encodings.size() > 1)
    lhs = createQuantize(rewriter, loc, lhs, encodings.back());
  if (!lhs || !rhs)
    return failure();
  match.contraction.replace(rewriter, lhs, rhs);
  return success();
}

void QuantizePass::quantizeLookups(const Scheme &scheme,
                                   const WeightEncoder &encoder) {
  for (const Lookup &lookup : findLookups(getOperation())) {
    std::optional<ConstantView> table = ConstantView::trace(lookup.table);
    Value quantized = table ? encoder.lookup(*table, scheme) : nullptr;
    if (remarks)
      emitRemark(lookup.op->getLoc())
          << (quantized ? "the lookup shares a matmul's quantized weight"
                        : "the lookup is left in float, since its table is no "
                          "quantized matmul's weight");
    if (quantized)
      lookup.replaceWithGather(quantized);
  }
}

void QuantizePass::summarize(ArrayRef<Candidate> candidates,
                             const WeightEncoder &encoder) {
  InFlightDiagnostic line = emitRemark(getFileLoc());
  line << "quantized "
       << llvm::count_if(candidates,
                         [](const Candidate &c) { return c.reason.empty(); })
       << " of " << candidates.size() << " matmuls";
  if (encoder.elements > 0)
    line << llvm::formatv(": {0} bytes of weights became {1} bytes, {2:F2} "
                          "bits per weight",
                          encoder.floatBytes, encoder.encodedBytes,
                          8.0 * static_cast<double>(encoder.encodedBytes) /
                              static_cast<double>(encoder.elements))
                .str();
}

LogicalResult QuantizePass::run() {
  SmallVector<Encoding, 2> encodings;
  SmallVector<Candidate> candidates = findCandidates();
  if (failed(parseEncodings(encodings)) ||
      failed(filter(candidates, "exclude", exclude, /*keepMatches=*/false)) ||
      failed(filter(candidates, "include", include, /*keepMatches=*/true)))
    return failure();

  BlobReleaser blobs(getOperation());
  GlobalEraser globals(getOperation());
  WeightEncoder encoder;
  for (const Candidate &candidate : candidates) {
    Location loc = candidate.op->getLoc();
    bool chosen = candidate.reason.empty();
    if (chosen && failed(rewrite(candidate, encodings, encoder)))
      return failure();
    if (remarks)
      emitRemark(loc) << candidate.label << ": "
                      << (chosen ? "quantized to " +
                                       stringifyScheme(encodings.front().scheme)
                                 : "left in float, since " + candidate.reason);
  }
  if (embeddings)
    quantizeLookups(encodings.front().scheme, encoder);

  // What several matmuls read at run time is quantized once.
  if (encodings.size() > 1 || runtimeWeights) {
    IRRewriter rewriter(&getContext());
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, getOperation());
  }
  globals.eraseUnused();
  blobs.releaseUnused();
  if (remarks)
    summarize(candidates, encoder);
  return success();
}
