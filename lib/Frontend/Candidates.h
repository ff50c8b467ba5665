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
  /// What a recipe may call it: its ordinal, then the layers that hold its
  /// weight.
  SmallVector<std::string, 2> names;
  /// Why the matmul is left alone. Empty if it is not.
  std::string reason;
};

/// Lists the matmuls. One with no constant is left alone unless
/// `runtimeWeights`.
SmallVector<Candidate> findCandidates(ModuleOp module, bool runtimeWeights);

/// Applies the `pattern` of the option `include` or `exclude` to the labels. A
/// pattern that matches no label is an error at `loc`.
LogicalResult filterCandidates(Location loc,
                               MutableArrayRef<Candidate> candidates,
                               StringRef option, StringRef pattern,
                               bool keepMatches);

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_CANDIDATES_H
