//===- Quantize.cpp - Quantizes linalg matmuls ----------------------------===//

#include "Encodings.h"
#include "Globals.h"
#include "Lookups.h"
#include "Weight.h"
#include "fpq/Format/Hadamard.h"
#include "fpq/Frontend/Passes.h"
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
  void quantizeLookups(ArrayRef<Encodings> encodings,
                       const WeightEncoder &encoder);
  void summarize(ArrayRef<Candidate> candidates, const WeightEncoder &encoder);
  Location getFileLoc() { return fpq::getFileLoc(getOperation()); }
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
        quantized =
            encoder.lookup(*table, own.front().scheme, own.front().recipe);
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
  EncodingParser parser{getFileLoc(), rounding, seed};
  Encodings common;
  if (recipe.empty() && failed(parser.parse({weights, activations, scaleRule},
                                            /*isShared=*/true, common)))
    return failure();
  ResolvedGlobals globals(getOperation());
  SmallVector<Candidate> candidates =
      findCandidates(getOperation(), runtimeWeights);
  SmallVector<Encodings, 0> all(candidates.size(), common);
  if ((!recipe.empty() &&
       failed(parser.followRecipe(recipe, candidates, all))) ||
      failed(filterCandidates(getFileLoc(), candidates, "exclude", exclude,
                              /*keepMatches=*/false)) ||
      failed(filterCandidates(getFileLoc(), candidates, "include", include,
                              /*keepMatches=*/true)))
    return failure();

  BlobReleaser blobs(getOperation());

  WeightEncoder encoder(hadamard, lowRank);
  for (auto [candidate, encodings] : llvm::zip_equal(candidates, all)) {
    Location loc = candidate.op->getLoc();
    if (candidate.reason.empty())
      candidate.reason = explainNoGain(candidate, encodings.front().scheme);
    bool chosen = candidate.reason.empty();
    if (chosen && failed(rewrite(candidate, encodings, encoder)))
      return failure();
    if (remarks)
      emitRemark(loc) << escapeText(candidate.label) << ": "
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
