//===- Gpu.cpp - What code for a GPU calls --------------------------------===//

#include "fpq/Runtime/Gpu.h"

#include "Driver.h"
#include "fpq/Runtime/Runtime.h"

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>

using namespace mlir::fpq::cuda;

//===----------------------------------------------------------------------===//
// What fpq uses of cuda.h
//===----------------------------------------------------------------------===//

namespace {
struct PoolProperties {
  int pinned = 1, handleTypes = 0, onDevice = 1, device;
  uint64_t others[9] = {};
};
} // namespace

static constexpr int kOutOfMemory = 2, kMajorVersion = 75, kMinorVersion = 76;
static constexpr int kErrorLog = 5, kErrorLogSize = 6, kMaxDynamicShared = 8;
static constexpr int kReleaseThreshold = 4, kNonBlocking = 1,
                     kRelaxedCapture = 2;
static constexpr int kMapBytes = 0, kMapPadded4 = 14, kMapPadded6 = 15,
                     kSwizzle128 = 3, kPromote256 = 3;

#define FPQ_DRIVER(name, ...) static constexpr Function<__VA_ARGS__> name(#name)
// NOLINTBEGIN(readability-identifier-naming)
FPQ_DRIVER(cuInit, unsigned);
FPQ_DRIVER(cuDeviceGet, int *, int);
FPQ_DRIVER(cuDeviceGetAttribute, int *, int, int);
FPQ_DRIVER(cuDevicePrimaryCtxRetain, void **, int);
FPQ_DRIVER(cuCtxGetCurrent, void **);
FPQ_DRIVER(cuCtxSetCurrent, void *);
FPQ_DRIVER(cuCtxGetDevice, int *);
FPQ_DRIVER(cuStreamCreate, void **, unsigned);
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
FPQ_DRIVER(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned,
           unsigned, unsigned, unsigned, void *, void **, void **);
FPQ_DRIVER(cuTensorMapEncodeTiled, void *, int, unsigned, void *,
           const uint64_t *, const uint64_t *, const uint32_t *,
           const uint32_t *, int, int, int, int);
// NOLINTEND(readability-identifier-naming)

//===----------------------------------------------------------------------===//
// Contexts
//===----------------------------------------------------------------------===//

namespace {
/// Lets this thread set things up while a graph is being captured.
class OutsideCapture {
public:
  OutsideCapture() { cuThreadExchangeStreamCaptureMode(&mode); }
  // NOLINTNEXTLINE(bugprone-exception-escape): the driver is open by now.
  ~OutsideCapture() { cuThreadExchangeStreamCaptureMode.getStatus(&mode); }

private:
  int mode = kRelaxedCapture;
};

struct Program {
  void *module = nullptr;
  /// Kernels by the address of their name, and constants by that on the host.
  std::unordered_map<const void *, void *> kernels, constants;
};

/// What fpq keeps in one CUDA context.
struct Context {
  Context() {
    OutsideCapture outside;
    PoolProperties properties{};
    int major = 0, minor = 0;
    cuCtxGetDevice(&properties.device);
    cuDeviceGetAttribute(&major, kMajorVersion, properties.device);
    cuDeviceGetAttribute(&minor, kMinorVersion, properties.device);
    capability = 10 * major + minor;
    if (capability < 75)
      throw Error("the device is sm_" + std::to_string(capability) +
                  ", which is too old; fpq needs sm_75 or later");
    // A model allocates the same sizes over and over, so the pool keeps them.
    uint64_t keepAll = UINT64_MAX;
    cuMemPoolCreate(&pool, &properties);
    cuMemPoolSetAttribute(pool, kReleaseThreshold, &keepAll);
    cuStreamCreate(&ownStream, kNonBlocking);
  }

  void *allocate(int64_t bytes, void *stream) const {
    void *memory = nullptr;
    int status = bytes == 0 ? 0
                            : cuMemAllocFromPoolAsync.getStatus(&memory, bytes,
                                                                pool, stream);
    if (status == kOutOfMemory)
      throw Error("the GPU has too little memory for " + std::to_string(bytes) +
                  " more bytes");
    check(status, "allocating on the GPU");
    return memory;
  }

  /// Code for a target that ends in `a` runs on that chip alone.
  void *load(const char *image) const {
    const char *target =
        std::strstr(image, ".target sm_") + std::strlen(".target ");
    char *suffix = nullptr;
    long needed = std::strtol(target + std::strlen("sm_"), &suffix, 10);
    if (*suffix == 'a' ? capability != needed : capability < needed)
      throw Error("this code is for " +
                  std::string(target, std::strcspn(target, ", \n")) +
                  ", but the device is sm_" + std::to_string(capability));
    char log[1024] = "";
    int options[] = {kErrorLog, kErrorLogSize};
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    void *values[] = {log, reinterpret_cast<void *>(sizeof(log))};
    void *module = nullptr;
    int status =
        cuModuleLoadDataEx.getStatus(&module, image, 2, options, values);
    check(status,
          ("loading the kernels" + (*log ? " (" + std::string(log) + ")" : ""))
              .c_str());
    return module;
  }

  int capability = 0;
  void *pool = nullptr;
  /// For uploads, which no graph may capture.
  void *ownStream = nullptr;
  std::map<const char *, Program> programs;
};
} // namespace

static std::mutex mutex;
static thread_local void *currentStream = nullptr;

/// The map is never destroyed, since a module may be unloaded while the process
/// exits.
static std::map<void *, Context> &getContexts() {
  static auto *contexts = new std::map<void *, Context>;
  return *contexts;
}

static void *getCurrentContext() {
  static int status = cuInit.getStatus(0);
  check(status, "starting CUDA");
  void *context = nullptr;
  cuCtxGetCurrent(&context);
  if (context)
    return context;
  int device = 0;
  cuDeviceGet(&device, 0);
  cuDevicePrimaryCtxRetain(&context, device);
  cuCtxSetCurrent(context);
  return context;
}

/// Calls `body` on the thread's context. `fpqFail` runs no destructor, so it
/// comes once all have run.
template <typename Body>
static auto withContext(Body body) {
  static thread_local std::string message;
  try {
    void *handle = getCurrentContext();
    std::unique_lock lock(mutex);
    Context &context = getContexts()[handle];
    lock.unlock();
    return body(context);
  } catch (const std::exception &error) {
    message = error.what();
  }
  fpqFail(message.c_str());
}

//===----------------------------------------------------------------------===//
// Entry points
//===----------------------------------------------------------------------===//

void fpqGpuSetStream(void *stream) { currentStream = stream; }

void fpqGpuSynchronize() {
  withContext([](Context &) {
    check(cuStreamSynchronize.getStatus(currentStream), "work on the GPU");
  });
}

void fpqGpuDescribe(int *ordinal, int *capability) {
  withContext([&](Context &context) {
    cuCtxGetDevice(ordinal);
    *capability = context.capability;
  });
}

void *fpqGpuAlloc(int64_t bytes) {
  void *memory = withContext(
      [&](Context &context) { return context.allocate(bytes, currentStream); });
  if (memory)
    mlir::fpq::noteAllocated(memory, fpqGpuFree);
  return memory;
}

void fpqGpuFree(void *memory) {
  mlir::fpq::noteFreed(memory);
  if (memory)
    withContext([&](Context &) { cuMemFreeAsync(memory, currentStream); });
}

void fpqGpuUpload(void *target, const void *source, int64_t bytes) {
  if (bytes > 0)
    withContext([&](Context &) {
      cuMemcpyHtoDAsync_v2(target, source, bytes, currentStream);
    });
}

void fpqGpuDownload(void *target, const void *source, int64_t bytes) {
  if (bytes > 0)
    withContext([&](Context &) {
      cuMemcpyDtoHAsync_v2(target, source, bytes, currentStream);
    });
  fpqGpuSynchronize();
}

void *fpqGpuGetConstant(const char *image, const void *source, int64_t bytes) {
  return bytes == 0 ? nullptr : withContext([&](Context &context) {
    std::lock_guard lock(mutex);
    void *&constant = context.programs[image].constants[source];
    if (constant)
      return constant;
    OutsideCapture outside;
    void *copy = context.allocate(bytes, context.ownStream);
    cuMemcpyHtoDAsync_v2(copy, source, bytes, context.ownStream);
    cuStreamSynchronize(context.ownStream);
    return constant = copy;
  });
}

static void *getKernel(Context &context, const char *image, const char *name,
                       int64_t sharedBytes) {
  std::lock_guard lock(mutex);
  Program &program = context.programs[image];
  void *&kernel = program.kernels[name];
  if (kernel)
    return kernel;
  OutsideCapture outside;
  if (!program.module)
    program.module = context.load(image);
  void *found = nullptr;
  cuModuleGetFunction(&found, program.module, name);
  cuFuncSetAttribute(found, kMaxDynamicShared, static_cast<int>(sharedBytes));
  return kernel = found;
}

void fpqGpuLaunch(const char *image, const char *name, int64_t blocks,
                  int64_t threads, int64_t sharedBytes, void *arguments) {
  if (blocks > INT32_MAX)
    fpqFail("a kernel would need more than 2^31 thread blocks");
  if (blocks > 0)
    withContext([&](Context &context) {
      cuLaunchKernel(getKernel(context, image, name, sharedBytes), blocks, 1, 1,
                     threads, 1, 1, sharedBytes, currentStream, &arguments,
                     nullptr);
    });
}

void fpqGpuUnload(const char *image) {
  std::lock_guard lock(mutex);
  // After a fault on the device these calls fail, with nothing left to free.
  for (auto &[handle, context] : getContexts()) {
    auto program = context.programs.extract(image);
    void *current = nullptr;
    if (!program || cuCtxGetCurrent.getStatus(&current) != 0 ||
        cuCtxSetCurrent.getStatus(handle) != 0)
      continue;
    for (auto [source, constant] : program.mapped().constants)
      cuMemFreeAsync.getStatus(constant, context.ownStream);
    if (void *module = program.mapped().module)
      cuModuleUnload.getStatus(module);
    cuCtxSetCurrent.getStatus(current);
  }
}

void fpqGpuMapRows(void *map, void *data, int64_t rows, int64_t rowBytes,
                   int64_t boxRows, int64_t bits) {
  if (rows > INT32_MAX || rowBytes > INT32_MAX / 2)
    fpqFail("a matmul on this chip takes at most 2^31 rows, of 2^30 bytes");
  // A kernel reads nothing of an empty tensor, for which there is no map.
  if (rows == 0 || rowBytes == 0)
    return;
  uint64_t sizes[] = {uint64_t(rowBytes * 8 / bits), uint64_t(rows)},
           stride = rowBytes;
  uint32_t box[] = {128, uint32_t(boxRows)}, steps[] = {1, 1};
  withContext([&](Context &context) {
    // On an older chip, the launch that follows gives a clearer error.
    if (context.capability >= (bits < 8 ? 100 : 90))
      cuTensorMapEncodeTiled(map,
                             bits == 4   ? kMapPadded4
                             : bits == 6 ? kMapPadded6
                                         : kMapBytes,
                             2, data, sizes, &stride, box, steps,
                             /*interleave=*/0, kSwizzle128, kPromote256,
                             /*fill=*/0);
  });
}
