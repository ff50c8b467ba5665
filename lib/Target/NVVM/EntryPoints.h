//===- EntryPoints.h - Kernels as a GPU starts them -------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_NVVM_ENTRYPOINTS_H
#define FPQ_LIB_TARGET_NVVM_ENTRYPOINTS_H

#include "fpq/Target/Host/RuntimeCaller.h"
#include "fpq/Target/NVVM/Chip.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::fpq::nvvm {

/// Adds the `gpu.module`, and fills it: the device's side of each launch.
class EntryPoints : public RuntimeCaller {
public:
  EntryPoints(ModuleOp module, const Chip &chip);

  void moveToDevice(func::FuncOp kernel, bool isFlat);

protected:
  /// Returns the struct in which the host passes the arguments.
  LLVM::LLVMStructType getLayout(func::FuncOp kernel);

private:
  SmallVector<Value> receiveStruct(ImplicitLocOpBuilder &builder,
                                   LLVM::LLVMFuncOp entry, func::FuncOp kernel);

  gpu::GPUModuleOp kernels;
  LLVM::GlobalOp shared;
};

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_ENTRYPOINTS_H
