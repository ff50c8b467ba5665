//===- TensorMemoryKernel.h - Kernels that use tcgen05 ----------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_NVVM_MATMUL_TENSORMEMORYKERNEL_H
#define FPQ_LIB_TARGET_NVVM_MATMUL_TENSORMEMORYKERNEL_H

#include "TmaKernel.h"

namespace mlir::fpq::nvvm {

/// After the producer comes a warp of which one thread issues the products.
/// Tensor memory has a lane for each of the tile's columns.
class TensorMemoryKernel : public TmaKernel {
protected:
  static constexpr int64_t kTensorColumns = 512;

  explicit TensorMemoryKernel(const Problem &problem)
      : TmaKernel(problem, 2 * kLanes) {}

  using Role = function_ref<void(const Tile &, Progress)>;
  /// Builds the kernel. The barriers must have been initialized.
  void runRoles(Role issue, Role consume);

  bool isPaired() const { return tiling.pairing == Pairing::Product; }
  NVVM::CTAGroupKind getGroup() const {
    return isPaired() ? NVVM::CTAGroupKind::CTA_2 : NVVM::CTAGroupKind::CTA_1;
  }
  void fenceBeforeSync();
  void fenceAfterSync();

  /// An address has its lane in the upper half, and its column in the lower.
  Value locate(Expr offset);
  /// Loads `count` registers for each thread, in `repeats` of a `shape`.
  Exprs loadSums(StringRef shape, int64_t repeats, int64_t count, Expr offset);

  /// Returns the fields that all instruction descriptors have.
  uint32_t describeProduct() const;
  /// Returns the descriptor of the matrix `offset` bytes into a slot.
  Expr describeOperand(Expr iteration, int64_t offset, bool isSwizzled = true);

private:
  /// The address of the block's tensor memory.
  Expr memory;
};

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_MATMUL_TENSORMEMORYKERNEL_H
