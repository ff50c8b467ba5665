//===- Chip.h - The GPU that code is compiled for ---------------*- C++ -*-===//

#ifndef FPQ_CONVERSION_FPQTONVVM_CHIP_H
#define FPQ_CONVERSION_FPQTONVVM_CHIP_H

#include "fpq/Format/Scheme.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::fpq {

/// The symbol that holds a module's PTX, for its host code.
constexpr StringLiteral kDeviceImageSymbol = "fpq_gpu_image";

/// One row of the table of NVIDIA chips.
struct Chip {
  /// The error lists the names.
  static llvm::Expected<Chip> get(StringRef name);
  /// Returns what `--fpq-set-chip` left in `module`.
  static FailureOr<Chip> get(ModuleOp module);

  /// The PTX target, its compute capability, and the PTX version that it needs.
  StringRef target;
  int capability;
  StringRef ptxVersion;
  /// Those of the usual card. They only decide how work is cut up.
  int64_t multiprocessors;
  /// What one thread block may have.
  int64_t sharedBytes;

  /// Returns whether an instruction converts pairs of `element` to and from
  /// wider floats.
  bool converts(const Element &element) const;
};

/// Returns the instruction that multiplies such operands for many rows, or
/// nothing if they take the plain kernel.
std::string getInstructionName(const Scheme &weights, const Scheme &activations,
                               const Chip &chip);

/// Returns how many values the pipeline's `schedule` option may take for them.
int countSchedules(const Scheme &weights, const Scheme &activations, const Chip &chip);

} // namespace mlir::fpq

#endif // FPQ_CONVERSION_FPQTONVVM_CHIP_H
