//===- ActivationSource.h - Where a matmul's rows come from -----*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_CPU_MATMUL_ACTIVATIONSOURCE_H
#define FPQ_LIB_TARGET_CPU_MATMUL_ACTIVATIONSOURCE_H

#include "fpq/Kernel/KernelFunction.h"

namespace mlir::fpq::cpu {

/// Gives the kernel that lays activations out a run of a row at a time.
class ActivationSource {
public:
  /// Passes what the float or quantized `lhs` is read from to `kernel`. If it
  /// `fuses`, that may be the inputs of the ops that compute `lhs`: a norm's
  /// scaling and the quantization after it are then never stored.
  static std::unique_ptr<ActivationSource>
  get(LaunchedKernel &kernel, Value lhs, int64_t step, bool fuses);
  virtual ~ActivationSource() = default;

  struct Run {
    /// As f32. Those past the row's end may be anything.
    Expr elements;
    /// Null if there are no scales.
    Expr scale;
  };
  /// Reads `length` elements from `k` on, of a row of `depth`.
  virtual Run read(Expr row, Expr k, Expr depth) const = 0;

  /// A multiple of the step.
  int64_t length = 0;
};

/// Gathers the rows of `op` from its input, in runs of `length`.
std::unique_ptr<ActivationSource> makePatchSource(LaunchedKernel &kernel,
                                                  PatchesOp op, int64_t length);

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_MATMUL_ACTIVATIONSOURCE_H
