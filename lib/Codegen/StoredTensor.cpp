//===- StoredTensor.cpp - Reads a quantized tensor's parts ----------------===//

#include "fpq/Codegen/StoredTensor.h"

#include "fpq/Codegen/Codec.h"
#include "fpq/Codegen/Tensors.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fpq;

Expr BitStream::read(Expr index, int width) const {
  // A field starts at a multiple of this within an entry.
  int alignment = std::gcd(width, entryBits);
  int spanned =
      llvm::divideCeilSigned(entryBits - alignment + width, entryBits);
  int windowBits = spanned * entryBits > 32 ? 64 : 32;

  Expr first = index * (width / alignment) / (entryBits / alignment);
  Expr window = index.toInt(windowBits).like(0);
  for (int i = 0; i < spanned; ++i) {
    Expr entry = getEntry(min(first + i, length - 1)).toInt(windowBits);
    window = window | (select(first + i < length, entry, 0) << (i * entryBits));
  }
  if (alignment != entryBits)
    window = window >> (index * width % entryBits).toInt(windowBits);
  return window.toInt(32) & llvm::maxUIntN(width);
}

StoredTensor::StoredTensor(ImplicitLocOpBuilder &builder, Value value)
    : type(cast<QuantizedTensorType>(value.getType())),
      sizes(getLogicalSizes(builder, builder.getLoc(), value)),
      parts(Parts<Value>::fromList(
          type.getScheme(), DisassembleOp::create(builder, value).getParts())),
      wordsPerRow(Expr::getIndex(
          builder, tensor::getMixedSize(builder, builder.getLoc(), parts.data,
                                        type.getRank() - 1))) {
  if (parts.global)
    global = {builder,
              tensor::ExtractOp::create(builder, parts.global, ValueRange())};
}

Expr StoredTensor::extract(Value part, Exprs indices) const {
  if (std::optional<PackedLayout> packing = type.getPacking()) {
    Expr &row = indices[indices.size() - 2];
    Expr column = row % packing->columns;
    row = row / packing->columns;
    indices.push_back(column);
  }
  return emitExtract(part, indices);
}

Expr StoredTensor::readBits(Exprs indices, int width) const {
  Expr field = indices.back();
  auto getWord = [&](Expr index) {
    indices.back() = index;
    return extract(parts.data, indices);
  };
  int wordBits = getElementTypeOrSelf(parts.data).getIntOrFloatBitWidth();
  return BitStream{getWord, wordsPerRow, wordBits}.read(field, width);
}

static Expr getBlockIndex(Expr index, int64_t blockSize) {
  return blockSize == Scheme::kWholeDim ? index.like(0) : index / blockSize;
}

Expr StoredTensor::readScaleCode(Exprs indices) const {
  // A packed tensor has scales for every row.
  if (!type.getPacking())
    for (int64_t dim = 0; dim < type.getRank() - 1; ++dim)
      indices[dim] = getBlockIndex(
          indices[dim], type.getScheme().getBlockSize(dim, type.getRank()));
  return extract(parts.scales, indices);
}

Expr StoredTensor::readElement(ArrayRef<Expr> indices) const {
  const Element &element = type.getScheme().getElement();
  return emitDecode(element, readBits(Exprs(indices), element.getBitWidth()));
}

Expr StoredTensor::readScale(Exprs indices) const {
  const Scheme &scheme = type.getScheme();
  if (!scheme.getScale()) {
    ImplicitLocOpBuilder &builder = indices.back().getBuilder();
    return Expr::getConstant(builder, builder.getF32Type(), 1);
  }
  indices.back() = getBlockIndex(indices.back(), scheme.getRowBlockSize());
  return emitDecodeScale(scheme, readScaleCode(indices), global);
}

Expr StoredTensor::readValue(ArrayRef<Expr> indices) const {
  Expr element = readElement(indices);
  return element * readScale(Exprs(indices));
}

Value fpq::emitDequantize(ImplicitLocOpBuilder &builder, Value value,
                          Type elementType) {
  if (!isa<QuantizedTensorType>(value.getType()))
    return emitConvert(builder, value, elementType);
  StoredTensor stored(builder, value);
  return emitGenerate(builder, stored.getSizes(), elementType,
                      [&](const Exprs &indices) {
                        return stored.readValue(indices).to(elementType);
                      });
}
