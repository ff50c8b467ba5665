//===- Handoffs.h - Global memory that passes between blocks ----*- C++ -*-===//

#ifndef FPQ_TOOLS_EMULATOR_HANDOFFS_H
#define FPQ_TOOLS_EMULATOR_HANDOFFS_H

#include "Memory.h"

#include <unordered_map>

namespace ptx {

/// A thread's part in a handoff.
struct HandoffState {
  /// What happened before its last fence.
  Clock fenced;
  /// The atomics that it has read since.
  std::vector<uint64_t> observed;
};

/// Checks that a block reads what another of its launch has written only after
/// a fence and an atomic there, and an atomic and a fence here.
class Handoffs {
public:
  void write(unsigned block, Epoch epoch, uint64_t address, size_t size);
  void read(unsigned block, const Clock &ordered, uint64_t address,
            size_t size) const;
  void updateAtomic(unsigned block, HandoffState &state, uint64_t address);
  /// `epoch` is the first that comes after the fence.
  void fence(unsigned block, HandoffState &state, Epoch epoch);

private:
  struct Write {
    unsigned block;
    Epoch epoch;
    /// The atomic that has published it, or 0.
    uint64_t atomic = 0;
  };
  /// By the address of each word over four.
  std::unordered_map<uint64_t, Write> writes;
  std::map<unsigned, std::vector<uint64_t>> unpublished;
  /// By block and atomic.
  std::map<std::pair<unsigned, uint64_t>, Epoch> acquisitions;
};

} // namespace ptx

#endif // FPQ_TOOLS_EMULATOR_HANDOFFS_H
