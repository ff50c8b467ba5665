//===- BitVectors.cpp - Bit streams in vectors ----------------------------===//

#include "BitVectors.h"

using namespace mlir;
using namespace mlir::fpq;

Expr cpu::packCodes(Expr codes, int width) {
  // ORs adjacent lanes together until they are whole bytes, then drops the
  // unused bytes of each lane.
  for (; width % 8 != 0; width *= 2) {
    Expr pairs = codes.toInt(32).asInt(64);
    codes = (pairs & 0xFFFFFFFF) | (pairs >> 32 << width);
  }
  if (llvm::isPowerOf2_32(width))
    return codes.toInt(width).asInt(8);
  SmallVector<int64_t> used;
  for (int64_t lane = 0; lane < codes.getLanes(); ++lane)
    llvm::append_range(used, llvm::seq(lane * 8, lane * 8 + width / 8));
  return codes.asInt(8).shuffle(used);
}

Expr cpu::loadCodes(Pointer stream, Expr count, int64_t lanes, int width) {
  ImplicitLocOpBuilder &builder = count.getBuilder();
  if (width % 8 == 0)
    return stream.loadFirst(count, builder.getIntegerType(width), lanes);

  // Each code lies within the two bytes that hold its ends.
  SmallVector<int64_t> ends;
  SmallVector<int16_t> shifts;
  for (int64_t bit = 0; bit < lanes * width; bit += width) {
    ends.append({bit / 8, (bit + width - 1) / 8});
    shifts.push_back(static_cast<int16_t>(bit % 8));
  }
  Expr bytes = stream.loadFirst(ceilDiv(count * width, 8), builder.getI8Type(),
                                lanes * width / 8);
  return bytes.shuffle(ends).asInt(16) >>
         Expr::getVector<int16_t>(builder, builder.getI16Type(), shifts);
}
