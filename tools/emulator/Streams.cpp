//===- Streams.cpp - The driver's streams, graphs and memory --------------===//
//
// Work runs at once, unless a graph captures it. The rules of capture are those
// of cuda.h: a call that breaks one fails, and invalidates the capture.
//
//===----------------------------------------------------------------------===//

#include "Driver.h"

#include <algorithm>
#include <cstring>
#include <utility>

using namespace ptx;

namespace {
enum CaptureMode : uint8_t { Global, ThreadLocal, Relaxed };

struct Graph {
  std::vector<std::function<void()>> nodes;
  uint64_t id;
  int mode;
  bool isInvalidated = false;
};

struct Allocation {
  Context *context;
  /// A graph's memory stays, for its replays.
  bool isInGraph;
};
} // namespace

struct ptx::Stream {
  Context *context;
  uint64_t id;
  bool isBlocking;
  Graph *capture = nullptr;
};

static std::map<uint64_t, Allocation> allocations;
static size_t allocationCalls = 0;
/// Streams and captures take their ids from it. The default stream has 1.
static uint64_t lastId = 1;
static std::vector<Stream *> capturing;
static thread_local std::vector<Stream *> capturingHere;
static thread_local int threadMode = Global;

static Status invalidate(Stream *stream, Status status) {
  stream->capture->isInvalidated = true;
  return status;
}

/// The default stream waits for all blocking ones, which no graph can hold.
static Status checkStream(Stream *stream) {
  if (stream && stream->context != currentContext)
    return InvalidHandle;
  if (stream)
    return stream->capture && stream->capture->isInvalidated
               ? CaptureInvalidated
               : Success;
  for (Stream *other : capturing)
    if (other->isBlocking)
      return invalidate(other, CaptureImplicit);
  return Success;
}

/// Checks a call that no graph captures, though a capture may depend on it.
static Status checkUnsafeCall() {
  if (threadMode != Relaxed)
    for (Stream *stream : capturingHere)
      if (stream->capture->mode != Relaxed)
        return invalidate(stream, CaptureUnsupported);
  if (threadMode == Global)
    for (Stream *stream : capturing)
      if (stream->capture->mode == Global)
        return invalidate(stream, CaptureUnsupported);
  return Success;
}

static bool isCapturing(Stream *stream) { return stream && stream->capture; }

static Status checkMemoryCall(Stream *stream) {
  Status status = checkStream(stream);
  return status || isCapturing(stream) ? status : checkUnsafeCall();
}

Status ptx::enqueue(Stream *stream, const std::function<void()> &work) {
  if (Status status = checkStream(stream))
    return status;
  if (isCapturing(stream))
    stream->capture->nodes.push_back(work);
  else
    work();
  return Success;
}

extern "C" {

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

int cuMemPoolCreate(void **pool, const void *) {
  *pool = &getGlobalMemory();
  return guard(checkUnsafeCall);
}

int cuMemPoolSetAttribute(void *, int, void *) { return Success; }

int cuMemAllocFromPoolAsync(uint64_t *address, size_t size, void *,
                            Stream *stream) {
  return guard([&] {
    if (Status status = checkMemoryCall(stream))
      return status;
    ++allocationCalls;
    *address = getGlobalMemory().allocate(size);
    if (!*address)
      return OutOfMemory;
    allocations[*address] = {currentContext, isCapturing(stream)};
    return Success;
  });
}

int cuMemFreeAsync(uint64_t address, Stream *stream) {
  return guard([&] {
    if (Status status = checkMemoryCall(stream))
      return status;
    auto [context, isInGraph] = allocations.at(address);
    if (context != currentContext)
      return InvalidContext;
    if (isCapturing(stream) && !isInGraph)
      return invalidate(stream, InvalidValue);
    allocations.erase(address);
    if (!isInGraph)
      getGlobalMemory().free(address);
    return Success;
  });
}

int cuMemHostRegister_v2(uint8_t *start, size_t size, unsigned) {
  return guard([&] {
    getGlobalMemory().registerHost(start, size);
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

/// No part of the API: these let a test count what is allocated now, and how
/// often the driver has been asked.
size_t countAllocations() { return getGlobalMemory().countAllocations(); }
size_t countAllocationCalls() { return allocationCalls; }

//===----------------------------------------------------------------------===//
// Streams and graphs
//===----------------------------------------------------------------------===//

int cuStreamCreate(Stream **stream, unsigned flags) {
  return guard([&] {
    *stream = new Stream{currentContext, ++lastId, /*isBlocking=*/flags == 0};
    return Success;
  });
}

int cuStreamGetId(Stream *stream, uint64_t *id) {
  return guard([&] {
    *id = stream ? stream->id : 1;
    return isCapturing(stream) ? invalidate(stream, CaptureUnsupported)
                               : Success;
  });
}

int cuStreamSynchronize(Stream *stream) {
  return guard([&] {
    return isCapturing(stream) ? invalidate(stream, CaptureUnsupported)
                               : checkMemoryCall(stream);
  });
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
  std::swap(*mode, threadMode);
  return Success;
}

int cuStreamBeginCapture_v2(Stream *stream, int mode) {
  return guard([&] {
    if (!stream || stream->capture)
      return CaptureUnsupported;
    stream->capture = new Graph{{}, ++lastId, mode};
    capturing.push_back(stream);
    capturingHere.push_back(stream);
    return Success;
  });
}

int cuStreamGetCaptureInfo_v2(Stream *stream, int *state, uint64_t *id, void *,
                              void *, void *) {
  return guard([&] {
    *state = !isCapturing(stream) ? 0 : stream->capture->isInvalidated ? 2 : 1;
    if (*state == 1)
      *id = stream->capture->id;
    return isCapturing(stream) ? Success : checkStream(stream);
  });
}

int cuStreamEndCapture(Stream *stream, Graph **graph) {
  return guard([&] {
    if (!isCapturing(stream))
      return InvalidValue;
    *graph = std::exchange(stream->capture, nullptr);
    for (std::vector<Stream *> *list : {&capturing, &capturingHere})
      list->erase(std::remove(list->begin(), list->end(), stream), list->end());
    return (*graph)->isInvalidated ? CaptureInvalidated : Success;
  });
}

int cuGraphInstantiateWithFlags(Graph **executable, Graph *graph, uint64_t) {
  *executable = new Graph(*graph);
  return Success;
}

int cuGraphDestroy(Graph *graph) {
  delete graph;
  return Success;
}

int cuGraphExecDestroy(Graph *executable) { return cuGraphDestroy(executable); }

int cuGraphLaunch(Graph *graph, Stream *stream) {
  return guard([&] {
    return enqueue(stream, [graph] {
      for (const auto &work : graph->nodes)
        work();
    });
  });
}
}
