//===- Driver.cpp - The driver's API, over the emulator -------------------===//
//
// The environment describes the device:
//
//   PTX_EMULATOR_CHIP     its compute capability, such as 90; 0 for no device
//   PTX_EMULATOR_MEMORY   its memory, in bytes
//
// To plant a fault, PTX_EMULATOR_PUT replaces each match in the PTX of the
// regular expression PTX_EMULATOR_FIND.
//
// A fault is printed, and as on a device fails every later call.
//
//===----------------------------------------------------------------------===//

#include "Block.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <regex>
#include <utility>

using namespace ptx;

namespace {
enum Status : uint16_t {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  NoDevice = 100,
  InvalidContext = 201,
  NoBinaryForGpu = 209,
  InvalidPtx = 218,
  NotFound = 500,
  LaunchFailed = 719,
  CaptureUnsupported = 900,
};

using Graph = std::vector<std::function<void()>>;
struct Stream {
  Graph *capture = nullptr;
};
} // namespace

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

static thread_local void *currentContext = nullptr;
static thread_local int openCaptures = 0;

static std::mutex mutex;
static bool hasFaulted = false;

template <typename Body>
static int guard(Body body, Status onFault = LaunchFailed) {
  std::lock_guard lock(mutex);
  try {
    return !currentContext ? InvalidContext
           : hasFaulted    ? LaunchFailed
                           : body();
  } catch (const std::exception &error) {
    std::fprintf(stderr, "emulator: %s\n", error.what());
    hasFaulted = onFault == LaunchFailed;
    return onFault;
  }
}

/// Runs `work` now, or adds it to the graph that is being captured.
static Status enqueue(Stream *stream, const std::function<void()> &work) {
  if (!stream && openCaptures > 0)
    return CaptureUnsupported;
  if (stream && stream->capture)
    stream->capture->push_back(work);
  else
    work();
  return Success;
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

int cuDeviceGetAttribute(int *value, int attribute, int) {
  *value = attribute == 75 ? getChip() / 10 : getChip() % 10;
  return attribute == 75 || attribute == 76 ? Success : InvalidValue;
}

int cuDevicePrimaryCtxRetain(void **context, int) {
  *context = &getGlobalMemory();
  return Success;
}

int cuCtxGetCurrent(void **context) {
  *context = currentContext;
  return Success;
}

int cuCtxSetCurrent(void *context) {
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

int cuLaunchKernel(Kernel *kernel, unsigned gridX, unsigned gridY,
                   unsigned gridZ, unsigned threadsX, unsigned threadsY,
                   unsigned threadsZ, unsigned sharedBytes, Stream *stream,
                   void **arguments, void **) {
  if (gridX == 0 || gridX >> 31 || threadsX == 0 || threadsY * threadsZ != 1 ||
      int(threadsX) > std::min(kernel->maxThreads, kMaxWarps * kLanes) ||
      sharedBytes > kernel->maxDynamicSharedBytes)
    return InvalidValue;
  Launch launch{
      kernel, {gridX, gridY, gridZ}, {threadsX, 1, 1}, sharedBytes, {}};
  for (auto [offset, size] : kernel->parameters) {
    launch.parameters.resize(offset + size);
    std::memcpy(&launch.parameters[offset], *arguments++, size);
  }
  return guard([&] { return enqueue(stream, [launch] { launch.run(); }); });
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
  *map = {address,         {sizes[0], sizes[1]},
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

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

int cuMemPoolCreate(void **pool, const void *) {
  *pool = &getGlobalMemory();
  return Success;
}

int cuMemPoolSetAttribute(void *, int, void *) { return Success; }

int cuMemAllocFromPoolAsync(uint64_t *address, size_t size, void *, Stream *) {
  return guard([&] {
    *address = getGlobalMemory().allocate(size);
    return *address ? Success : OutOfMemory;
  });
}

/// A graph's memory stays, for its replays.
int cuMemFreeAsync(uint64_t address, Stream *stream) {
  return guard([&] {
    if (!stream || !stream->capture)
      getGlobalMemory().free(address);
    return Success;
  });
}

int cuMemcpyHtoDAsync_v2(uint64_t target, const void *source, size_t size,
                         Stream *stream) {
  return guard([&] {
    return enqueue(stream, [=] {
      std::memcpy(getGlobalMemory().locate(target, size), source, size);
    });
  });
}

int cuMemcpyDtoHAsync_v2(void *target, uint64_t source, size_t size,
                         Stream *stream) {
  return guard([&] {
    return enqueue(stream, [=] {
      std::memcpy(target, getGlobalMemory().locate(source, size), size);
    });
  });
}

/// No part of the API: lets a test look for leaks.
size_t countAllocations() { return getGlobalMemory().countAllocations(); }

//===----------------------------------------------------------------------===//
// Streams and graphs
//===----------------------------------------------------------------------===//

int cuStreamCreate(Stream **stream, unsigned) {
  *stream = new Stream;
  return Success;
}

int cuStreamSynchronize(Stream *stream) {
  return guard(
      [&] { return stream && stream->capture ? CaptureUnsupported : Success; });
}

int cuThreadExchangeStreamCaptureMode(int *) { return Success; }

int cuStreamBeginCapture_v2(Stream *stream, int) {
  stream->capture = new Graph;
  ++openCaptures;
  return Success;
}

int cuStreamEndCapture(Stream *stream, Graph **graph) {
  *graph = std::exchange(stream->capture, nullptr);
  --openCaptures;
  return Success;
}

int cuGraphInstantiateWithFlags(Graph **executable, Graph *graph, uint64_t) {
  *executable = graph;
  return Success;
}

int cuGraphLaunch(Graph *graph, Stream *stream) {
  return guard([&] {
    return enqueue(stream, [graph] {
      for (const auto &work : *graph)
        work();
    });
  });
}
}
