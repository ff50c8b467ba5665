//===- Quantize.cpp - Quantizes linalg matmuls ----------------------------===//

#include "Candidates.h"
#include "Globals.h"
#include "Lookups.h"
#include "RecipeFile.h"
#include "Weight.h"
#include "fpq/Dialect/Transforms/Passes.h"
#include "fpq/Format/Hadamard.h"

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
  std::optional<double> scale = std::nullopt;
};

/// The weights', and then the activations' if they have one.
using Encodings = SmallVector<Encoding, 2>;

struct QuantizePass : fpq::impl::QuantizePassBase<QuantizePass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(run()))
      signalPassFailure();
  }

private:
  LogicalResult run();
  LogicalResult parseEncodings(const LayerOptions &options,
                               Encodings &encodings);
  LogicalResult followRecipe(MutableArrayRef<Candidate> candidates,
                             MutableArrayRef<Encodings> encodings);
  LogicalResult filter(MutableArrayRef<Candidate> candidates, StringRef option,
                       StringRef pattern, bool keepMatches);
  void quantizeLookups(ArrayRef<Encodings> encodings,
                       const WeightEncoder &encoder);
  void summarize(ArrayRef<Candidate> candidates, const WeightEncoder &encoder);
  Location getFileLoc() { return fpq::getFileLoc(getOperation()); }
};
} // namespace

//===----------------------------------------------------------------------===//
// Choosing matmuls
//===----------------------------------------------------------------------===//

LogicalResult QuantizePass::parseEncodings(const LayerOptions &options,
                                           Encodings &encodings) {
  SmallVector<StringRef> names = {options.weights};
  if (!StringRef(options.activations).equals_insensitive("none"))
    names.push_back(options.activations);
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
  if (std::optional<double> scale = options.activationScale) {
    const Scheme &scheme = encodings.back().scheme;
    bool hasOneScale =
        scheme.hasGlobalScale() ||
        (scheme.getBlock() ==
             ArrayRef<int64_t>{Scheme::kWholeDim, Scheme::kWholeDim} &&
         scheme.getScale()->getBitWidth() == 32);
    if (encodings.size() < 2 || !hasOneScale || *scale <= 0)
      return emitOptionError()
             << "an activation_scale must be positive, and needs activations "
                "with an f32 scale for a whole tensor";
    encodings.back().scale = scale;
  }
  if (options.scaleRule.empty())
    return success();

  FailureOr<ScaleRule> rule =
      diagnose(parseScaleRule(options.scaleRule), emitOptionError);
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

/// Gives each candidate the encodings of its layer, or leaves it alone.
LogicalResult QuantizePass::followRecipe(MutableArrayRef<Candidate> candidates,
                                         MutableArrayRef<Encodings> encodings) {
  FailureOr<RecipeFile> layers =
      diagnose(readRecipeFile(recipe), [&] { return emitError(getFileLoc()); });
  if (failed(layers))
    return failure();
  for (const auto &[name, options] : *layers) {
    Encodings parsed;
    if (failed(parseEncodings(options, parsed)))
      return failure();
    bool isUsed = false;
    for (auto [candidate, own] : llvm::zip_equal(candidates, encodings))
      if (namesMatmul(name, candidate.label)) {
        own = parsed;
        isUsed = true;
      }
    if (isUsed)
      continue;
    // What a label has beyond the name does not count against it.
    auto getDistance = [layer = StringRef(name)](const Candidate &candidate) {
      return int64_t{layer.edit_distance(candidate.label)} -
             static_cast<int64_t>(candidate.label.size());
    };
    const Candidate *nearest = llvm::min_element(
        candidates, [&](const Candidate &a, const Candidate &b) {
          return getDistance(a) < getDistance(b);
        });
    return emitError(getFileLoc())
           << recipe.getValue() << ": layer '" << name << "' names no matmul"
           << (candidates.empty()
                   ? ""
                   : "; the nearest is '" + nearest->label + "'");
  }
  for (auto [candidate, own] : llvm::zip_equal(candidates, encodings))
    if (own.empty() && candidate.reason.empty())
      candidate.reason = "the recipe does not name it";
  return success();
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
  Value scale;
  if (encoding.scale)
    scale = arith::ConstantOp::create(
        builder, loc,
        DenseElementsAttr::get(RankedTensorType::get({}, builder.getF32Type()),
                               static_cast<float>(*encoding.scale)));
  auto op = QuantizeOp::create(builder, loc, type, value, encoding.recipe);
  if (scale)
    op.getScaleMutable().assign(scale);
  return op;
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
  Value input = match.contraction.arrangeActivation(rewriter), lhs = input;
  if (int64_t size =
          match.constant ? encoder.getHadamardSize(*match.constant) : 1;
      size > 1)
    lhs = HadamardOp::create(rewriter, loc, lhs, size, /*signs=*/nullptr);
  if (encodings.size() > 1)
    lhs = createQuantize(rewriter, loc, lhs, encodings.back());
  if (!lhs || !rhs)
    return failure();
  MatmulOp product = match.contraction.replace(rewriter, lhs, rhs);
  encoder.addBranch(product, input);
  return success();
}

void QuantizePass::quantizeLookups(ArrayRef<Encodings> encodings,
                                   const WeightEncoder &encoder) {
  for (const Lookup &lookup : findLookups(getOperation())) {
    std::optional<ConstantView> table = ConstantView::trace(lookup.table);
    Value quantized;
    for (const Encodings &own : encodings)
      if (table && !own.empty() && !quantized)
        quantized = encoder.lookup(*table, own.front().scheme);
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
  if (!llvm::isPowerOf2_64(hadamard) || hadamard > kMaxHadamardSize)
    return emitError(getFileLoc())
           << "hadamard must be a power of two, up to " << kMaxHadamardSize;
  if (embeddings && (hadamard > 1 || lowRank > 0))
    return emitError(
        getFileLoc(),
        "a table cannot share a weight that hadamard or low-rank has changed");
  if (!recipe.empty() &&
      (weights.hasValue() || activations.hasValue() || scaleRule.hasValue()))
    return emitError(
        getFileLoc(),
        "a recipe takes the place of weights, activations and scale-rule");
  Encodings common;
  if (recipe.empty() &&
      failed(parseEncodings({weights, activations, scaleRule}, common)))
    return failure();
  SmallVector<Candidate> candidates =
      findCandidates(getOperation(), runtimeWeights);
  SmallVector<Encodings, 0> all(candidates.size(), common);
  if ((!recipe.empty() && failed(followRecipe(candidates, all))) ||
      failed(filter(candidates, "exclude", exclude, /*keepMatches=*/false)) ||
      failed(filter(candidates, "include", include, /*keepMatches=*/true)))
    return failure();

  BlobReleaser blobs(getOperation());
  GlobalEraser globals(getOperation());
  WeightEncoder encoder(hadamard, lowRank);
  for (auto [candidate, encodings] : llvm::zip_equal(candidates, all)) {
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
    quantizeLookups(all, encoder);

  // What several matmuls read at run time is quantized once.
  if (common.size() != 1 || hadamard > 1 || runtimeWeights) {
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
