//===- Driver.h - What the parts of the driver's API share ------*- C++ -*-===//

#ifndef FPQ_TOOLS_EMULATOR_DRIVER_H
#define FPQ_TOOLS_EMULATOR_DRIVER_H

#include "Block.h"

#include <cstdio>
#include <mutex>

namespace ptx {

enum Status : uint16_t {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  NoDevice = 100,
  InvalidContext = 201,
  NoBinaryForGpu = 209,
  InvalidPtx = 218,
  InvalidHandle = 400,
  NotFound = 500,
  LaunchFailed = 719,
  CaptureUnsupported = 900,
  CaptureInvalidated = 901,
  CaptureImplicit = 906,
};

struct Context {};
struct Stream;

inline thread_local Context *currentContext = nullptr;
inline std::mutex driverMutex;
inline bool hasFaulted = false;

/// Runs `body` alone, in the thread's context. It prints what that throws.
template <typename Body>
int guard(Body body, Status onFault = LaunchFailed) {
  std::lock_guard lock(driverMutex);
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

/// Runs `work` now, or adds it to the graph that `stream` is capturing.
Status enqueue(Stream *stream, const std::function<void()> &work);

} // namespace ptx

#endif // FPQ_TOOLS_EMULATOR_DRIVER_H
