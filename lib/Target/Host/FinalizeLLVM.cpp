//===- FinalizeLLVM.cpp - The last step to a CPU --------------------------===//

#include "fpq/Dialect/FPQ.h"
#include "fpq/Target/Host/Passes.h"
#include "fpq/Target/Host/Processor.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Target/TargetMachine.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_FINALIZELLVMPASS
#include "fpq/Target/Host/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

static LogicalResult verifyOnlyLLVM(ModuleOp module) {
  // A leftover cast comes from another unlowered op, so the error names that
  // op.
  Operation *culprit = nullptr;
  module.walk([&](Operation *op) {
    if (!isa<ModuleOp, gpu::GPUModuleOp>(op) &&
        !isa_and_present<LLVM::LLVMDialect, NVVM::NVVMDialect>(
            op->getDialect()) &&
        (!culprit || isa<UnrealizedConversionCastOp>(culprit)))
      culprit = op;
  });
  if (!culprit)
    return success();
  return emitError(culprit->getLoc())
         << describeOp(culprit) << ", with the type "
         << FunctionType::get(module.getContext(), culprit->getOperandTypes(),
                              culprit->getResultTypes())
         << ", has no lowering to the "
         << (culprit->getParentOfType<gpu::GPUModuleOp>() ? "GPU" : "CPU");
}

/// Replaces upstream's hooks for an allocator with the runtime's functions.
static LogicalResult useRuntimeAllocator(ModuleOp module) {
  SymbolTable symbols(module);
  for (auto [hook, name] :
       {std::pair("_mlir_memref_to_llvm_alloc", "fpqAlloc"),
        std::pair("_mlir_memref_to_llvm_free", "fpqFree")}) {
    if (Operation *other = symbols.lookup(name))
      return emitError(other->getLoc())
             << "the name " << name << " is reserved";
    if (Operation *declaration = symbols.lookup(hook))
      if (failed(symbols.rename(declaration, name)))
        return failure();
  }
  return success();
}

namespace {
struct FinalizeLLVMPass : fpq::impl::FinalizeLLVMPassBase<FinalizeLLVMPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<Processor> processor = Processor::get(module);
    if (failed(processor) || failed(verifyOnlyLLVM(module)) ||
        failed(useRuntimeAllocator(module)))
      return signalPassFailure();

    const llvm::TargetMachine &machine = processor->getTargetMachine();
    for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
      if (function.isExternal())
        continue;
      if (function.isPrivate())
        function.setLinkage(LLVM::Linkage::Internal);
      if (!machine.getTargetCPU().empty())
        function.setTargetCpu(machine.getTargetCPU());
      if (!machine.getTargetFeatureString().empty())
        function.setTargetFeaturesAttr(LLVM::TargetFeaturesAttr::get(
            &getContext(), machine.getTargetFeatureString()));
    }
  }
};
} // namespace
