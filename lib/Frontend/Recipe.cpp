//===- Recipe.cpp - What each layer is quantized to -----------------------===//

#include "fpq/Frontend/Recipe.h"

#include "fpq/Support/JSON.h"
#include "fpq/Support/Text.h"

using namespace mlir;
using namespace mlir::fpq;
namespace json = llvm::json;

static constexpr int64_t kRecipeVersion = 1;
static constexpr size_t kMaxNameBytes = 1024;

static FailureOr<ScaleRule> parseScaleRule(StringRef name, Location loc) {
  return diagnose(lookupCase<ScaleRule>("scale rule", name),
                  [&] { return emitError(loc); });
}

FailureOr<LayerChoice> LayerChoice::get(Location loc, StringRef weights,
                                        StringRef activations,
                                        StringRef scaleRule, bool sharesRule) {
  auto parse = [&](StringRef text, SchemeAttr &attr) {
    FailureOr<Scheme> scheme = parseScheme(text, loc);
    if (succeeded(scheme))
      attr = SchemeAttr::get(loc.getContext(), *scheme);
    return succeeded(scheme);
  };
  LayerChoice choice;
  bool isFloat = activations.empty() || activations.equals_insensitive("none");
  if (!parse(weights, choice.weights) ||
      (!isFloat && !parse(activations, choice.activations)))
    return failure();
  if (scaleRule.empty())
    return choice;

  FailureOr<ScaleRule> rule = parseScaleRule(scaleRule, loc);
  if (failed(rule))
    return failure();
  // A search would take longer than the matmul, so activations never get one.
  if (sharesRule && !isFloat && !isSearch(*rule) &&
      !errorToBool(verifyScaleRule(*rule, choice.activations.getValue())))
    choice.activationRule = rule;
  if (llvm::Error error = verifyScaleRule(*rule, choice.weights.getValue())) {
    std::string misfit = toString(std::move(error));
    if (!choice.activationRule)
      return emitError(loc, misfit);
  } else {
    choice.weightRule = rule;
  }
  return choice;
}

static LogicalResult setActivationRule(LayerChoice &choice, StringRef name,
                                       Location loc) {
  if (!choice.activations)
    return emitError(loc, "an activation_scale_rule needs activations");
  FailureOr<ScaleRule> rule = parseScaleRule(name, loc);
  if (failed(rule))
    return failure();
  if (llvm::Error error = verifyScaleRule(*rule, choice.activations.getValue()))
    return emitError(loc, "the activations' " + toString(std::move(error)));
  choice.activationRule = rule;
  return success();
}

static FailureOr<LayerChoice> readLayer(const json::Value &value,
                                        Location loc) {
  static constexpr StringRef kKeys[] = {"weights", "activations", "scale_rule",
                                        "activation_scale",
                                        "activation_scale_rule"};
  if (const json::Object *object = value.getAsObject())
    for (StringRef key : llvm::make_first_range(*object))
      if (!llvm::is_contained(kKeys, key))
        return emitError(loc) << "unknown key '" << escapeText(key)
                              << "'; the known ones are " << ArrayRef(kKeys);
  // A field that is null or empty counts as left out.
  std::string weights;
  std::optional<std::string> activations, rule, activationRule;
  std::optional<double> scale;
  json::Path::Root root("layer");
  json::ObjectMapper mapper(value, root);
  if (!mapper || !mapper.map("weights", weights) ||
      !mapper.map("activations", activations) ||
      !mapper.map("scale_rule", rule) ||
      !mapper.map("activation_scale", scale) ||
      !mapper.map("activation_scale_rule", activationRule))
    return emitError(loc, toString(root.getError()));

  FailureOr<LayerChoice> choice =
      LayerChoice::get(loc, weights, activations.value_or(""),
                       rule.value_or(""), /*sharesRule=*/false);
  if (failed(choice))
    return failure();
  if (activationRule && !activationRule->empty() &&
      failed(setActivationRule(*choice, *activationRule, loc)))
    return failure();
  if (!scale)
    return choice;
  if (*scale <= 0 || !std::isfinite(*scale) || !choice->activations ||
      !choice->activations.getValue().hasTensorScale())
    return emitError(loc, "an activation_scale must be positive, and needs "
                          "activations with an f32 scale for a whole tensor");
  choice->activationScale = scale;
  return choice;
}

FailureOr<Recipe> fpq::readRecipe(StringRef path, Location loc) {
  auto refuse = [&] { return emitError(loc) << path << ": "; };
  FailureOr<json::Value> file = diagnose(readJSONFile(path), refuse);
  if (failed(file))
    return failure();
  const json::Object *root = file->getAsObject();
  std::optional<int64_t> version =
      root ? root->getInteger("version") : std::nullopt;
  if (!version)
    return refuse() << "expected an object with a 'version'";
  if (*version != kRecipeVersion)
    return refuse() << "has version " << *version << ", but this release reads "
                    << kRecipeVersion;
  const json::Object *layers = root->getObject("layers");
  if (!layers || layers->empty())
    return refuse() << "names no layer";

  Recipe recipe;
  for (const json::Object::value_type *layer : json::sortedElements(*layers)) {
    std::string name = layer->first.str();
    if (name.size() > kMaxNameBytes)
      return refuse() << "has a name longer than the limit of " << kMaxNameBytes
                      << " bytes";
    FailureOr<LayerChoice> choice = readLayer(layer->second, loc);
    if (failed(choice))
      return refuse() << "cannot read layer '" << escapeText(name) << "'";
    recipe[name] = *choice;
  }
  return recipe;
}
