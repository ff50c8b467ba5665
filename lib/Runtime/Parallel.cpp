//===- Parallel.cpp - The parallel loop -----------------------------------===//
//
// Each thread starts on a contiguous share of the tiles, which keeps a weight
// stream sequential, and then helps with the others' shares. The caller never
// waits for a thread that has not joined, so a sleeping one costs nothing.
//
//===----------------------------------------------------------------------===//

#include "fpq/Runtime/Runtime.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

/// Returns this thread's scratch memory, grown to `bytes`.
static void *getScratch(size_t bytes) {
  static thread_local std::unique_ptr<void, decltype(&std::free)> scratch(
      nullptr, &std::free);
  static thread_local size_t capacity = 0;
  if (bytes > capacity) {
    scratch.reset(mlir::fpq::allocatePages(bytes));
    capacity = scratch ? bytes : 0;
    if (!scratch)
      fpqFail("out of memory");
  }
  return scratch.get();
}

/// Waits a moment in a polling loop. Yielding now and then lets the thread
/// that is waited for run when there are more threads than processors.
static void relax(unsigned attempt) {
  if (attempt % 64 == 63)
    std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

template <typename Work>
static const char *tryCalling(Work &work) {
  return fpqTry([](void *fn) { (*static_cast<Work *>(fn))(); }, &work);
}

namespace {
struct Loop {
  FpqTileFn fn;
  void *args;
  int64_t tiles;
  int64_t scratchBytes;
};

struct HostLoop {
  FpqParallelLoop run = nullptr;
  void *context = nullptr;
};

class ThreadPool {
public:
  explicit ThreadPool(int threads) : shares(threads) {
    try {
      for (int id = 1; id < threads; ++id)
        workers.emplace_back([this, id] { serve(id); });
      // NOLINTNEXTLINE(bugprone-empty-catch)
    } catch (const std::system_error &) {
      // The threads that did start take the other shares.
    }
  }

  ~ThreadPool() {
    stopping = true;
    wakeSleepers();
    for (std::thread &worker : workers)
      worker.join();
  }

  /// Returns null, or the message of a tile that failed.
  const char *run(const Loop &newLoop) {
    loop = newLoop;
    failure = nullptr;
    auto count = static_cast<int64_t>(shares.size());
    for (int64_t id = 0; id < count; ++id) {
      shares[id].next = loop.tiles * id / count;
      shares[id].end = loop.tiles * (id + 1) / count;
    }
    openLoop = ++loopsStarted;
    if (sleepers > 0)
      wakeSleepers();
    work(0);
    openLoop = 0;
    for (unsigned attempt = 0; joined > 0; ++attempt)
      relax(attempt);
    return failure;
  }

private:
  /// Longer than the gaps between a model's loops; waking takes about 100 us.
  static constexpr std::chrono::milliseconds kPollTime{1};

  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  void drainShares(size_t first) {
    void *scratch = getScratch(loop.scratchBytes);
    for (size_t i = 0; i < shares.size(); ++i) {
      Share &share = shares[(first + i) % shares.size()];
      for (int64_t tile = share.next++; tile < share.end; tile = share.next++)
        loop.fn(loop.args, tile, scratch);
    }
  }

  void work(int id) {
    auto drain = [&] { drainShares(id); };
    if (const char *message = tryCalling(drain))
      failure = message;
  }

  /// Returns the number of an open loop other than `last`, or 0 to stop.
  uint64_t awaitLoop(uint64_t last) {
    uint64_t open = 0;
    auto ready = [&] {
      open = openLoop;
      return stopping || (open != 0 && open != last);
    };
    auto deadline = std::chrono::steady_clock::now() + kPollTime;
    for (unsigned attempt = 0; !ready(); ++attempt) {
      relax(attempt);
      if (attempt % 64 != 0 || std::chrono::steady_clock::now() < deadline)
        continue;
      std::unique_lock lock(sleepMutex);
      ++sleepers;
      if (!ready())
        wakeUp.wait(lock);
      --sleepers;
      deadline = std::chrono::steady_clock::now() + kPollTime;
    }
    return stopping ? 0 : open;
  }

  void serve(int id) {
    for (uint64_t open = awaitLoop(0); open != 0; open = awaitLoop(open)) {
      ++joined;
      // The caller may have closed the loop before it saw this thread join.
      if (openLoop == open)
        work(id);
      --joined;
    }
  }

  void wakeSleepers() {
    std::lock_guard lock(sleepMutex);
    wakeUp.notify_all();
  }

  Loop loop{};
  std::vector<Share> shares;
  std::vector<std::thread> workers;
  uint64_t loopsStarted = 0;
  /// The number of the loop that threads may join, or 0.
  std::atomic<uint64_t> openLoop = 0;
  std::atomic<int> joined = 0;
  std::atomic<int> sleepers = 0;
  std::atomic<bool> stopping = false;
  std::atomic<const char *> failure = nullptr;
  std::mutex sleepMutex;
  std::condition_variable wakeUp;
};
} // namespace

static std::mutex poolMutex;
static std::unique_ptr<ThreadPool> pool;
static int requestedThreads = 0;
static std::mutex hostMutex;
static HostLoop hostLoop;

/// A child has none of the workers, so it abandons their pool for a new one.
[[gnu::constructor]] static void handleForks() {
  pthread_atfork([] { std::lock(poolMutex, hostMutex); },
                 [] {
                   poolMutex.unlock();
                   hostMutex.unlock();
                 },
                 [] {
                   std::ignore = pool.release();
                   poolMutex.unlock();
                   hostMutex.unlock();
                 });
}

static HostLoop getHostLoop() {
  std::lock_guard lock(hostMutex);
  return hostLoop;
}

void fpqSetThreads(int threads) {
  std::lock_guard lock(poolMutex);
  requestedThreads = std::min(threads, mlir::fpq::kMaxThreads);
  pool.reset();
}

void fpqSetLoop(FpqParallelLoop loop, void *context) {
  std::lock_guard lock(hostMutex);
  hostLoop = {loop, context};
}

/// A failure must not jump over the host's frames, so it waits until they
/// return.
static const char *runOnHost(HostLoop host, const Loop &loop) {
  std::atomic<const char *> failure = nullptr;
  auto runTile = [&](int64_t tile) {
    // A second failure on one thread would overwrite the first one's message.
    if (failure)
      return;
    auto work = [&] {
      loop.fn(loop.args, tile, getScratch(loop.scratchBytes));
    };
    if (const char *message = tryCalling(work))
      failure = message;
  };
  host.run(
      host.context,
      [](void *fn, int64_t tile) {
        (*static_cast<decltype(runTile) *>(fn))(tile);
      },
      &runTile, loop.tiles);
  return failure;
}

void fpqParallelFor(FpqTileFn fn, void *args, int64_t tiles,
                    int64_t scratchBytes) {
  if (HostLoop host = tiles > 1 ? getHostLoop() : HostLoop(); host.run) {
    if (const char *failure = runOnHost(host, {fn, args, tiles, scratchBytes}))
      fpqFail(failure);
    return;
  }
  // While another caller has the pool, the processors are busy anyway.
  if (tiles <= 1 || !poolMutex.try_lock()) {
    void *scratch = getScratch(scratchBytes);
    for (int64_t tile = 0; tile < tiles; ++tile)
      fn(args, tile, scratch);
    return;
  }
  if (!pool)
    pool = std::make_unique<ThreadPool>(
        requestedThreads > 0 ? requestedThreads : mlir::fpq::countProcessors());
  const char *failure = pool->run({fn, args, tiles, scratchBytes});
  poolMutex.unlock();
  if (failure)
    fpqFail(failure);
}
