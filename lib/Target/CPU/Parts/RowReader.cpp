//===- RowReader.cpp - Rows of any scheme, as f32 -------------------------===//

#include "RowReader.h"

#include "BitVectors.h"
#include "Microkernel.h"
#include "fpq/Builder/Codec.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

bool RowReader::canRead(const Scheme &scheme, int64_t length, int64_t lanes) {
  return !scheme.hasOffsets() &&
         lanes * scheme.getElement().getBitWidth() % 8 == 0 &&
         (liesWithinBlock(lanes, scheme) || length <= scheme.getRowBlockSize());
}

int64_t RowReader::getScratchBytes(int64_t rows) const {
  // Whole vectors are stored, so the last may overshoot.
  int64_t bytes = llvm::alignTo(rows * blocks + isa.lanes, isa.lanes) * 4;
  return scheme.hasZeroPoints() ? 2 * bytes : bytes;
}

void RowReader::decodeEntries(const StridedPointer &part,
                              ArrayRef<Expr> indices, Expr count, int width,
                              Pointer target,
                              function_ref<Expr(Expr)> decode) const {
  Pointer first = part.getRow(indices);
  Expr stride = part.strides.back();
  Type type = count.getBuilder().getIntegerType(width);
  auto decodeRun = [&](Pointer from, Expr entries, Pointer to) {
    emitLoop(0, entries, isa.lanes, [&](Expr i) {
      (to + i * 4)
          .store(decode((from + i * (width / 8))
                            .loadFirst(entries - i, type, isa.lanes)));
    });
  };
  if (getConstantIntValue(Value(stride)) == blocks * width / 8)
    return decodeRun(first, count * blocks, target);
  emitLoop(0, count, 1, [&](Expr row) {
    decodeRun(first + row * stride, row.like(blocks),
              target + row * (blocks * 4));
  });
}

RowReader::Rows RowReader::locate(ArrayRef<Expr> indices, Expr count,
                                  Pointer scratch, int64_t capacity) const {
  Rows rows{parts.data.getRow(indices), scratch, {}};
  if (!scheme.getScale())
    return rows;
  Expr global;
  if (parts.global.start.getAddress())
    global = parts.global.start.load(count.getBuilder().getF32Type());
  int width = areScalesDecoded ? 32 : scheme.getScale()->getBitWidth();
  decodeEntries(parts.scales, indices, count, width, scratch, [&](Expr codes) {
    return areScalesDecoded ? codes.asF32()
                            : emitDecodeScale(scheme, codes, global);
  });
  if (scheme.hasZeroPoints()) {
    rows.zeroPoints = scratch + getScratchBytes(capacity) / 2;
    decodeEntries(parts.zeroPoints, indices, count, 8, rows.zeroPoints,
                  [](Expr codes) { return codes.toF32(); });
  }
  return rows;
}

Expr RowReader::read(const Rows &rows, Expr row, int64_t vector) const {
  ImplicitLocOpBuilder &builder = row.getBuilder();
  const Element &element = scheme.getElement();
  int width = element.getBitWidth();
  int64_t first = vector * isa.lanes;
  int64_t count = std::min(length - first, isa.lanes);
  // FP8 is decoded in 16-bit lanes, so two vectors cost little more than one.
  // LLVM finds that their reads are the same.
  int64_t span = isa.lanes;
  if (width == 8 && element.getKind() == Element::Kind::Float &&
      length % (2 * span) == 0)
    span *= 2;
  int64_t start = first / span * span;
  Expr codes =
      loadCodes(rows.data + row * parts.data.strides.back() + start * width / 8,
                row.like(std::min(length - start, span)), span, width);
  Expr values =
      decodeToFloats(element, isa, codes).slice(first - start, isa.lanes);
  if (scheme.getScale()) {
    Expr entry = (row * blocks + first / blockLength) * 4;
    if (scheme.hasZeroPoints())
      values = values - (rows.zeroPoints + entry).load(builder.getF32Type());
    values = values * (rows.scales + entry).load(builder.getF32Type());
  }
  if (count == isa.lanes)
    return values;
  return select(Expr::getLaneIndices(builder, isa.lanes) < count, values, 0);
}

void RowReader::prefetch(ArrayRef<Expr> indices, Expr row) const {
  auto ask = [&](const StridedPointer &part, int64_t bits) {
    (part.getRow(indices) + row * part.strides.back())
        .prefetch(llvm::divideCeilSigned(bits, 8), Pointer::Cache::L2);
  };
  ask(parts.data, length * scheme.getElement().getBitWidth());
  if (scheme.getScale())
    ask(parts.scales, 1);
}
