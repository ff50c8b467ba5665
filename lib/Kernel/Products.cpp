//===- Products.cpp - What targets do alike with a matmul -----------------===//

#include "fpq/Kernel/Products.h"

#include "fpq/Builder/Sizes.h"
#include "fpq/Builder/StoredTensor.h"
#include "fpq/Dialect/Constants.h"
#include "fpq/Kernel/Groups.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fpq;

ProductSizes::ProductSizes(ImplicitLocOpBuilder &builder,
                           ProductOpInterface op) {
  SmallVector<OpFoldResult> sizes =
      getLogicalSizes(builder, op.getLoc(), op.getLhs());
  SmallVector<OpFoldResult> weightSizes =
      getLogicalSizes(builder, op.getLoc(), op.getRhs());
  depth = Expr::getIndex(builder, sizes.pop_back_val());
  rows = emitProduct(builder, sizes);
  columns = emitSize(builder, op.getRhs(), -2);
  matrices = emitProduct(builder, ArrayRef(weightSizes).drop_back(2));
  matrixRows =
      weightSizes.size() > 2 ? Expr::getIndex(builder, sizes.back()) : rows;
}

Value fpq::emitSumOfProducts(ImplicitLocOpBuilder &builder,
                             ProductOpInterface op,
                             ArrayRef<IndexedTensor> weights,
                             function_ref<Expr(ArrayRef<Expr>)> getWeight) {
  RankedTensorType type = getLogicalType(op.getInit());
  int64_t rank = type.getRank();
  auto loops = AffineMap::getMultiDimIdentityMap(rank + 1, op.getContext());
  Type f32 = builder.getF32Type();
  SmallVector<IndexedTensor> inputs = {
      {emitDequantize(builder, op.getLhs(), f32), loops.dropResult(rank - 1)}};
  llvm::append_range(inputs, weights);
  IndexedTensor init{emitConvert(builder, op.getInit(), f32),
                     loops.dropResult(rank)};
  Value sums = emitReduce(builder, inputs, init, [&](ArrayRef<Expr> x) {
    return x.back() + x.front() * getWeight(x.drop_front().drop_back());
  });
  return emitConvert(builder, sums, type.getElementType());
}

/// Returns each row's expert. A spare entry has the sizes checked when there is
/// no row.
static Value findExperts(ImplicitLocOpBuilder &builder, GroupedMatmulOp op) {
  Expr count = emitSize(builder, op.getLhs(), 0) + 1;
  return emitGenerate(
      builder, toSize(count), count.getType(), [&](const Exprs &row) {
        return emitForEachGroup(builder, op, row[0].like(0),
                                [&](RowGroup group, const Exprs &found) {
                                  return Exprs{
                                      select(row[0] - group.first < group.count,
                                             group.expert, found[0])};
                                })[0];
      });
}

Value fpq::emitPlainProduct(ImplicitLocOpBuilder &builder,
                            ProductOpInterface op) {
  assertSharedSizes(builder, op);
  auto grouped = dyn_cast<GroupedMatmulOp>(*op);
  Value experts = grouped ? findExperts(builder, grouped) : nullptr;
  std::optional<StoredTensor> stored;
  if (isa<QuantizedTensorType>(op.getRhs().getType()))
    stored.emplace(builder, op.getRhs());
  return emitSumOfProducts(builder, op, {}, [&](ArrayRef<Expr>) {
    Exprs indices =
        emitLoopIndices(builder, getLogicalType(op.getInit()).getRank() + 1);
    if (grouped)
      indices[0] = emitExtract(experts, indices[0]);
    else
      indices.erase(indices.end() - 3);
    auto weight =
        ArrayRef(indices).take_back(getLogicalType(op.getRhs()).getRank());
    return stored ? stored->readValue(weight)
                  : emitExtract(op.getRhs(), weight).toF32();
  });
}

static void packWeight(ProductOpInterface op, PackedLayout layout) {
  Value weight = op.getRhs();
  auto type = cast<QuantizedTensorType>(weight.getType());
  if (type.getPacking() == layout)
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  bool isConstant = matchPattern(weight, m_Constant());
  if (isConstant)
    builder.setInsertionPointAfterValue(weight);
  Value packed = builder.createOrFold<PackOp>(
      QuantizedTensorType::get(type.getLogicalType(),
                               type.getScheme().withoutNesting(), layout),
      weight);
  op.getRhsMutable().set(packed);
  if (!isConstant)
    return;

  // A tied embedding is looked up in the packed weight, and so stored once.
  weight.replaceUsesWithIf(
      packed, [](OpOperand &use) { return isa<GatherOp>(use.getOwner()); });
  if (weight.use_empty())
    weight.getDefiningOp()->erase();
}

void fpq::packWeights(
    ModuleOp module,
    function_ref<std::optional<PackedLayout>(ProductOpInterface)> choose) {
  // Looking for dead blobs walks the module, so it waits ever longer.
  constexpr int64_t kLeastBytesBetweenReleases = int64_t{32} << 20;
  BlobReleaser blobs(module);
  int64_t packedBytes = 0, releasedAt = 0;
  module.walk([&](ProductOpInterface op) {
    if (std::optional<PackedLayout> layout = choose(op))
      packWeight(op, *layout);
    if (auto constant = op.getRhs().getDefiningOp<ConstantOp>())
      packedBytes += constant.getType().getByteSize();
    if (packedBytes - releasedAt >
        std::max(kLeastBytesBetweenReleases, packedBytes / 16)) {
      blobs.releaseUnused();
      releasedAt = packedBytes;
    }
  });
  blobs.releaseUnused();
}

void fpq::eraseWithUsers(Operation *op) {
  while (!op->use_empty())
    eraseWithUsers(*op->user_begin());
  op->erase();
}
