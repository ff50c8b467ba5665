//===- Runtime.h - What compiled code calls ---------------------*- C++ -*-===//
//
// A C interface with no LLVM behind it. Every function may be called from
// several threads at once.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_RUNTIME_RUNTIME_H
#define FPQ_RUNTIME_RUNTIME_H

#include "fpq-c/Array.h"

#include <cstddef>
#include <cstdint>

extern "C" {

/// Computes one tile. `scratch` is 64-byte aligned, and the tile's alone.
using FpqTileFn = void (*)(void *args, int64_t tile, void *scratch);

/// Runs tiles [0, tiles) on the runtime's threads, and returns when all are
/// done. If a tile fails, so does this call.
void fpqParallelFor(FpqTileFn fn, void *args, int64_t tiles,
                    int64_t scratchBytes);

/// Sets how many threads share a loop, the caller included. Zero, the default,
/// means one for each processor that the process may use. It takes no more than
/// `kMaxThreads`, or than the system will start.
void fpqSetThreads(int threads);

/// Has the host's `loop` run all tiles from now on, or with null the runtime
/// again.
void fpqSetLoop(FpqParallelLoop loop, void *context);

/// Allocates 64-byte aligned memory, or fails. Freed memory is kept for the
/// next call, since a model allocates the same sizes over and over.
void *fpqAlloc(size_t bytes);
void fpqFree(void *memory);

/// Abandons the innermost `fpqTry` of this thread. With none, prints `message`
/// and exits with status 1. `message` must outlive that `fpqTry`.
[[noreturn]] void fpqFail(const char *message);

/// As `fpqFail`, but adds `detail`, with one of `values` in place of each `{}`.
[[noreturn]] void fpqFailWithValues(const char *message, const char *detail,
                                    const int64_t *values);

/// Calls `fn(args)`. Returns null, or the message that it failed with.
const char *fpqTry(void (*fn)(void *), void *args);

/// LLVM calls this to move a bf16 between blocks, and GCC 12's library lacks
/// it. The bf16 is returned in the low bits of a float's register.
float fpqTruncateToBF16(float value) __asm__("__truncsfbf2");
float fpqTruncateF64ToBF16(double value) __asm__("__truncdfbf2");
}

namespace mlir::fpq {

constexpr int kMaxThreads = 1024;

/// Allocates 64-byte aligned memory for `std::free`, on huge pages where it is
/// large enough. Returns null if there is none.
void *allocatePages(size_t bytes);

/// Returns how many processors the process may use, within the quota of the
/// control group that is mounted at `cgroup`.
int countProcessors(const char *cgroup = "/sys/fs/cgroup");

/// As `fpqTry`, but a failure frees the buffers that `function` then holds.
/// The allocators tell it which those are.
const char *callCompiled(void (*function)(void *), void *slots);
void noteAllocated(void *memory, void (*release)(void *));
void noteFreed(void *memory);

} // namespace mlir::fpq

#endif // FPQ_RUNTIME_RUNTIME_H
