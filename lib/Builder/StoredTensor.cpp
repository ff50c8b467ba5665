//===- StoredTensor.cpp - Reads a quantized tensor's parts ----------------===//

#include "fpq/Builder/StoredTensor.h"

#include "fpq/Builder/Codec.h"
#include "fpq/Builder/Sizes.h"
#include "fpq/Builder/Tensors.h"
#include "fpq/Format/BitPlanes.h"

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
    Expr entry = length ? select(first + i < length,
                                 getEntry(min(first + i, length - 1)), 0)
                        : getEntry(first + i);
    window = window | (entry.toInt(windowBits) << (i * entryBits));
  }
  if (alignment != entryBits)
    window = window >> (index * width % entryBits).toInt(windowBits);
  return window.toInt(32) & llvm::maxUIntN(width);
}

StoredTensor::StoredTensor(ImplicitLocOpBuilder &builder, Value value)
    : type(cast<QuantizedTensorType>(value.getType())),
      sizes(getLogicalSizes(builder, builder.getLoc(), value)),
      parts(Parts<Value>::fromList(
          type.getScheme(), DisassembleOp::create(builder, value).getParts())) {
  if (std::optional<PackedLayout> packing = type.getPacking())
    words = ceilDiv(Expr::getIndex(builder, sizes.back()), packing->step) *
            packing->getWordsPerStep(type.getScheme());
  else
    words = emitSize(builder, parts.data, -1);
  if (parts.superScales && !type.getPacking())
    scaleBytes = emitSize(builder, parts.scales, -1);
}

Expr StoredTensor::enterPanel(Exprs &row) const {
  int64_t columns = type.getPacking()->columns;
  return std::exchange(row.back(), row.back() / columns) % columns;
}

Expr StoredTensor::readBits(Exprs indices, int width) const {
  Expr field = indices.back();
  auto getByte = [&](Expr index) {
    indices.back() = index;
    return emitExtract(parts.data, indices);
  };
  return BitStream{getByte, words, 8}.read(field, width);
}

/// Reads the entry at `place` in a `panel` of a packed part.
static Expr readInPanel(Value part, Exprs panel, ArrayRef<Expr> place) {
  llvm::append_range(panel, place.take_front(2));
  return emitExtract(part, panel);
}

/// Returns code `index` of a stream of words that is cut into bit planes.
static Expr readInPlanes(Expr index, int width,
                         function_ref<Expr(Expr)> getWord) {
  BitPlanes planes(width);
  Expr groupBit = (index - index % planes.groupLength) * width;
  Expr code = index.toInt(32).like(0);
  for (BitPlanes::Field field : planes.fields) {
    Expr bit = groupBit + planes.locate(field, index % planes.groupLength);
    code = code | (((getWord(bit / 32) >> (bit % 32).toInt(32)) &
                    llvm::maxUIntN(field.bits))
                   << field.low);
  }
  return code;
}

Expr StoredTensor::readCode(ArrayRef<Expr> indices) const {
  int width = type.getScheme().getElement().getBitWidth();
  std::optional<PackedLayout> packing = type.getPacking();
  if (!packing)
    return readBits(Exprs(indices), width);

  Exprs panel(indices.drop_back());
  auto stream =
      packing->getElementMap().apply({enterPanel(panel), indices.back()});
  int wordBits = static_cast<int>(packing->wordBits);
  auto getWord = [&](Expr word) {
    Expr entry = readInPanel(
        parts.data, panel,
        packing->getDataMap(type.getScheme()).apply({stream[0], word}));
    return (entry.toInt(32) >> (stream[1] * wordBits).toInt(32)) &
           llvm::maxUIntN(wordBits);
  };
  if (packing->order == PackedLayout::Order::Planes)
    return readInPlanes(stream[2], width, getWord);
  return BitStream{getWord, words, wordBits}.read(stream[2], width);
}

static Expr getBlockIndex(Expr index, int64_t blockSize) {
  return blockSize == Scheme::kWholeDim ? index.like(0) : index / blockSize;
}

Exprs StoredTensor::getBlockInRow(ArrayRef<Expr> indices) const {
  Exprs result(indices);
  result.back() =
      getBlockIndex(indices.back(), type.getScheme().getRowBlockSize());
  return result;
}

Exprs StoredTensor::getScaleRow(Exprs indices) const {
  for (int64_t dim = 0; dim < type.getRank() - 1; ++dim)
    indices[dim] = getBlockIndex(
        indices[dim], type.getScheme().getBlockSize(dim, type.getRank()));
  return indices;
}

Expr StoredTensor::readPacked(Value part, int64_t blockLength,
                              Exprs indices) const {
  Expr block = indices.pop_back_val();
  auto place = type.getPacking()
                   ->getScaleMap(blockLength)
                   .apply({enterPanel(indices), block});
  return readInPanel(part, indices, place);
}

Expr StoredTensor::readPerBlock(Value part, Exprs indices) const {
  const Scheme &scheme = type.getScheme();
  if (type.getPacking())
    return readPacked(part, scheme.getRowBlockSize(), std::move(indices));
  if (!scheme.getSuperBlockSize())
    return emitExtract(part, getScaleRow(std::move(indices)));
  Expr block = indices.back();
  auto getByte = [&](Expr index) {
    indices.back() = index;
    return emitExtract(part, indices);
  };
  return BitStream{getByte, scaleBytes, 8}
      .read(block, scheme.getScale()->getBitWidth())
      .toInt(8);
}

Expr StoredTensor::readPerSuperBlock(Value part, Exprs indices) const {
  return type.getPacking()
             ? readPacked(part, type.getScheme().getSuperBlockSize(),
                          std::move(indices))
             : emitExtract(part, indices);
}

Expr StoredTensor::readLevels(Value codes, Value factors,
                              ArrayRef<Expr> indices) const {
  const Scheme &scheme = type.getScheme();
  Expr value = emitDecode(*scheme.getScale(),
                          readPerBlock(codes, getBlockInRow(indices)));
  if (!factors)
    return value;
  Exprs superBlock(indices);
  superBlock.back() = indices.back() / scheme.getSuperBlockSize();
  return value * readPerSuperBlock(factors, superBlock).toF32();
}

Expr StoredTensor::readScaleCode(const Exprs &indices) const {
  Expr code = readPerBlock(parts.scales, indices);
  int64_t run = type.getScheme().getNestedRun();
  if (!run)
    return code;
  ImplicitLocOpBuilder &builder = code.getBuilder();
  Expr flat = emitFlatIndex(getScaleRow(indices),
                            getPartSizes(builder, builder.getLoc(),
                                         type.getPartLayouts().scales, sizes));
  return emitExtract(parts.nestedMap, code.to(builder.getIndexType())) *
             emitExtract(parts.nestedScales, flat / run) +
         code.make<tensor::ExtractOp>(parts.nestedOffset, ValueRange());
}

Expr StoredTensor::readElement(ArrayRef<Expr> indices) const {
  const Element &element = type.getScheme().getElement();
  Expr value = emitDecode(element, readCode(indices));
  if (!parts.zeroPoints)
    return value;
  return value - readPerBlock(parts.zeroPoints, getBlockInRow(indices)).toF32();
}

Expr StoredTensor::readScale(ArrayRef<Expr> indices) const {
  const Scheme &scheme = type.getScheme();
  ImplicitLocOpBuilder &builder = indices.back().getBuilder();
  if (!scheme.getScale())
    return Expr::getConstant(builder, builder.getF32Type(), 1);
  if (parts.superScales)
    return readLevels(parts.scales, parts.superScales, indices);
  Expr global;
  if (parts.global)
    global = indices.back().make<tensor::ExtractOp>(
        parts.global, llvm::to_vector_of<Value>(indices.take_front(
                          getLogicalType(parts.global).getRank())));
  return emitDecodeScale(scheme, readScaleCode(getBlockInRow(indices)), global);
}

Expr StoredTensor::readValue(ArrayRef<Expr> indices) const {
  Expr element = readElement(indices);
  auto [value, scale] = emitAvoidSubnormalScale(
      type.getScheme(), element, readScale(indices), /*factor=*/0.5);
  if (parts.offsets)
    return value * scale +
           readLevels(parts.offsets, parts.superOffsets, indices);
  return value * scale;
}

Value fpq::emitAssemble(ImplicitLocOpBuilder &builder, QuantizedTensorType type,
                        const Parts<Value> &parts,
                        ArrayRef<OpFoldResult> sizes) {
  SmallVector<Value> storage;
  for (auto [part, partType] :
       llvm::zip_equal(parts.toList(type.getScheme()), type.getPartTypes()))
    storage.push_back(builder.createOrFold<tensor::CastOp>(partType, part));
  for (int64_t dim : type.getExplicitDims())
    storage.push_back(Expr::getIndex(builder, sizes[dim]));
  return AssembleOp::create(builder, type, storage);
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
