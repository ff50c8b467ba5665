//===- Slices.cpp - Boxes of quantized tensors ----------------------------===//

#include "fpq/Builder/Slices.h"

#include "fpq/Builder/Sizes.h"

using namespace mlir;
using namespace mlir::fpq;

void Box::assertWholeBlocksOf(ImplicitLocOpBuilder &builder, Value tensor,
                              StringRef name) const {
  auto type = cast<QuantizedTensorType>(tensor.getType());
  for (int64_t dim = 0, rank = type.getRank(); dim < rank; ++dim) {
    Expr whole = emitSize(builder, tensor, dim);
    Expr offset = Expr::getIndex(builder, offsets[dim]);
    Expr size = Expr::getIndex(builder, sizes[dim]);
    int64_t granule = type.getScheme().getGranule(dim, rank);
    emitAssert((offset <= whole) & (size <= whole - offset),
               "a slice runs past its tensor",
               "offset {} and size {}, in a dimension of {}",
               {offset, size, whole});
    emitAssert(isEqual(offset % granule, 0) &
                   (isEqual(size % granule, 0) | isEqual(offset + size, whole)),
               name + " must cut dimension " + Twine(dim) +
                   " at multiples of " + Twine(granule),
               "offset {} and size {}", {offset, size});
  }
}

Box Box::getPart(ImplicitLocOpBuilder &builder, const PartLayout &part) const {
  Box box{getPartSizes(builder, builder.getLoc(), part, offsets),
          getPartSizes(builder, builder.getLoc(), part, sizes)};
  for (auto [offset, extent] : llvm::zip_equal(box.offsets, part.extents))
    if (extent.runs.empty())
      offset = builder.getIndexAttr(0);
  return box;
}

Value Box::extract(ImplicitLocOpBuilder &builder, Value tensor) const {
  // Upstream refuses an empty slice at the end of a dimension.
  if (llvm::any_of(sizes, isZeroInteger))
    return tensor::EmptyOp::create(builder, sizes,
                                   getElementTypeOrSelf(tensor));
  if (sizes.empty())
    return tensor;
  SmallVector<OpFoldResult> ones(sizes.size(), builder.getIndexAttr(1));
  return tensor::ExtractSliceOp::create(builder, tensor, offsets, sizes, ones);
}

Value Box::insert(ImplicitLocOpBuilder &builder, Value source,
                  Value dest) const {
  if (sizes.empty())
    return source;
  SmallVector<OpFoldResult> ones(sizes.size(), builder.getIndexAttr(1));
  return tensor::InsertSliceOp::create(
      builder, source, dest, offsets,
      tensor::getMixedSizes(builder, builder.getLoc(), source), ones);
}

Parts<Value> fpq::emitParts(ImplicitLocOpBuilder &builder, Value tensor) {
  auto type = dyn_cast<QuantizedTensorType>(tensor.getType());
  if (!type)
    return {tensor};
  const Scheme &scheme = type.getScheme();
  auto slice = tensor.getDefiningOp<SliceOp>();
  if (!slice)
    return Parts<Value>::fromList(
        scheme, DisassembleOp::create(builder, tensor).getParts());

  Box box{getMixedValues(slice.getStaticOffsets(), slice.getOffsets(), builder),
          getMixedValues(slice.getStaticSizes(), slice.getSizes(), builder)};
  box.assertWholeBlocksOf(builder, slice.getInput(), "fpq.slice");
  SmallVector<Value> parts =
      emitParts(builder, slice.getInput()).toList(scheme);
  for (auto [part, layout] :
       llvm::zip_equal(parts, type.getPartLayouts().toList(scheme)))
    part = box.getPart(builder, layout).extract(builder, part);
  return Parts<Value>::fromList(scheme, parts);
}
