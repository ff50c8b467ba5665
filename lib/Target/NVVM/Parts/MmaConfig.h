//===- MmaConfig.h - What a tensor core is given ----------------*- C++ -*-===//
//
// Kernels compute the transposed product. The weights are then the left
// operand, which may be in registers, and M is padded to 8 rather than to 64.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_TARGET_NVVM_PARTS_MMACONFIG_H
#define FPQ_LIB_TARGET_NVVM_PARTS_MMACONFIG_H

#include "fpq/Format/PackedLayout.h"
#include "fpq/Target/NVVM/Chip.h"

namespace mlir::fpq::nvvm {

enum class Arithmetic : uint8_t {
  /// Both operands are decoded to bf16, or to f16.
  Float16,
  FP8,
  /// The tensor core reads both operands' elements and block scales.
  BlockScaled,
};

/// Where an operand's block scales are multiplied in.
enum class Scaling : uint8_t {
  None,
  /// Into the 16-bit values.
  Operand,
  /// Into the f32 sums of each block.
  Sums,
  /// Into the total, if a row has one scale.
  Result,
  TensorCore,
};

/// Returns the most bits that a value of a narrow `element` has between its
/// highest and its lowest set one.
int countSignificantBits(const Element &element);

/// What holds for one pairing of schemes on one chip, whatever the schedule.
struct MmaConfig {
  /// Returns nothing if `engine` is not for such schemes. An error is any other
  /// reason why it does not fit.
  static llvm::Expected<std::optional<MmaConfig>> get(StringRef engine,
                                                      const Scheme &weights,
                                                      const Scheme &activations,
                                                      const Chip &chip);

  Chip chip;
  Arithmetic arithmetic;
  Scheme weights, activations;
  /// What the tensor core reads.
  Element weightOperand, activationOperand;
  /// Where the scales go in without rounding.
  Scaling weightScaling, activationScaling;
  /// Its step is the K of one stage of the pipeline.
  PackedLayout layout;

  /// Returns whether both operands are FP4, and take no padding.
  bool isDense() const {
    return arithmetic == Arithmetic::BlockScaled &&
           weightOperand.getBitWidth() + activationOperand.getBitWidth() == 8;
  }
  /// Returns the room that an operand's element has in an instruction.
  int64_t getContainerBits() const {
    return arithmetic == Arithmetic::Float16 ? 16 : isDense() ? 4 : 8;
  }
  /// Returns the K of one instruction.
  int64_t getDepth() const { return 256 / getContainerBits(); }
  /// Returns the width that `addTensorMap` takes for an operand.
  int64_t getMappedBits(const Element &operand) const {
    return isDense() ? 8 : std::min(operand.getBitWidth(), 8);
  }
  /// Returns the layout of block-scaled operands that TMA reads.
  PackedLayout getSwizzledLayout() const {
    return {128, 8, layout.step, PackedLayout::Order::Swizzled};
  }
  /// Returns how many of an instruction's scales a row has, if it has any.
  int64_t getScalesPerInstruction() const {
    return getDepth() / weights.getRowBlockSize();
  }
  /// Returns the `.kind` and the block size of a block-scaled instruction.
  StringRef getKind() const {
    return !isDense()                       ? "mxf8f6f4"
           : getScalesPerInstruction() == 2 ? "mxf4"
                                            : "mxf4nvf4";
  }
};

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_PARTS_MMACONFIG_H
