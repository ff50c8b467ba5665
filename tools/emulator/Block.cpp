//===- Block.cpp - Schedules a block's warps ------------------------------===//

#include "Block.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

using namespace ptx;
using namespace std::string_view_literals;

void Launch::run() const {
  // A fixed seed makes a failure repeat.
  static std::minstd_rand random; // NOLINT(bugprone-random-generator-seed)
  unsigned size = kernel->clusterBlocks, perRow = grid[0] / size;
  std::vector<unsigned> order(size_t{perRow} * grid[1] * grid[2]);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);
  Handoffs handoffs;
  for (unsigned number : order) {
    Cluster cluster{*this, kernel->hasAtomics ? &handoffs : nullptr};
    for (unsigned rank = 0; rank < size; ++rank)
      cluster.blocks.emplace_back(cluster, rank,
                                  Dim3{number % perRow * size + rank,
                                       number / perRow % grid[1],
                                       number / perRow / grid[1]});
    cluster.run();
  }
}

void Cluster::run() {
  for (bool progress = true; std::exchange(progress, false);) {
    for (Block &block : blocks) {
      for (Warp &warp : block.warps) {
        try {
          progress |= warp.run();
        } catch (const Fault &fault) {
          throw Fault(fault.what() + ("\n  " + warp.describe()));
        }
      }
    }
  }
  std::string waiting;
  for (const Block &block : blocks)
    for (const Warp &warp : block.warps)
      if (!warp.isDone())
        waiting += "\n  " + warp.describe();
  if (!waiting.empty())
    throw Fault("deadlock" + waiting);
  for (const Block &block : blocks)
    require(block.tensorAllocations.empty(),
            "tensor memory is still allocated");
}

std::vector<Block *> Cluster::select(uint16_t mask) {
  require(mask != 0 && mask >> blocks.size() == 0,
          "a multicast mask names no block of the cluster");
  std::vector<Block *> selected;
  for (Block &block : blocks)
    if (mask >> block.rank & 1)
      selected.push_back(&block.getOwner(block.getOwnAddress(0)));
  return selected;
}

//===----------------------------------------------------------------------===//
// Block
//===----------------------------------------------------------------------===//

void MBarrier::arrive(const Knowledge &knowledge) {
  require(pending-- > 0, "an mbarrier has more arrivals than it expects");
  arriving.merge(knowledge);
  addBytes(0);
}

void MBarrier::addBytes(int64_t bytes) {
  transactionBytes += bytes;
  require(std::abs(transactionBytes) < 1 << 20, "too many bytes in flight");
  if (pending > 0 || transactionBytes != 0)
    return;
  pending = expected;
  released = arriving;
  released.ordered[agent] = ++phases;
}

uint32_t WarpBarrier::arrive(const Knowledge &knowledge, int expected) {
  uint32_t awaited = generation;
  arriving.merge(knowledge);
  if (++arrived == expected)
    *this = {0, generation + 1, {}, arriving};
  return awaited;
}

Block::Block(Cluster &cluster, int rank, Dim3 index)
    : cluster(cluster), launch(cluster.launch), rank(rank), index(index),
      number((index[2] * launch.grid[1] + index[1]) * launch.grid[0] +
             index[0]),
      shared("shared",
             launch.kernel->staticSharedBytes + launch.dynamicSharedBytes) {
  for (unsigned i = 0; i * kLanes < launch.threads[0]; ++i)
    warps.emplace_back(*this, i);
}

bool Block::isDone() const {
  return std::all_of(warps.begin(), warps.end(),
                     [](const Warp &warp) { return warp.alive == 0; });
}

uint32_t Block::getOffset(uint64_t address) const {
  require(uint32_t(address) == getOwnAddress(address),
          "shared memory is out of bounds, or another block's");
  return getField(address, 0, kSharedAddressBits);
}

Block &Block::getOwner(uint64_t address) {
  uint32_t owner = uint32_t(address) >> kSharedAddressBits;
  require(owner < cluster.blocks.size(), "shared memory is out of bounds");
  require(cluster.blocks.size() == 1 || !cluster.blocks[owner].isDone(),
          "a block of the cluster has already ended");
  return cluster.blocks[owner];
}

MBarrier &Block::getBarrier(uint64_t address) {
  auto found = memoryBarriers.find(getOffset(address));
  require(found != memoryBarriers.end() && found->second.expected > 0,
          "the mbarrier is not initialized");
  return found->second;
}

//===----------------------------------------------------------------------===//
// Warp
//===----------------------------------------------------------------------===//

Warp::Warp(Block &block, int index)
    : block(block), index(index),
      alive(getField(
          -1, 0,
          std::min<int>(kLanes, block.launch.threads[0] - index * kLanes))),
      paths{{0, alive}} {
  const Kernel &kernel = *block.launch.kernel;
  locals.assign(kernel.localBytes * kLanes, 0xFF);
  knowledge.ordered[getAgent(Threads)] = 1;
  fencesAtWrite.resize(kernel.registers.size());
  reservations.resize(kernel.registers.size());
  registers.reserve(kernel.registers.size());
  for (const auto &[name, value] : kernel.registers) {
    std::array<uint64_t, kLanes> lanes;
    lanes.fill(value);
    registers.push_back(lanes);
  }
  for (int reg : kernel.sharedSymbols)
    registers[reg].fill(block.getOwnAddress(registers[reg][0]));
  for (int reg : kernel.specialRegisters) {
    const std::string &name = kernel.registers[reg].first;
    auto &lanes = registers[reg];
    std::string base = name.substr(0, name.find('.'));
    int axis = name.back() - 'x';
    if (base == "%laneid" || name == "%tid.x")
      std::iota(lanes.begin(), lanes.end(),
                base == "%tid" ? index * kLanes : 0);
    else if (name == "%cluster_ctarank")
      lanes.fill(block.rank);
    else if (name == "%clusterid.x")
      lanes.fill(block.index[0] / kernel.clusterBlocks);
    else
      lanes.fill(base == "%tid"      ? 0
                 : base == "%ntid"   ? block.launch.threads.at(axis)
                 : base == "%ctaid"  ? block.index.at(axis)
                 : base == "%nctaid" ? block.launch.grid.at(axis)
                                     : throw Fault("unknown register " + name));
  }
}

const Instruction &Warp::getInstruction() const {
  return block.launch.kernel->instructions[current.position];
}

std::string Warp::describe() const {
  return "warp " + std::to_string(index) + " of block " +
         std::to_string(block.index[0]) + " in " + block.launch.kernel->name +
         ", at " + getInstruction().text;
}

uint64_t Warp::getUniform(int reg) {
  uint64_t value = registers[reg][__builtin_ctz(active)];
  forEachLane([&](int lane) {
    require(registers[reg][lane] == value, "the lanes disagree on an operand");
  });
  return value;
}

uint8_t *Warp::locateGlobal(uint64_t address, size_t size, bool writes) {
  require(hasAwaitedLastKernel || !block.launch.overlaps,
          "global memory is touched before the wait for the last kernel");
  if (Handoffs *handoffs = block.cluster.handoffs; handoffs && writes)
    handoffs->write(block.number, as(Threads).epoch, address, size);
  else if (handoffs)
    handoffs->read(block.number, knowledge.ordered, address, size);
  return getGlobalMemory().locate(address, size);
}

Accessor Warp::as(Role role) const {
  int agent = getAgent(role);
  return {{agent, role == Threads ? knowledge.ordered[agent] : groups[role]},
          knowledge.ordered,
          role == Matrices ? &knowledge.fenced : nullptr};
}

Knowledge Warp::release() {
  Knowledge known = knowledge;
  ++knowledge.ordered[getAgent(Threads)];
  return known;
}

void Warp::wait(Role role, uint32_t allowed) {
  // Other warps see `tcgen05.ld` and `st` only after a fence.
  Clock &clock = role == TensorMoves ? tensorOrdered : knowledge.ordered;
  uint32_t &done = clock[getAgent(role)];
  done = std::max<int64_t>(done, int64_t{groups[role]} - 1 - allowed);
}

void Warp::addPath(Path path) {
  if (path.position == block.launch.kernel->instructions.size()) {
    alive &= ~path.lanes;
    return;
  }
  if (paths.empty() && path.lanes != 0) {
    paths.push_back(path);
    return;
  }
  auto place = std::find_if(paths.begin(), paths.end(), [&](Path other) {
    return other.position >= path.position;
  });
  if (place != paths.end() && place->position == path.position)
    place->lanes |= path.lanes;
  else if (path.lanes != 0)
    paths.insert(place, path);
}

void Warp::jump(size_t target) {
  addPath({target, active});
  current.lanes &= ~active;
}

/// Checks that no asynchronous instruction still owns a register of `in`. A
/// move passes the claim on, since the assembler merges its two registers.
void Warp::trackRegisters(const Instruction &in) {
  if (!(hasReserved || matrixFences > 0) || in.opcode == "wgmma"sv ||
      in.operands.empty())
    return;
  if (in.opcode == "mov"sv && in.operands[0].registers.size() == 1 &&
      in.operands[1].registers.size() == 1) {
    reservations[in[0]] = reservations[in[1]];
    fencesAtWrite[in[0]] = fencesAtWrite[in[1]];
    return;
  }
  for (const Operand &operand : in.operands)
    for (int reg : operand.registers)
      if (auto [agent, time] = reservations[reg]; time > 0)
        require(
            std::max(knowledge.ordered[agent], tensorOrdered[agent]) >= time,
            "a register is used before the wait for its asynchronous owner");
  if (!in.operands[0].isAddress)
    for (int reg : in.operands[0].registers)
      fencesAtWrite[reg] = matrixFences;
}

bool Warp::step(size_t path) {
  current = paths[path];
  const Instruction &in = getInstruction();
  active = current.lanes;
  if (in.guard)
    forEachLane([&](int lane) {
      if ((registers[in.guard->get()][lane] & 1) == in.guard->isNegated)
        active &= ~(1U << lane);
    });
  if (active != 0 && in.isCollective) {
    if (current.lanes != alive)
      return false;
    require(active == alive, "only part of a warp runs a collective");
  }
  if (active != 0 && in.isReady && !in.isReady(*this))
    return false;

  paths.erase(paths.begin() + path);
  if (active != 0) {
    trackRegisters(in);
    in.action(*this);
  }
  addPath({current.position + 1, current.lanes});
  return true;
}

bool Warp::run() {
  // Arriving at a barrier is progress too.
  bool progress = false;
  std::optional<uint32_t> awaited = awaitedGeneration;
  for (size_t path = 0; path < paths.size();) {
    bool ran = step(path);
    progress |= ran;
    path = ran ? 0 : path + 1;
  }
  return progress || awaited != awaitedGeneration;
}
