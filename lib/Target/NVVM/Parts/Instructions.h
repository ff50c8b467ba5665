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

/// Returns `$begin`, and so on up to `end`, with commas.
std::string listOperands(size_t begin, size_t end);

/// Returns an element's name in PTX, such as `e4m3`.
std::string getPtxName(const Element &element);

/// Returns the descriptor for `wgmma` or `tcgen05` of the matrix `offset` bytes
/// after `base`, whose groups of 8 rows are `groupBytes` apart. The `flags`
/// differ between the two.
Expr describeMatrix(Pointer base, int64_t offset, int64_t groupBytes,
                    uint64_t flags);

/// Convert between a pointer to shared memory and its i32 address.
Expr getSharedAddress(Pointer pointer);
Pointer toSharedPointer(Expr address);

/// Returns the `value`, of up to 32 bits, of lane `lane ^ mask`.
Expr shuffleXor(Expr value, int64_t mask);
/// The same for the lane `source`.
Expr shuffleFrom(Expr value, Expr source);
/// Is true in one lane of a whole warp. The assembler then knows that a single
/// thread issues what follows, and wraps no loop around it.
Expr electLane(ImplicitLocOpBuilder &builder);
/// Combines the values of each aligned run of `lanes`, for all of them.
Expr combineLanes(Expr value, int64_t lanes,
                  function_ref<Expr(Expr, Expr)> combine);
/// Returns `(word & mask) ^ toggle`, by one instruction.
Expr maskAndToggle(Expr word, uint32_t mask, uint32_t toggle);
/// Picks four of the bytes of `low` and `high` by the nibbles of `selector`.
Expr permuteBytes(Expr low, Expr high, Expr selector);
/// Returns the codes of two f32, saturated, by the chip's conversion.
Exprs convertPair(const Element &element, Expr first, Expr second);

/// Returns the two f16 of the lowest two 4-bit or 8-bit codes in `word`.
Expr convertToHalves(const Element &element, Expr word);

/// Returns `sums` plus the product of a 16 x 16 and a 16 x 8 fragment of bf16
/// or f16, by `mma.sync`.
Exprs multiplyHalves(const Element &operand, ArrayRef<Expr> left,
                     ArrayRef<Expr> right, ArrayRef<Expr> sums);
/// Loads four 8 x 8 matrices of 16 bits. Each lane gives one of their rows.
Exprs loadMatrices(Pointer row, bool transposes = false);
/// Returns e^x, within 2^-22 for a small x. A subnormal result is zero.
Expr approximateExp(Expr x);

/// Starts a copy of 4 or 16 `bytes` to shared memory. Unless `isValid`, which
/// may be null, it reads nothing and writes zeros.
void copyAsync(Pointer target, Pointer source, int64_t bytes,
               Expr isValid = {});

/// An mbarrier in shared memory. Its phases count from 0.
class MBarrier {
public:
  static constexpr int64_t kBytes = 8;
  explicit MBarrier(Pointer address) : address(address) {}

  void initialize(Expr arrivals) const;
  void arrive() const;
  /// Arrives at this barrier of the cluster's block `rank`.
  void arriveInBlock(Expr rank) const;
  /// Arrives, and holds the phase open until `bytes` of copies have landed.
  void arriveExpecting(int64_t bytes) const;
  /// Arrives when the thread's `cp.async` so far are done.
  void arriveAfterCopies() const;
  /// Arrives when the thread's `tcgen05` operations so far are done. Those of
  /// a pair of blocks arrive in both.
  void arriveAfterProducts(bool isPaired = false) const;
  /// Waits for the end of `phase`. Phase -1 has ended from the start.
  void await(Expr phase) const;

  /// These start TMA, which reports to this barrier.
  void copyBytes(const Chip &chip, Pointer target, Pointer source,
                 int64_t bytes) const;
  /// A multicast lands, and is reported, in both blocks of a pair.
  void copyBox(const Chip &chip, Pointer target, Expr map, Expr column,
               Expr row, bool isMulticast = false) const;

private:
  Pointer address;
};

/// Orders this thread's accesses to shared memory before TMA's.
void fenceAsyncProxy(ImplicitLocOpBuilder &builder);

/// Waits for all threads of the cluster.
void syncCluster(ImplicitLocOpBuilder &builder);

/// The barriers of a ring of buffers, which a producer fills and consumers
/// release. Iteration `i` uses buffer `i % size`.
class BarrierRing {
public:
  BarrierRing(Pointer barriers, int64_t size)
      : barriers(barriers), size(size) {}
  static int64_t getBytes(int64_t size) { return 2 * size * MBarrier::kBytes; }

  void initialize(Expr producers, int64_t consumers) const;
  Expr getBuffer(Expr iteration) const { return iteration % size; }
  MBarrier getFilled(Expr iteration) const {
    return MBarrier(barriers + getBuffer(iteration) * MBarrier::kBytes);
  }
  MBarrier getReleased(Expr iteration) const {
    return MBarrier(barriers +
                    (getBuffer(iteration) + size) * MBarrier::kBytes);
  }
  void awaitFilled(Expr iteration) const {
    getFilled(iteration).await(iteration / size);
  }
  /// Waits until the buffer's last iteration is over.
  void awaitFree(Expr iteration) const {
    getReleased(iteration).await(iteration / size - 1);
  }

private:
  Pointer barriers;
  int64_t size;
};

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_PARTS_INSTRUCTIONS_H
