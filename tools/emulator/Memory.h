//===- Memory.h - Memory that knows who may touch it ------------*- C++ -*-===//
//
// An asynchronous operation takes effect when it is issued, but in the name of
// an agent of its own. Only a wait tells a warp of that agent's progress, so
// touching the data any sooner is a race, and a fault. The lanes of a warp
// count as one agent.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_TOOLS_EMULATOR_MEMORY_H
#define FPQ_TOOLS_EMULATOR_MEMORY_H

#include "Numbers.h"

#include <array>
#include <map>
#include <vector>

namespace ptx {

constexpr int kMaxClusterBlocks = 2, kMaxBlockWarps = 16,
              kMaxBlockBarriers = 32;
/// Agents are numbered through a whole cluster.
constexpr int kMaxWarps = kMaxClusterBlocks * kMaxBlockWarps;
constexpr int kMaxBarriers = kMaxClusterBlocks * kMaxBlockBarriers;

/// What acts for a warp: its threads, its `cp.async`, its matrix instructions,
/// and its `tcgen05.ld` and `st`. Bulk copies act for their mbarrier.
enum Role : uint8_t { Threads, Copies, Matrices, TensorMoves, Barriers };

inline int getAgent(Role role, int index) { return role * kMaxWarps + index; }

/// A vector clock: the last epoch of each agent that happens before now.
struct Clock : std::array<uint32_t, Barriers * kMaxWarps + kMaxBarriers> {
  Clock() : array{} {}
  void merge(const Clock &other) {
    for (size_t i = 0; i < size(); ++i)
      (*this)[i] = std::max((*this)[i], other[i]);
  }
};

/// What synchronization hands from one warp to another.
struct Knowledge {
  Clock ordered;
  /// The part of that which has passed a `fence.proxy.async`.
  Clock fenced;

  void merge(const Knowledge &other) {
    ordered.merge(other.ordered);
    fenced.merge(other.fenced);
  }
};

struct Epoch {
  int agent = 0;
  uint32_t time = 0;
};

/// Triton relies on what chips do. It leaves out the fences and waits of
/// `tcgen05`, and the one between a generic read and a bulk copy over it.
bool hasImplicitFences();

/// The agent that accesses memory, and its vector clock.
struct Accessor {
  Epoch epoch;
  const Clock &ordered;
  /// Set for the asynchronous proxy, which sees only fenced generic writes.
  const Clock *fenced = nullptr;
};

/// Shared memory, or tensor memory. It starts as NaNs.
class WatchedMemory {
public:
  WatchedMemory(const char *name, size_t size)
      : name(name), bytes(size, 0xFF), cells((size + 3) / 4) {}

  const uint8_t *read(const Accessor &who, uint64_t address, size_t size);
  uint8_t *write(const Accessor &who, uint64_t address, size_t size);
  void checkBounds(uint64_t address, size_t size) const;

private:
  struct Cell {
    Epoch written;
    std::vector<Epoch> reads;
  };
  void checkOrder(const Accessor &who, Epoch earlier, const char *what,
                  uint64_t address) const;

  std::string name;
  std::vector<uint8_t> bytes;
  std::vector<Cell> cells;
};

/// The device's memory, at addresses that the host cannot follow.
class GlobalMemory {
public:
  /// Returns 0 if the device has no room.
  uint64_t allocate(size_t size);
  void free(uint64_t address);
  uint8_t *locate(uint64_t address, size_t size);
  size_t countAllocations() const { return allocations.size(); }
  /// Lets kernels reach the host's memory, at the host's address.
  void registerHost(uint8_t *start, size_t size);

  size_t room = size_t{8} << 30;

private:
  std::map<uint64_t, std::vector<uint8_t>> allocations;
  std::map<uint64_t, std::pair<uint8_t *, size_t>> hostRanges;
  uint64_t next = uint64_t{1} << 60;
};

GlobalMemory &getGlobalMemory();

/// What `cuTensorMapEncodeTiled` writes, for two dimensions.
struct TensorMap {
  uint64_t address;
  /// A driver sets bits here, which its callers may clear.
  uint64_t flags;
  uint64_t sizes[2];
  uint64_t rowStride;
  uint32_t box[2];
  uint32_t elementBits;
  uint32_t swizzleBytes;
};

/// Returns where a swizzle of rows of `width` bytes puts `address`.
inline uint64_t swizzle(uint64_t address, uint64_t width) {
  return width == 0 ? address : address ^ (address >> 7) % (width / 16) << 4;
}

} // namespace ptx

#endif // FPQ_TOOLS_EMULATOR_MEMORY_H
