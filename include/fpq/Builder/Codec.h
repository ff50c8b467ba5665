//===- Codec.h - The codec as IR --------------------------------*- C++ -*-===//
//
// Computes what the host codec in Format/ does, on scalars or vectors. It uses
// integer and f32 arithmetic alone, since upstream's narrow-float casts round
// wrongly, and decodes no element through a subnormal f32, which some hosts
// flush.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_BUILDER_CODEC_H
#define FPQ_BUILDER_CODEC_H

#include "fpq/Builder/Expr.h"
#include "fpq/Format/ScaleRule.h"

namespace mlir::fpq {

/// Returns the i32 code nearest to the f32 `value`, as `Element::encode` does.
Expr emitEncode(const Element &element, Expr value);

/// Returns the f32 value of `code`: an integer with the code in its low bits
/// and anything above them, or for a wide float the float itself.
Expr emitDecode(const Element &element, Expr code);

/// Returns the f32 bits of a float's magnitude. As integers these order like
/// the magnitudes, with infinity and then NaN on top.
Expr emitMagnitudeBits(Expr value);
/// The same, but zero for an infinity or a NaN.
Expr emitFiniteMagnitudeBits(Expr value);

/// As `roundStochastically`, with the noise of the element at the i64 `index`.
Expr emitRoundStochastically(const Element &element, Expr value, uint64_t seed,
                             Expr index);

/// As `chooseScales` and `chooseGlobalScale`, from the bits of `amax`. `global`
/// is null if the scheme has none, and the i32 `candidate` unless the rule is a
/// search.
Expr emitChooseScale(const Scheme &scheme, ScaleRule rule, Expr amaxBits,
                     Expr global, Expr candidate = {});
Expr emitChooseGlobalScale(const Scheme &scheme, ScaleRule rule, Expr amaxBits);

/// The last step of `transformHadamard`, and the rounding to `type`.
Expr emitNormalizeHadamard(Expr value, int64_t size, Type type);

/// Returns what the elements under a stored scale are multiplied by.
Expr emitDecodeScale(const Scheme &scheme, Expr code, Expr global);

/// The least E8M0 scale is subnormal, which a host that flushes reads as zero.
/// Returns `value` times `factor` and twice that scale in its place, or else
/// both as they are.
std::pair<Expr, Expr> emitAvoidSubnormalScale(const Scheme &scheme, Expr value,
                                              Expr scale, double factor);

/// Returns the f32 `value` in units of the decoded `scale`, ready to encode.
/// `inShortBlock` is null if all blocks are whole.
Expr emitDivideByScale(const Scheme &scheme, Expr value, Expr scale,
                       Expr inShortBlock);

} // namespace mlir::fpq

#endif // FPQ_BUILDER_CODEC_H
