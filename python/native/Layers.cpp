//===- Layers.cpp - Recipes and patterns ----------------------------------===//

#include "Native.h"

#include <memory>

using namespace mlir::fpq;
using namespace mlir::fpq::python;

// Names are bytes, since those of a checkpoint need not be UTF-8.
using Names = std::vector<nb::bytes>;

static std::vector<MlirStringRef> wrapAll(const Names &names) {
  std::vector<MlirStringRef> refs(names.size());
  std::transform(names.begin(), names.end(), refs.begin(), wrapBytes);
  return refs;
}

namespace {
struct LayerIndex {
  explicit LayerIndex(const Names &entries)
      : index(fpqLayerIndexCreate(entries.size(), wrapAll(entries).data()),
              fpqLayerIndexDestroy) {}

  std::optional<std::string> find(const nb::bytes &layer) const {
    MlirStringRef entry = fpqLayerIndexFind(index.get(), wrapBytes(layer));
    return entry.data ? std::optional(unwrap(entry)) : std::nullopt;
  }
  void verify(const Names &layers) const {
    check(fpqLayerIndexVerify(index.get(), layers.size(),
                              wrapAll(layers).data()));
  }

  std::shared_ptr<FpqOpaqueLayerIndex> index;
};
} // namespace

static nb::object compilePattern(const nb::bytes &text) {
  FpqPattern created = nullptr;
  check(fpqPatternCreate(wrapBytes(text), &created));
  std::shared_ptr<FpqOpaquePattern> pattern(created, fpqPatternDestroy);
  return nb::cpp_function([pattern](const nb::bytes &name) {
    return fpqPatternSearch(pattern.get(), wrapBytes(name));
  });
}

static nb::list readRecipe(const nb::bytes &path) {
  auto add = [](const FpqLayerChoice *choice, void *layers) {
    static_cast<nb::list *>(layers)->append(nb::make_tuple(
        unwrap(choice->layer), describeScheme(choice->weights),
        describeScheme(choice->activations), unwrap(choice->scaleRule),
        unwrap(choice->activationScaleRule), choice->activationScale));
  };
  nb::list layers;
  check(fpqReadRecipe(Context::getShared(), wrapBytes(path), add, &layers));
  return layers;
}

static nb::list chooseDefaultSchemes(
    const std::vector<std::tuple<int64_t, int64_t, bool>> &matrices) {
  std::vector<FpqMatrixShape> shapes;
  shapes.reserve(matrices.size());
  for (auto [rows, columns, isTable] : matrices)
    shapes.push_back({rows, columns, isTable});
  std::vector<MlirStringRef> names(shapes.size());
  fpqChooseDefaultSchemes(shapes.size(), shapes.data(), names.data());
  nb::list schemes;
  for (MlirStringRef name : names)
    schemes.append(unwrap(name));
  return schemes;
}

void python::bindLayers(nb::module_ &module) {
  nb::class_<LayerIndex>(module, "LayerIndex")
      .def(nb::init<const Names &>())
      .def("find", &LayerIndex::find)
      .def("verify", &LayerIndex::verify);
  module.def("compile_pattern", compilePattern);
  module.def("choose_default_schemes", chooseDefaultSchemes);
  module.attr("USUAL_SCHEME") = unwrap(fpqGetUsualScheme());
  module.attr("DEFAULT_SCALE_RULE") = unwrap(fpqGetDefaultScaleRule());
  module.def("read_recipe", readRecipe);
}
