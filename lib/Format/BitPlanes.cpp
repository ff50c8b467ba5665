//===- BitPlanes.cpp - Codes cut for byte vectors -------------------------===//

#include "fpq/Format/BitPlanes.h"

#include "llvm/Support/MathExtras.h"

#include <array>
#include <cstring>

using namespace llvm;
using namespace mlir::fpq;

/// Moves each field from its place in a plain stream to that in the planes, or
/// back.
static void rearrange(const BitPlanes &planes, MutableArrayRef<char> stream,
                      bool splits) {
  struct Move {
    int64_t from, to;
    uint64_t mask;
  };
  int64_t width = planes.fields.back().low + planes.fields.back().bits;
  SmallVector<Move, 96> moves;
  for (int64_t i = 0; i < planes.groupLength; ++i)
    for (BitPlanes::Field field : planes.fields) {
      int64_t plain = i * width + field.low, cut = planes.locate(field, i);
      moves.push_back({splits ? plain : cut, splits ? cut : plain,
                       maskTrailingOnes<uint64_t>(field.bits)});
    }

  size_t groupBytes = planes.groupLength * width / 8;
  for (; !stream.empty(); stream = stream.drop_front(groupBytes)) {
    // A field of the plain stream may run on into the next word.
    std::array<uint32_t, 8> source = {}, target = {};
    std::memcpy(source.data(), stream.data(), groupBytes);
    for (auto [from, to, mask] : moves) {
      uint64_t window = Make_64(source[from / 32 + 1], source[from / 32]);
      window = (window >> (from % 32) & mask) << (to % 32);
      target[to / 32] |= Lo_32(window);
      target[to / 32 + 1] |= Hi_32(window);
    }
    std::memcpy(stream.data(), target.data(), groupBytes);
  }
}

void BitPlanes::split(MutableArrayRef<char> stream) const {
  rearrange(*this, stream, /*splits=*/true);
}

void BitPlanes::join(MutableArrayRef<char> stream) const {
  rearrange(*this, stream, /*splits=*/false);
}
