//===- Target.h - The CPU as a target ---------------------------*- C++ -*-===//

#ifndef FPQ_TARGET_CPU_TARGET_H
#define FPQ_TARGET_CPU_TARGET_H

#include "fpq/Kernel/Target.h"
#include "fpq/Target/Host/Processor.h"

namespace mlir::fpq {

class CPUTarget : public Target {
public:
  explicit CPUTarget(Processor processor) : processor(std::move(processor)) {}

  StringRef getName() const override;
  SmallVector<StringRef> getEngines() const override {
    return {"int8", "int16", "bf16", "f32", "dequantize"};
  }
  llvm::Expected<std::unique_ptr<ProductLowering>>
  getLowering(ProductOpInterface op, StringRef engine) const override;
  llvm::Expected<std::unique_ptr<AttentionLowering>>
  getAttentionLowering(AttentionOp op) const override;
  Value emitQuantization(Operation *op, KernelLibrary &library) const override;
  void emitLinalg(linalg::LinalgOp op, KernelLibrary &library) const override;

private:
  Processor processor;
};

} // namespace mlir::fpq

#endif // FPQ_TARGET_CPU_TARGET_H
