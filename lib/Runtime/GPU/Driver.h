//===- Driver.h - The CUDA driver, loaded when needed -----------*- C++ -*-===//

#ifndef FPQ_LIB_RUNTIME_GPU_DRIVER_H
#define FPQ_LIB_RUNTIME_GPU_DRIVER_H

#include <cstdint>
#include <stdexcept>

namespace mlir::fpq::cuda {

/// The runtime's entry points turn this into `fpqFail`.
using Error = std::runtime_error;

/// Returns a function of the driver, by its name in `cuda.h`.
void *findFunction(const char *name);
/// Throws unless `status` is success.
void check(int status, const char *what);

/// A function of the driver. Handles and device addresses are `void *`.
template <typename... Parameters>
class Function {
public:
  explicit constexpr Function(const char *name) : name(name) {}

  int getStatus(Parameters... arguments) const {
    return reinterpret_cast<int (*)(Parameters...)>(findFunction(name))(
        arguments...);
  }
  void operator()(Parameters... arguments) const {
    check(getStatus(arguments...), name);
  }

private:
  const char *name;
};

//===----------------------------------------------------------------------===//
// What fpq uses of cuda.h
//===----------------------------------------------------------------------===//

struct PoolProperties {
  int pinned = 1, handleTypes = 0, onDevice = 1, device;
  uint64_t others[9] = {};
};

/// Lets a kernel start before the last one has ended.
struct OverlapAttribute {
  int id = 6;
  alignas(8) int value[16] = {1};
};

struct LaunchConfig {
  unsigned grid[3], threads[3], sharedBytes;
  void *stream;
  const OverlapAttribute *attributes;
  unsigned attributeCount;
};

#define FPQ_DRIVER(name, ...) inline constexpr Function<__VA_ARGS__> name(#name)
// NOLINTBEGIN(readability-identifier-naming)
FPQ_DRIVER(cuInit, unsigned);
FPQ_DRIVER(cuDriverGetVersion, int *);
FPQ_DRIVER(cuDeviceGet, int *, int);
FPQ_DRIVER(cuDeviceGetAttribute, int *, int, int);
FPQ_DRIVER(cuDevicePrimaryCtxRetain, void **, int);
FPQ_DRIVER(cuCtxGetCurrent, void **);
FPQ_DRIVER(cuCtxSetCurrent, void *);
FPQ_DRIVER(cuCtxGetDevice, int *);
FPQ_DRIVER(cuStreamCreate, void **, unsigned);
FPQ_DRIVER(cuStreamGetId, void *, uint64_t *);
FPQ_DRIVER(cuStreamGetCaptureInfo_v2, void *, int *, uint64_t *, void *, void *,
           void *);
FPQ_DRIVER(cuStreamSynchronize, void *);
FPQ_DRIVER(cuThreadExchangeStreamCaptureMode, int *);
FPQ_DRIVER(cuMemPoolCreate, void **, const PoolProperties *);
FPQ_DRIVER(cuMemPoolSetAttribute, void *, int, void *);
FPQ_DRIVER(cuMemAllocFromPoolAsync, void **, size_t, void *, void *);
FPQ_DRIVER(cuMemFreeAsync, void *, void *);
FPQ_DRIVER(cuMemcpyHtoDAsync_v2, void *, const void *, size_t, void *);
FPQ_DRIVER(cuMemcpyDtoHAsync_v2, void *, const void *, size_t, void *);
FPQ_DRIVER(cuModuleLoadDataEx, void **, const char *, unsigned, int *, void **);
FPQ_DRIVER(cuModuleUnload, void *);
FPQ_DRIVER(cuModuleGetFunction, void **, void *, const char *);
FPQ_DRIVER(cuFuncSetAttribute, void *, int, int);
FPQ_DRIVER(cuLaunchKernelEx, const LaunchConfig *, void *, void **, void **);
FPQ_DRIVER(cuTensorMapEncodeTiled, void *, int, unsigned, void *,
           const uint64_t *, const uint64_t *, const uint32_t *,
           const uint32_t *, int, int, int, int);
// NOLINTEND(readability-identifier-naming)
#undef FPQ_DRIVER

} // namespace mlir::fpq::cuda

#endif // FPQ_LIB_RUNTIME_GPU_DRIVER_H
