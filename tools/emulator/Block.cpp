//===- Block.cpp - Schedules a block's warps ------------------------------===//

#include "Block.h"

#include <algorithm>
#include <numeric>
#include <utility>

using namespace ptx;
using namespace std::string_view_literals;

void Launch::run() const {
  for (unsigned z = 0; z < grid[2]; ++z)
    for (unsigned y = 0; y < grid[1]; ++y)
      for (unsigned x = 0; x < grid[0]; ++x)
        Block(*this, {x, y, z}).run();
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

Block::Block(const Launch &launch, Dim3 index)
    : launch(launch), index(index),
      shared("shared",
             launch.kernel->staticSharedBytes + launch.dynamicSharedBytes) {
  for (unsigned i = 0; i * kLanes < launch.threads[0]; ++i)
    warps.emplace_back(*this, i);
}

void Block::run() {
  for (bool progress = true; std::exchange(progress, false);) {
    for (Warp &warp : warps) {
      try {
        progress |= warp.run();
      } catch (const Fault &fault) {
        throw Fault(fault.what() + ("\n  " + warp.describe()));
      }
    }
  }
  std::string waiting;
  for (const Warp &warp : warps)
    if (!warp.isDone())
      waiting += "\n  " + warp.describe();
  if (!waiting.empty())
    throw Fault("deadlock" + waiting);
  require(tensorAllocations.empty(), "tensor memory is still allocated");
}

MBarrier &Block::getBarrier(uint64_t address) {
  auto found = memoryBarriers.find(address);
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
  knowledge.ordered[getAgent(Threads, index)] = 1;
  fencesAtWrite.resize(kernel.registers.size());
  reservations.resize(kernel.registers.size());
  registers.reserve(kernel.registers.size());
  for (const auto &[name, value] : kernel.registers) {
    std::array<uint64_t, kLanes> lanes;
    lanes.fill(value);
    registers.push_back(lanes);
  }
  for (int reg : kernel.specialRegisters) {
    const std::string &name = kernel.registers[reg].first;
    auto &lanes = registers[reg];
    std::string base = name.substr(0, name.find('.'));
    int axis = name.back() - 'x';
    if (base == "%laneid" || name == "%tid.x")
      std::iota(lanes.begin(), lanes.end(),
                base == "%tid" ? index * kLanes : 0);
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

Accessor Warp::as(Role role) const {
  int agent = getAgent(role, index);
  return {{agent, role == Threads ? knowledge.ordered[agent] : groups[role]},
          knowledge.ordered,
          role == Matrices ? &knowledge.fenced : nullptr};
}

Knowledge Warp::release() {
  Knowledge known = knowledge;
  ++knowledge.ordered[getAgent(Threads, index)];
  return known;
}

void Warp::wait(Role role, uint32_t allowed) {
  // Other warps see `tcgen05.ld` and `st` only after a fence.
  Clock &clock = role == TensorMoves ? tensorOrdered : knowledge.ordered;
  uint32_t &done = clock[getAgent(role, index)];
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
