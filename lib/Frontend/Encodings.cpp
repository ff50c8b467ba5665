//===- Encodings.cpp - What each matmul is quantized to -------------------===//

#include "Encodings.h"

#include "fpq/Support/Text.h"

using namespace mlir;
using namespace mlir::fpq;

LogicalResult EncodingParser::parse(const LayerOptions &options, bool isShared,
                                    Encodings &encodings) const {
  SmallVector<StringRef> names = {options.weights};
  if (!StringRef(options.activations).equals_insensitive("none"))
    names.push_back(options.activations);
  for (StringRef name : names) {
    FailureOr<Scheme> scheme = parseScheme(name, loc);
    if (failed(scheme))
      return failure();
    encodings.push_back({*scheme, {}});
  }
  auto emitOptionError = [&] { return emitError(loc); };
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
  for (Encoding &encoding : llvm::reverse(MutableArrayRef(encodings).take_front(
           isShared && !isSearch(*rule) ? 2 : 1))) {
    if (llvm::Error error = verifyScaleRule(*rule, encoding.scheme)) {
      misfit = toString(std::move(error));
    } else {
      encoding.recipe.rule = *rule;
      fits = true;
    }
  }
  return fits ? success() : emitOptionError() << misfit;
}

/// Returns the words that point to the label nearest to `layer`.
static std::string suggestLabel(StringRef layer,
                                ArrayRef<Candidate> candidates) {
  if (candidates.empty())
    return "";
  // What a label has beyond the name does not count against it.
  auto getDistance = [&](const Candidate &candidate) {
    return int64_t{layer.edit_distance(candidate.label)} -
           static_cast<int64_t>(candidate.label.size());
  };
  const Candidate *nearest = llvm::min_element(
      candidates, [&](const Candidate &a, const Candidate &b) {
        return getDistance(a) < getDistance(b);
      });
  return "; the nearest is '" + escapeText(nearest->label) + "'";
}

LogicalResult
EncodingParser::followRecipe(StringRef path,
                             MutableArrayRef<Candidate> candidates,
                             MutableArrayRef<Encodings> encodings) const {
  FailureOr<RecipeFile> layers =
      diagnose(readRecipeFile(path), [&] { return emitError(loc); });
  if (failed(layers))
    return failure();
  llvm::StringMap<Encodings> parsed;
  for (const auto &[name, options] : *layers)
    if (failed(parse(options, /*isShared=*/false, parsed[name])))
      return failure();

  LayerIndex index(*layers);
  DenseSet<StringRef> used;
  for (auto [candidate, own] : llvm::zip_equal(candidates, encodings)) {
    SmallVector<StringRef> names = index.find(candidate.label);
    used.insert_range(names);
    if (!names.empty())
      own = parsed[names.front()];
    else if (candidate.reason.empty())
      candidate.reason = "the recipe does not name it";
  }
  for (StringRef name : llvm::make_first_range(*layers))
    if (!used.contains(name))
      return emitError(loc)
             << path << ": layer '" << escapeText(name) << "' names no matmul"
             << suggestLabel(name, candidates);
  return success();
}
