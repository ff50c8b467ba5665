//===- Views.cpp - Slices and reshapes of the parts -----------------------===//

#include "Lowerings.h"
#include "fpq/Builder/Sizes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace mlir::fpq;

/// Returns a tensor of `type` and `sizes`, each of whose parts is `view` of the
/// same part of `input`.
static Value
viewParts(ImplicitLocOpBuilder &builder, Value input, QuantizedTensorType type,
          ArrayRef<OpFoldResult> sizes,
          function_ref<Value(Value, const PartLayout &, ArrayRef<OpFoldResult>)>
              view) {
  SmallVector<Value> parts = DisassembleOp::create(builder, input).getParts();
  for (auto [part, layout] :
       llvm::zip_equal(parts, type.getPartLayouts().toList(type.getScheme()))) {
    SmallVector<OpFoldResult> partSizes =
        getPartSizes(builder, builder.getLoc(), layout, sizes);
    // Upstream refuses an empty slice at the end of a dimension.
    if (llvm::any_of(partSizes, isZeroInteger))
      part = tensor::EmptyOp::create(builder, partSizes,
                                     getElementTypeOrSelf(part));
    else if (!partSizes.empty() || getLogicalType(part).getRank() > 0)
      part = view(part, layout, partSizes);
  }
  return emitAssemble(builder, type,
                      Parts<Value>::fromList(type.getScheme(), parts), sizes);
}

Value fpq::lowerToLinalg(ImplicitLocOpBuilder &builder, SliceOp op) {
  SmallVector<OpFoldResult> offsets =
      getMixedValues(op.getStaticOffsets(), op.getOffsets(), builder);
  SmallVector<OpFoldResult> sizes =
      getMixedValues(op.getStaticSizes(), op.getSizes(), builder);
  for (int64_t dim = 0, rank = op.getType().getRank(); dim < rank; ++dim) {
    Expr whole = emitSize(builder, op.getInput(), dim);
    Expr offset = Expr::getIndex(builder, offsets[dim]);
    Expr size = Expr::getIndex(builder, sizes[dim]);
    int64_t granule = op.getType().getScheme().getGranule(dim, rank);
    emitAssert((offset <= whole) & (size <= whole - offset),
               "a slice runs past its tensor",
               "offset {} and size {}, in a dimension of {}",
               {offset, size, whole});
    emitAssert(isEqual(offset % granule, 0) &
                   (isEqual(size % granule, 0) | isEqual(offset + size, whole)),
               "fpq.slice must cut dimension " + Twine(dim) +
                   " at multiples of " + Twine(granule),
               "offset {} and size {}", {offset, size});
  }

  return viewParts(
      builder, op.getInput(), op.getType(), sizes,
      [&](Value part, const PartLayout &layout,
          ArrayRef<OpFoldResult> partSizes) -> Value {
        SmallVector<OpFoldResult> corner =
            getPartSizes(builder, op.getLoc(), layout, offsets);
        for (auto [offset, extent] : llvm::zip_equal(corner, layout.extents))
          if (extent.runs.empty())
            offset = builder.getIndexAttr(0);
        SmallVector<OpFoldResult> ones(corner.size(), builder.getIndexAttr(1));
        return tensor::ExtractSliceOp::create(builder, part, corner, partSizes,
                                              ones);
      });
}

static void assertKeepsBlocks(ImplicitLocOpBuilder &builder,
                              const Scheme &scheme,
                              ArrayRef<OpFoldResult> before,
                              ArrayRef<OpFoldResult> after) {
  Exprs from = toIndices(builder, before), to = toIndices(builder, after);
  assertValidShape(builder, to, "fpq.reshape");
  assertSameSize(builder, builder.getLoc(),
                 toSize(emitProduct(builder, before)),
                 toSize(emitProduct(builder, after)),
                 "fpq.reshape changes the number of elements");

  Expr keeps = Expr::getConstant(builder, builder.getI1Type(), 1);
  for (int64_t dim = -scheme.getRank(); dim < 0; ++dim)
    keeps = keeps & isEqual(from.end()[dim], to.end()[dim]);
  int64_t granule = scheme.getGranule(0, 1);
  if (scheme.canRegroupRows())
    keeps = keeps | isEqual((from.back() % granule) | (to.back() % granule), 0);
  emitAssert(keeps, "fpq.reshape would cut or join blocks",
             "rows of {} become rows of {}", {from.back(), to.back()});
}

Value fpq::lowerToLinalg(ImplicitLocOpBuilder &builder, ReshapeOp op) {
  SmallVector<OpFoldResult> sizes =
      getMixedValues(op.getType().getShape(), op.getSizes(), builder);
  assertKeepsBlocks(builder, op.getType().getScheme(),
                    getLogicalSizes(builder, op.getLoc(), op.getInput()),
                    sizes);
  return viewParts(
      builder, op.getInput(), op.getType(), sizes,
      [&](Value part, const PartLayout &,
          ArrayRef<OpFoldResult> partSizes) -> Value {
        auto type =
            getLogicalType(part).clone(decomposeMixedValues(partSizes).first);
        Value shape = tensor::FromElementsOp::create(
            builder,
            RankedTensorType::get(partSizes.size(), builder.getIndexType()),
            getValueOrCreateConstantIndexOp(builder, op.getLoc(), partSizes));
        return tensor::ReshapeOp::create(builder, type, part, shape);
      });
}
