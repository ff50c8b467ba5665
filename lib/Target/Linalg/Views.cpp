//===- Views.cpp - Slices and reshapes of the parts -----------------------===//

#include "Lowerings.h"
#include "fpq/Builder/Sizes.h"
#include "fpq/Builder/Slices.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace mlir::fpq;

Value fpq::lowerToLinalg(ImplicitLocOpBuilder &builder, SliceOp op) {
  return emitAssemble(
      builder, op.getType(), emitParts(builder, op),
      getMixedValues(op.getStaticSizes(), op.getSizes(), builder));
}

/// Returns the scales to store over the `old` ones. Where other elements share
/// those, the `given` ones must be the same, unless they are an empty tensor's.
static Value emitSharedScales(Expr isShared, Expr isEmpty, Value given,
                              Value old) {
  ImplicitLocOpBuilder &builder = isShared.getBuilder();
  Expr mayDiffer = (isShared ^ 1) | isEmpty;
  return emitMap(
      builder, tensor::getMixedSizes(builder, builder.getLoc(), old),
      getElementTypeOrSelf(old), {atSameIndex(given), atSameIndex(old)},
      [&](ArrayRef<Expr> x) {
        int width = x[0].getBitWidth();
        emitAssert(mayDiffer | isEqual(x[0].asInt(width), x[1].asInt(width)),
                   "fpq.insert_slice would change a scale that other elements "
                   "of its destination share");
        return select(isShared, x[1], x[0]);
      });
}

Value fpq::lowerToLinalg(ImplicitLocOpBuilder &builder, InsertSliceOp op) {
  Location loc = op.getLoc();
  QuantizedTensorType type = op.getType();
  const Scheme &scheme = type.getScheme();
  Box box{getMixedValues(op.getStaticOffsets(), op.getOffsets(), builder),
          getLogicalSizes(builder, loc, op.getSource())};
  box.assertWholeBlocksOf(builder, op.getDest(), "fpq.insert_slice");
  if (llvm::any_of(box.sizes, isZeroInteger))
    return op.getDest();

  SmallVector<OpFoldResult> sizes = getLogicalSizes(builder, loc, op.getDest());
  Expr isEmpty = isEqual(emitProduct(builder, box.sizes), 0);
  Parts<Value> from = emitParts(builder, op.getSource());
  Parts<Value> to = emitParts(builder, op.getDest());
  SmallVector<PartLayout> layouts = type.getPartLayouts().toList(scheme);
  auto members = Parts<Value>::getMembers(scheme);
  // The data goes last, so that a refused source leaves it as it was.
  while (!members.empty()) {
    Value Parts<Value>::*member = members.pop_back_val();
    PartLayout layout = layouts.pop_back_val();
    // An entry reaches past the box if it spans a dimension that the box cuts.
    Expr isShared = isEmpty.like(0);
    for (auto [dim, size] : llvm::enumerate(sizes))
      if (!layout.dependsOn(dim))
        isShared = isShared | (Expr::getIndex(builder, box.sizes[dim]) <
                               Expr::getIndex(builder, size));
    Box cut = box.getPart(builder, layout);
    Value entries = from.*member;
    if (!isZeroInteger(toSize(isShared)))
      entries = emitSharedScales(isShared, isEmpty, entries,
                                 cut.extract(builder, to.*member));
    to.*member = cut.insert(builder, entries, to.*member);
  }
  return emitAssemble(builder, type, to, sizes);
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

static Value reshapePart(ImplicitLocOpBuilder &builder, Value part,
                         ArrayRef<OpFoldResult> sizes) {
  RankedTensorType type = getLogicalType(part);
  if (llvm::any_of(sizes, isZeroInteger))
    return tensor::EmptyOp::create(builder, sizes, type.getElementType());
  if (sizes.empty() && type.getRank() == 0)
    return part;
  Value shape = tensor::FromElementsOp::create(
      builder, RankedTensorType::get(sizes.size(), builder.getIndexType()),
      getValueOrCreateConstantIndexOp(builder, builder.getLoc(), sizes));
  return tensor::ReshapeOp::create(
      builder, type.clone(decomposeMixedValues(sizes).first), part, shape);
}

Value fpq::lowerToLinalg(ImplicitLocOpBuilder &builder, ReshapeOp op) {
  SmallVector<OpFoldResult> sizes =
      getMixedValues(op.getType().getShape(), op.getSizes(), builder);
  assertKeepsBlocks(builder, op.getType().getScheme(),
                    getLogicalSizes(builder, op.getLoc(), op.getInput()),
                    sizes);
  const Scheme &scheme = op.getType().getScheme();
  SmallVector<Value> parts =
      DisassembleOp::create(builder, op.getInput()).getParts();
  for (auto [part, layout] :
       llvm::zip_equal(parts, op.getType().getPartLayouts().toList(scheme)))
    part = reshapePart(builder, part,
                       getPartSizes(builder, op.getLoc(), layout, sizes));
  return emitAssemble(builder, op.getType(),
                      Parts<Value>::fromList(scheme, parts), sizes);
}
