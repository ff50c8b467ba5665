//===- Allocation.cpp - A GPU's memory ------------------------------------===//

#include "Context.h"
#include "fpq/Runtime/Gpu.h"

#include <algorithm>
#include <vector>

using namespace mlir::fpq::cuda;

/// A token takes the same few buffers as the last one, so each queue keeps
/// some. A stream may be destroyed unseen, so only so many queues do.
static constexpr int64_t kMaxSpareBytes = int64_t{32} << 20;
static constexpr size_t kMaxSpares = 32, kMaxQueuesWithSpares = 8;

namespace {
/// Where a buffer came from, and so where it goes back to.
struct Allocation {
  Context *context;
  int64_t bytes;
  void *stream;
  bool isInGraph;
  /// It has no functions unless the buffer is the caller's.
  FpqAllocator allocator;
};
} // namespace

static thread_local FpqAllocator currentAllocator = {};

static std::unordered_map<void *, Allocation> &getAllocations() {
  static auto *allocations = new std::unordered_map<void *, Allocation>;
  return *allocations;
}

static void freeInDriver(void *memory, void *stream) {
  OutsideCapture outside;
  cuMemFreeAsync(memory, stream);
}

static void freePostponed(Context &context, const Queue &queue) {
  while (auto entry = context.postponed.extract(queue.stream))
    freeInDriver(entry.mapped(), queue.stream);
}

static void *takeFromPool(Context &context, const Queue &queue, int64_t bytes) {
  if (!queue.isCapturing)
    freePostponed(context, queue);
  if (auto found = context.spares.find(queue); found != context.spares.end()) {
    std::deque<Span> &spares = found->second;
    auto spare = std::find_if(spares.begin(), spares.end(),
                              [&](Span each) { return each.bytes == bytes; });
    if (spare != spares.end()) {
      void *memory = spare->memory;
      spares.erase(spare);
      return memory;
    }
  }
  return context.allocate(bytes, queue.stream);
}

static void returnToPool(Context &context, const Queue &queue, Span span,
                         bool isInGraph) {
  if (isInGraph)
    return freeInDriver(span.memory, queue.stream);
  // A graph may free only what a graph has allocated.
  if (queue.isCapturing) {
    context.postponed.emplace(queue.stream, span.memory);
    return;
  }
  freePostponed(context, queue);
  if (span.bytes > kMaxSpareBytes ||
      (context.spares.size() == kMaxQueuesWithSpares &&
       !context.spares.count(queue)))
    return freeInDriver(span.memory, queue.stream);

  std::deque<Span> &spares = context.spares[queue];
  spares.push_back(span);
  int64_t total = 0;
  for (Span spare : spares)
    total += spare.bytes;
  while (total > kMaxSpareBytes || spares.size() > kMaxSpares) {
    Span oldest = spares.front();
    spares.pop_front();
    total -= oldest.bytes;
    freeInDriver(oldest.memory, queue.stream);
  }
}

static void *takeFromCaller(const FpqAllocator &allocator, int64_t bytes) {
  void *memory = allocator.allocate(allocator.context, bytes);
  if (!memory)
    throw Error("the caller's allocator has too little memory for " +
                std::to_string(bytes) + " more bytes");
  if (reinterpret_cast<uintptr_t>(memory) % FPQ_ALLOCATOR_ALIGNMENT == 0)
    return memory;
  allocator.free(allocator.context, memory);
  throw Error("the caller's allocator gave memory that is not aligned to " +
              std::to_string(FPQ_ALLOCATOR_ALIGNMENT) + " bytes");
}

void fpqGpuSetAllocator(const FpqAllocator *allocator) {
  currentAllocator = allocator ? *allocator : FpqAllocator{};
}

void *fpqGpuAlloc(int64_t bytes) {
  void *memory = withContext([&](Context &context) -> void * {
    if (bytes == 0)
      return nullptr;
    Allocation record{&context, bytes, currentStream, /*isInGraph=*/false,
                      currentAllocator};
    // The caller's allocator may call fpq, so it runs without the lock.
    void *taken = record.allocator.allocate
                      ? takeFromCaller(record.allocator, bytes)
                      : nullptr;
    std::lock_guard lock(mutex);
    if (!taken) {
      Queue queue(currentStream);
      record.isInGraph = queue.isCapturing;
      taken = takeFromPool(context, queue, bytes);
    }
    getAllocations().insert_or_assign(taken, record);
    return taken;
  });
  if (memory)
    mlir::fpq::noteAllocated(memory, fpqGpuFree);
  return memory;
}

void fpqGpuFree(void *memory) {
  mlir::fpq::noteFreed(memory);
  std::unique_lock lock(mutex);
  auto entry = getAllocations().extract(memory);
  if (!entry)
    return;
  const Allocation &record = entry.mapped();
  if (record.allocator.allocate) {
    lock.unlock();
    return record.allocator.free(record.allocator.context, memory);
  }
  // The thread's stream is of no use in another context.
  record.context->cleanUp([&](bool wasCurrent) {
    returnToPool(*record.context,
                 Queue(wasCurrent ? currentStream : record.stream),
                 {memory, record.bytes}, record.isInGraph);
  });
}

void *fpqGpuGetCounters(int64_t count) {
  constexpr int64_t kLeastBytes = 4096;
  return count == 0 ? nullptr : withContext([&](Context &context) {
    std::lock_guard lock(mutex);
    Span &counters = context.counters[Queue(currentStream)];
    // A graph may still use the smaller ones, so they are not freed.
    if (counters.bytes < 4 * count) {
      std::vector<char> zeros(std::max(8 * count, kLeastBytes));
      auto bytes = static_cast<int64_t>(zeros.size());
      counters = {context.upload(zeros.data(), bytes), bytes};
    }
    return counters.memory;
  });
}
