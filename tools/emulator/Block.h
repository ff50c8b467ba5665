//===- Block.h - A thread block as it runs ----------------------*- C++ -*-===//

#ifndef FPQ_TOOLS_EMULATOR_BLOCK_H
#define FPQ_TOOLS_EMULATOR_BLOCK_H

#include "Handoffs.h"
#include "Program.h"

#include <deque>

namespace ptx {

constexpr int kLanes = 32;
using Dim3 = std::array<unsigned, 3>;

struct Launch {
  const Kernel *kernel;
  Dim3 grid, threads;
  size_t dynamicSharedBytes;
  std::vector<uint8_t> parameters;
  /// Whether it may start before the last kernel has ended.
  bool overlaps = false;

  /// The clusters run one by one, in an order that differs from run to run.
  void run() const;
};

/// Where the other state spaces lie among generic addresses.
constexpr uint64_t kSharedWindow = uint64_t{1} << 56;
constexpr uint64_t kLocalWindow = uint64_t{2} << 56;
constexpr uint64_t kParameterWindow = uint64_t{3} << 56;

struct MBarrier {
  int agent;
  int64_t expected = 0, pending = 0, transactionBytes = 0;
  uint32_t phases = 0;
  /// The vector clocks of this phase's arrivals, and of the finished phases.
  Knowledge arriving = {}, released = {};

  void arrive(const Knowledge &knowledge);
  void addBytes(int64_t bytes);
};

/// A barrier that counts warps.
struct WarpBarrier {
  int arrived = 0;
  uint32_t generation = 0;
  Knowledge arriving, released;

  /// Returns the generation that the warp then waits for the end of.
  uint32_t arrive(const Knowledge &knowledge, int expected);
};

struct Cluster;

/// A shared address has its block's rank in the cluster above these bits.
constexpr int kSharedAddressBits = 24;

class Block {
public:
  Block(Cluster &cluster, int rank, Dim3 index);
  bool isDone() const;

  /// Returns the offset of a shared or generic address, which must be in this
  /// block.
  uint32_t getOffset(uint64_t address) const;
  /// Returns the block of the cluster that such an address is in.
  Block &getOwner(uint64_t address);
  /// Returns the same place in this block.
  uint32_t getOwnAddress(uint64_t address) const {
    return getField(address, 0, kSharedAddressBits) | rank
                                                          << kSharedAddressBits;
  }
  MBarrier &getBarrier(uint64_t address);

  Cluster &cluster;
  const Launch &launch;
  const int rank;
  const Dim3 index;
  /// Its place among all of the launch.
  const unsigned number;
  WatchedMemory shared;
  std::deque<Warp> warps;
  std::map<uint32_t, MBarrier> memoryBarriers;

  std::array<WarpBarrier, 16> namedBarriers;

  static constexpr int kTensorLanes = 128, kTensorColumns = 512;
  std::optional<WatchedMemory> tensorMemory;
  /// The first column and the length of each allocation.
  std::map<uint32_t, uint32_t> tensorAllocations;
  bool mayAllocate = true;
};

/// The blocks that run together.
struct Cluster {
  void run();
  /// Returns the blocks whose bits are set in `mask`.
  std::vector<Block *> select(uint16_t mask);

  const Launch &launch;
  /// Null if the kernel has no atomics.
  Handoffs *handoffs;
  std::deque<Block> blocks = {};
  WarpBarrier barrier = {};
};

class Warp {
public:
  Warp(Block &block, int index);

  /// Runs until the warp blocks or ends. Returns whether anything ran.
  bool run();
  bool isDone() const { return paths.empty(); }
  /// Names the instruction that the warp is at.
  std::string describe() const;

  uint64_t *operator[](int reg) { return registers[reg].data(); }
  /// Returns a register that all active lanes must agree on.
  uint64_t getUniform(int reg);
  uint64_t getAddress(const Operand &operand, int lane) {
    return registers[operand.get()][lane] + operand.offset;
  }
  template <typename Body>
  void forEachLane(Body body) const {
    for (uint32_t rest = active; rest != 0; rest &= rest - 1)
      body(__builtin_ctz(rest));
  }

  /// Sends the active lanes to `target`. Past the last instruction they end.
  void jump(size_t target);
  const Instruction &getInstruction() const;

  uint8_t *locateGlobal(uint64_t address, size_t size, bool writes);

  int getAgent(Role role) const {
    return ptx::getAgent(role, block.rank * kMaxBlockWarps + index);
  }
  Accessor as(Role role) const;
  /// Returns the warp's vector clock, for others, and starts its next epoch.
  Knowledge release();
  /// Ends a group of a role's operations, and returns its number.
  uint32_t commit(Role role) { return groups[role]++; }
  /// Waits for all but the last `allowed` committed groups.
  void wait(Role role, uint32_t allowed);

  /// Keeps ordinary instructions off `reg` until the role's group is waited
  /// for.
  void reserve(int reg, Role role) {
    reservations[reg] = {getAgent(role), groups[role]};
    hasReserved = true;
  }

  Block &block;
  const int index;
  /// The lanes that run the instruction, and those that have not ended.
  uint32_t active = 0, alive;
  Knowledge knowledge;
  /// The vector clock of `tcgen05` operations, which only fences advance.
  Clock tensorOrdered;
  std::vector<uint8_t> locals;
  /// The generation of the named barrier that the warp waits at.
  std::optional<uint32_t> awaitedGeneration;
  /// The same for the cluster's barrier.
  std::optional<uint32_t> awaitedInCluster;
  bool hasAwaitedLastKernel = false;
  HandoffState handoff;
  /// Counts `wgmma.fence`s, and holds the count at each register's last write.
  uint32_t matrixFences = 0;
  std::vector<uint32_t> fencesAtWrite;

private:
  /// Threads that are at one instruction. The earliest run first, which brings
  /// them together again.
  struct Path {
    size_t position;
    uint32_t lanes;
  };

  bool step(size_t path);
  void trackRegisters(const Instruction &in);
  void addPath(Path path);

  std::vector<std::array<uint64_t, kLanes>> registers;
  std::vector<Epoch> reservations;
  bool hasReserved = false;
  std::vector<Path> paths;
  Path current = {};
  std::array<uint32_t, Barriers> groups = {1, 1, 1, 1};
};

} // namespace ptx

#endif // FPQ_TOOLS_EMULATOR_BLOCK_H
