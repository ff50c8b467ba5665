//===- Chip.h - The GPU that code is compiled for ---------------*- C++ -*-===//

#ifndef FPQ_TARGET_NVVM_CHIP_H
#define FPQ_TARGET_NVVM_CHIP_H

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

/// A matmul's schedule, for the docs and for tuning.
struct ScheduleSummary {
  StringRef instruction;
  /// The type or the `.kind` that the instruction reads.
  std::string operands;
  /// It is taken up to this M. With 0 it is only a candidate for tuning.
  int64_t maxRows;
  int64_t rows, columns, step, stages;
  /// What one step of a tile loads.
  int64_t weightBytes, activationBytes;
};

/// Lists those that the pipeline's `schedule` option counts. A pairing that
/// takes the plain kernel has none.
SmallVector<ScheduleSummary> describeSchedules(const Scheme &weights,
                                               const Scheme &activations,
                                               const Chip &chip);

} // namespace mlir::fpq

#endif // FPQ_TARGET_NVVM_CHIP_H
