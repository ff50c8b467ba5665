//===- Target.h - An NVIDIA GPU as a target ---------------------*- C++ -*-===//

#ifndef FPQ_TARGET_NVVM_TARGET_H
#define FPQ_TARGET_NVVM_TARGET_H

#include "fpq/Kernel/Target.h"
#include "fpq/Target/NVVM/Chip.h"

namespace mlir::fpq {

class NVVMTarget : public Target {
public:
  explicit NVVMTarget(const Chip &chip) : chip(chip) {}

  StringRef getName() const override { return chip.target; }
  SmallVector<StringRef> getEngines() const override {
    return {"block_scaled", "fp8", "bf16", "f16"};
  }
  llvm::Expected<std::unique_ptr<ProductLowering>>
  getLowering(ProductOpInterface op, StringRef engine) const override;
  llvm::Expected<std::unique_ptr<AttentionLowering>>
  getAttentionLowering(AttentionOp op) const override;
  Value emitQuantization(Operation *op, KernelLibrary &library) const override;
  void emitLinalg(linalg::LinalgOp op, KernelLibrary &library) const override;

private:
  Chip chip;
};

} // namespace mlir::fpq

#endif // FPQ_TARGET_NVVM_TARGET_H
