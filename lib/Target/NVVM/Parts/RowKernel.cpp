//===- RowKernel.cpp - A GPU pass over a float tensor ---------------------===//

#include "RowKernel.h"

#include "Instructions.h"
#include "fpq/Builder/Codec.h"
#include "fpq/Builder/Sizes.h"
#include "fpq/Builder/Tensors.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

HadamardOp RowKernel::getRotation(Value input) {
  auto op = input.getDefiningOp<HadamardOp>();
  return op && op.getSize() <= kWarpLength ? op : nullptr;
}

RowKernel::RowKernel(ImplicitLocOpBuilder &caller, Value input, int64_t threads,
                     int64_t rowGranule)
    : DeviceKernel(caller, "fpq_rows", threads), rotation(getRotation(input)),
      input(rotation ? rotation.getInput() : input) {
  if (rotation)
    assertWholeRuns(caller, rotation);
  SmallVector<OpFoldResult> sizes =
      getLogicalSizes(caller, caller.getLoc(), this->input);
  Expr rowLength = Expr::getIndex(caller, sizes.pop_back_val());
  Expr rowCount = emitProduct(caller, sizes);
  warps = ceilDiv(rowCount, rowGranule) * rowGranule *
          ceilDiv(rowLength, kWarpLength);
  rows = addScalar(rowCount);
  length = addScalar(rowLength);
  piecesPerRow = ceilDiv(length, kWarpLength);
  floats = addInput(this->input);
  if (rotation && rotation.getSigns())
    signs =
        addInput(emitTable(caller, caller.getI8Type(), *rotation.getSigns()));
}

Exprs RowKernel::load(Expr row, Expr first) {
  Element element = getSchemeOf(input).getElement();
  int width = element.getBitWidth();
  Type bits = builder.getIntegerType(width);
  Pointer source = floats + (row * length + first) * (width / 8);
  auto loadRun = [&](int64_t offset, int64_t count) {
    auto type = VectorType::get(count, bits);
    return emitIf(
        (row < rows) & (first + offset < length),
        [&] {
          return Exprs{
              (source + offset * (width / 8))
                  .loadAligned(type, std::min(count * width / 8, kAlignment))};
        },
        [&] { return Exprs{Expr::getConstant(builder, type, 0)}; })[0];
  };
  int64_t count =
      std::gcd(getConstantIntValue(Value(length)).value_or(1), kPieceLength);
  Exprs values;
  for (int64_t offset = 0; offset < kPieceLength; offset += count) {
    Expr run = loadRun(offset, count);
    for (int64_t i = 0; i < count; ++i) {
      // The chip's conversion of f16 drops the sign of a NaN.
      Expr code = run.getLane(i).toInt(32);
      Expr value = emitDecode(element, code);
      values.push_back(element.getName() == "f16"
                           ? (value.asInt(32) | (code >> 15 << 31)).asF32()
                           : value);
    }
  }
  return values;
}

void RowKernel::rotate(Exprs &values, Expr first) {
  int64_t size = rotation.getSizeAttr().getInt();
  if (rotation.getSigns())
    for (auto [i, value] : llvm::enumerate(values))
      value = value * (signs + (first + i) % size)
                          .load(builder.getI8Type())
                          .toSigned(value.getType());
  for (int64_t distance = 1; distance < size; distance *= 2) {
    Exprs old = values;
    for (auto [i, value] : llvm::enumerate(values)) {
      Expr other = distance < kPieceLength
                       ? old[i ^ distance]
                       : shuffleXor(value, distance / kPieceLength);
      value = select(isEqual((lane * kPieceLength + i) & distance, 0),
                     value + other, other - value);
    }
  }
  for (Expr &value : values)
    value =
        emitNormalizeHadamard(value, size, getElementTypeOrSelf(input)).toF32();
}

Piece RowKernel::readPiece(Expr index) {
  Expr perRow = max(piecesPerRow, 1), row = index / perRow;
  Expr first = index % perRow * kWarpLength + (lane * kPieceLength).toIndex();
  Exprs values = load(row, first);
  if (rotation)
    rotate(values, first);
  return {row, first, values};
}

Exprs RowKernel::forEachPiece(Expr begin, Expr end, ArrayRef<Expr> state,
                              function_ref<Exprs(const Piece &, Exprs)> body) {
  return emitLoop(begin + warp.toIndex(), end, threads / kLanes, state,
                  [&](Expr index, const Exprs &state) {
                    return body(readPiece(index), state);
                  });
}

void RowKernel::forOwnPiece(function_ref<void(const Piece &)> body) {
  Expr index = tile * (threads / kLanes) + warp.toIndex();
  emitIf(index < addScalar(warps), [&] { body(readPiece(index)); });
}

void RowKernel::storeCodes(const Piece &piece, Pointer data, Expr rowBytes,
                           ArrayRef<Expr> codes, int width, bool isWhole) {
  // Eight codes take `width` bytes, which are stored in the widest aligned
  // units.
  int unitBytes = isWhole ? std::gcd(width, 4) : 1;
  Exprs units(width / unitBytes, codes[0].like(0));
  for (auto [i, code] : llvm::enumerate(codes))
    for (int64_t bit = i * width, end = bit + width, unit = bit / 8 / unitBytes;
         unit * unitBytes * 8 < end; ++unit) {
      int64_t shift = bit - unit * unitBytes * 8;
      units[unit] = units[unit] | (shift < 0 ? code >> -shift : code << shift);
    }
  Expr start = piece.first / kPieceLength * width;
  Pointer target = data + (piece.row * rowBytes + start);
  for (Expr &unit : units)
    unit = unit.toInt(8 * unitBytes);
  if (isWhole)
    return emitIf(start < rowBytes, [&] {
      Expr vector = start.make<vector::FromElementsOp>(
          VectorType::get(units.size(), units[0].getType()),
          llvm::to_vector_of<Value>(units));
      target.storeAligned(vector, std::gcd<int64_t>(width, kAlignment));
    });
  for (size_t i = 0; i < units.size(); ++i)
    emitIf(start + i < rowBytes, [&] { (target + i).store(units[i]); });
}

ValueRange RowKernel::launchWarps(KernelLibrary &library) {
  return launchBlocks(library, ceilDiv(warps, threads / kLanes));
}
