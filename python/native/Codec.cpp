//===- Codec.cpp - Quantized types, and the host codec --------------------===//

#include "Native.h"

using namespace mlir::fpq;
using namespace mlir::fpq::python;

namespace {
struct TensorType {
  explicit TensorType(const std::string &text)
      : type(Context::getShared().parseType(text)) {
    if (!fpqTypeIsATensor(type))
      throw Error("expected an !fpq.tensor, but got " + text);
  }

  std::vector<FpqArray> allocateParts() const {
    return std::vector<FpqArray>(fpqTensorTypeGetNumParts(type));
  }

  std::vector<FpqArray> viewParts(const std::vector<Borrowed> &parts) const {
    if (static_cast<intptr_t>(parts.size()) != fpqTensorTypeGetNumParts(type))
      throw Error("wrong number of parts for " + print(mlirTypePrint, type));
    return view(parts);
  }

  MlirType type;
};
} // namespace

static nb::list quantize(const TensorType &self, const Borrowed &values,
                         const std::string &scaleRule,
                         const std::string &rounding, uint64_t seed,
                         std::optional<Borrowed> scale) {
  FpqArray input = view(values), given = scale ? view(*scale) : FpqArray();
  FpqRecipe recipe{wrap(scaleRule), wrap(rounding), seed, /*offset=*/0,
                   scale ? &given : nullptr};
  std::vector<FpqArray> parts = self.allocateParts();
  checkUnlocked(
      [&] { return fpqQuantize(self.type, recipe, &input, parts.data()); });
  return Delivery().deliver(parts);
}

static nb::object dequantize(const TensorType &self,
                             const std::vector<Borrowed> &parts) {
  std::vector<FpqArray> inputs = self.viewParts(parts);
  FpqArray values;
  checkUnlocked(
      [&] { return fpqDequantize(self.type, inputs.data(), &values); });
  return Delivery().deliver(values);
}

template <bool packs>
static nb::list repack(const TensorType &plain, const TensorType &packed,
                       const std::vector<Borrowed> &parts) {
  std::vector<FpqArray> inputs = (packs ? plain : packed).viewParts(parts);
  std::vector<FpqArray> results = (packs ? packed : plain).allocateParts();
  checkUnlocked([&] {
    return (packs ? fpqPack : fpqUnpack)(plain.type, packed.type, inputs.data(),
                                         results.data());
  });
  return Delivery().deliver(results);
}

void python::bindCodec(nb::module_ &module) {
  nb::class_<TensorType>(module, "TensorType")
      .def(nb::init<const std::string &>())
      .def("print_scheme",
           [](const TensorType &self) {
             return print(fpqTensorTypePrintScheme, self.type);
           })
      .def("spell_out_scheme",
           [](const TensorType &self) {
             return print(fpqTensorTypeSpellOutScheme, self.type);
           })
      .def("get_parts",
           [](const TensorType &self) {
             std::vector<std::string> parts;
             while (static_cast<intptr_t>(parts.size()) <
                    fpqTensorTypeGetNumParts(self.type))
               parts.push_back(
                   print(mlirTypePrint,
                         fpqTensorTypeGetPart(self.type, parts.size())));
             return parts;
           })
      .def("quantize", quantize, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none())
      .def("dequantize", dequantize)
      .def("pack", repack<true>)
      .def("unpack", repack<false>);
}
