//===- Instructions.h - PTX instructions ------------------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_NVVM_KERNEL_INSTRUCTIONS_H
#define FPQ_LIB_TARGET_NVVM_KERNEL_INSTRUCTIONS_H

#include "fpq/Builder/Memory.h"
#include "fpq/Format/Element.h"
#include "fpq/Target/NVVM/Chip.h"

namespace mlir::fpq::nvvm {

/// Inline PTX, for what the NVVM dialect lacks. It numbers its own operands.
class InlinePtx {
public:
  /// The instructions give `count` f32 results, which start as `initial` if
  /// that is not empty.
  explicit InlinePtx(ImplicitLocOpBuilder &builder, size_t count = 0,
                     ArrayRef<Expr> initial = {});

  /// These return operands as the text names them. A list is in braces.
  std::string getResults() const;
  std::string add(Expr value);
  std::string add(ArrayRef<Expr> list);
  std::string add(Pointer address);

  Exprs emit(const Twine &text);

private:
  ImplicitLocOpBuilder &builder;
  size_t resultCount;
  SmallVector<Value> operands;
  SmallVector<std::string> constraints;
};

/// Returns an element's name in PTX, such as `e4m3`.
std::string getPtxName(const Element &element);

/// Returns a shared address as an i32.
Expr getSharedAddress(Pointer pointer);
/// Returns the fields that the descriptors of `wgmma` and `tcgen05` share: the
/// start, and the distance from one group of 8 rows to the next.
Expr describeMatrix(Pointer start, int64_t groupBytes);

/// Returns the `value`, of up to 32 bits, of lane `lane ^ mask`.
Expr exchange(Expr value, int64_t mask);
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
class MemoryBarrier {
public:
  static constexpr int64_t kBytes = 8;
  explicit MemoryBarrier(Pointer address) : address(address) {}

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

  /// These start the copy engine, which reports to this barrier.
  void copyBytes(const Chip &chip, Pointer target, Pointer source,
                 int64_t bytes) const;
  void copyBox(const Chip &chip, Pointer target, Expr map, Expr column,
               Expr row) const;

private:
  Pointer address;
};

/// Orders this thread's accesses to shared memory before the copy engine's.
void fenceCopyEngine(ImplicitLocOpBuilder &builder);

/// The barriers of a ring of buffers, which a producer fills and consumers
/// release. Turn `i` uses buffer `i % size`.
class Ring {
public:
  Ring(Pointer barriers, int64_t size) : barriers(barriers), size(size) {}
  static int64_t getBytes(int64_t size) {
    return 2 * size * MemoryBarrier::kBytes;
  }

  void initialize(int64_t producers, int64_t consumers) const;
  Expr getBuffer(Expr turn) const {
    return (turn.toInt(32) % size).to(turn.getType());
  }
  MemoryBarrier getFilled(Expr turn) const {
    return MemoryBarrier(barriers + getBuffer(turn) * MemoryBarrier::kBytes);
  }
  MemoryBarrier getReleased(Expr turn) const {
    return MemoryBarrier(barriers +
                         (getBuffer(turn) + size) * MemoryBarrier::kBytes);
  }
  void awaitFilled(Expr turn) const {
    getFilled(turn).await(turn.toInt(32) / size);
  }
  /// Waits until the buffer's last turn is over.
  void awaitFree(Expr turn) const {
    getReleased(turn).await(turn.toInt(32) / size - 1);
  }

private:
  Pointer barriers;
  int64_t size;
};

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_KERNEL_INSTRUCTIONS_H
