//===- Operands.h - A matmul's operands, for kernels ------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_NVVM_MATMUL_OPERANDS_H
#define FPQ_LIB_TARGET_NVVM_MATMUL_OPERANDS_H

#include "../Parts/MmaConfig.h"
#include "fpq/Kernel/KernelFunction.h"
#include "fpq/Kernel/Products.h"

namespace mlir::fpq::nvvm {

/// What the kernels of every schedule read.
struct MatmulOperands : ProductSizes {
  /// Converts and pads the activations, where the kernel cannot read them as
  /// they are.
  MatmulOperands(ImplicitLocOpBuilder &builder, ProductOpInterface op,
                 const MmaConfig &mma, KernelLibrary &library);

  /// The elements of the tensor core's operand, in rows of whole 16 bytes.
  Value activations;
  /// Swizzled for a tensor core, or else an f32 for each block of each row.
  /// Null if the kernel needs none.
  Value activationScales;
  /// One f32 over all activations, which may be a divisor. It may be null.
  Value activationGlobal;
  Parts<Value> weights;
  /// Null unless the matmul is grouped.
  GroupedMatmulOp grouped;

private:
  void swizzleActivations(Value lhs, const MmaConfig &mma);
  void takeQuantizedActivations(Value lhs, const MmaConfig &mma);

  ImplicitLocOpBuilder &builder;
};

/// Fails at run time if the plain `operand` has scales that a tensor core
/// would read without their sign. Planning has checked a constant's.
void assertScalesAreUnsigned(ImplicitLocOpBuilder &builder, Value operand);

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_MATMUL_OPERANDS_H
