//===- Recipe.h - What each layer is quantized to ---------------*- C++ -*-===//

#ifndef FPQ_FRONTEND_RECIPE_H
#define FPQ_FRONTEND_RECIPE_H

#include "fpq/Dialect/FPQ.h"

#include <map>

namespace mlir::fpq {

/// The schemes of one layer. An operand with a null scheme stays in floats.
struct LayerChoice {
  /// Looks up the names that a user wrote. If `sharesRule`, the rule is also
  /// for the activations, where it fits them.
  static FailureOr<LayerChoice> get(Location loc, StringRef weights,
                                    StringRef activations, StringRef scaleRule,
                                    bool sharesRule);

  SchemeAttr weights, activations;
  std::optional<ScaleRule> weightRule, activationRule;
  /// A static scale for the whole of the activations.
  std::optional<double> activationScale;
};

/// A choice for each layer, by its name. docs/accuracy.md has the file format.
using Recipe = std::map<std::string, LayerChoice>;

FailureOr<Recipe> readRecipe(StringRef path, Location loc);

} // namespace mlir::fpq

#endif // FPQ_FRONTEND_RECIPE_H
