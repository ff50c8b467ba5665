//===- FragmentDecoders.h - Words to operand registers ----------*- C++ -*-===//
//
// A thread's word has a slot for each element of an operand register, and each
// slot is a bit stream of its own. So one shift and one mask find all of a
// register's elements.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_TARGET_NVVM_KERNEL_FRAGMENTDECODERS_H
#define FPQ_LIB_TARGET_NVVM_KERNEL_FRAGMENTDECODERS_H

#include "DeviceKernel.h"
#include "fpq/Target/NVVM/Chip.h"

namespace mlir::fpq::nvvm {

/// Returns the i32 register that has the elements at `position` of the streams
/// in `words`.
using FragmentDecoder =
    std::function<Expr(ArrayRef<Expr> words, int64_t position)>;

/// Decodes `element` to `operand`, in slots of `slotBits`. A table that it
/// needs becomes a parameter of `kernel`.
FragmentDecoder makeDecoder(const Element &element, const Element &operand,
                            int64_t slotBits, const Chip &chip,
                            DeviceKernel &kernel);

/// Convert between an i32 register and its two floats of `operand`.
Expr toPair(Expr word, const Element &operand);
Expr toWord(Expr pair);

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_KERNEL_FRAGMENTDECODERS_H
