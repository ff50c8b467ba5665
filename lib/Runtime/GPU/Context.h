//===- Context.h - What fpq keeps in a CUDA context -------------*- C++ -*-===//

#ifndef FPQ_LIB_RUNTIME_GPU_CONTEXT_H
#define FPQ_LIB_RUNTIME_GPU_CONTEXT_H

#include "Driver.h"
#include "fpq/Runtime/Runtime.h"

#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>

namespace mlir::fpq::cuda {

/// Guards all contexts, and the list of allocations.
inline std::mutex mutex;
inline thread_local void *currentStream = nullptr;

/// Lets this thread set things up while a graph is being captured.
class OutsideCapture {
public:
  OutsideCapture() { cuThreadExchangeStreamCaptureMode(&mode); }
  // NOLINTNEXTLINE(bugprone-exception-escape): the driver is open by now.
  ~OutsideCapture() { cuThreadExchangeStreamCaptureMode.getStatus(&mode); }

private:
  /// The relaxed mode.
  int mode = 2;
};

/// Work in one queue runs in order: that of a stream, or of a stream's part of
/// the graph that it is capturing.
struct Queue {
  explicit Queue(void *stream);
  bool operator<(const Queue &other) const {
    return std::tie(isCapturing, id, stream) <
           std::tie(other.isCapturing, other.id, other.stream);
  }

  void *stream;
  bool isCapturing = false;
  /// The capture's or the stream's. Unlike a handle, it is never used again.
  uint64_t id = 0;
};

struct Span {
  void *memory = nullptr;
  int64_t bytes = 0;
};

struct Program {
  void *module = nullptr;
  /// Whether its kernels wait for the ones before them, and may start early.
  bool overlaps = false;
  /// Kernels by the address of their name, and constants by that on the host.
  std::unordered_map<const void *, void *> kernels, constants;
};

struct Context {
  /// Returns the thread's context. Throws an error that it has not reported.
  static Context &getCurrent();
  static std::map<void *, Context> &getAll();

  explicit Context(void *handle);

  void *allocate(int64_t bytes, void *stream) const;
  /// Returns a copy on the device, which is ready for every stream.
  void *upload(const void *source, int64_t bytes) const;

  /// Runs `work` with this context current, and tells it whether it was so
  /// before. For callers that cannot fail, it keeps an error for the next call.
  template <typename Work>
  void cleanUp(Work work) noexcept {
    void *outer = handle;
    auto attempt = [&](auto step) {
      try {
        step();
      } catch (const std::exception &error) {
        if (unreportedError.empty())
          unreportedError = error.what();
      }
    };
    attempt([&] {
      cuCtxGetCurrent(&outer);
      if (outer != handle)
        cuCtxSetCurrent(handle);
      work(outer == handle);
    });
    if (outer != handle)
      attempt([&] { cuCtxSetCurrent(outer); });
  }

  void *handle;
  int capability = 0, multiprocessors = 0, driverVersion = 0;
  void *pool = nullptr;
  /// For uploads, which no graph may capture.
  void *ownStream = nullptr;
  std::string unreportedError;

  std::map<const char *, Program> programs;
  /// Freed memory that a queue may use again at once, oldest first.
  std::map<Queue, std::deque<Span>> spares;
  /// By stream, what could not be freed since the stream was capturing.
  std::multimap<void *, void *> postponed;
  std::map<Queue, Span> counters;
};

/// Calls `body` on the thread's context. `fpqFail` runs no destructor, so it
/// comes once all have run.
template <typename Body>
auto withContext(Body body) {
  static thread_local std::string message;
  try {
    return body(Context::getCurrent());
  } catch (const std::exception &error) {
    message = error.what();
  }
  fpqFail(message.c_str());
}

} // namespace mlir::fpq::cuda

#endif // FPQ_LIB_RUNTIME_GPU_CONTEXT_H
