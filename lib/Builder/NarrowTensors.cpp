//===- NarrowTensors.cpp - Tensors of builtin narrow floats ---------------===//

#include "fpq/Builder/NarrowTensors.h"

#include "fpq/Builder/Sizes.h"
#include "fpq/Builder/StoredTensor.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fpq;

static int getWidth(Value value) {
  return getElementTypeOrSelf(value).getIntOrFloatBitWidth();
}

std::optional<Scheme> fpq::getMxScheme(Type element, int64_t block) {
  std::optional<Element> known = getElementOf(element);
  if (!known || !isa<FloatType>(element) || block < 1 ||
      block * known->getBitWidth() % 8 != 0)
    return std::nullopt;
  return expectedToOptional(
      Scheme::get(*known, {{Element::get("e8m0"), {block}}}));
}

Value fpq::emitReshape(ImplicitLocOpBuilder &builder, Value tensor,
                       ArrayRef<OpFoldResult> sizes) {
  RankedTensorType from = getLogicalType(tensor),
                   to = from.clone(decomposeMixedValues(sizes).first);
  if (from == to && to.getNumDynamicDims() <= 1)
    return tensor;
  if (DenseResourceElementsAttr blob;
      matchPattern(tensor, m_Constant(&blob)) && to.hasStaticShape())
    return arith::ConstantOp::create(
        builder, DenseResourceElementsAttr::get(to, blob.getRawHandle()));

  auto joinAll = [](RankedTensorType type) {
    return SmallVector<ReassociationIndices>{
        llvm::to_vector<2>(llvm::seq(type.getRank()))};
  };
  Value flat = builder.createOrFold<tensor::CastOp>(
      to.clone(to.hasStaticShape() ? to.getNumElements()
                                   : ShapedType::kDynamic),
      builder.createOrFold<tensor::CollapseShapeOp>(tensor, joinAll(from)));
  return builder.createOrFold<tensor::ExpandShapeOp>(to, flat, joinAll(to),
                                                     sizes);
}

//===----------------------------------------------------------------------===//
// To bytes
//===----------------------------------------------------------------------===//

/// Both kinds of constant give each element a byte. Returns null if the blob is
/// missing.
static Value packCodes(ImplicitLocOpBuilder &builder, ElementsAttr narrow) {
  ArrayRef<char> codes;
  if (auto dense = dyn_cast<DenseElementsAttr>(narrow))
    codes = dense.getRawData();
  else if (auto blob = dyn_cast<DenseResourceElementsAttr>(narrow))
    codes = blob.getData();
  bool isSplat = isa<SplatElementsAttr>(narrow);
  int64_t count = narrow.getNumElements();
  if (!isSplat && static_cast<int64_t>(codes.size()) != count)
    return {};

  int width = narrow.getElementType().getIntOrFloatBitWidth();
  SmallVector<char, 0> bytes(count * width / 8 + 1);
  for (int64_t i = 0; i < count; ++i) {
    unsigned code = (codes[isSplat ? 0 : i] & llvm::maxUIntN(width))
                    << i * width % 8;
    bytes[i * width / 8] |= code;
    bytes[i * width / 8 + 1] |= code >> 8;
  }
  bytes.pop_back();
  return arith::ConstantOp::create(
      builder, DenseResourceElementsAttr::get(
                   RankedTensorType::get(bytes.size(), builder.getI8Type()),
                   "fpq.imported",
                   HeapAsmResourceBlob::allocateAndCopyWithAlign(bytes, 64)));
}

/// Returns the byte that `code` is the nibble of, if the last loop of `op`
/// picks the low one first.
static Value matchNibble(Value code, linalg::GenericOp op) {
  auto cut = code.getDefiningOp<arith::TruncIOp>();
  auto shift = cut ? cut.getIn().getDefiningOp<arith::ShRUIOp>() : nullptr;
  auto bits = shift ? shift.getRhs().getDefiningOp<arith::MulIOp>() : nullptr;
  if (!bits || getWidth(code) != 4 || getConstantIntValue(bits.getRhs()) != 4 ||
      !isa_and_present<arith::IndexCastOp, arith::IndexCastUIOp>(
          bits.getLhs().getDefiningOp()))
    return {};
  auto half = bits.getLhs()
                  .getDefiningOp()
                  ->getOperand(0)
                  .getDefiningOp<linalg::IndexOp>();
  bool isLast = half && half.getDim() + 1 == op.getNumLoops() &&
                op.getStaticLoopRanges().back() == 2;
  return isLast ? shift.getLhs() : nullptr;
}

/// Returns the bytes or narrow floats whose bits `op` yields in order, or null.
static Value getReinterpreted(Operation *op) {
  if (llvm::is_contained({"arith.bitcast", "tensor.bitcast",
                          "tensor.collapse_shape", "tensor.expand_shape",
                          "flow.tensor.bitcast", "iree_tensor_ext.bitcast"},
                         op->getName().getStringRef()))
    return getWidth(op->getOperand(0)) <= 8 ? op->getOperand(0) : nullptr;
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic || op->getNumResults() != 1 ||
      !generic.getIndexingMapsArray().back().isIdentity())
    return {};
  Value value = generic.getBody()->getTerminator()->getOperand(0);
  if (auto cast = value.getDefiningOp<arith::BitcastOp>())
    value = cast.getIn();
  Value byte = matchNibble(value, generic);
  auto argument = dyn_cast<BlockArgument>(byte ? byte : value);
  if (!argument || argument.getOwner() != generic.getBody() ||
      (byte && getWidth(byte) != 8))
    return {};
  OpOperand *input = generic.getMatchingOpOperand(argument);
  AffineMap inOrder = generic.getIndexingMapsArray().back().getMajorSubMap(
      generic.getNumLoops() - (byte ? 1 : 0));
  return generic.getMatchingIndexingMap(input) == inOrder ? input->get()
                                                          : nullptr;
}

Value fpq::emitBytes(ImplicitLocOpBuilder &builder, Value narrow) {
  for (Value source = narrow; source;
       source = source.getDefiningOp()
                    ? getReinterpreted(source.getDefiningOp())
                    : nullptr) {
    if (getElementTypeOrSelf(source).isSignlessInteger(8))
      return source;
    if (ElementsAttr constant; matchPattern(source, m_Constant(&constant)))
      if (Value bytes = packCodes(builder, constant))
        return bytes;
  }

  int width = getWidth(narrow);
  SmallVector<OpFoldResult> sizes =
      getLogicalSizes(builder, builder.getLoc(), narrow);
  Expr count = emitProduct(builder, sizes);
  Value codes =
      emitMap(builder, sizes, builder.getI8Type(), atSameIndex(narrow),
              [&](ArrayRef<Expr> x) { return x[0].asInt(width).toInt(8); });
  if (width == 8)
    return codes;
  codes = emitReshape(builder, codes, toSize(count));
  return emitGenerate(
      builder, toSize(count * width / 8), builder.getI8Type(),
      [&](const Exprs &byte) {
        auto getCode = [&](Expr index) { return emitExtract(codes, index); };
        return BitStream{getCode, count, width}.read(byte[0], 8).toInt(8);
      });
}

Value fpq::emitMxTensor(ImplicitLocOpBuilder &builder, Value data, Value scales,
                        const Scheme &scheme, ArrayRef<OpFoldResult> sizes) {
  auto type = QuantizedTensorType::get(
      RankedTensorType::get(decomposeMixedValues(sizes).first,
                            builder.getF32Type()),
      scheme);
  auto toPart = [&](Value narrow, const PartLayout &layout) {
    return emitReshape(builder, emitBytes(builder, narrow),
                       getPartSizes(builder, builder.getLoc(), layout, sizes));
  };
  return emitAssemble(builder, type,
                      {toPart(data, type.getPartLayouts().data),
                       toPart(scales, type.getPartLayouts().scales)},
                      sizes);
}

//===----------------------------------------------------------------------===//
// From bytes
//===----------------------------------------------------------------------===//

Value fpq::emitNarrowFloats(ImplicitLocOpBuilder &builder, Value bytes,
                            Type element, StringRef bitcast) {
  int width = element.getIntOrFloatBitWidth();
  SmallVector<OpFoldResult> byteSizes = getLogicalSizes(
                                builder, builder.getLoc(), bytes),
                            sizes = byteSizes;
  Expr length = Expr::getIndex(builder, sizes.back());
  sizes.back() = toSize(length * 8 / width);
  auto type = RankedTensorType::get(decomposeMixedValues(sizes).first, element);
  if (!bitcast.empty() && type.hasStaticShape()) {
    OperationState state(builder.getLoc(), bitcast, bytes, type);
    state.propertiesAttr = builder.getDictionaryAttr(builder.getNamedAttr(
        "operandSegmentSizes", builder.getDenseI32ArrayAttr({1, 0, 0})));
    return static_cast<OpBuilder &>(builder).create(state)->getResult(0);
  }
  if (width == 8)
    return emitMap(builder, sizes, element, atSameIndex(bytes),
                   [&](ArrayRef<Expr> x) { return x[0].bitcast(element); });
  if (width == 4) {
    // A host can fuse this form, which reads its bytes by an indexing map.
    byteSizes.push_back(builder.getIndexAttr(2));
    Value pairs = emitMap(
        builder, byteSizes, element, atLeadingIndices(bytes, byteSizes.size()),
        [&](ArrayRef<Expr> x) {
          Expr half =
              emitLoopIndices(builder, byteSizes.size()).back().toInt(8);
          return (x[0] >> half * 4).toInt(4).bitcast(element);
        });
    return emitReshape(builder, pairs, sizes);
  }
  return emitGenerate(builder, sizes, element, [&](Exprs indices) {
    Expr index = indices.back();
    auto getByte = [&](Expr byte) {
      indices.back() = byte;
      return emitExtract(bytes, indices);
    };
    return BitStream{getByte, length, 8}
        .read(index, width)
        .toInt(width)
        .bitcast(element);
  });
}
