//===- DeviceKernel.h - A kernel on the GPU ---------------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_NVVM_PARTS_DEVICEKERNEL_H
#define FPQ_LIB_TARGET_NVVM_PARTS_DEVICEKERNEL_H

#include "fpq/Kernel/KernelFunction.h"
#include "fpq/Target/NVVM/Chip.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace mlir::fpq::nvvm {

constexpr int64_t kLanes = 32;
constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3, kTensorSpace = 6,
                   kClusterSpace = 7;
/// What the widest loads and TMA require of an address.
constexpr int64_t kAlignment = 16;
/// Shared memory holds an operand's rows in swizzle atoms of this size.
constexpr int64_t kAtomBytes = 128;
/// Workspace is sized for this many, so that its size is static. Any more share
/// no work that needs it.
constexpr int64_t kMaxMultiprocessors = 256;

/// Fails at run time unless kernels can count each of `sizes` in an i32.
void assertFitsInt(ArrayRef<Expr> sizes, StringRef what);

/// A tile is a thread block, and its scratch is shared memory. An i64 takes two
/// registers and two instructions, so kernels count in i32, and widen only to
/// address global memory.
class DeviceKernel : public LaunchedKernel {
public:
  DeviceKernel(ImplicitLocOpBuilder &caller, StringRef name, int64_t threads);

  /// Has the assembler leave registers for `count` blocks on a multiprocessor.
  void setResidentBlocks(int64_t count);
  void setClusterSize(int64_t blocks);

  /// Passes a scalar. A constant becomes part of the kernel instead.
  Expr addScalar(Value value);
  /// Passes an index as an i32.
  Expr addInt(Value index) { return addScalar(Expr(caller, index).toInt(32)); }
  /// Passes a tensor for TMA to read in boxes of `rows` rows.
  /// Elements of fewer than 8 `bits` arrive with each 16 padded to 16 bytes.
  Expr addTensorMap(Value tensor, int64_t rows, int64_t bits);
  /// Passes `count` counters for `arriveLast`. A kernel has one such parameter.
  Pointer addCounters(Expr count);

  /// Returns the new value of each output.
  ValueRange launchBlocks(KernelLibrary &library, Expr blocks,
                          int64_t sharedBytes = 0);

  Expr getIndex(int64_t value) { return Expr::getIndex(builder, value); }
  Expr getInt(int64_t value) { return thread.like(value); }
  Expr getFloat(double value) {
    return Expr::getConstant(builder, builder.getF32Type(), value);
  }

  void syncWarp() { NVVM::SyncWarpOp::create(builder, getInt(-1)); }
  /// Waits for the block's first `count` threads.
  void syncThreads(int64_t count);
  void syncThreads() { syncThreads(threads); }

  /// Combines the `value` of all threads, for all of them, in a fixed order. It
  /// takes a word of `memory` for each warp.
  Expr combineThreads(Expr value, Pointer memory,
                      function_ref<Expr(Expr, Expr)> combine);

  /// The first `count` threads of `blocks` blocks call this. It returns true in
  /// the last to arrive, which then sees what all have written. `flag` is four
  /// bytes of shared memory.
  Expr arriveLast(Pointer counter, Expr blocks, Pointer flag, int64_t count);

  /// Calls `body` on the items below `size` that belong to the `index`-th of
  /// `count` threads.
  static void distribute(int64_t size, Expr index, int64_t count,
                         function_ref<void(Expr)> body);

  const int64_t threads;
  /// All are i32. The assembler knows that a warp's lanes agree on `warp`, so
  /// what follows from it stays in uniform registers.
  const Expr thread, warp, lane;
};

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_PARTS_DEVICEKERNEL_H
