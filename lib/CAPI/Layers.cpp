//===- Layers.cpp - Recipes and patterns ----------------------------------===//

#include "Support.h"
#include "fpq/Frontend/DefaultSchemes.h"
#include "fpq/Frontend/LayerNames.h"
#include "fpq/Frontend/Recipe.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::capi;

struct FpqOpaqueLayerIndex : LayerIndex {};

struct FpqOpaquePattern {
  NamePattern search;
};

static MlirStringRef wrapRule(std::optional<ScaleRule> rule) {
  return wrap(rule ? stringifyScaleRule(*rule) : "");
}

FpqError fpqReadRecipe(MlirContext context, MlirStringRef path,
                       void (*callback)(const FpqLayerChoice *, void *),
                       void *userData) {
  unwrap(context)->loadDialect<FPQDialect>();
  return catchDiagnostics(unwrap(context), [&] {
    FailureOr<Recipe> recipe =
        readRecipe(unwrap(path), UnknownLoc::get(unwrap(context)));
    if (failed(recipe))
      return failure();
    for (const auto &[name, choice] : *recipe) {
      FpqLayerChoice layer{
          wrap(StringRef(name)),           wrapRule(choice.weightRule),
          wrapRule(choice.activationRule), wrap(choice.weights),
          wrap(choice.activations),        choice.activationScale.value_or(0)};
      callback(&layer, userData);
    }
    return success();
  });
}

FpqLayerIndex fpqLayerIndexCreate(intptr_t count,
                                  const MlirStringRef *entries) {
  auto *index = new FpqOpaqueLayerIndex();
  for (MlirStringRef entry : ArrayRef(entries, count))
    index->add(unwrap(entry));
  return index;
}

void fpqLayerIndexDestroy(FpqLayerIndex index) { delete index; }

MlirStringRef fpqLayerIndexFind(FpqLayerIndex index, MlirStringRef layer) {
  SmallVector<StringRef> matches = index->find(unwrap(layer));
  return wrap(matches.empty() ? StringRef() : matches.front());
}

FpqError fpqLayerIndexVerify(FpqLayerIndex index, intptr_t count,
                             const MlirStringRef *layers) {
  SmallVector<StringRef> storage;
  return toError(index->verify(unwrapList(count, layers, storage)));
}

void fpqChooseDefaultSchemes(intptr_t count, const FpqMatrixShape *matrices,
                             MlirStringRef *schemes) {
  SmallVector<MatrixShape> shapes;
  for (auto [rows, columns, isTable] : ArrayRef(matrices, count))
    shapes.push_back({rows, columns, isTable});
  llvm::transform(chooseDefaultSchemes(shapes), schemes,
                  [](StringRef name) { return wrap(name); });
}

MlirStringRef fpqGetUsualScheme() { return wrap(StringRef(kUsualScheme)); }

MlirStringRef fpqGetDefaultScaleRule() {
  return wrap(stringifyScaleRule(kDefaultScaleRule));
}

FpqError fpqPatternCreate(MlirStringRef text, FpqPattern *result) {
  llvm::Expected<NamePattern> search = compilePattern(unwrap(text));
  *result = search ? new FpqOpaquePattern{*search} : nullptr;
  return toError(search.takeError());
}

void fpqPatternDestroy(FpqPattern pattern) { delete pattern; }

bool fpqPatternSearch(FpqPattern pattern, MlirStringRef name) {
  return pattern->search(unwrap(name));
}
