//===- Candidates.h - A module's layers, by their labels --------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_CANDIDATES_H
#define FPQ_LIB_FRONTEND_CANDIDATES_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::fpq {

/// An op of the module that has a weight, and what is to become of it.
struct Candidate {
  /// Each kind has ordinals of its own.
  enum class Kind : uint8_t { Matmul, Convolution, Lookup };

  linalg::LinalgOp op;
  Kind kind;
  /// Its function, its ordinal there, NxK, its weight's name and its own.
  std::string label;
  /// What a recipe may call it: its own name, its ordinal, and then the layers
  /// that hold its weight.
  SmallVector<std::string, 2> names;
  /// Why it is left alone. Empty if it is not.
  std::string reason = {};
  /// The constant that its weight is made of, if there is one.
  ElementsAttr source = {};
  /// That weight's, as [..., N, K]. Empty if it is not known.
  SmallVector<int64_t, 2> shape = {};
  bool isInteger = false;
  /// Whether it scores the experts that another one selects from.
  bool isRouter = false;
  /// Whether another one's weight is computed from its result.
  bool isWeightPart = false;
};

/// Lists the contractions, and then the lookups in constants. One with no
/// constant is left alone unless `runtimeWeights`.
SmallVector<Candidate> findCandidates(ModuleOp module, bool runtimeWeights);

/// Applies the `pattern` of the option `include` or `exclude` to the labels. A
/// pattern that matches no label is an error at `loc`.
LogicalResult filterCandidates(Location loc,
                               MutableArrayRef<Candidate> candidates,
                               StringRef option, StringRef pattern,
                               bool keepMatches);

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_CANDIDATES_H
