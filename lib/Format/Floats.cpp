//===- Floats.cpp - A view of f32, bf16 or f16 values ---------------------===//

#include "fpq/Format/Floats.h"

#include "fpq/Format/Element.h"

using namespace llvm;
using namespace mlir::fpq;

ArrayRef<float> Floats::read(int64_t first, int64_t count,
                             std::vector<float> &storage) const {
  if (kind == Kind::F32)
    return ArrayRef(static_cast<const float *>(data) + first, count);
  ArrayRef codes(static_cast<const uint16_t *>(data) + first, count);
  storage.resize(count);
  if (kind == Kind::BF16) {
    transform(codes, storage.begin(),
              [](uint32_t code) { return f32::fromBits(code << 16); });
    return storage;
  }
  static const std::vector<float> table = Element::get("f16").getValueTable();
  transform(codes, storage.begin(), [](uint16_t code) { return table[code]; });
  return storage;
}
