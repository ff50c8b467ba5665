//===- Gpu.h - What code for a GPU calls ------------------------*- C++ -*-===//
//
// The CUDA driver is loaded at the first call. Work goes to the calling
// thread's context, or with none to the first device's primary one, and to the
// thread's stream. Every error ends in `fpqFail`; one in freeing does so at the
// context's next call.
//
// Only `fpqGpuDownload` and `fpqGpuSynchronize` wait for the stream, so a graph
// can capture all else. A captured call allocates in the graph, unless the
// caller has given an allocator.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_RUNTIME_GPU_H
#define FPQ_RUNTIME_GPU_H

#include "fpq-c/Array.h"

#include <cstdint>

namespace mlir::fpq {
/// The kernels load so many bytes of an argument at once.
constexpr int64_t kDeviceAlignment = 16;
/// From this compute capability on, a kernel is launched before the last one
/// has ended. It must start with `griddepcontrol.wait`.
constexpr int kFirstCapabilityToOverlap = 90;
} // namespace mlir::fpq

extern "C" {

/// Sets this thread's `CUstream`. At first it is the default one.
void fpqGpuSetStream(void *stream);
void fpqGpuSynchronize();
/// Gives the device of the thread's context. A capability is 90 for sm_90.
void fpqGpuDescribe(int *ordinal, int *capability);
int64_t fpqGpuCountMultiprocessors();

/// Has this thread allocate from a copy of `allocator`, or with null from the
/// runtime's pool again.
void fpqGpuSetAllocator(const FpqAllocator *allocator);
/// Allocates and frees in the stream's order. No bytes give null. Memory goes
/// back to the allocator and the context that it came from.
void *fpqGpuAlloc(int64_t bytes);
void fpqGpuFree(void *memory);
/// Returns `count` i32 zeros for the next launch, which must leave them so.
void *fpqGpuGetCounters(int64_t count);
void fpqGpuUpload(void *target, const void *source, int64_t bytes);
void fpqGpuDownload(void *target, const void *source, int64_t bytes);

/// `image` is a module's PTX. Its address stands for that module, which is
/// loaded once for each context, as each of its constants is.
void *fpqGpuGetConstant(const char *image, const void *source, int64_t bytes);
/// The kernel's one parameter is the struct at `arguments`.
void fpqGpuLaunch(const char *image, const char *name, int64_t blocks,
                  int64_t threads, int64_t sharedBytes, void *arguments);
/// Frees a module and its constants in every context. Its work must be done.
void fpqGpuUnload(const char *image);

/// Writes the tensor map by which TMA reads boxes of `boxRows` rows
/// into swizzled atoms of 128 bytes. With `bits` of 4 or 6, it pads each 16
/// elements to 16 bytes.
void fpqGpuMapRows(void *map, void *data, int64_t rows, int64_t rowBytes,
                   int64_t boxRows, int64_t bits);
}

#endif // FPQ_RUNTIME_GPU_H
