//===- Quantize.cpp - Quantizes linalg matmuls ----------------------------===//

#include "Candidates.h"
#include "Globals.h"
#include "Lookups.h"
#include "Weight.h"
#include "fpq/Format/Hadamard.h"
#include "fpq/Frontend/LayerNames.h"
#include "fpq/Frontend/Passes.h"
#include "fpq/Frontend/Recipe.h"
#include "fpq/Support/Text.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

namespace mlir::fpq {
#define GEN_PASS_DEF_QUANTIZEPASS
#include "fpq/Frontend/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

namespace {
struct QuantizePass : fpq::impl::QuantizePassBase<QuantizePass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(run()))
      signalPassFailure();
  }

private:
  LogicalResult run();
  LogicalResult followRecipe(MutableArrayRef<Candidate> candidates,
                             MutableArrayRef<LayerChoice> choices);
  LogicalResult rewrite(const Candidate &candidate, const LayerChoice &choice,
                        WeightEncoder &encoder);
  void quantizeLookups(ArrayRef<LayerChoice> choices,
                       const WeightEncoder &encoder);
  void summarize(ArrayRef<Candidate> candidates, const WeightEncoder &encoder);
  Location getFileLoc() { return fpq::getFileLoc(getOperation()); }
  QuantizeOptions getWeightOptions(const LayerChoice &choice) const {
    return {choice.weightRule.value_or(ScaleRule::Floor), weightRounding, seed};
  }

  Rounding weightRounding = Rounding::Nearest;
};
} // namespace

static void reportNonFinite(const Candidate &candidate,
                            const ConstantView &weight,
                            ArrayRef<float> values) {
  const float *bad =
      llvm::find_if_not(values, [](float v) { return std::isfinite(v); });
  SmallVector<int64_t> position =
      weight.getSourcePosition(bad - values.begin());
  emitError(candidate.op->getLoc())
      << escapeText(candidate.label) << ": the weight holds "
      << (std::isnan(*bad) ? "a NaN" : "an infinity") << " at ["
      << ArrayRef(position) << "] of its " << weight.getSource().getType()
      << " constant";
}

/// Returns `value` quantized at run time, or null after an error.
static Value createQuantize(OpBuilder &builder, Location loc, Value value,
                            SchemeAttr scheme, const QuantizeOptions &options,
                            std::optional<double> staticScale = {}) {
  auto type = QuantizedTensorType::getChecked(
      loc, cast<ShapedType>(value.getType()), scheme.getValue());
  if (!type)
    return {};
  Value scale;
  if (staticScale)
    scale = arith::ConstantOp::create(
        builder, loc,
        DenseElementsAttr::get(RankedTensorType::get({}, builder.getF32Type()),
                               static_cast<float>(*staticScale)));
  auto op = QuantizeOp::create(builder, loc, type, value, options);
  if (scale)
    op.getScaleMutable().assign(scale);
  return op;
}

/// Says why `scheme` would round the weight without making it smaller, or
/// nothing. Blocks are stored whole, so a constant with short rows would grow.
static std::string explainNoGain(const Candidate &candidate,
                                 const Scheme &scheme) {
  std::optional<ConstantView> weight =
      cantFail(WeightedContraction::match(candidate.op)).constant;
  // A bare element is a cast that was asked for by name, and has no blocks.
  if (!weight || !scheme.getScale() ||
      static_cast<int64_t>(weight->getShape().size()) < scheme.getRank())
    return "";
  int64_t before = getFloatBytes(*weight);
  int64_t after = getStoredBytes(scheme, weight->getShape());
  if (after < before || before == 0)
    return "";
  return llvm::formatv("its weight of {0} bytes would take {1} in {2}", before,
                       after, stringifyScheme(scheme));
}

/// Gives each candidate the choice of its layer, or leaves it alone.
LogicalResult QuantizePass::followRecipe(MutableArrayRef<Candidate> candidates,
                                         MutableArrayRef<LayerChoice> choices) {
  FailureOr<Recipe> layers = readRecipe(recipe, getFileLoc());
  if (failed(layers))
    return failure();
  LayerIndex index;
  for (StringRef entry : llvm::make_first_range(*layers))
    index.add(entry);
  SmallVector<StringRef> names;
  for (auto [candidate, choice] : llvm::zip_equal(candidates, choices)) {
    SmallVector<StringRef> matches;
    for (StringRef name : candidate.names) {
      names.push_back(name);
      matches.append(index.find(name));
    }
    if (!matches.empty())
      choice = layers->at(matches.front().str());
    else if (candidate.reason.empty())
      candidate.reason = "the recipe does not name it";
  }
  if (llvm::Error error = index.verify(names))
    return emitError(getFileLoc(), recipe + ": " + toString(std::move(error)));
  return success();
}

LogicalResult QuantizePass::rewrite(const Candidate &candidate,
                                    const LayerChoice &choice,
                                    WeightEncoder &encoder) {
  // Matched anew, since an earlier rewrite may have replaced an operand.
  WeightedContraction match =
      cantFail(WeightedContraction::match(candidate.op));
  IRRewriter rewriter(candidate.op);
  Location loc = candidate.op->getLoc();
  QuantizeOptions options = getWeightOptions(choice);

  Value rhs;
  if (const std::optional<ConstantView> &constant = match.constant)
    rhs = encoder.encode(*constant, choice.weights.getValue(), options,
                         [&](ArrayRef<float> values) {
                           reportNonFinite(candidate, *constant, values);
                         });
  else
    rhs =
        createQuantize(rewriter, loc, match.contraction.arrangeWeight(rewriter),
                       choice.weights, options);
  Value input = match.contraction.arrangeActivation(rewriter), lhs = input;
  if (int64_t size =
          match.constant ? encoder.getHadamardSize(*match.constant) : 1;
      size > 1)
    lhs = HadamardOp::create(rewriter, loc, lhs, size, /*signs=*/nullptr);
  if (choice.activations)
    lhs = createQuantize(rewriter, loc, lhs, choice.activations,
                         {choice.activationRule.value_or(ScaleRule::Floor)},
                         choice.activationScale);
  if (!lhs || !rhs)
    return failure();
  MatmulOp product = match.contraction.replace(rewriter, lhs, rhs);
  encoder.addBranch(product, input);
  return success();
}

void QuantizePass::quantizeLookups(ArrayRef<LayerChoice> choices,
                                   const WeightEncoder &encoder) {
  for (const Lookup &lookup : findLookups(getOperation())) {
    std::optional<ConstantView> table = ConstantView::trace(lookup.table);
    Value quantized;
    for (const LayerChoice &choice : choices)
      if (table && choice.weights && !quantized)
        quantized = encoder.lookup(*table, choice.weights.getValue(),
                                   getWeightOptions(choice));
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
  if (llvm::Error error =
          lookupCase<Rounding>("rounding", rounding).moveInto(weightRounding))
    return emitError(getFileLoc(), toString(std::move(error)));
  FailureOr<LayerChoice> common =
      recipe.empty() ? LayerChoice::get(getFileLoc(), weights, activations,
                                        scaleRule, /*sharesRule=*/true)
                     : LayerChoice();
  if (failed(common))
    return failure();
  ResolvedGlobals globals(getOperation());
  SmallVector<Candidate> candidates =
      findCandidates(getOperation(), runtimeWeights);
  SmallVector<LayerChoice> choices(candidates.size(), *common);
  if ((!recipe.empty() && failed(followRecipe(candidates, choices))) ||
      failed(filterCandidates(getFileLoc(), candidates, "exclude", exclude,
                              /*keepMatches=*/false)) ||
      failed(filterCandidates(getFileLoc(), candidates, "include", include,
                              /*keepMatches=*/true)))
    return failure();

  BlobReleaser blobs(getOperation());

  WeightEncoder encoder(hadamard, lowRank);
  for (auto [candidate, choice] : llvm::zip_equal(candidates, choices)) {
    Location loc = candidate.op->getLoc();
    if (candidate.reason.empty())
      candidate.reason = explainNoGain(candidate, choice.weights.getValue());
    bool chosen = candidate.reason.empty();
    if (chosen && failed(rewrite(candidate, choice, encoder)))
      return failure();
    if (remarks)
      emitRemark(loc) << escapeText(candidate.label) << ": "
                      << (chosen
                              ? "quantized to " +
                                    stringifyScheme(choice.weights.getValue())
                              : "left in float, since " + candidate.reason);
  }
  if (embeddings)
    quantizeLookups(choices, encoder);

  // What several matmuls read at run time is quantized once.
  if (!recipe.empty() || common->activations || hadamard > 1 ||
      runtimeWeights) {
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
