//===- Tiling.cpp - Tiles fpq's ops ---------------------------------------===//

#include "fpq/Transforms/Tiling.h"

#include "fpq/Dialect/FPQ.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/TilingInterface.h"

using namespace mlir;
using namespace mlir::fpq;

namespace {
/// An operand, and the loop that indexes each of its dimensions.
struct Access {
  Value tensor;
  SmallVector<int64_t> loops;
};
} // namespace

static SmallVector<Access> getAccesses(DequantizeOp op) {
  return {{op.getInput(), llvm::to_vector(llvm::seq(op.getType().getRank()))}};
}

static SmallVector<Access> getAccesses(MatmulOp op) {
  int64_t k = op.getType().getRank();
  SmallVector<int64_t> init = llvm::to_vector(llvm::seq(k)), lhs = init,
                       rhs = init;
  lhs.back() = rhs.back() = k;
  rhs[k - 2] = k - 1;
  rhs.erase(rhs.begin(), rhs.end() - getLogicalType(op.getRhs()).getRank());
  return {{op.getLhs(), lhs}, {op.getRhs(), rhs}, {op.getInit(), init}};
}

/// Returns the operand's share of a tile, or null after an error on `op`.
/// `fpq.slice` checks at run time what is not known here.
static Value slice(OpBuilder &builder, Operation *op, const Access &access,
                   ArrayRef<OpFoldResult> tileOffsets,
                   ArrayRef<OpFoldResult> tileSizes) {
  SmallVector<OpFoldResult> offsets, sizes;
  for (int64_t loop : access.loops) {
    offsets.push_back(tileOffsets[loop]);
    sizes.push_back(tileSizes[loop]);
  }
  auto type = dyn_cast<QuantizedTensorType>(access.tensor.getType());
  if (!type)
    return tensor::ExtractSliceOp::create(
        builder, op->getLoc(), access.tensor, offsets, sizes,
        SmallVector<OpFoldResult>(sizes.size(), builder.getIndexAttr(1)));

  (void)foldDynamicIndexList(offsets);
  (void)foldDynamicIndexList(sizes);
  auto [staticOffsets, dynamicOffsets] = decomposeMixedValues(offsets);
  auto [shape, dynamicSizes] = decomposeMixedValues(sizes);
  if (llvm::all_of(offsets, isZeroInteger) && shape == type.getShape() &&
      dynamicSizes.empty())
    return access.tensor;
  if (type.getPacking() || type.getScheme().getNestedRun()) {
    op->emitOpError() << "cannot cut " << type << " into tiles";
    return {};
  }
  for (auto [dim, size] : llvm::enumerate(shape)) {
    int64_t granule = type.getScheme().getGranule(dim, type.getRank());
    if (ShapedType::isStatic(size) && size % granule != 0 &&
        size != type.getShape()[dim]) {
      op->emitOpError() << "expected tiles that cut dimension " << dim << " of "
                        << type << " at multiples of " << granule
                        << ", but got " << size;
      return {};
    }
  }
  return SliceOp::create(
      builder, op->getLoc(),
      QuantizedTensorType::get(type.getLogicalType().clone(shape),
                               type.getScheme()),
      access.tensor, dynamicOffsets, dynamicSizes, staticOffsets, shape);
}

namespace {
template <typename Op>
struct TilingModel : TilingInterface::ExternalModel<TilingModel<Op>, Op> {
  using Base = TilingInterface::ExternalModel<TilingModel, Op>;
  // Any other overloads keep their default implementations.
  using Base::generateResultTileValue;
  using Base::getTiledImplementation;

  static int64_t getRank(Operation *op) {
    return cast<Op>(op).getType().getRank();
  }

  SmallVector<utils::IteratorType> getLoopIteratorTypes(Operation *op) const {
    SmallVector<utils::IteratorType> types(getRank(op),
                                           utils::IteratorType::parallel);
    if (isa<MatmulOp>(op))
      types.push_back(utils::IteratorType::reduction);
    return types;
  }

  SmallVector<Range> getIterationDomain(Operation *op,
                                        OpBuilder &builder) const {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(op);
    SmallVector<Range> domain(getLoopIteratorTypes(op).size());
    for (const Access &access : getAccesses(cast<Op>(op)))
      for (auto [dim, loop] : llvm::enumerate(access.loops))
        if (!domain[loop].size ||
            getLogicalType(access.tensor).getDimSize(dim) >= 0)
          domain[loop] = {
              builder.getIndexAttr(0),
              getLogicalSize(builder, op->getLoc(), access.tensor, dim),
              builder.getIndexAttr(1)};
    return domain;
  }

  FailureOr<TilingResult>
  getTiledImplementation(Operation *op, OpBuilder &builder,
                         ArrayRef<OpFoldResult> offsets,
                         ArrayRef<OpFoldResult> sizes) const {
    RankedTensorType type = cast<Op>(op).getType();
    if (isa<MatmulOp>(op) && !type.getElementType().isF32() &&
        !isZeroInteger(offsets.back()))
      return op->emitOpError() << "cannot be tiled along K, since each partial "
                                  "sum would be rounded to "
                               << type.getElementType();
    TilingResult tile;
    SmallVector<Value> operands;
    for (const Access &access : getAccesses(cast<Op>(op))) {
      operands.push_back(slice(builder, op, access, offsets, sizes));
      if (!operands.back())
        return failure();
      if (auto made = operands.back().getDefiningOp<tensor::ExtractSliceOp>())
        tile.generatedSlices.push_back(made);
    }
    Type result = type.clone(getLogicalType(operands.back()).getShape());
    tile.tiledOps = {clone(builder, op, result, operands)};
    tile.tiledValues = {tile.tiledOps[0]->getResult(0)};
    return tile;
  }

  LogicalResult getResultTilePosition(
      Operation *op, OpBuilder &, unsigned, ArrayRef<OpFoldResult> offsets,
      ArrayRef<OpFoldResult> sizes, SmallVector<OpFoldResult> &resultOffsets,
      SmallVector<OpFoldResult> &resultSizes) const {
    resultOffsets = llvm::to_vector(offsets.take_front(getRank(op)));
    resultSizes = llvm::to_vector(sizes.take_front(getRank(op)));
    return success();
  }

  /// Lets the op be fused into a tiled consumer.
  FailureOr<TilingResult>
  generateResultTileValue(Operation *op, OpBuilder &builder, unsigned,
                          ArrayRef<OpFoldResult> offsets,
                          ArrayRef<OpFoldResult> sizes) const {
    SmallVector<OpFoldResult> allOffsets(offsets), allSizes(sizes);
    SmallVector<Range> domain = getIterationDomain(op, builder);
    for (const Range &range : llvm::drop_begin(domain, getRank(op))) {
      allOffsets.push_back(range.offset);
      allSizes.push_back(range.size);
    }
    return getTiledImplementation(op, builder, allOffsets, allSizes);
  }
};

/// Tiling needs a destination of the result's sizes.
struct DequantizeShapeModel
    : ReifyRankedShapedTypeOpInterface::ExternalModel<DequantizeShapeModel,
                                                      DequantizeOp> {
  LogicalResult reifyResultShapes(Operation *op, OpBuilder &builder,
                                  ReifiedRankedShapedTypeDims &shapes) const {
    shapes = {getLogicalSizes(builder, op->getLoc(), op->getOperand(0))};
    return success();
  }
};
} // namespace

void fpq::registerTilingInterfaceExternalModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, FPQDialect *) {
    MatmulOp::attachInterface<TilingModel<MatmulOp>>(*context);
    DequantizeOp::attachInterface<TilingModel<DequantizeOp>,
                                  DequantizeShapeModel>(*context);
  });
}
