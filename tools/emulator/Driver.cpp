//===- Driver.cpp - The driver's API, over the emulator -------------------===//
//
// The environment describes the device:
//
//   PTX_EMULATOR_CHIP     its compute capability, such as 90; 0 for no device
//   PTX_EMULATOR_MEMORY   its memory, in bytes
//   PTX_EMULATOR_SMS      its multiprocessors
//
// To plant a fault, PTX_EMULATOR_PUT replaces each match in the PTX of the
// regular expression PTX_EMULATOR_FIND.
//
// A fault is printed, and as on a device fails every later call.
//
//===----------------------------------------------------------------------===//

#include "Driver.h"

#include <cstdlib>
#include <cstring>
#include <regex>

using namespace ptx;

namespace {
struct LaunchAttribute {
  int id;
  alignas(8) int value[16];
};

struct LaunchConfig {
  Dim3 grid, threads;
  unsigned sharedBytes;
  Stream *stream;
  const LaunchAttribute *attributes;
  unsigned attributeCount;
};
} // namespace

static size_t launches = 0;

static uint64_t readSetting(const char *name, uint64_t otherwise) {
  const char *text = std::getenv(name);
  return text ? std::stoull(text) : otherwise;
}

static int getChip() { return readSetting("PTX_EMULATOR_CHIP", 90); }

/// The limits are those of the CUDA programming guide.
static size_t getSharedBytes() {
  int chip = getChip();
  int kibibytes = chip < 80                           ? 64
                  : chip == 80                        ? 163
                  : chip / 10 == 9 || chip / 10 == 10 ? 227
                                                      : 99;
  return size_t(kibibytes) << 10;
}

extern "C" {

int cuInit(unsigned) {
  getGlobalMemory().room = readSetting("PTX_EMULATOR_MEMORY", size_t{8} << 30);
  return getChip() == 0 ? NoDevice : Success;
}

int cuGetErrorString(int status, const char **text) {
  *text = status == OutOfMemory ? "out of memory"
          : status == NoDevice  ? "no CUDA-capable device is detected"
          : status == CaptureUnsupported
              ? "operation not permitted when stream is capturing"
              : "the emulator refused";
  return Success;
}

int cuDeviceGet(int *device, int) { return *device = 0; }
int cuCtxGetDevice(int *device) { return *device = 0; }

int cuDriverGetVersion(int *version) {
  *version = 13000;
  return Success;
}

int cuDeviceGetName(char *name, int length, int) {
  std::snprintf(name, length, "Emulated sm_%d", getChip());
  return Success;
}

int cuDeviceGetAttribute(int *value, int attribute, int) {
  const std::map<int, int> values = {{16, readSetting("PTX_EMULATOR_SMS", 132)},
                                     {75, getChip() / 10},
                                     {76, getChip() % 10}};
  if (!values.count(attribute))
    return InvalidValue;
  *value = values.at(attribute);
  return Success;
}

int cuDevicePrimaryCtxRetain(Context **context, int) {
  static Context primary;
  *context = &primary;
  return Success;
}

int cuCtxCreate_v2(Context **context, unsigned, int) {
  *context = currentContext = new Context;
  return Success;
}

int cuCtxGetCurrent(Context **context) {
  *context = currentContext;
  return Success;
}

int cuCtxSetCurrent(Context *context) {
  currentContext = context;
  return Success;
}

//===----------------------------------------------------------------------===//
// Code
//===----------------------------------------------------------------------===//

int cuModuleLoadDataEx(Program **program, const char *text, unsigned, int *,
                       void **) {
  return guard(
      [&] {
        const char *pattern = std::getenv("PTX_EMULATOR_FIND");
        *program = new Program(
            pattern ? std::regex_replace(text, std::regex(pattern),
                                         std::getenv("PTX_EMULATOR_PUT"))
                    : text);
        int target = (*program)->target;
        return (*program)->isSpecific
                   ? (target == getChip() ? Success : NoBinaryForGpu)
               : target <= getChip() ? Success
                                     : NoBinaryForGpu;
      },
      InvalidPtx);
}

int cuModuleUnload(Program *program) {
  return guard([&] {
    for (uint64_t address : program->globals)
      getGlobalMemory().free(address);
    delete program;
    return Success;
  });
}

int cuModuleGetFunction(Kernel **kernel, Program *program, const char *name) {
  auto found = program->kernels.find(name);
  if (found == program->kernels.end())
    return NotFound;
  *kernel = &found->second;
  return Success;
}

int cuFuncSetAttribute(Kernel *kernel, int attribute, int value) {
  kernel->maxDynamicSharedBytes = value;
  return attribute == 8 && kernel->staticSharedBytes + value <= getSharedBytes()
             ? Success
             : InvalidValue;
}

int cuLaunchKernelEx(const LaunchConfig *config, Kernel *kernel,
                     void **arguments, void **) {
  constexpr int kOverlap = 6;
  const auto &[grid, threads, sharedBytes, stream, attributes, count] = *config;
  if (grid[0] == 0 || grid[0] >> 31 || grid[0] % kernel->clusterBlocks != 0 ||
      kernel->clusterBlocks > kMaxClusterBlocks || threads[0] == 0 ||
      threads[1] * threads[2] != 1 ||
      int(threads[0]) > std::min(kernel->maxThreads, kMaxBlockWarps * kLanes) ||
      sharedBytes > kernel->maxDynamicSharedBytes || count > 1 ||
      (count == 1 && (attributes->id != kOverlap || getChip() < 90)))
    return InvalidValue;
  Launch launch{kernel, grid, threads, sharedBytes, {}, count == 1};
  for (auto [offset, size] : kernel->parameters) {
    launch.parameters.resize(offset + size);
    std::memcpy(&launch.parameters[offset], *arguments++, size);
  }
  return guard([&] {
    ++launches;
    return enqueue(config->stream, [launch] { launch.run(); });
  });
}

int cuLaunchKernel(Kernel *kernel, unsigned gridX, unsigned gridY,
                   unsigned gridZ, unsigned threadsX, unsigned threadsY,
                   unsigned threadsZ, unsigned sharedBytes, Stream *stream,
                   void **arguments, void **extra) {
  LaunchConfig config{{gridX, gridY, gridZ},
                      {threadsX, threadsY, threadsZ},
                      sharedBytes,
                      stream,
                      nullptr,
                      0};
  return cuLaunchKernelEx(&config, kernel, arguments, extra);
}

int cuTensorMapEncodeTiled(TensorMap *map, int type, unsigned rank,
                           uint64_t address, const uint64_t *sizes,
                           const uint64_t *strides, const uint32_t *box,
                           const uint32_t *steps, int interleave,
                           unsigned swizzleMode, int, int fill) {
  // Bytes, 16-bit floats, and 4 or 6 bits in padded runs of 16.
  static const std::map<int, uint32_t> widths = {
      {0, 8}, {6, 16}, {9, 16}, {14, 4}, {15, 6}};
  if (!widths.count(type) || rank != 2 || interleave || fill || swizzleMode > 3)
    return InvalidValue;
  *map = {address,
          /*flags=*/0,     {sizes[0], sizes[1]},
          strides[0],      {box[0], box[1]},
          widths.at(type), swizzleMode ? 16U << swizzleMode : 0};
  bool isPadded = map->elementBits < 8;
  uint32_t boxBytes = box[0] * std::max(map->elementBits, 8U) / 8;
  bool isValid =
      reinterpret_cast<uintptr_t>(map) % 64 == 0 &&
      (address | strides[0]) % (isPadded ? 32 : 16) == 0 &&
      strides[0] >= sizes[0] * map->elementBits / 8 && boxBytes % 16 == 0 &&
      (swizzleMode == 0 || boxBytes == map->swizzleBytes) &&
      (!isPadded || (box[0] == 128 && sizes[0] % 128 == 0 && getChip() >= 100));
  for (int dim : {0, 1})
    isValid &=
        sizes[dim] - 1 <= UINT32_MAX && box[dim] - 1 < 256 && steps[dim] == 1;
  return isValid && getChip() >= 90 ? Success : InvalidValue;
}

/// No part of the API: lets a test count launches.
size_t countLaunches() { return launches; }
}
