//===- Context.cpp - What fpq keeps in a CUDA context ---------------------===//

#include "Context.h"

#include <utility>

using namespace mlir::fpq::cuda;

Queue::Queue(void *stream) : stream(stream) {
  int status = 0;
  cuStreamGetCaptureInfo_v2(stream, &status, &id, nullptr, nullptr, nullptr);
  isCapturing = status != 0;
  if (!isCapturing)
    cuStreamGetId(stream, &id);
}

/// The map is never destroyed, since a module may be unloaded while the process
/// exits.
std::map<void *, Context> &Context::getAll() {
  static auto *contexts = new std::map<void *, Context>;
  return *contexts;
}

Context &Context::getCurrent() {
  static int status = cuInit.getStatus(0);
  check(status, "starting CUDA");
  void *handle = nullptr;
  cuCtxGetCurrent(&handle);
  if (!handle) {
    int device = 0;
    cuDeviceGet(&device, 0);
    cuDevicePrimaryCtxRetain(&handle, device);
    cuCtxSetCurrent(handle);
  }
  std::lock_guard lock(mutex);
  Context &context = getAll().try_emplace(handle, handle).first->second;
  if (!context.unreportedError.empty())
    throw Error("when memory or code was last freed, " +
                std::exchange(context.unreportedError, {}));
  return context;
}

Context::Context(void *handle) : handle(handle) {
  constexpr int kMultiprocessors = 16, kMajorVersion = 75, kMinorVersion = 76;
  constexpr int kReleaseThreshold = 4, kNonBlocking = 1;
  OutsideCapture outside;
  PoolProperties properties{};
  int major = 0, minor = 0;
  cuDriverGetVersion(&driverVersion);
  cuCtxGetDevice(&properties.device);
  cuDeviceGetAttribute(&major, kMajorVersion, properties.device);
  cuDeviceGetAttribute(&minor, kMinorVersion, properties.device);
  cuDeviceGetAttribute(&multiprocessors, kMultiprocessors, properties.device);
  capability = 10 * major + minor;
  if (capability < 75)
    throw Error("the device is sm_" + std::to_string(capability) +
                ", which is too old; fpq needs sm_75 or later");
  // Past this, the pool gives unused memory back at the next wait.
  uint64_t keptBytes = uint64_t{256} << 20;
  cuMemPoolCreate(&pool, &properties);
  cuMemPoolSetAttribute(pool, kReleaseThreshold, &keptBytes);
  cuStreamCreate(&ownStream, kNonBlocking);
}

void *Context::allocate(int64_t bytes, void *stream) const {
  constexpr int kOutOfMemory = 2;
  OutsideCapture outside;
  void *memory = nullptr;
  int status = cuMemAllocFromPoolAsync.getStatus(&memory, bytes, pool, stream);
  if (status == kOutOfMemory)
    throw Error("the GPU has too little memory for " + std::to_string(bytes) +
                " more bytes");
  check(status, "allocating on the GPU");
  return memory;
}

void *Context::upload(const void *source, int64_t bytes) const {
  OutsideCapture outside;
  void *copy = allocate(bytes, ownStream);
  cuMemcpyHtoDAsync_v2(copy, source, bytes, ownStream);
  cuStreamSynchronize(ownStream);
  return copy;
}
