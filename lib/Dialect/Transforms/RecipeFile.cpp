//===- RecipeFile.cpp - A scheme for each layer ---------------------------===//

#include "RecipeFile.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
using namespace mlir::fpq;
namespace json = llvm::json;

static constexpr int64_t kRecipeVersion = 1;

namespace mlir::fpq {
// NOLINTNEXTLINE(readability-identifier-naming): llvm::json looks it up.
static bool fromJSON(const json::Value &value, LayerOptions &layer,
                     json::Path path) {
  json::ObjectMapper mapper(value, path);
  if (!mapper)
    return false;
  for (const auto &field : *value.getAsObject())
    if (!llvm::is_contained<StringRef>(
            {"weights", "activations", "scale_rule", "activation_scale"},
            field.first.str())) {
      path.field(field.first).report("unknown key");
      return false;
    }
  return mapper.map("weights", layer.weights) &&
         mapper.mapOptional("activations", layer.activations) &&
         mapper.mapOptional("scale_rule", layer.scaleRule) &&
         mapper.mapOptional("activation_scale", layer.activationScale);
}
} // namespace mlir::fpq

static llvm::Expected<RecipeFile> parseRecipe(StringRef text) {
  text.consume_front("\xEF\xBB\xBF");
  llvm::Expected<json::Value> value = json::parse(text);
  if (!value)
    return value.takeError();
  json::Path::Root root("recipe");
  json::ObjectMapper mapper(*value, root);
  int64_t version = 0;
  RecipeFile layers;
  if (!mapper || !mapper.map("version", version) ||
      (version == kRecipeVersion && !mapper.map("layers", layers)))
    return root.getError();
  if (version != kRecipeVersion)
    return llvm::createStringError("has version " + Twine(version) +
                                   ", but this release reads " +
                                   Twine(kRecipeVersion));
  if (layers.empty())
    return llvm::createStringError("names no layer");
  return layers;
}

llvm::Expected<RecipeFile> fpq::readRecipeFile(StringRef path) {
  auto file = errorOrToExpected(llvm::MemoryBuffer::getFile(path));
  auto recipe = file ? parseRecipe((*file)->getBuffer()) : file.takeError();
  if (!recipe)
    return llvm::createFileError(path, recipe.takeError());
  return recipe;
}

static bool endsWithWords(StringRef name, StringRef ending) {
  return name.consume_back(ending) && (name.empty() || name.ends_with("."));
}

bool fpq::namesMatmul(StringRef layer, StringRef label) {
  auto [ordinal, rest] = label.split(' ');
  // A tied weight has all its names, with `__` between them.
  return layer == ordinal ||
         llvm::any_of(llvm::split(rest.split(' ').second, "__"),
                      [&](StringRef name) {
                        name.consume_back(".weight");
                        return !name.empty() && (endsWithWords(name, layer) ||
                                                 endsWithWords(layer, name));
                      });
}
