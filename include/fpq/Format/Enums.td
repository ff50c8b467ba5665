//===- Enums.td - How scales and codes are chosen ----------*- tablegen -*-===//

#ifndef FPQ_FORMAT_ENUMS_TD
#define FPQ_FORMAT_ENUMS_TD

include "mlir/IR/EnumAttr.td"

// How a block's largest magnitude, `amax = m * 2^e` with 1 <= m < 2, becomes
// its scale. `emax` is the exponent of the element's largest value, `max`.
def FPQ_ScaleRule : I32Enum<"ScaleRule", "scale rule", [
  // 2^(e - emax), as in OCP MX. The largest elements may clip. As the default,
  // this also stands for the `amax / max` of scales that are not E8M0.
  I32EnumCase<"Floor", 0, "floor">,
  // Twice that if m > 1.
  I32EnumCase<"Ceil", 1, "ceil">,
  // amax / max, rounded up to a power of two.
  I32EnumCase<"RCeil", 2, "rceil">,
  // `Floor` of amax once it is rounded to the element's precision.
  I32EnumCase<"Even", 3, "even">,
  // The candidate of least squared error, the smaller on a tie.
  I32EnumCase<"MSE", 4, "mse">,
  // The same, between the scales that take amax to E2M1's 6 and to its 4.
  I32EnumCase<"FourOverSix", 5, "four_over_six">]> {
  let cppNamespace = "::mlir::fpq";
}

def FPQ_Rounding : I32Enum<"Rounding", "rounding", [
  // To the nearest code, ties to even.
  I32EnumCase<"Nearest", 0, "nearest">,
  // To either neighbour, with the probabilities that make the mean exact.
  I32EnumCase<"Stochastic", 1, "stochastic">]> {
  let cppNamespace = "::mlir::fpq";
}

#endif // FPQ_FORMAT_ENUMS_TD
