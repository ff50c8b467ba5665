//===- Descriptor.h - A tensor, as compiled code takes it -------*- C++ -*-===//

#ifndef FPQ_RUNTIME_DESCRIPTOR_H
#define FPQ_RUNTIME_DESCRIPTOR_H

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace mlir::fpq {

/// A memref descriptor in the 64-bit slots of a call: the allocation, the data,
/// an offset, the sizes and the strides.
class Descriptor {
public:
  explicit Descriptor(const int64_t *slots) : slots(slots) {}

  static constexpr int64_t countSlots(int64_t rank) {
    return kSizes + 2 * rank;
  }

  /// Appends the descriptor of a row-major array to `slots`.
  template <typename Slots>
  static void append(Slots &slots, const void *data, const int64_t *sizes,
                     int64_t rank) {
    slots.resize(slots.size() + countSlots(rank));
    int64_t *own = slots.data() + slots.size() - countSlots(rank);
    own[kAllocation] = own[kData] = reinterpret_cast<int64_t>(data);
    std::copy_n(sizes, rank, own + kSizes);
    for (int64_t dim = rank, stride = 1; dim-- > 0; stride *= sizes[dim])
      own[kSizes + rank + dim] = stride;
  }

  /// Several results may share one.
  char *getAllocation() const { return getPointer(kAllocation); }
  char *getData() const { return getPointer(kData); }
  const int64_t *getSizes() const { return slots + kSizes; }

private:
  static constexpr int kAllocation = 0, kData = 1, kSizes = 3;

  char *getPointer(int slot) const {
    char *pointer;
    std::memcpy(static_cast<void *>(&pointer), slots + slot, sizeof(pointer));
    return pointer;
  }

  const int64_t *slots;
};

} // namespace mlir::fpq

#endif // FPQ_RUNTIME_DESCRIPTOR_H
