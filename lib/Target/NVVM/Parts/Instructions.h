//===- Instructions.h - PTX instructions ------------------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_NVVM_PARTS_INSTRUCTIONS_H
#define FPQ_LIB_TARGET_NVVM_PARTS_INSTRUCTIONS_H

#include "fpq/Builder/Memory.h"
#include "fpq/Format/Element.h"
#include "fpq/Target/NVVM/Chip.h"

namespace mlir::fpq::nvvm {

/// An instruction gives its results as a struct.
Type getResultsType(size_t count, Type type);
Exprs unpackResults(ImplicitLocOpBuilder &builder, Value results);

/// For what the NVVM dialect lacks. `text` numbers its f32 `results` first, and
/// then its `operands`, which have one of the `constraints` each.
Exprs emitInlinePtx(ImplicitLocOpBuilder &builder, size_t results,
                    StringRef text, ValueRange operands,
                    ArrayRef<std::string> constraints);

/// Returns an element's name in PTX, such as `e4m3`.
std::string getPtxName(const Element &element);

/// Returns the fields that the descriptors of `wgmma` and `tcgen05` share: the
/// start, and the distance from one group of 8 rows to the next.
Expr describeMatrix(Pointer start, int64_t groupBytes);

/// Returns the `value`, of up to 32 bits, of lane `lane ^ mask`.
Expr shuffleXor(Expr value, int64_t mask);
/// Combines the values of each aligned run of `lanes`, for all of them.
Expr combineLanes(Expr value, int64_t lanes,
                  function_ref<Expr(Expr, Expr)> combine);
/// Picks four of the bytes of `low` and `high` by the nibbles of `selector`.
Expr permuteBytes(Expr low, Expr high, Expr selector);
/// Returns the codes of two f32, saturated, by the chip's conversion.
Exprs convertPair(const Element &element, Expr first, Expr second);

/// Starts a copy of 4 or 16 `bytes` to shared memory. Unless `isValid`, which
/// may be null, it reads nothing and writes zeros.
void copyAsync(Pointer target, Pointer source, int64_t bytes,
               Expr isValid = {});

/// An mbarrier in shared memory. Its phases count from 0.
class MBarrier {
public:
  static constexpr int64_t kBytes = 8;
  explicit MBarrier(Pointer address) : address(address) {}

  void initialize(int64_t arrivals) const;
  void arrive() const;
  /// Arrives, and holds the phase open until `bytes` of copies have landed.
  void arriveExpecting(int64_t bytes) const;
  /// Arrives when the thread's `cp.async` so far are done.
  void arriveAfterCopies() const;
  /// Arrives when the thread's `tcgen05` operations so far are done.
  void arriveAfterProducts() const;
  /// Waits for the end of `phase`. Phase -1 has ended from the start.
  void await(Expr phase) const;

  /// These start TMA, which reports to this barrier.
  void copyBytes(const Chip &chip, Pointer target, Pointer source,
                 int64_t bytes) const;
  void copyBox(const Chip &chip, Pointer target, Expr map, Expr column,
               Expr row) const;

private:
  Pointer address;
};

/// Orders this thread's accesses to shared memory before TMA's.
void fenceAsyncProxy(ImplicitLocOpBuilder &builder);

/// The barriers of a ring of buffers, which a producer fills and consumers
/// release. Iteration `i` uses buffer `i % size`.
class BarrierRing {
public:
  BarrierRing(Pointer barriers, int64_t size)
      : barriers(barriers), size(size) {}
  static int64_t getBytes(int64_t size) { return 2 * size * MBarrier::kBytes; }

  void initialize(int64_t producers, int64_t consumers) const;
  Expr getBuffer(Expr iteration) const {
    return (iteration.toInt(32) % size).to(iteration.getType());
  }
  MBarrier getFilled(Expr iteration) const {
    return MBarrier(barriers + getBuffer(iteration) * MBarrier::kBytes);
  }
  MBarrier getReleased(Expr iteration) const {
    return MBarrier(barriers +
                    (getBuffer(iteration) + size) * MBarrier::kBytes);
  }
  void awaitFilled(Expr iteration) const {
    getFilled(iteration).await(iteration.toInt(32) / size);
  }
  /// Waits until the buffer's last iteration is over.
  void awaitFree(Expr iteration) const {
    getReleased(iteration).await(iteration.toInt(32) / size - 1);
  }

private:
  Pointer barriers;
  int64_t size;
};

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_PARTS_INSTRUCTIONS_H
