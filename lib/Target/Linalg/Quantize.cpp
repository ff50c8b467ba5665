//===- Quantize.cpp - fpq.quantize as linalg ------------------------------===//
//
// The input is split into blocks, so that each step is a plain map or reduction
// that a vectorizer can take: find the largest magnitudes, choose the scales,
// encode the elements, and string their codes into bytes.
//
//===----------------------------------------------------------------------===//

#include "Lowerings.h"
#include "fpq/Builder/Codec.h"
#include "fpq/Builder/ScaleTensors.h"
#include "fpq/Builder/Sizes.h"
#include "fpq/Builder/StoredTensor.h"
#include "fpq/Builder/Tensors.h"

using namespace mlir;
using namespace mlir::fpq;

namespace {
class QuantizeLowering {
public:
  QuantizeLowering(ImplicitLocOpBuilder &builder, QuantizeOp op)
      : builder(builder), op(op), type(op.getType()), scheme(type.getScheme()),
        options(op.getOptions()), sizes(getSizes(op.getInput())) {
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
      parts.global = chooseGlobalScales();
    if (scheme.hasFittedScales() && !op.getScale())
      fitScales(builder, scheme, getRowsOfBlocks(), parts);
    else if (scheme.hasZeroPoints())
      chooseScalesAndZeroPoints();
    else if (scheme.getScale())
      parts.scales = chooseScales(reduceBlocks(emitMagnitudeBits));
    Value codes = emitJoinBlocks(builder, encodeBlocks(), splits);
    Parts<PartLayout> layouts = type.getPartLayouts();
    parts.data = writeBitStreams(emitCrop(builder, codes, sizes),
                                 scheme.getElement(), layouts.data);
    for (Value *integers : {&parts.scales, &parts.offsets})
      if (*integers && parts.superScales)
        *integers =
            writeBitStreams(*integers, *scheme.getScale(), layouts.scales);
    if (scheme.getNestedRun())
      nestScales(builder, scheme, parts);
    return emitAssemble(builder, type, parts, sizes);
  }

private:
  SmallVector<OpFoldResult> getSizes(Value tensor) {
    return tensor::getMixedSizes(builder, builder.getLoc(), tensor);
  }

  SmallVector<OpFoldResult> getSizes(const PartLayout &part) {
    return getPartSizes(builder, builder.getLoc(), part, sizes);
  }

  /// Returns the input with a last dimension of one block, even if that is 1.
  Value getRowsOfBlocks() {
    SmallVector<int64_t> lengths = splits;
    lengths.back() = scheme.getRowBlockSize();
    return lengths == splits
               ? blocks
               : emitSplitIntoBlocks(builder, op.getInput(), lengths);
  }

  Value chooseGlobalScales() {
    SmallVector<OpFoldResult> globalSizes =
        getSizes(type.getPartLayouts().global);
    return emitGlobalScales(builder, op, globalSizes, [&] {
      Value zeros = emitZeros(builder, globalSizes, builder.getI32Type());
      return emitReduce(builder, atSameIndex(op.getInput()),
                        atLeadingIndices(zeros, type.getRank()),
                        [](ArrayRef<Expr> x) {
                          return max(emitFiniteMagnitudeBits(x[0]), x[1]);
                        });
    });
  }

  /// Returns the largest of the i32 `measure` in each block.
  Value reduceBlocks(function_ref<Expr(Expr)> measure) {
    Value zeros = emitZeros(builder, getSizes(type.getPartLayouts().scales),
                            builder.getI32Type());
    return emitReduce(
        builder, atSameIndex(blocks), {zeros, scaleMap},
        [&](ArrayRef<Expr> x) { return max(measure(x[0]), x[1]); });
  }

  /// Returns the scales, not yet nested.
  Value chooseScales(Value maxima) {
    auto search = [&](Expr amax, Expr global) {
      return searchScale(scheme, options.rule, op.getInput(), sizes,
                         emitLoopIndices(builder, type.getRank()), amax,
                         global);
    };
    return emitBlockScales(builder, op, getSizes(maxima), atSameIndex(maxima),
                           parts.global, search);
  }

  /// The codes span a block's values and zero.
  void chooseScalesAndZeroPoints() {
    auto reduceSide = [&](int sign) {
      return reduceBlocks([&](Expr value) {
        return select(isEqual(value.toF32().asInt(32) >> 31, sign),
                      emitMagnitudeBits(value), 0);
      });
    };
    IndexedTensor above = atSameIndex(reduceSide(0));
    IndexedTensor below = atSameIndex(reduceSide(1));
    SmallVector<OpFoldResult> scaleSizes = getSizes(above.tensor);
    parts.scales =
        chooseScales(emitMap(builder, scaleSizes, builder.getI32Type(),
                             {above, below}, [](ArrayRef<Expr> x) {
                               Expr span =
                                   min(x[0].asF32() + x[1].asF32(),
                                       std::numeric_limits<float>::max());
                               return select(max(x[0], x[1]) < f32::kInfinity,
                                             span.asInt(32), f32::kInfinity);
                             }));
    parts.zeroPoints =
        emitMap(builder, scaleSizes, builder.getI8Type(),
                {below, atSameIndex(parts.scales)}, [&](ArrayRef<Expr> x) {
                  Expr units =
                      emitDivideByScale(scheme, x[0].asF32(), x[1].toF32(), {});
                  return emitEncode(scheme.getElement(), units).toInt(8);
                });
  }

  /// In the body of an op over the blocks, returns the index of the element's
  /// noise.
  Expr getNoiseIndex() {
    Exprs loops = emitLoopIndices(builder, scaleMap.getNumDims());
    const Expr *loop = loops.begin();
    Exprs indices;
    for (int64_t block : splits) {
      indices.push_back(block > 0 ? loop[0] * block + loop[1] : loop[0]);
      loop += block > 0 ? 2 : 1;
    }
    Expr index = emitFlatIndex(indices, sizes).toInt(64);
    return op.getOffset() ? index + Expr(builder, op.getOffset()) : index;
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

  /// In the body of an op over the blocks, multiplies by the current
  /// super-block's entry of `factors`, if there are any.
  Expr applySuperBlock(Expr value, Value factors) {
    if (!factors)
      return value;
    Exprs indices = emitLoopIndices(builder, type.getRank());
    indices.back() = indices.back() /
                     (scheme.getSuperBlockSize() / scheme.getRowBlockSize());
    return value * emitExtract(factors, indices).toF32();
  }

  /// Returns the codes, one to an integer, in the shape of the blocks.
  Value encodeBlocks() {
    const Element &element = scheme.getElement();
    int width = std::max(element.getBitWidth(), 8);
    SmallVector<IndexedTensor> inputs = {atSameIndex(blocks)};
    if (parts.scales)
      inputs.push_back({parts.scales, scaleMap});
    if (parts.zeroPoints)
      inputs.push_back({parts.zeroPoints, scaleMap});
    if (parts.offsets)
      inputs.push_back({parts.offsets, scaleMap});
    if (parts.global)
      inputs.push_back(atLeadingIndices(parts.global, scaleMap.getNumDims()));

    auto encode = [&](ArrayRef<Expr> x) {
      Expr value = x[0].toF32();
      if (parts.offsets)
        value = value - applySuperBlock(emitDecode(*scheme.getScale(), x[2]),
                                        parts.superOffsets);
      if (parts.scales) {
        Expr scale = applySuperBlock(
            emitDecodeScale(scheme, x[1], parts.global ? x.back() : Expr()),
            parts.superScales);
        std::tie(value, scale) =
            emitAvoidSubnormalScale(scheme, value, scale, /*factor=*/2);
        value = emitDivideByScale(scheme, value, scale, isInShortBlock());
      }
      if (parts.zeroPoints)
        value = value + x[2].toF32();
      if (options.rounding == Rounding::Stochastic)
        value = emitRoundStochastically(element, value, options.seed,
                                        getNoiseIndex());
      return emitEncode(element, value).toInt(width);
    };
    return emitMap(builder, getSizes(blocks), builder.getIntegerType(width),
                   inputs, encode);
  }

  Value writeBitStreams(Value codes, const Element &element,
                        const PartLayout &part) {
    SmallVector<OpFoldResult> dataSizes = getSizes(part);
    int width = element.getBitWidth();
    if (width == 8)
      return emitPad(builder, codes, dataSizes);
    Expr length = emitSize(builder, codes, -1);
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
  QuantizeOptions options;
  SmallVector<OpFoldResult> sizes;
  /// The block size of each dimension that is split in two, or else 0.
  SmallVector<int64_t> splits;
  Value blocks;
  /// From an index into `blocks` to that of its scale.
  AffineMap scaleMap;
  Parts<Value> parts;
};
} // namespace

Value fpq::lowerToLinalg(ImplicitLocOpBuilder &builder, QuantizeOp op) {
  return QuantizeLowering(builder, op).lower();
}
