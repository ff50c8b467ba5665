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
  enum Feature : uint8_t {
    /// `mma.sync` on bf16, and `cp.async`.
    MmaSync = 1 << 0,
    /// Conversions and products of FP8.
    FP8 = 1 << 1,
    TMA = 1 << 2,
    Wgmma = 1 << 3,
    /// Products with block scales, and conversions of FP4 and FP6.
    BlockScaled = 1 << 4,
    Tcgen05 = 1 << 5,
    /// TMA can name `shared::cta`. On sm_120a `shared::cluster` costs a call.
    CtaCopies = 1 << 6,
  };
  static constexpr StringLiteral kAttrName = "fpq.chip";

  /// The error lists the names.
  static llvm::Expected<Chip> get(StringRef name);
  /// Returns what `--fpq-set-chip` left in `module`.
  static FailureOr<Chip> get(ModuleOp module);

  /// The PTX target, its compute capability, and the PTX version that it needs.
  StringRef target;
  int capability;
  StringRef ptxVersion;
  /// Those of the usual card, for a host that cannot ask the driver.
  int64_t multiprocessors;
  /// What one thread block may have.
  int64_t sharedBytes;
  int features;

  bool has(Feature feature) const { return features & feature; }
  /// Returns whether an instruction converts pairs of `element` to and from
  /// wider floats.
  bool converts(const Element &element) const;
};

} // namespace mlir::fpq

#endif // FPQ_TARGET_NVVM_CHIP_H
