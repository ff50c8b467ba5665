//===- Types.cpp - Schemes and types, as plain Python values --------------===//

#include "Native.h"

#include "mlir-c/BuiltinTypes.h"

using namespace mlir::fpq;
using namespace mlir::fpq::python;

/// The fields of Python's `Level`.
using Level = std::tuple<std::string, std::vector<int64_t>, FpqSpan, bool,
                         std::optional<std::string>>;

nb::object python::describeScheme(MlirAttribute scheme) {
  return scheme.ptr ? nb::cast(print(fpqSchemePrint, scheme, false))
                    : nb::none();
}

nb::tuple python::describeType(MlirType type) {
  bool isQuantized = fpqTypeIsATensor(type);
  MlirType logical = isQuantized ? fpqTensorTypeGetLogicalType(type) : type;
  if (!mlirTypeIsARankedTensor(logical))
    return nb::make_tuple(nb::none(), print(mlirTypePrint, type));
  nb::list shape;
  for (int64_t dim = 0; dim < mlirShapedTypeGetRank(logical); ++dim)
    shape.append(mlirShapedTypeIsDynamicDim(logical, dim)
                     ? -1
                     : mlirShapedTypeGetDimSize(logical, dim));
  return nb::make_tuple(
      nb::tuple(shape),
      print(mlirTypePrint, mlirShapedTypeGetElementType(logical)),
      isQuantized ? describeScheme(fpqTensorTypeGetScheme(type)) : nb::none());
}

static nb::tuple parseScheme(const std::string &text) {
  MlirAttribute scheme;
  check(fpqSchemeParse(Context::getShared(), wrap(text), &scheme));
  std::vector<Level> levels;
  for (intptr_t i = 0; i < fpqSchemeGetNumLevels(scheme); ++i) {
    auto [type, rank, block, span, divides, offset] =
        fpqSchemeGetLevel(scheme, i);
    levels.emplace_back(print(mlirTypePrint, type),
                        std::vector(block, block + rank), span, divides,
                        offset.ptr ? std::optional(print(mlirTypePrint, offset))
                                   : std::nullopt);
  }
  return nb::make_tuple(
      describeScheme(scheme), print(fpqSchemePrint, scheme, true),
      print(mlirTypePrint, fpqSchemeGetElement(scheme)),
      fpqSchemeGetElementBits(scheme), fpqSchemeHasTensorScale(scheme), levels);
}

static nb::object buildScheme(const std::string &element,
                              const std::vector<Level> &levels) {
  Context &context = Context::getShared();
  std::vector<FpqScaleLevel> converted;
  converted.reserve(levels.size());
  for (const auto &[type, block, span, divides, offset] : levels)
    converted.push_back({context.parseType(type),
                         static_cast<intptr_t>(block.size()), block.data(),
                         span, divides,
                         offset ? context.parseType(*offset) : MlirType()});
  MlirAttribute scheme;
  check(fpqSchemeGet(context.parseType(element), converted.size(),
                     converted.data(), &scheme));
  return describeScheme(scheme);
}

void python::bindTypes(nb::module_ &module) {
  nb::enum_<FpqSpan>(module, "Span")
      .value("BLOCK", FpqBlock)
      .value("MATRIX", FpqMatrix)
      .value("TENSOR", FpqTensor)
      .value("NESTED", FpqNested)
      .value("SUPER_BLOCK", FpqSuperBlock);
  module.def("parse_scheme", parseScheme);
  module.def("build_scheme", buildScheme);
}
