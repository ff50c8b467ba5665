//===- Pack.cpp - fpq.pack as linalg --------------------------------------===//
//
// Packs a weight that is not known until run time, as Format/Packer.cpp packs a
// constant.
//
//===----------------------------------------------------------------------===//

#include "Lowerings.h"
#include "fpq/Codegen/StoredTensor.h"
#include "fpq/Codegen/Tensors.h"
#include "fpq/Dialect/Transforms/Sizes.h"

using namespace mlir;
using namespace mlir::fpq;

/// Returns the float tensor whose elements are the very words of `op`'s result,
/// if there is one, and if it fills whole panels.
static Value getWordSource(PackOp op, PackedLayout layout) {
  auto source = op.getInput().getDefiningOp<QuantizeOp>();
  QuantizedTensorType type = op.getType();
  const Element &element = type.getScheme().getElement();
  int64_t rows = type.getShape()[type.getRank() - 2];
  if (!source || source.getRecipe().rounding != Rounding::Nearest ||
      getElementOf(type.getExpressedType()) != element ||
      layout.wordBits != element.getBitWidth() || ShapedType::isDynamic(rows) ||
      rows % layout.columns != 0)
    return {};
  return source.getInput();
}

/// Packing floats is a transposition, which can fuse with their producer.
static Value transposeIntoPanels(ImplicitLocOpBuilder &builder, Value floats,
                                 PackedLayout layout,
                                 ArrayRef<OpFoldResult> dataSizes) {
  SmallVector<OpFoldResult> padded =
      getLogicalSizes(builder, builder.getLoc(), floats);
  size_t rank = padded.size();
  padded.back() = dataSizes[rank - 1];
  SmallVector<int64_t> splits(rank, 0);
  splits[rank - 2] = layout.columns;
  Value panels =
      emitSplitIntoBlocks(builder, emitPad(builder, floats, padded), splits);

  auto order = llvm::to_vector(llvm::seq<unsigned>(rank + 1));
  std::swap(order[rank - 1], order[rank]);
  IndexedTensor input{
      panels, AffineMap::getPermutationMap(order, builder.getContext())};
  Type word = builder.getIntegerType(layout.wordBits);
  return emitMap(builder, dataSizes, word, input,
                 [&](ArrayRef<Expr> x) { return x[0].bitcast(word); });
}

/// Builds a packed part. `read` takes a row of the tensor, then an index in it.
static Value gatherIntoPanels(ImplicitLocOpBuilder &builder,
                              ArrayRef<OpFoldResult> partSizes, Type entryType,
                              Expr rows, function_ref<Expr(Exprs)> read) {
  return emitGenerate(builder, partSizes, entryType, [&](Exprs indices) {
    Expr column = indices.pop_back_val();
    Expr &row = indices[indices.size() - 2];
    row =
        min(row * Expr::getIndex(builder, partSizes.back()) + column, rows - 1);
    return read(indices);
  });
}

Value fpq::lowerToLinalg(ImplicitLocOpBuilder &builder, PackOp op) {
  QuantizedTensorType type = op.getType();
  PackedLayout layout = *type.getPacking();
  Value floats = getWordSource(op, layout);
  SmallVector<OpFoldResult> sizes =
      getLogicalSizes(builder, op.getLoc(), floats ? floats : op.getInput());
  auto getSizes = [&](const PartLayout &part) {
    return getPartSizes(builder, op.getLoc(), part, sizes);
  };
  SmallVector<OpFoldResult> dataSizes = getSizes(type.getPartLayouts().data);
  if (floats)
    return emitAssemble(
        builder, type,
        {transposeIntoPanels(builder, floats, layout, dataSizes)}, sizes);

  StoredTensor plain(builder, op.getInput());
  Parts<Value> parts = plain.getParts();
  int wordBits = static_cast<int>(layout.wordBits);
  Expr rows = Expr::getIndex(builder, sizes[sizes.size() - 2]);
  Expr rowBits = Expr::getIndex(builder, sizes.back()) *
                 type.getScheme().getElement().getBitWidth();
  parts.data = gatherIntoPanels(
      builder, dataSizes, builder.getIntegerType(wordBits), rows,
      [&](const Exprs &indices) {
        // Whatever the plain padding holds, the packed padding is zero.
        Expr start = min(indices.back() * wordBits, rowBits);
        Expr used = min(rowBits - start, wordBits).toInt(64);
        Expr mask = ((1 << used) - 1).toInt(wordBits);
        return plain.readBits(indices, wordBits).toInt(wordBits) & mask;
      });
  Parts<PartLayout> layouts = type.getPartLayouts();
  if (parts.scales)
    parts.scales = gatherIntoPanels(
        builder, getSizes(layouts.scales),
        type.getNamedPartTypes().scales.getElementType(), rows,
        [&](const Exprs &indices) { return plain.readScaleCode(indices); });
  if (Value zeroPoints = parts.zeroPoints)
    parts.zeroPoints =
        gatherIntoPanels(builder, getSizes(layouts.zeroPoints),
                         builder.getI8Type(), rows, [&](const Exprs &indices) {
                           return plain.readPerBlock(zeroPoints, indices);
                         });
  return emitAssemble(builder, type, parts, sizes);
}
