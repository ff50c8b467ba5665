//===- Packing.cpp - Packed layouts on the host ---------------------------===//

#include "Support.h"
#include "fpq/Format/Packer.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::capi;

/// Converts the `parts` of one layout to those of the other.
static FpqError repack(MlirType plainType, MlirType packedType, bool packs,
                       const FpqArray *parts, FpqArray *results) {
  llvm::Expected<QuantizedTensorType> plain = unwrapStatic(plainType);
  if (!plain)
    return toError(plain.takeError());
  const Scheme &scheme = plain->getScheme();
  auto packed = dyn_cast_if_present<QuantizedTensorType>(unwrap(packedType));
  if (!packed || !packed.getPacking() || packed.getRank() >= FPQ_MAX_RANK ||
      packed.getShape() != plain->getShape() ||
      packed.getScheme() != (packs ? scheme.withoutNesting() : scheme))
    return toError(
        "expected a packed type of the plain one's shape and scheme");

  llvm::Expected<Parts<const char *>> source =
      borrowParts(parts, packs ? *plain : packed);
  if (!source)
    return toError(source.takeError());
  return fillParts(packs ? packed : *plain, results, [&](Parts<char *> target) {
    (packs ? pack : unpack)(scheme, plain->getShape(), *packed.getPacking(),
                            *source, target);
  });
}

FpqError fpqPack(MlirType plain, MlirType packed, const FpqArray *parts,
                 FpqArray *results) {
  return repack(plain, packed, /*packs=*/true, parts, results);
}

FpqError fpqUnpack(MlirType plain, MlirType packed, const FpqArray *parts,
                   FpqArray *results) {
  return repack(plain, packed, /*packs=*/false, parts, results);
}
