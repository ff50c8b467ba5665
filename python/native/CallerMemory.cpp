//===- CallerMemory.cpp - A framework's GPU memory ------------------------===//

#include "Native.h"

using namespace mlir::fpq::python;

void *CallerMemory::allocate(int64_t bytes) noexcept {
  void *result = nullptr;
  try {
    auto [address, owner] = nb::cast<std::pair<uintptr_t, nb::object>>(
        call.memory.attr("allocate")(bytes));
    buffers[address] = {bytes, std::move(owner)};
    result =
        reinterpret_cast<void *>(address); // NOLINT(performance-no-int-to-ptr)
  } catch (...) {
    failure = std::current_exception();
  }
  // Python may have freed an array on another stream meanwhile.
  call.useStream();
  return result;
}

void CallerMemory::run(const std::function<FpqError()> &work) {
  FpqAllocator allocator{[](void *self, int64_t bytes) {
                           return static_cast<CallerMemory *>(self)->allocate(
                               bytes);
                         },
                         [](void *self, void *memory) {
                           static_cast<CallerMemory *>(self)->buffers.erase(
                               reinterpret_cast<uintptr_t>(memory));
                         },
                         this};
  fpqUseAllocator(&allocator);
  FpqError error = work();
  fpqUseAllocator(nullptr);
  if (!failure)
    return check(error);
  // The framework's own error says more, and its users know how to catch it.
  fpqErrorDestroy(error);
  std::rethrow_exception(failure);
}

nb::object CallerMemory::deliver(FpqArray &array, const Delivery &delivery) {
  auto address = reinterpret_cast<uintptr_t>(array.data);
  auto after = buffers.upper_bound(address);
  if (after == buffers.begin() ||
      address > std::prev(after)->first + std::prev(after)->second.first)
    return delivery.deliver(array);
  uintptr_t offset = address - std::prev(after)->first;
  nb::object owner = std::prev(after)->second.second;
  std::vector<int64_t> shape(array.sizes, array.sizes + array.rank);
  int element = array.element;
  fpqArrayFree(&array);
  return call.memory.attr("view")(owner, offset, shape, element);
}
