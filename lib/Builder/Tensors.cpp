//===- Tensors.cpp - Builders for linalg on tensors -----------------------===//

#include "fpq/Builder/Tensors.h"

#include "fpq/Builder/Sizes.h"
#include "fpq/Dialect/FPQ.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::fpq;

OpFoldResult fpq::toSize(Expr size) { return getAsOpFoldResult(Value(size)); }

IndexedTensor fpq::atSameIndex(Value tensor) {
  return {tensor, AffineMap::getMultiDimIdentityMap(
                      cast<ShapedType>(tensor.getType()).getRank(),
                      tensor.getContext())};
}

IndexedTensor fpq::atLeadingIndices(Value tensor, int64_t loops) {
  auto all = AffineMap::getMultiDimIdentityMap(loops, tensor.getContext());
  return {tensor, all.getSliceMap(0, getLogicalType(tensor).getRank())};
}

Exprs fpq::emitLoopIndices(ImplicitLocOpBuilder &builder, int64_t loops) {
  return llvm::map_to_vector(llvm::seq(loops), [&](int64_t loop) {
    return Expr(builder, linalg::IndexOp::create(builder, loop));
  });
}

Value fpq::emitReduce(ImplicitLocOpBuilder &builder,
                      ArrayRef<IndexedTensor> inputs, IndexedTensor init,
                      function_ref<Expr(ArrayRef<Expr>)> body) {
  SmallVector<Value> tensors;
  SmallVector<AffineMap> maps;
  for (IndexedTensor input : inputs) {
    tensors.push_back(input.tensor);
    maps.push_back(input.map);
  }
  maps.push_back(init.map);
  auto iterators =
      llvm::map_to_vector(llvm::seq(init.map.getNumDims()), [&](unsigned loop) {
        return init.map.isFunctionOfDim(loop) ? utils::IteratorType::parallel
                                              : utils::IteratorType::reduction;
      });
  auto op = linalg::GenericOp::create(
      builder, init.tensor.getType(), tensors, init.tensor, maps, iterators,
      [&](OpBuilder &, Location, ValueRange elements) {
        linalg::YieldOp::create(builder,
                                Value(body(toExprs(builder, elements))));
      });
  return op.getResult(0);
}

Value fpq::emitMap(ImplicitLocOpBuilder &builder, ArrayRef<OpFoldResult> sizes,
                   Type elementType, ArrayRef<IndexedTensor> inputs,
                   function_ref<Expr(ArrayRef<Expr>)> body) {
  Value empty = tensor::EmptyOp::create(builder, sizes, elementType);
  return emitReduce(builder, inputs, atSameIndex(empty),
                    [&](ArrayRef<Expr> all) { return body(all.drop_back()); });
}

Value fpq::emitGenerate(ImplicitLocOpBuilder &builder,
                        ArrayRef<OpFoldResult> sizes, Type elementType,
                        function_ref<Expr(Exprs)> body) {
  return emitMap(builder, sizes, elementType, {}, [&](ArrayRef<Expr>) {
    return body(emitLoopIndices(builder, sizes.size()));
  });
}

Value fpq::emitZeros(ImplicitLocOpBuilder &builder,
                     ArrayRef<OpFoldResult> sizes, Type elementType) {
  Value zero = Expr::getConstant(builder, elementType, 0);
  Value empty = tensor::EmptyOp::create(builder, sizes, elementType);
  return linalg::FillOp::create(builder, zero, empty).getResult(0);
}

static SmallVector<OpFoldResult> getSizes(ImplicitLocOpBuilder &builder,
                                          Value tensor) {
  return tensor::getMixedSizes(builder, builder.getLoc(), tensor);
}

static RankedTensorType getTypeWithSizes(Value tensor,
                                         ArrayRef<OpFoldResult> sizes) {
  return RankedTensorType::get(decomposeMixedValues(sizes).first,
                               getElementTypeOrSelf(tensor));
}

Value fpq::emitGivenScales(ImplicitLocOpBuilder &builder, Value given,
                           ArrayRef<OpFoldResult> sizes) {
  for (auto [actual, expected] : llvm::zip(getSizes(builder, given), sizes))
    assertSameSize(builder, builder.getLoc(), actual, expected,
                   "the given scales do not fit the tensor's shape");
  return emitMap(builder, sizes, getElementTypeOrSelf(given),
                 atLeadingIndices(given, sizes.size()),
                 [](ArrayRef<Expr> x) { return x[0]; });
}

Value fpq::emitConvert(ImplicitLocOpBuilder &builder, Value tensor,
                       Type elementType) {
  if (getElementTypeOrSelf(tensor) == elementType)
    return tensor;
  return emitMap(builder, getSizes(builder, tensor), elementType,
                 atSameIndex(tensor),
                 [&](ArrayRef<Expr> x) { return x[0].to(elementType); });
}

Value fpq::emitTranspose(ImplicitLocOpBuilder &builder, Value tensor,
                         ArrayRef<int64_t> permutation) {
  if (isIdentityPermutation(permutation))
    return tensor;
  Value empty = tensor::EmptyOp::create(
      builder, applyPermutation(getSizes(builder, tensor), permutation),
      getElementTypeOrSelf(tensor));
  if (tensor.getDefiningOp<tensor::EmptyOp>())
    return empty;
  return linalg::TransposeOp::create(builder, tensor, empty, permutation)
      ->getResult(0);
}

/// Upstream refuses a slice of a dimension of size 0, even an empty one.
static bool isEmpty(Value tensor) {
  return llvm::is_contained(cast<ShapedType>(tensor.getType()).getShape(), 0);
}

Value fpq::emitPad(ImplicitLocOpBuilder &builder, Value tensor,
                   ArrayRef<OpFoldResult> sizes) {
  SmallVector<OpFoldResult> low(sizes.size(), builder.getIndexAttr(0));
  SmallVector<OpFoldResult> high;
  for (auto [size, old] : llvm::zip_equal(sizes, getSizes(builder, tensor)))
    high.push_back(
        toSize(Expr::getIndex(builder, size) - Expr::getIndex(builder, old)));
  Value zero = Expr::getConstant(builder, getElementTypeOrSelf(tensor), 0);
  if (areAllConstantIntValue(high, 0))
    return tensor;
  if (isEmpty(tensor))
    return emitZeros(builder, sizes, getElementTypeOrSelf(tensor));
  return tensor::PadOp::create(builder, getTypeWithSizes(tensor, sizes), tensor,
                               low, high, zero);
}

Value fpq::emitCrop(ImplicitLocOpBuilder &builder, Value tensor,
                    ArrayRef<OpFoldResult> sizes) {
  if (isEmpty(tensor))
    return tensor::EmptyOp::create(builder, sizes,
                                   getElementTypeOrSelf(tensor));
  SmallVector<OpFoldResult> zeros(sizes.size(), builder.getIndexAttr(0));
  SmallVector<OpFoldResult> ones(sizes.size(), builder.getIndexAttr(1));
  return builder.createOrFold<tensor::ExtractSliceOp>(tensor, zeros, sizes,
                                                      ones);
}

static SmallVector<ReassociationIndices> getGroups(ArrayRef<int64_t> blocks) {
  SmallVector<ReassociationIndices> groups;
  int64_t next = 0;
  for (int64_t block : blocks) {
    groups.push_back({next++});
    if (block > 0)
      groups.back().push_back(next++);
  }
  return groups;
}

Value fpq::emitSplitIntoBlocks(ImplicitLocOpBuilder &builder, Value tensor,
                               ArrayRef<int64_t> blocks) {
  SmallVector<OpFoldResult> padded = getSizes(builder, tensor);
  SmallVector<OpFoldResult> split;
  for (auto [size, block] : llvm::zip_equal(padded, blocks)) {
    split.push_back(size);
    if (block == 0)
      continue;
    Expr count = ceilDiv(Expr::getIndex(builder, size), block);
    split.back() = toSize(count);
    split.push_back(builder.getIndexAttr(block));
    size = toSize(count * block);
  }
  if (split.size() == padded.size())
    return tensor;
  return tensor::ExpandShapeOp::create(builder, getTypeWithSizes(tensor, split),
                                       emitPad(builder, tensor, padded),
                                       getGroups(blocks), split);
}

Value fpq::emitJoinBlocks(ImplicitLocOpBuilder &builder, Value tensor,
                          ArrayRef<int64_t> blocks) {
  return builder.createOrFold<tensor::CollapseShapeOp>(tensor,
                                                       getGroups(blocks));
}

Expr fpq::emitExtract(Value tensor, ArrayRef<Expr> indices) {
  return indices.front().make<tensor::ExtractOp>(
      tensor, llvm::to_vector_of<Value>(indices));
}

Expr fpq::emitFlatIndex(ArrayRef<Expr> indices, ArrayRef<OpFoldResult> sizes) {
  Expr flat = indices.front();
  for (auto [index, size] : llvm::drop_begin(llvm::zip_equal(indices, sizes)))
    flat = flat * Expr::getIndex(flat.getBuilder(), size) + index;
  return flat;
}

Exprs fpq::emitIndicesAt(Expr position, ArrayRef<Expr> sizes) {
  Exprs indices(sizes.size());
  for (size_t dim = sizes.size(); dim-- > 1;) {
    // LLVM hoists only a division that cannot trap.
    Expr size = max(sizes[dim], 1);
    indices[dim] = position % size;
    position = position / size;
  }
  if (!indices.empty())
    indices.front() = position;
  return indices;
}

Expr fpq::emitProduct(ImplicitLocOpBuilder &builder,
                      ArrayRef<OpFoldResult> sizes) {
  Expr product = Expr::getIndex(builder, 1);
  for (OpFoldResult size : sizes)
    product = product * Expr::getIndex(builder, size);
  return product;
}

Expr fpq::emitSize(ImplicitLocOpBuilder &builder, Value tensor, int64_t dim) {
  dim += dim < 0 ? getLogicalType(tensor).getRank() : 0;
  return Expr::getIndex(builder,
                        getLogicalSize(builder, builder.getLoc(), tensor, dim));
}

// The count is in f64, which cannot wrap, and reads a negative size as a huge
// one.
void fpq::assertValidShape(ImplicitLocOpBuilder &builder, ArrayRef<Expr> sizes,
                           const Twine &name) {
  Expr count = Expr::getConstant(builder, builder.getF64Type(), 1);
  for (Expr size : sizes)
    count = count * max(size, 1).toInt(64).to(builder.getF64Type());
  emitAssert(count <= Scheme::kMaxElements,
             name + " has a negative size, or more than 2^48 elements",
             "its sizes are " +
                 llvm::join(SmallVector<StringRef>(sizes.size(), "{}"), " x "),
             sizes);
}

Exprs fpq::toIndices(ImplicitLocOpBuilder &builder,
                     ArrayRef<OpFoldResult> sizes) {
  return llvm::map_to_vector(
      sizes, [&](OpFoldResult size) { return Expr::getIndex(builder, size); });
}

Exprs fpq::emitLoopSizes(ImplicitLocOpBuilder &builder, linalg::LinalgOp op) {
  return llvm::map_to_vector(
      op.createLoopRanges(builder, op.getLoc()),
      [&](Range range) { return Expr::getIndex(builder, range.size); });
}
