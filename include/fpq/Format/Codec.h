//===- Codec.h - The host codec ---------------------------------*- C++ -*-===//
//
// Constants fold through this. It agrees bit for bit with the generated codec
// in Builder/Codec.h. Parts are in the plain layout, sized by `getPartLayouts`.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_FORMAT_CODEC_H
#define FPQ_FORMAT_CODEC_H

#include "fpq/Format/Floats.h"
#include "fpq/Format/Layout.h"
#include "fpq/Format/Rounding.h"
#include "fpq/Format/ScaleRule.h"

namespace mlir::fpq {

/// How scales and codes are chosen.
struct QuantizeOptions {
  ScaleRule rule = ScaleRule::Floor;
  Rounding rounding = Rounding::Nearest;
  /// For stochastic rounding: the seed, and the first element's index.
  uint64_t seed = 0;
  uint64_t offset = 0;
  /// If not empty, the scheme's outermost scales as they are stored: all of
  /// them, or one for all.
  llvm::ArrayRef<char> givenScales = {};
};

/// Encodes the row-major `values`, on the runtime's threads. Returns whether
/// all were finite, which would take another pass over them to find out.
bool quantize(const Scheme &scheme, const QuantizeOptions &options,
              llvm::ArrayRef<int64_t> shape, Floats values,
              Parts<char *> parts);

/// Decodes `parts` into the row-major `values`.
void dequantize(const Scheme &scheme, llvm::ArrayRef<int64_t> shape,
                Parts<const char *> parts, llvm::MutableArrayRef<float> values);

/// The least magnitude of a scale whose reciprocal a codebook's values are
/// multiplied by. As in bitsandbytes, it keeps that reciprocal finite.
constexpr float kMinCodebookScale = 1e-38F;

/// The map of nested scales has no NaN. A tensor that needs one stores it in
/// this entry, the least positive, and rounds that entry's scales down to zero.
constexpr int kNestedNanCode = 128;

} // namespace mlir::fpq

#endif // FPQ_FORMAT_CODEC_H
