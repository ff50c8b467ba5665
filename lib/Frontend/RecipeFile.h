//===- RecipeFile.h - A scheme for each layer -------------------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_RECIPEFILE_H
#define FPQ_LIB_FRONTEND_RECIPEFILE_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringMap.h"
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

/// Finds the layers of a recipe that name a matmul. A name may be the first
/// word of its label, or its weight's name with more or fewer leading words.
class LayerIndex {
public:
  explicit LayerIndex(const RecipeFile &layers);
  /// Returns their names, with the closest first.
  SmallVector<StringRef> find(StringRef label) const;

private:
  const RecipeFile &layers;
  /// The names that have more words before this ending.
  llvm::StringMap<SmallVector<StringRef, 1>> longerNames;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_RECIPEFILE_H
