//===- Masks.h - What is added to the scores --------------------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_ATTENTION_MASKS_H
#define FPQ_LIB_FRONTEND_ATTENTION_MASKS_H

#include "Terms.h"

namespace mlir::fpq {

/// One step by which a program masks its scores.
struct MaskStep {
  /// What it adds, or the condition of a select.
  Term term;
  /// What the steps after it multiply an added term by.
  double factor = 1;
  /// For a select: what it puts in a score's place, and on which outcome.
  std::optional<double> fill = std::nullopt;
  bool fillsIfTrue = false;
};

/// A score at or below this has no weight beside an unmasked one.
constexpr double kMaskedScore = -1e9;

/// Key `s` is masked unless `t + offset - window < s <= t + offset`.
struct Band {
  /// The axes of `t`, which may be none.
  Dimension tokens;
  /// The offset is their sum, with each term multiplied by its number.
  int64_t offset = 0;
  SmallVector<std::pair<Term, int64_t>> offsetTerms;
  std::optional<int64_t> window;

  Value emitOffset(ImplicitLocOpBuilder &builder, Tracer &tracer) const;
};

/// Removes the `steps` that only make up a band, and returns it. `queryAxes`
/// are those along which neither keys nor values vary.
std::optional<Band> takeBand(Tracer &tracer, SmallVectorImpl<MaskStep> &steps,
                             const Dimension &keys, const Dimension &queryAxes);

/// Returns a tensor of what `steps` add in all.
Term emitMask(ImplicitLocOpBuilder &builder, Tracer &tracer,
              ArrayRef<MaskStep> steps);

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_ATTENTION_MASKS_H
