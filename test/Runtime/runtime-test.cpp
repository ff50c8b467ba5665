//===- runtime-test.cpp - The runtime under stress ------------------------===//
//
// Takes a folder that it may write in. It is also built under ThreadSanitizer.
//
//===----------------------------------------------------------------------===//

#include "fpq/Runtime/Runtime.h"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <functional>
#include <numeric>
#include <string_view>
#include <thread>
#include <vector>

using namespace mlir::fpq;

static constexpr int64_t kTiles = 37;
static std::atomic<int> wrongLoops = 0;

/// Tile 5 fails if `fails`. Each other tile writes its own index.
static void runLoop(bool fails) {
  auto call = [](void *fails) {
    auto *indices = static_cast<int64_t *>(fpqAlloc(8 * (kTiles + 1)));
    indices[kTiles] = *static_cast<bool *>(fails) ? 5 : -1;
    FpqTileFn tile = [](void *args, int64_t index, void *scratch) {
      auto *indices = static_cast<int64_t *>(args);
      if (index == indices[kTiles])
        fpqFail("tile 5");
      indices[index] = *static_cast<int64_t *>(scratch) = index;
    };
    fpqParallelFor(tile, indices, kTiles, 8);
    wrongLoops += std::accumulate(indices, indices + kTiles, int64_t{0}) !=
                  kTiles * (kTiles - 1) / 2;
    std::fill_n(indices, kTiles, 0);
    fpqFree(indices);
  };
  const char *failure = callCompiled(call, &fails);
  wrongLoops +=
      std::string_view(failure ? failure : "") != (fails ? "tile 5" : "");
}

/// Calls `disturb` again and again while several threads run loops.
static void stress(const char *name, const std::function<void(int)> &disturb) {
  std::atomic<int> running = 3;
  std::vector<std::thread> callers(running);
  for (std::thread &caller : callers)
    caller = std::thread([&] {
      for (int i = 0; i < 3000; ++i)
        runLoop(i % 7 == 0);
      --running;
    });
  for (int i = 0; i < 40 || running > 0; ++i) {
    if (i < 40)
      disturb(i);
    runLoop(false);
  }
  for (std::thread &caller : callers)
    caller.join();
  std::printf("%s: %d wrong\n", name, wrongLoops.exchange(0));
  std::fflush(stdout);
}

static void loopOnTwoThreads(void *, void (*task)(void *, int64_t), void *data,
                             int64_t count) {
  std::thread other(task, data, 0);
  for (int64_t i = 1; i < count; ++i)
    task(data, i);
  other.join();
}

static void loopInChild(int) {
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    runLoop(false);
    _exit(wrongLoops);
  }
  int status = 0;
  wrongLoops += waitpid(child, &status, 0) != child || status != 0;
}

int main(int, char **argv) {
  stress("more threads than processors",
         [](int i) { fpqSetThreads(1 + i % 5 * 8); });
  fpqSetThreads(3);
  stress("a host's loop", [](int i) {
    fpqSetLoop(i % 2 ? nullptr : loopOnTwoThreads, nullptr);
  });
  // ThreadSanitizer cannot start threads in the child of a threaded process.
  if (std::getenv("TSAN_OPTIONS"))
    fpqSetThreads(1);
  stress("fork", loopInChild);

  std::filesystem::path cgroup = argv[1];
  std::filesystem::create_directories(cgroup / "cpu");
  int all = countProcessors(cgroup.c_str());
  auto limit = [&](const char *file, const char *text) {
    std::ofstream(cgroup / file) << text;
    return countProcessors(cgroup.c_str());
  };
  std::printf("no quota: %d fewer\n", all - limit("cpu.max", "max 100000"));
  std::printf("half a processor: %d\n", limit("cpu.max", "50000 100000"));
  std::filesystem::remove(cgroup / "cpu.max");
  limit("cpu/cpu.cfs_period_us", "100000");
  std::printf("version 1: %d\n", limit("cpu/cpu.cfs_quota_us", "100000"));
}
