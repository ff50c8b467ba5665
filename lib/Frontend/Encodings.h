//===- Encodings.h - What each matmul is quantized to -----------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_ENCODINGS_H
#define FPQ_LIB_FRONTEND_ENCODINGS_H

#include "Candidates.h"
#include "RecipeFile.h"
#include "fpq/Dialect/FPQ.h"

namespace mlir::fpq {

/// One operand's scheme, and how its scales and codes are chosen.
struct Encoding {
  Scheme scheme;
  Recipe recipe;
  std::optional<double> scale = std::nullopt;
};

/// The weights', and then the activations' if they have one.
using Encodings = SmallVector<Encoding, 2>;

/// Reads the options of `--fpq-quantize`, and reports errors at `loc`.
struct EncodingParser {
  /// A rule that `isShared` is for the activations too, if it fits them.
  LogicalResult parse(const LayerOptions &options, bool isShared,
                      Encodings &encodings) const;
  /// Gives each candidate the encodings of its layer, or leaves it alone.
  LogicalResult followRecipe(StringRef path,
                             MutableArrayRef<Candidate> candidates,
                             MutableArrayRef<Encodings> encodings) const;

  Location loc;
  StringRef rounding;
  uint64_t seed;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_ENCODINGS_H
