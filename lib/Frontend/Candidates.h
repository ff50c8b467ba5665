//===- Candidates.h - A module's matmuls, by their labels -------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_CANDIDATES_H
#define FPQ_LIB_FRONTEND_CANDIDATES_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::fpq {

/// A matmul of the module, and what is to become of it.
struct Candidate {
  linalg::LinalgOp op;
  /// Its function, its ordinal there, NxK, and its weight's name.
  std::string label;
  /// Why the matmul is left alone. Empty if it is not.
  std::string reason;
};

/// Unless it takes `runtimeWeights`, one with no constant is left alone.
SmallVector<Candidate> findCandidates(ModuleOp module, bool runtimeWeights);

/// Leaves alone those whose labels `pattern` does not keep. It is the value of
/// `option`, and is an error at `loc` if it matches none.
LogicalResult filterCandidates(Location loc,
                               MutableArrayRef<Candidate> candidates,
                               StringRef option, StringRef pattern,
                               bool keepMatches);

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_CANDIDATES_H
