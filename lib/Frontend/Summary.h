//===- Summary.h - What became of a module's weights ------------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_SUMMARY_H
#define FPQ_LIB_FRONTEND_SUMMARY_H

#include "Candidates.h"

namespace mlir::fpq {

/// Sums up the constants of a whole module, before and after it is quantized.
class Summary {
public:
  Summary(ModuleOp module, ArrayRef<Candidate> candidates);

  /// Emits the totals, and the largest constants that stay in float. Lookups
  /// are counted only if they were asked for.
  void emit(ArrayRef<Candidate> candidates, bool countsLookups) const;

private:
  struct Constant {
    Operation *op;
    int64_t elements, bytes;
    /// For one in plain floats, its value.
    ElementsAttr floats;
  };
  SmallVector<Constant> listConstants() const;

  ModuleOp module;
  /// The constants that the candidates' weights are made of.
  DenseSet<Attribute> sources;
  int64_t bytesBefore = 0;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_SUMMARY_H
