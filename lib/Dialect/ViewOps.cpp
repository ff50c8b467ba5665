//===- ViewOps.cpp - Slices and reshapes ----------------------------------===//
//
// These check what is known at compile time. The lowering checks the rest.
//
//===----------------------------------------------------------------------===//

#include "fpq/Dialect/FPQ.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

using namespace mlir;
using namespace mlir::fpq;

static LogicalResult verifySameEncoding(Operation *op, QuantizedTensorType from,
                                        QuantizedTensorType to) {
  if (from.getScheme() == to.getScheme() &&
      from.getExpressedType() == to.getExpressedType())
    return success();
  return op->emitOpError()
         << "expected a result with the scheme and the float type of " << from
         << ", but got " << to;
}

static bool mayDivide(int64_t granule, int64_t size) {
  return ShapedType::isDynamic(size) || size % granule == 0;
}

/// Checks that the box of `offsets` and `sizes` is whole blocks of `type`.
static LogicalResult verifyBox(Operation *op, QuantizedTensorType type,
                               ArrayRef<int64_t> offsets,
                               ArrayRef<int64_t> sizes) {
  if (type.getScheme().getNestedRun()) // C2
    return op->emitOpError("cannot cut nested scales, which run across rows");
  for (auto [dim, whole, offset, size] :
       llvm::enumerate(type.getShape(), offsets, sizes)) { // C3
    int64_t least = std::max<int64_t>(size, 0);
    if ((ShapedType::isStatic(offset) && offset < 0) ||
        (ShapedType::isStatic(whole) &&
         std::max<int64_t>(offset, 0) > whole - least))
      return op->emitOpError()
             << "runs past dimension " << dim << " of " << type;
    int64_t granule = type.getScheme().getGranule(dim, type.getRank());
    bool mayReachEnd = ShapedType::isDynamic(whole) ||
                       ShapedType::isDynamic(offset) || offset + least == whole;
    if (!mayDivide(granule, offset) ||
        !(mayDivide(granule, size) || mayReachEnd))
      return op->emitOpError() << "expected to cut dimension " << dim << " of "
                               << type << " at multiples of " << granule;
  }
  return success();
}

LogicalResult SliceOp::verify() {
  QuantizedTensorType from = getInput().getType();
  int64_t rank = from.getRank();
  if (failed(verifySameEncoding(*this, from, getType())) ||
      failed(verifyListOfOperandsOrIntegers(
          *this, "offset", rank, getStaticOffsets(), getOffsets())) ||
      failed(verifyListOfOperandsOrIntegers(*this, "size", rank,
                                            getStaticSizes(), getSizes())))
    return failure();
  if (getType().getShape() != getStaticSizes()) // C1
    return emitOpError() << "expected a result with the slice's sizes, but got "
                         << getType();
  return verifyBox(*this, from, getStaticOffsets(), getStaticSizes());
}

LogicalResult InsertSliceOp::verify() {
  QuantizedTensorType source = getSource().getType();
  if (source.getRank() != getType().getRank()) // C1
    return emitOpError() << "expected a source of rank " << getType().getRank()
                         << ", but got " << source;
  if (failed(verifySameEncoding(*this, source, getType())) ||
      failed(verifyListOfOperandsOrIntegers(*this, "offset", source.getRank(),
                                            getStaticOffsets(), getOffsets())))
    return failure();
  return verifyBox(*this, getType(), getStaticOffsets(), source.getShape());
}

LogicalResult ReshapeOp::verify() {
  QuantizedTensorType from = getInput().getType();
  QuantizedTensorType to = getType();
  RankedTensorType before = from.getLogicalType();
  RankedTensorType after = to.getLogicalType();
  if (failed(verifySameEncoding(*this, from, to))) // C1
    return failure();
  if (before.hasStaticShape() && after.hasStaticShape() &&
      before.getNumElements() != after.getNumElements())
    return emitOpError() << "expected a result of " << before.getNumElements()
                         << " elements, but got " << to;
  if (getSizes().size() != after.getNumDynamicDims()) // C2
    return emitOpError() << "expected " << after.getNumDynamicDims()
                         << " dynamic sizes, but got " << getSizes().size();

  const Scheme &scheme = from.getScheme(); // C3
  int64_t kept = scheme.getRank();
  if (succeeded(verifyCompatibleShape(from.getShape().take_back(kept),
                                      to.getShape().take_back(kept))))
    return success();
  if (!scheme.canRegroupRows())
    return emitOpError() << "expected to keep the last " << kept << " sizes of "
                         << from << ", but got " << to;
  int64_t granule = scheme.getGranule(0, 1);
  if (!mayDivide(granule, from.getShape().back()) ||
      !mayDivide(granule, to.getShape().back()))
    return emitOpError() << "expected rows that are multiples of " << granule
                         << ", but got " << from << " and " << to;
  return success();
}
