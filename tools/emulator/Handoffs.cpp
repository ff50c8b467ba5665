//===- Handoffs.cpp - Global memory that passes between blocks ------------===//

#include "Handoffs.h"

#include <utility>

using namespace ptx;

void Handoffs::write(unsigned block, Epoch epoch, uint64_t address,
                     size_t size) {
  for (uint64_t word = address / 4; word < (address + size) / 4; ++word) {
    writes[word] = {block, epoch};
    unpublished[block].push_back(word);
  }
}

void Handoffs::read(unsigned block, const Clock &ordered, uint64_t address,
                    size_t size) const {
  for (uint64_t word = address / 4; word < (address + size) / 4; ++word) {
    auto write = writes.find(word);
    if (write == writes.end() || write->second.block == block)
      continue;
    auto acquired = acquisitions.find({block, write->second.atomic});
    require(acquired != acquisitions.end() &&
                ordered[acquired->second.agent] >= acquired->second.time,
            "race on global memory: nothing orders this after another block's "
            "write");
  }
}

void Handoffs::updateAtomic(unsigned block, HandoffState &state,
                            uint64_t address) {
  for (uint64_t word : std::exchange(unpublished[block], {}))
    if (Write &write = writes[word];
        state.fenced[write.epoch.agent] >= write.epoch.time)
      write.atomic = address;
  state.observed.push_back(address);
}

void Handoffs::fence(unsigned block, HandoffState &state, Epoch epoch) {
  for (uint64_t atomic : std::exchange(state.observed, {}))
    acquisitions[{block, atomic}] = epoch;
}
