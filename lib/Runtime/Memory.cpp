//===- Memory.cpp - Buffers for compiled code -----------------------------===//
//
// malloc hands large blocks back to the kernel, and faulting them in again on
// every call costs a model more than its softmaxes. So freed buffers are kept,
// by size class.
//
//===----------------------------------------------------------------------===//

#include "fpq/Runtime/Runtime.h"

#include <pthread.h>
#include <sys/mman.h>

#include <cstdlib>
#include <map>
#include <mutex>
#include <vector>

static constexpr size_t kCacheLine = 64;
static constexpr size_t kHugePage = size_t{2} << 20;
/// Past this, sizes cannot be rounded up without overflow.
static constexpr size_t kMaxBytes = size_t{1} << 62;

static size_t roundUp(size_t bytes, size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

void *mlir::fpq::allocatePages(size_t bytes) {
  if (bytes > kMaxBytes)
    return nullptr;
  if (bytes < kHugePage)
    return std::aligned_alloc(kCacheLine, roundUp(bytes + 1, kCacheLine));
  void *memory = std::aligned_alloc(kHugePage, roundUp(bytes, kHugePage));
  // The last, partial page stays small, so no more is resident than is used.
  if (memory)
    madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return memory;
}

namespace {
/// Precedes each buffer.
struct alignas(kCacheLine) Header {
  size_t sizeClass;
};

class BufferCache {
public:
  Header *take(size_t sizeClass) {
    std::lock_guard lock(mutex);
    std::vector<Header *> &buffers = idle[sizeClass];
    if (buffers.empty())
      return nullptr;
    Header *buffer = buffers.back();
    buffers.pop_back();
    idleBytes -= sizeClass;
    return buffer;
  }

  void give(Header *buffer) {
    std::lock_guard lock(mutex);
    if (idleBytes > kMaxIdleBytes)
      clear();
    idle[buffer->sizeClass].push_back(buffer);
    idleBytes += buffer->sizeClass;
  }

  void releaseAll() {
    std::lock_guard lock(mutex);
    clear();
  }

  ~BufferCache() { clear(); }

  std::mutex mutex;

private:
  static constexpr size_t kMaxIdleBytes = size_t{512} << 20;

  void clear() {
    for (auto &[sizeClass, buffers] : idle)
      for (Header *buffer : buffers)
        std::free(buffer);
    idle.clear();
    idleBytes = 0;
  }

  std::map<size_t, std::vector<Header *>> idle;
  size_t idleBytes = 0;
};
} // namespace

static BufferCache cache;

/// A child must not inherit the lock from a thread that it lacks.
[[gnu::constructor]] static void guardCacheOverForks() {
  auto unlock = [] { cache.mutex.unlock(); };
  pthread_atfork([] { cache.mutex.lock(); }, unlock, unlock);
}

/// Rounds up by at most an eighth, so that nearby sizes share buffers.
static size_t getSizeClass(size_t bytes) {
  size_t unit = kCacheLine;
  while (unit * 16 <= bytes)
    unit *= 2;
  return roundUp(bytes, unit);
}

[[noreturn]] static void failToAllocate(size_t bytes) {
  auto value = static_cast<int64_t>(bytes);
  fpqFailWithValues("out of memory", "a buffer needs {} bytes", &value);
}

void *fpqAlloc(size_t bytes) {
  if (bytes > kMaxBytes)
    failToAllocate(bytes);
  size_t sizeClass = getSizeClass(bytes + sizeof(Header));
  Header *buffer = cache.take(sizeClass);
  if (!buffer)
    buffer = static_cast<Header *>(mlir::fpq::allocatePages(sizeClass));
  if (!buffer) {
    cache.releaseAll();
    buffer = static_cast<Header *>(mlir::fpq::allocatePages(sizeClass));
  }
  if (!buffer)
    failToAllocate(bytes);
  buffer->sizeClass = sizeClass;
  mlir::fpq::noteAllocated(buffer + 1, fpqFree);
  return buffer + 1;
}

void fpqFree(void *memory) {
  if (!memory)
    return;
  mlir::fpq::noteFreed(memory);
  cache.give(static_cast<Header *>(memory) - 1);
}
