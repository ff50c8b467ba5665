//===- RecipeFile.h - A scheme for each layer -------------------*- C++ -*-===//

#ifndef FPQ_LIB_DIALECT_TRANSFORMS_RECIPEFILE_H
#define FPQ_LIB_DIALECT_TRANSFORMS_RECIPEFILE_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"

#include <map>
#include <optional>
#include <string>

namespace mlir::fpq {

/// The options of `--fpq-quantize` that may differ from layer to layer.
struct LayerOptions {
  std::string weights, activations = "none", scaleRule = {};
  std::optional<double> activationScale = std::nullopt;
};

/// The layers of a recipe, by their names. docs/accuracy.md has the format.
using RecipeFile = std::map<std::string, LayerOptions>;

llvm::Expected<RecipeFile> readRecipeFile(StringRef path);

/// Returns whether `layer` names the matmul that has this label. It may be the
/// label's first word, or a weight's name with more or fewer leading words.
bool namesMatmul(StringRef layer, StringRef label);

} // namespace mlir::fpq

#endif // FPQ_LIB_DIALECT_TRANSFORMS_RECIPEFILE_H
