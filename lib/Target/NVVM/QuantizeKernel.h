//===- QuantizeKernel.h - Quantization on the GPU ---------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_NVVM_QUANTIZEKERNEL_H
#define FPQ_LIB_TARGET_NVVM_QUANTIZEKERNEL_H

#include "Parts/MmaConfig.h"
#include "fpq/Format/Layout.h"
#include "fpq/Kernel/KernelFunction.h"

namespace mlir::fpq::nvvm {

/// Returns whether one kernel, or two under a scale that spans rows, compute
/// `op`.
bool hasQuantizeKernel(QuantizeOp op);

/// Computes `op` in the form that a matmul of `mma` reads: its operand's
/// elements in rows of whole 16 bytes, and unless those are scaled, an f32 for
/// each block of each row. The global scale is left to the matmul only if there
/// are no such f32.
Parts<Value> launchOperandKernel(ImplicitLocOpBuilder &builder, QuantizeOp op,
                                 const MmaConfig &mma, KernelLibrary &library);

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_QUANTIZEKERNEL_H
