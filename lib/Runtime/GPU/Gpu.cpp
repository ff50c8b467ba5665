//===- Gpu.cpp - Copies and launches --------------------------------------===//

#include "fpq/Runtime/Gpu.h"

#include "Context.h"

#include <cstdlib>
#include <cstring>

using namespace mlir::fpq::cuda;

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

int64_t fpqGpuCountMultiprocessors() {
  return withContext([](Context &context) { return context.multiprocessors; });
}

//===----------------------------------------------------------------------===//
// Copies
//===----------------------------------------------------------------------===//

void fpqGpuUpload(void *target, const void *source, int64_t bytes) {
  if (bytes > 0)
    withContext([&](Context &) {
      cuMemcpyHtoDAsync_v2(target, source, bytes, currentStream);
    });
}

void fpqGpuDownload(void *target, const void *source, int64_t bytes) {
  withContext([&](Context &) {
    if (Queue(currentStream).isCapturing)
      throw Error("a graph cannot capture a call in which the host needs a "
                  "value from the GPU");
    if (bytes > 0)
      cuMemcpyDtoHAsync_v2(target, source, bytes, currentStream);
  });
  fpqGpuSynchronize();
}

void *fpqGpuGetConstant(const char *image, const void *source, int64_t bytes) {
  return bytes == 0 ? nullptr : withContext([&](Context &context) {
    std::lock_guard lock(mutex);
    auto &constants = context.programs[image].constants;
    if (!constants.count(source))
      constants.emplace(source, context.upload(source, bytes));
    return constants[source];
  });
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

/// Code for a target that ends in `a` runs on that chip alone.
static void loadProgram(Program &program, const char *image, int capability) {
  constexpr int kErrorLog = 5, kErrorLogSize = 6;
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
  int status =
      cuModuleLoadDataEx.getStatus(&program.module, image, 2, options, values);
  check(status,
        ("loading the kernels" + (*log ? " (" + std::string(log) + ")" : ""))
            .c_str());
  program.overlaps = needed >= mlir::fpq::kFirstCapabilityToOverlap;
}

static void *getKernel(Program &program, const char *name,
                       int64_t sharedBytes) {
  constexpr int kMaxDynamicShared = 8;
  void *&kernel = program.kernels[name];
  if (kernel)
    return kernel;
  OutsideCapture outside;
  void *found = nullptr;
  cuModuleGetFunction(&found, program.module, name);
  cuFuncSetAttribute(found, kMaxDynamicShared, static_cast<int>(sharedBytes));
  return kernel = found;
}

void fpqGpuLaunch(const char *image, const char *name, int64_t blocks,
                  int64_t threads, int64_t sharedBytes, void *arguments) {
  if (blocks > INT32_MAX)
    fpqFail("a kernel would need more than 2^31 thread blocks");
  if (blocks <= 0)
    return;
  withContext([&](Context &context) {
    std::unique_lock lock(mutex);
    Program &program = context.programs[image];
    if (!program.module) {
      OutsideCapture outside;
      loadProgram(program, image, context.capability);
    }
    void *kernel = getKernel(program, name, sharedBytes);
    OverlapAttribute overlap;
    LaunchConfig config{{unsigned(blocks), 1, 1},
                        {unsigned(threads), 1, 1},
                        unsigned(sharedBytes),
                        currentStream,
                        &overlap,
                        program.overlaps ? 1U : 0U};
    lock.unlock();
    cuLaunchKernelEx(&config, kernel, &arguments, nullptr);
  });
}

void fpqGpuUnload(const char *image) {
  std::lock_guard lock(mutex);
  for (auto &entry : Context::getAll()) {
    Context &context = entry.second;
    if (auto program = context.programs.extract(image))
      context.cleanUp([&](bool) {
        OutsideCapture outside;
        for (auto [source, constant] : program.mapped().constants)
          cuMemFreeAsync(constant, context.ownStream);
        if (void *module = program.mapped().module)
          cuModuleUnload(module);
      });
  }
}

void fpqGpuMapRows(void *map, void *data, int64_t rows, int64_t rowBytes,
                   int64_t boxRows, int64_t bits) {
  constexpr int kMapBytes = 0, kMapPadded4 = 14, kMapPadded6 = 15,
                kSwizzle128 = 3, kPromote256 = 3;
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
    if (context.capability < (bits < 8 ? 100 : 90))
      return;
    cuTensorMapEncodeTiled(map,
                           bits == 4   ? kMapPadded4
                           : bits == 6 ? kMapPadded6
                                       : kMapBytes,
                           2, data, sizes, &stride, box, steps,
                           /*interleave=*/0, kSwizzle128, kPromote256,
                           /*fill=*/0);
    // Drivers up to CUDA 13.1 set a bit with which Blackwell may fault past the
    // end of a tensor under 128 KiB. CUTLASS and Triton clear it too.
    constexpr int kLastFaultyDriver = 13010, kFaultyBit = 85;
    if (context.capability >= 100 &&
        context.driverVersion <= kLastFaultyDriver &&
        rows * rowBytes < (128 << 10))
      static_cast<uint8_t *>(map)[kFaultyBit / 8] &= ~(1 << kFaultyBit % 8);
  });
}
