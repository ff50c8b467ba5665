//===- Library.h - What a compiled library's exports call -------*- C++ -*-===//

#ifndef FPQ_RUNTIME_LIBRARY_H
#define FPQ_RUNTIME_LIBRARY_H

#include "fpq-c/Array.h"

#include <memory>

extern "C" {

/// Describes an exported function.
struct FpqFunction {
  const char *name;
  /// The features that its code needs, as LLVM names them, between commas.
  const char *features;
  /// Reads its arguments from 64-bit slots, and writes its results after them.
  void (*call)(void *slots);
  /// Where `fpqLoadWeights` leaves their address, or null if they are linked
  /// in.
  void **weights;
  /// For each argument and then each result: its element, its rank or -1 for a
  /// scalar, and its sizes, of which a dynamic one is negative.
  const int64_t *types;
  int64_t arguments, results, isOnDevice;
};

/// `operands` point to an `FpqArray` or a scalar each. Like all here, this
/// returns null, or a message that lasts until the thread's next error.
const char *fpqCall(const FpqFunction *function, void **operands);

void fpqRelease(FpqArray *result);

/// Maps a side file, if it has this `stamp` and size.
const char *fpqLoadWeights(const char *path, uint64_t stamp, int64_t bytes,
                           void **weights);
}

namespace mlir::fpq {

/// A side file starts with this and its stamp, and its weights follow a page.
constexpr char kWeightsMagic[8] = {'F', 'P', 'Q', 'W', 'G', 'T', 'S', '1'};
constexpr int64_t kWeightsHeaderBytes = 4096;

/// What the `owner` of an `FpqArray` points to.
using ArrayOwner = std::shared_ptr<void>;

/// Returns null, or the first of `features` that this processor lacks.
const char *findMissingFeature(const char *features);

} // namespace mlir::fpq

#endif // FPQ_RUNTIME_LIBRARY_H
