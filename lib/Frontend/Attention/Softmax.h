//===- Softmax.h - A softmax, in any spelling -------------------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_ATTENTION_SOFTMAX_H
#define FPQ_LIB_FRONTEND_ATTENTION_SOFTMAX_H

#include "Terms.h"

namespace mlir::fpq {

struct Softmax {
  /// Matches `weights` as a softmax along `keys`.
  static std::optional<Softmax> match(Tracer &tracer, const Term &weights,
                                      const Dimension &keys);

  Term scores;
  /// Whether a row of minus infinities gives zeros, rather than NaN.
  bool isSafe = false;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_ATTENTION_SOFTMAX_H
