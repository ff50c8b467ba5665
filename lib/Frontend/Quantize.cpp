//===- Quantize.cpp - Quantizes a module's weights ------------------------===//

#include "Quantize.h"

#include "ExposeWeights.h"
#include "Globals.h"
#include "IntegerProducts.h"
#include "Summary.h"
#include "fpq/Format/Hadamard.h"
#include "fpq/Format/ScaleRule.h"
#include "fpq/Frontend/DefaultSchemes.h"
#include "fpq/Frontend/LayerNames.h"
#include "fpq/Frontend/Passes.h"
#include "fpq/Frontend/Recipe.h"
#include "fpq/Support/Remarks.h"
#include "fpq/Support/Text.h"

#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Shape/IR/Shape.h"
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
    IRRewriter rewriter(&getContext());
    if (failed(run(rewriter, getOperation())))
      signalPassFailure();
  }

  /// Takes only the `chosen` ops, if there are any.
  LogicalResult run(RewriterBase &rewriter, ModuleOp root,
                    std::optional<ArrayRef<Operation *>> chosen = std::nullopt);

  /// The ops that have taken the candidates' places.
  SmallVector<Operation *> replacements;

private:
  FailureOr<LayerChoice> readOptions();
  LogicalResult choose(MutableArrayRef<Candidate> candidates,
                       MutableArrayRef<LayerChoice> choices, bool areNamed);
  LogicalResult followRecipe(MutableArrayRef<Candidate> candidates,
                             MutableArrayRef<LayerChoice> choices);
  /// These return what became of the op, or else give the candidate a reason.
  FailureOr<std::string> rewriteContraction(RewriterBase &rewriter,
                                            Candidate &candidate,
                                            const LayerChoice &choice,
                                            WeightEncoder &encoder);
  FailureOr<std::string> rewriteLookup(RewriterBase &rewriter,
                                       Candidate &candidate,
                                       const LayerChoice &choice,
                                       WeightEncoder &encoder);
  FailureOr<Value> encodeWeight(Candidate &candidate, ConstantView &weight,
                                const LayerChoice &choice,
                                WeightEncoder &encoder);
  bool takesDefault() const {
    return recipe.empty() && kDefaultWeights.equals_insensitive(weights);
  }
  bool takesTables() const {
    return embeddings.hasValue()
               ? embeddings.getValue()
               : takesDefault() && hadamard == 1 && lowRank == 0;
  }
  Location getFileLoc() { return fpq::getFileLoc(module); }
  QuantizeOptions getWeightOptions(const LayerChoice &choice) const {
    return {choice.weightRule.value_or(ScaleRule::Floor), weightRounding, seed};
  }

  ModuleOp module;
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
      << ArrayRef(position) << "] of its "
      << weight.getExpression().root.getType() << " constant";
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
static std::string explainNoGain(const ConstantView &weight,
                                 const Scheme &scheme) {
  // A bare element is a cast that was asked for by name, and has no blocks.
  if (!scheme.getScale() ||
      static_cast<int64_t>(weight.getShape().size()) < scheme.getRank())
    return "";
  int64_t before = getFloatBytes(weight);
  int64_t after = getStoredBytes(scheme, weight.getShape());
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

/// Returns the weight's constant, or null with a reason for the candidate.
FailureOr<Value> QuantizePass::encodeWeight(Candidate &candidate,
                                            ConstantView &weight,
                                            const LayerChoice &choice,
                                            WeightEncoder &encoder) {
  Value constant;
  if (isPrequantized(weight)) {
    candidate.reason = toString(encoder.import(weight).moveInto(constant));
    return constant;
  }
  const Scheme &scheme = choice.weights.getValue();
  candidate.reason = explainNoGain(weight, scheme);
  if (candidate.reason.empty())
    candidate.reason = toString(loadFloats(weight));
  if (!candidate.reason.empty())
    return Value();
  constant = encoder.encode(weight, scheme, getWeightOptions(choice),
                            [&](ArrayRef<float> values) {
                              reportNonFinite(candidate, weight, values);
                            });
  if (!constant)
    return failure();
  return constant;
}

static std::string describeOutcome(Value weight, bool isImported) {
  return (isImported ? "kept its codes, in " : "quantized to ") +
         stringifyScheme(getSchemeOf(weight));
}

FailureOr<std::string>
QuantizePass::rewriteContraction(RewriterBase &rewriter, Candidate &candidate,
                                 const LayerChoice &choice,
                                 WeightEncoder &encoder) {
  // Matched anew, since an earlier rewrite may have replaced an operand.
  WeightedContraction match =
      cantFail(WeightedContraction::match(candidate.op));
  Location loc = candidate.op->getLoc();
  if (isIntegerContraction(match.op)) {
    candidate.reason =
        toString(raiseIntegerProduct(rewriter, match, &replacements));
    return std::string("kept its integers");
  }
  if (!match.constant && !runtimeWeights) {
    candidate.reason = "its weight is the result of a quantized op";
    return std::string();
  }

  bool isImported = match.constant && isPrequantized(*match.constant);
  ImplicitLocOpBuilder builder(loc, rewriter);
  FailureOr<Value> rhs =
      match.constant ? encodeWeight(candidate, *match.constant, choice, encoder)
                     : createQuantize(rewriter, loc,
                                      match.contraction.arrangeWeight(builder),
                                      choice.weights, getWeightOptions(choice));
  if (!candidate.reason.empty())
    return std::string();
  if (failed(rhs) || !*rhs)
    return failure();

  int64_t rotation = match.constant && !isImported
                         ? encoder.getHadamardSize(*match.constant)
                         : 1;
  Value input;
  bool isValid = true;
  ProductOpInterface product = match.replace(rewriter, *rhs, [&](Value rows) {
    input = rows;
    if (rotation > 1)
      rows = HadamardOp::create(builder, rows, rotation, /*signs=*/nullptr);
    if (!choice.activations)
      return rows;
    Value codes =
        createQuantize(rewriter, loc, rows, choice.activations,
                       {choice.activationRule.value_or(ScaleRule::Floor)},
                       choice.activationScale);
    isValid = codes != nullptr;
    return isValid ? codes : rows;
  });
  if (!isValid)
    return failure();
  if (auto matmul = dyn_cast<MatmulOp>(*product))
    encoder.addBranch(matmul, input);
  replacements.push_back(product);
  return describeOutcome(*rhs, isImported);
}

FailureOr<std::string> QuantizePass::rewriteLookup(RewriterBase &rewriter,
                                                   Candidate &candidate,
                                                   const LayerChoice &choice,
                                                   WeightEncoder &encoder) {
  Selection lookup = *Selection::match(candidate.op);
  std::optional<ConstantView> table = ConstantView::trace(lookup.table);
  if (!table) {
    candidate.reason = "its table is the result of a quantized op";
    return std::string();
  }
  // A shorter row is a bias for each of attention's heads, and no embedding.
  constexpr int64_t kLeastRow = 32;
  bool isImported = isPrequantized(*table);
  if (table->getShape().back() < kLeastRow && !isImported &&
      !encoder.lookup(*table, choice.weights.getValue(),
                      getWeightOptions(choice))) {
    candidate.reason =
        llvm::formatv("its rows have fewer than {0} elements", kLeastRow);
    return std::string();
  }
  FailureOr<Value> constant = encodeWeight(candidate, *table, choice, encoder);
  if (failed(constant))
    return failure();
  if (!*constant)
    return std::string();
  Value codes = encoder.findTwin(*constant);
  bool isTied =
      llvm::any_of(codes.getUsers(), llvm::IsaPred<ProductOpInterface>);
  replacements.push_back(replaceWithGather(rewriter, lookup, codes));
  return isTied ? "the lookup shares a matmul's quantized weight"
                : describeOutcome(codes, isImported);
}

FailureOr<LayerChoice> QuantizePass::readOptions() {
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
  if (std::optional<ScaleRule> rule = symbolizeScaleRule(scaleRule);
      rule && !isSearch(*rule) && takesDefault())
    return emitError(getFileLoc()) << "the scale rule '" << scaleRule.getValue()
                                   << "' needs a scheme with E8M0 scales, such "
                                      "as weights=mxfp4; the default is "
                                   << kUsualScheme;
  return recipe.empty()
             ? LayerChoice::get(getFileLoc(),
                                takesDefault() ? StringRef(kUsualScheme)
                                               : weights,
                                activations, scaleRule, /*sharesRule=*/true)
             : LayerChoice();
}

/// Changes the usual scheme in `choices` to the default for each candidate.
static void followDefault(ArrayRef<Candidate> candidates,
                          MutableArrayRef<LayerChoice> choices) {
  SmallVector<MatrixShape> shapes;
  SmallVector<LayerChoice *> matrices;
  for (auto [candidate, choice] : llvm::zip_equal(candidates, choices)) {
    choice.weightRule = choice.weightRule.value_or(kDefaultScaleRule);
    if (candidate.kind != Candidate::Kind::Convolution &&
        candidate.shape.size() == 2) {
      shapes.push_back({candidate.shape[0], candidate.shape[1],
                        candidate.kind == Candidate::Kind::Lookup});
      matrices.push_back(&choice);
    }
  }
  for (auto [choice, name] :
       llvm::zip_equal(matrices, chooseDefaultSchemes(shapes)))
    if (name != kUsualScheme) {
      choice->weights = SchemeAttr::get(choice->weights.getContext(),
                                        cantFail(Scheme::lookup(name)));
      choice->weightRule = kDefaultScaleRule;
    }
}

/// Gives each candidate its schemes, or a reason. A router is taken only if the
/// options name it, or the candidates `areNamed` by a script.
LogicalResult QuantizePass::choose(MutableArrayRef<Candidate> candidates,
                                   MutableArrayRef<LayerChoice> choices,
                                   bool areNamed) {
  if (takesDefault())
    followDefault(candidates, choices);
  if ((!recipe.empty() && failed(followRecipe(candidates, choices))) ||
      failed(filterCandidates(getFileLoc(), candidates, "exclude", exclude,
                              /*keepMatches=*/false)) ||
      failed(filterCandidates(getFileLoc(), candidates, "include", include,
                              /*keepMatches=*/true)))
    return failure();
  for (Candidate &candidate : candidates) {
    if (candidate.isRouter && candidate.reason.empty() && !areNamed &&
        recipe.empty() && include.empty())
      candidate.reason =
          "it routes rows to experts (include or a recipe can name it)";
    if (candidate.kind == Candidate::Kind::Lookup && !takesTables() &&
        !areNamed)
      candidate.reason = "embeddings=true is not given";
  }
  return success();
}

/// Has a lookup follow the matmul that its table is tied to, so that the table
/// is stored once.
static void followTiedMatmul(ArrayRef<Candidate> candidates,
                             ArrayRef<LayerChoice> choices, Candidate &lookup,
                             LayerChoice &choice) {
  for (auto [matmul, own] : llvm::zip_equal(candidates, choices)) {
    if (matmul.kind != Candidate::Kind::Matmul ||
        matmul.source != lookup.source)
      continue;
    lookup.reason =
        matmul.reason.empty() ? "" : "a matmul reads its table in float";
    choice = own;
    if (matmul.reason.empty())
      return;
  }
}

/// Returns what the remarks on one op of several layers have in common.
static std::string dropLayerNumbers(StringRef label, StringRef outcome) {
  auto [place, rest] = label.split(' ');
  auto [shape, names] = rest.split(' ');
  std::string kind = (place + " " + names).str();
  llvm::erase_if(kind, llvm::isDigit);
  return (shape + " " + kind + " " + outcome).str();
}

LogicalResult QuantizePass::run(RewriterBase &rewriter, ModuleOp root,
                                std::optional<ArrayRef<Operation *>> chosen) {
  module = root;
  FailureOr<LayerChoice> common = readOptions();
  if (failed(common))
    return failure();
  ResolvedGlobals globals(module);
  BlobReleaser blobs(module);
  DenseSet<Operation *> named;
  for (Operation *op : chosen.value_or(ArrayRef<Operation *>()))
    named.insert(separateFactors(rewriter, cast<linalg::LinalgOp>(op)));
  if (!chosen && failed(exposeWeights(module)))
    return failure();

  SmallVector<Candidate> candidates = findCandidates(module, runtimeWeights);
  if (chosen)
    llvm::erase_if(candidates, [&](const Candidate &each) {
      return !named.contains(each.op);
    });
  SmallVector<LayerChoice> choices(candidates.size(), *common);
  if (failed(choose(candidates, choices, chosen.has_value())))
    return failure();

  Summary summary(module, candidates);
  WeightEncoder encoder(hadamard, lowRank);
  RemarkFolder outcomes;
  // Rewriting one op may erase others, which have only computed its weight.
  auto locs = llvm::map_to_vector(
      candidates, [](const Candidate &each) { return each.op->getLoc(); });
  for (auto [candidate, choice, loc] :
       llvm::zip_equal(candidates, choices, locs)) {
    bool isLookup = candidate.kind == Candidate::Kind::Lookup;
    if (isLookup && !takesTables() && !chosen)
      continue;
    if (isLookup && !candidate.isWeightPart)
      followTiedMatmul(candidates, choices, candidate, choice);
    FailureOr<std::string> outcome = std::string();
    if (candidate.reason.empty()) {
      rewriter.setInsertionPoint(candidate.op);
      outcome = isLookup
                    ? rewriteLookup(rewriter, candidate, choice, encoder)
                    : rewriteContraction(rewriter, candidate, choice, encoder);
    }
    if (failed(outcome))
      return failure();
    if (!candidate.reason.empty())
      outcome = (candidate.isInteger ? "left alone, since "
                                     : "left in float, since ") +
                candidate.reason;
    outcomes.add(loc, escapeText(candidate.label) + ": " + *outcome,
                 dropLayerNumbers(candidate.label, *outcome));
  }

  // What several matmuls read at run time is quantized once.
  if (!chosen && (!recipe.empty() || common->activations || hadamard > 1 ||
                  runtimeWeights)) {
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, module);
  }
  globals.eraseUnused();
  blobs.releaseUnused();
  if (remarks) {
    outcomes.emit();
    summary.emit(candidates, takesTables() || chosen);
  }
  return success();
}

FailureOr<SmallVector<Operation *>> fpq::quantizeOps(RewriterBase &rewriter,
                                                     ModuleOp module,
                                                     ArrayRef<Operation *> ops,
                                                     StringRef options) {
  QuantizePass pass;
  auto refuse = [&](const Twine &message) -> LogicalResult {
    return emitError(getFileLoc(module), StringRef(message.str()).trim());
  };
  if (failed(pass.initializeOptions(options, refuse)) ||
      failed(pass.run(rewriter, module, ops)))
    return failure();
  return pass.replacements;
}
