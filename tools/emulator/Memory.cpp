//===- Memory.cpp - Memory that knows who may touch it --------------------===//

#include "Memory.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

using namespace ptx;

bool ptx::hasImplicitFences() {
  static bool implicit = std::getenv("PTX_EMULATOR_IMPLICIT_FENCES");
  return implicit;
}

static std::string describeAgent(int agent) {
  static const char *const roles[] = {"warp ", "a cp.async of warp ",
                                      "a matrix instruction of warp ",
                                      "a tcgen05 load or store of warp "};
  if (agent >= getAgent(Barriers, 0))
    return "a bulk copy";
  return roles[agent / kMaxWarps] + std::to_string(agent % kMaxWarps);
}

void WatchedMemory::checkBounds(uint64_t address, size_t size) const {
  if (address > bytes.size() || size > bytes.size() - address)
    throw Fault(name + " memory is out of bounds at " +
                std::to_string(address));
}

void WatchedMemory::checkOrder(const Accessor &who, Epoch earlier,
                               const char *what, uint64_t address) const {
  if (earlier.agent != who.epoch.agent &&
      who.ordered[earlier.agent] < earlier.time)
    throw Fault("race on " + name + " memory at " + std::to_string(address) +
                ": nothing orders this after " + what + " by " +
                describeAgent(earlier.agent));
}

const uint8_t *WatchedMemory::read(const Accessor &who, uint64_t address,
                                   size_t size) {
  checkBounds(address, size);
  for (uint64_t i = address / 4; i * 4 < address + size; ++i) {
    auto &[written, reads] = cells[i];
    checkOrder(who, written, "a write", i * 4);
    require(!who.fenced || written.agent >= getAgent(Matrices, 0) ||
                (*who.fenced)[written.agent] >= written.time,
            "a generic write reaches the async proxy with no fence");
    auto own = std::find_if(reads.begin(), reads.end(), [&](Epoch read) {
      return read.agent == who.epoch.agent;
    });
    (own == reads.end() ? reads.emplace_back() : *own) = who.epoch;
  }
  return &bytes[address];
}

uint8_t *WatchedMemory::write(const Accessor &who, uint64_t address,
                              size_t size) {
  checkBounds(address, size);
  for (uint64_t i = address / 4; i * 4 < address + size; ++i) {
    checkOrder(who, cells[i].written, "a write", i * 4);
    for (Epoch read : cells[i].reads) {
      checkOrder(who, read, "a read", i * 4);
      require(who.epoch.agent < getAgent(Barriers, 0) ||
                  read.agent >= getAgent(Copies, 0) ||
                  (*who.fenced)[read.agent] >= read.time || hasImplicitFences(),
              "a bulk copy follows a generic read with no fence");
    }
    cells[i].written = who.epoch;
    cells[i].reads.clear();
  }
  return &bytes[address];
}

uint64_t GlobalMemory::allocate(size_t size) {
  if (size > room)
    return 0;
  room -= size;
  allocations[next].assign(size, 0xFF);
  // No address is used twice, and a gap follows each allocation.
  return std::exchange(next, (next + size + (1 << 20)) / 256 * 256);
}

void GlobalMemory::free(uint64_t address) {
  auto found = allocations.find(address);
  require(found != allocations.end(), "frees what is not allocated");
  room += found->second.size();
  allocations.erase(found);
}

uint8_t *GlobalMemory::locate(uint64_t address, size_t size) {
  auto after = allocations.upper_bound(address);
  if (after != allocations.begin()) {
    auto &[start, bytes] = *std::prev(after);
    if (address - start <= bytes.size() &&
        size <= bytes.size() - (address - start))
      return bytes.data() + (address - start);
  }
  if (auto range = hostRanges.upper_bound(address);
      range != hostRanges.begin()) {
    auto [start, length] = (--range)->second;
    if (address - range->first + size <= length)
      return start + (address - range->first);
  }
  throw Fault("global memory is out of bounds");
}

void GlobalMemory::registerHost(uint8_t *start, size_t size) {
  auto address = reinterpret_cast<uint64_t>(start);
  // The host may have freed other ranges that lay here.
  hostRanges.erase(hostRanges.lower_bound(address),
                   hostRanges.lower_bound(address + size));
  hostRanges[address] = {start, size};
}

GlobalMemory &ptx::getGlobalMemory() {
  static GlobalMemory memory;
  return memory;
}
