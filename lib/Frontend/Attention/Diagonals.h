//===- Diagonals.h - Terms that are constant along diagonals ----*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_ATTENTION_DIAGONALS_H
#define FPQ_LIB_FRONTEND_ATTENTION_DIAGONALS_H

#include "Terms.h"

namespace mlir::fpq {

/// A function of `s - t - offset`, for key `s` and token `t`, that takes few
/// values. A causal or windowed mask is one.
struct Diagonals {
  /// Each value holds up to and including its diagonal. The last has no end.
  SmallVector<std::pair<int64_t, Attribute>> pieces;
};

/// Evaluates terms as `Diagonals`. All that it is given must agree on the axes
/// of the token, and on the part of the offset that is not constant.
class DiagonalAnalysis {
public:
  using OffsetTerms = SmallVector<std::pair<Term, int64_t>>;

  DiagonalAnalysis(Tracer &tracer, Dimension keys)
      : tracer(&tracer), keys(std::move(keys)) {}

  std::optional<Diagonals> analyze(const Term &term);

  Dimension getTokens() const { return tokens.value_or(Dimension()); }
  OffsetTerms getOffsetTerms() const {
    return offsetTerms.value_or(OffsetTerms());
  }

private:
  /// `key * s + token * t + constant`, plus multiples of unknown integers.
  struct Linear {
    int64_t key = 0, token = 0, constant = 0;
    OffsetTerms unknowns = {};

    void add(const Linear &other, int64_t times);
  };

  std::optional<Linear> getIndex(const Dimension &dimension);
  std::optional<Linear> getLinear(const Term &term);
  std::optional<Linear> getProgression(const Term &constant);
  std::optional<Diagonals> compare(const Term &comparison);
  std::optional<Diagonals> readMatrix(const Term &matrix);
  /// Returns whether `difference` is `s - t - offset`, but for its constant.
  bool isDiagonal(const Linear &difference);

  Tracer *tracer;
  Dimension keys;
  std::optional<Dimension> tokens;
  std::optional<OffsetTerms> offsetTerms;
  /// Bounds the search, which branches.
  int budget = 256;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_ATTENTION_DIAGONALS_H
