//===- Codec.h - Quantization on the host -----------------------*- C++ -*-===//
//
// What constants fold through. It agrees bit for bit with the generated codec
// in Codegen/Codec.h. Parts are in the plain layout, sized by `getPartLayouts`.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_FORMAT_CODEC_H
#define FPQ_FORMAT_CODEC_H

#include "fpq/Format/Layout.h"
#include "fpq/Format/ScaleRule.h"

namespace mlir::fpq {

/// Encodes the row-major `values`, on the runtime's threads.
void quantize(const Scheme &scheme, ScaleRule rule,
              llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<float> values,
              Parts<char *> parts);

/// Decodes `parts` into the row-major `values`.
void dequantize(const Scheme &scheme, llvm::ArrayRef<int64_t> shape,
                Parts<const char *> parts, llvm::MutableArrayRef<float> values);

/// The least scale whose reciprocal a codebook's values are multiplied by. As
/// in bitsandbytes, it keeps that reciprocal finite.
constexpr float kMinCodebookScale = 1e-38F;

} // namespace mlir::fpq

#endif // FPQ_FORMAT_CODEC_H
