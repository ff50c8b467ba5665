//===- DeviceCode.h - A module's kernels, as PTX or a cubin -----*- C++ -*-===//

#ifndef FPQ_TARGET_NVVM_DEVICECODE_H
#define FPQ_TARGET_NVVM_DEVICECODE_H

#include "fpq/Target/Host/Translation.h"

namespace mlir::fpq {

/// Takes the `gpu.module` out of a lowered module, and returns its PTX. That is
/// empty if there is none.
llvm::Expected<std::string> takeDeviceCode(ModuleOp module);

/// Translates the host code, with the PTX of its kernels if it has any.
llvm::Expected<Translation> translateWithDeviceCode(ModuleOp module);

/// Assembles `ptx` for `chip` with NVIDIA's `ptxas`: the one beside this
/// program, under `CUDA_HOME`, or on the path.
llvm::Error assemble(StringRef ptx, StringRef chip, raw_ostream &os);

} // namespace mlir::fpq

#endif // FPQ_TARGET_NVVM_DEVICECODE_H
