//===- Quantize.cpp - fpq.quantize as linalg ------------------------------===//
//
// The input is split into blocks, so that each step is a plain map or reduction
// that a vectorizer can take: find the largest magnitudes, choose the scales,
// encode the elements, and string their codes into bytes.
//
//===----------------------------------------------------------------------===//

#include "Lowerings.h"
#include "fpq/Codegen/Codec.h"
#include "fpq/Codegen/StoredTensor.h"
#include "fpq/Codegen/Tensors.h"
#include "fpq/Dialect/Transforms/Sizes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fpq;

namespace {
class QuantizeLowering {
public:
  QuantizeLowering(ImplicitLocOpBuilder &builder, QuantizeOp op)
      : builder(builder), op(op), type(op.getType()), scheme(type.getScheme()),
        sizes(getSizes(op.getInput())) {
    // A block of 1 or of a whole dimension needs no loop of its own.
    SmallVector<AffineExpr> scaleIndices;
    unsigned loop = 0;
    for (int64_t dim = 0; dim < type.getRank(); ++dim) {
      int64_t block = scheme.getBlockSize(dim, type.getRank());
      splits.push_back(block > 1 ? block : 0);
      scaleIndices.push_back(block == Scheme::kWholeDim
                                 ? builder.getAffineConstantExpr(0)
                                 : builder.getAffineDimExpr(loop));
      loop += block > 1 ? 2 : 1;
    }
    scaleMap = AffineMap::get(loop, 0, scaleIndices, builder.getContext());
    blocks = emitSplitIntoBlocks(builder, op.getInput(), splits);
  }

  Value lower() {
    if (scheme.hasGlobalScale())
      parts.global = chooseGlobalScale();
    if (scheme.getScale())
      parts.scales = chooseScales();
    Value codes = emitJoinBlocks(builder, encodeBlocks(), splits);
    parts.data = writeBitStreams(emitCrop(builder, codes, sizes));
    return assemble(builder, type, parts, sizes);
  }

private:
  SmallVector<OpFoldResult> getSizes(Value tensor) {
    return tensor::getMixedSizes(builder, builder.getLoc(), tensor);
  }

  SmallVector<OpFoldResult> getSizes(const PartLayout &part) {
    return getPartSizes(builder, builder.getLoc(), part, sizes);
  }

  Value chooseGlobalScale() {
    Value amax =
        emitReduce(builder, atSameIndex(op.getInput()),
                   {emitZeros(builder, {}, builder.getI32Type()),
                    AffineMap::get(type.getRank(), 0, builder.getContext())},
                   [](ArrayRef<Expr> x) {
                     Expr bits = emitMagnitudeBits(x[0]);
                     return max(select(bits < f32::kInfinity, bits, 0), x[1]);
                   });
    Value tensor = emitMap(
        builder, {}, builder.getF32Type(), atSameIndex(amax),
        [&](ArrayRef<Expr> x) { return emitChooseGlobalScale(scheme, x[0]); });
    global = {builder,
              tensor::ExtractOp::create(builder, tensor, ValueRange())};
    return tensor;
  }

  Value chooseScales() {
    SmallVector<OpFoldResult> scaleSizes =
        getSizes(type.getPartLayouts().scales);
    Value amax = emitReduce(
        builder, atSameIndex(blocks),
        {emitZeros(builder, scaleSizes, builder.getI32Type()), scaleMap},
        [](ArrayRef<Expr> x) { return max(emitMagnitudeBits(x[0]), x[1]); });
    Type stored = getElementTypeOrSelf(type.getPartTypes()[1]);
    return emitMap(builder, scaleSizes, stored, atSameIndex(amax),
                   [&](ArrayRef<Expr> x) {
                     return emitChooseScale(scheme, op.getRule(), x[0], global)
                         .toInt(scheme.getScale()->getBitWidth())
                         .bitcast(stored);
                   });
  }

  /// In the body of an op over the blocks, returns whether the current one is
  /// the short end of a row. Null if no row has one.
  Expr isInShortBlock() {
    int64_t block = splits.back();
    int64_t length = type.getShape().back();
    if (block == 0 || (ShapedType::isStatic(length) && length % block == 0))
      return {};
    Expr index(builder,
               linalg::IndexOp::create(builder, scaleMap.getNumDims() - 2));
    return Expr::getIndex(builder, sizes.back()) / block <= index;
  }

  /// Returns the codes, one to an integer, in the shape of the blocks.
  Value encodeBlocks() {
    const Element &element = scheme.getElement();
    int width = std::max(element.getBitWidth(), 8);
    SmallVector<IndexedTensor> inputs = {atSameIndex(blocks)};
    if (parts.scales)
      inputs.push_back({parts.scales, scaleMap});
    return emitMap(builder, getSizes(blocks), builder.getIntegerType(width),
                   inputs, [&](ArrayRef<Expr> x) {
                     Expr value = x[0].toF32();
                     if (parts.scales) {
                       Expr scale = emitDecodeScale(scheme, x[1], global);
                       value = emitDivideByScale(scheme, value, scale,
                                                 isInShortBlock());
                     }
                     return emitEncode(element, value).toInt(width);
                   });
  }

  Value writeBitStreams(Value codes) {
    SmallVector<OpFoldResult> dataSizes = getSizes(type.getPartLayouts().data);
    int width = scheme.getElement().getBitWidth();
    if (width == 8)
      return emitPad(builder, codes, dataSizes);
    Expr length = Expr::getIndex(builder, sizes.back());
    return emitGenerate(
        builder, dataSizes, builder.getI8Type(), [&](Exprs indices) {
          Expr byte = indices.back();
          auto getCode = [&](Expr index) {
            indices.back() = index;
            return emitExtract(codes, indices);
          };
          return BitStream{getCode, length, width}.read(byte, 8).toInt(8);
        });
  }

  ImplicitLocOpBuilder &builder;
  QuantizeOp op;
  QuantizedTensorType type;
  const Scheme &scheme;
  SmallVector<OpFoldResult> sizes;
  /// The block size of each dimension that is split in two, or else 0.
  SmallVector<int64_t> splits;
  Value blocks;
  /// From an index into `blocks` to that of its scale.
  AffineMap scaleMap;
  Parts<Value> parts;
  Expr global;
};
} // namespace

Value fpq::lowerToLinalg(ImplicitLocOpBuilder &builder, QuantizeOp op) {
  return QuantizeLowering(builder, op).lower();
}
