//===- RecipeFile.cpp - A scheme for each layer ---------------------------===//

#include "RecipeFile.h"

#include "fpq/Support/JSON.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
using namespace mlir::fpq;
namespace json = llvm::json;

static constexpr int64_t kRecipeVersion = 1;
static constexpr size_t kMaxRecipeBytes = 100'000'000, kMaxNameBytes = 1024;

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
  // A field that is null or empty is one that is left out, as in Python.
  std::optional<std::string> activations, rule;
  if (!mapper.map("weights", layer.weights) ||
      !mapper.map("activations", activations) ||
      !mapper.map("scale_rule", rule) ||
      !mapper.map("activation_scale", layer.activationScale))
    return false;
  if (activations && !activations->empty())
    layer.activations = *activations;
  layer.scaleRule = rule.value_or("");
  return true;
}
} // namespace mlir::fpq

static llvm::Expected<RecipeFile> parseRecipe(StringRef text) {
  if (text.size() > kMaxRecipeBytes)
    return llvm::createStringError("is larger than the limit of " +
                                   Twine(kMaxRecipeBytes) + " bytes");
  text.consume_front("\xEF\xBB\xBF");
  llvm::Expected<json::Value> value = parseJSON(text);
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
  for (StringRef name : llvm::make_first_range(layers))
    if (name.size() > kMaxNameBytes)
      return llvm::createStringError("has a name longer than the limit of " +
                                     Twine(kMaxNameBytes) + " bytes");
  return layers;
}

llvm::Expected<RecipeFile> fpq::readRecipeFile(StringRef path) {
  auto file = errorOrToExpected(llvm::MemoryBuffer::getFile(
      path, /*IsText=*/false, /*RequiresNullTerminator=*/false));
  auto recipe = file ? parseRecipe((*file)->getBuffer()) : file.takeError();
  if (!recipe)
    return llvm::createFileError(path, recipe.takeError());
  return recipe;
}

static StringRef dropWord(StringRef name) { return name.split('.').second; }

LayerIndex::LayerIndex(const RecipeFile &layers) : layers(layers) {
  for (StringRef name : llvm::make_first_range(layers))
    for (StringRef end = dropWord(name); !end.empty(); end = dropWord(end))
      longerNames[end].push_back(name);
}

SmallVector<StringRef> LayerIndex::find(StringRef label) const {
  SmallVector<StringRef> names;
  auto addExact = [&](StringRef name) {
    if (auto found = layers.find(name.str()); found != layers.end())
      names.push_back(found->first);
  };
  auto [ordinal, rest] = label.split(' ');
  addExact(ordinal);
  // A tied weight has all its names, with `__` between them.
  for (StringRef name : llvm::split(rest.split(' ').second, "__")) {
    name.consume_back(".weight");
    for (StringRef end = name; !end.empty(); end = dropWord(end)) {
      addExact(end);
      if (end == name)
        llvm::append_range(names, longerNames.lookup(name));
    }
  }
  return names;
}
