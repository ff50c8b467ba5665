//===- TunedPlans.h - Plans that a tuner has chosen -------------*- C++ -*-===//
//
// A plan file is JSON. It has fpq's `version`, the `target`, and `plans`, which
// maps a key such as "4096x4096 mxfp4 by bf16, M=1" to a `#fpq.plan`.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_KERNEL_TUNEDPLANS_H
#define FPQ_KERNEL_TUNEDPLANS_H

#include "fpq/Kernel/Target.h"

#include "llvm/Support/JSON.h"

namespace mlir::fpq {

/// Keeps the plan file `text` in `module`, for `--fpq-plan`. Errors call it
/// `name`.
LogicalResult attachTunedPlans(ModuleOp module, StringRef text, StringRef name);

/// The plans that a module has been given, which may be none.
class TunedPlans {
public:
  /// Takes them out of `module`. Fails if they are for another target.
  static FailureOr<TunedPlans> take(ModuleOp module, const Target &target);

  /// Returns the plan for the M of `op`, or else that for any M, or null.
  PlanAttr find(ProductOpInterface op) const;

private:
  DictionaryAttr plans;
};

/// Returns an empty plan file for `target`, with the shapes and the candidate
/// schedules of the module's `matmuls`.
FailureOr<llvm::json::Value> listCandidates(ModuleOp module,
                                            const Target &target);

} // namespace mlir::fpq

#endif // FPQ_KERNEL_TUNEDPLANS_H
