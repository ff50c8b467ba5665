//===- Codec.cpp - The host codec -----------------------------------------===//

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

static nb::list getParts(const TensorType &self) {
  nb::list parts;
  for (intptr_t i = 0; i < fpqTensorTypeGetNumParts(self.type); ++i)
    parts.append(
        nb::make_tuple(unwrap(fpqTensorTypeGetPartName(self.type, i)),
                       describeType(fpqTensorTypeGetPart(self.type, i))));
  return parts;
}

static nb::list quantize(const TensorType &self, const Borrowed &values,
                         const std::string &scaleRule,
                         const std::string &rounding, uint64_t seed,
                         std::optional<Borrowed> scale) {
  FpqArray input = view(values), given = scale ? view(*scale) : FpqArray();
  FpqRecipe options{wrap(scaleRule), wrap(rounding), seed, /*offset=*/0,
                    scale ? &given : nullptr};
  std::vector<FpqArray> parts = self.allocateParts();
  checkUnlocked(
      [&] { return fpqQuantize(self.type, options, &input, parts.data()); });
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
      .def("describe",
           [](const TensorType &self) { return describeType(self.type); })
      .def("get_parts", getParts)
      .def("quantize", quantize, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none())
      .def("dequantize", dequantize)
      .def("pack", repack<true>)
      .def("unpack", repack<false>);
}
