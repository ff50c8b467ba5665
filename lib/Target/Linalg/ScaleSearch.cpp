//===- ScaleSearch.cpp - The scale of least error -------------------------===//
//
// Plain loops keep the order of the sums, so that a near tie falls as it does
// in the host codec.
//
//===----------------------------------------------------------------------===//

#include "Lowerings.h"
#include "fpq/Builder/Codec.h"

using namespace mlir;
using namespace mlir::fpq;

/// Adds `term` of each index from `begins` to `ends` that starts with `outer`.
static Expr sumOverBox(ArrayRef<Expr> begins, ArrayRef<Expr> ends,
                       const Exprs &outer, Expr sum,
                       function_ref<Expr(const Exprs &)> term) {
  size_t dim = outer.size();
  if (dim == begins.size())
    return sum + term(outer);
  return emitLoop(
      begins[dim], ends[dim], 1, sum, [&](Expr index, const Exprs &sums) {
        Exprs inner = outer;
        inner.push_back(index);
        return Exprs{sumOverBox(begins, ends, inner, sums[0], term)};
      })[0];
}

Expr fpq::searchScale(const Scheme &scheme, ScaleRule rule, Value input,
                      ArrayRef<OpFoldResult> sizes, ArrayRef<Expr> blockIndices,
                      Expr amaxBits, Expr global) {
  ImplicitLocOpBuilder &builder = amaxBits.getBuilder();
  Exprs begins, ends;
  Expr isShort;
  for (auto [dim, index, wholeSize] : llvm::enumerate(blockIndices, sizes)) {
    Expr size = Expr::getIndex(builder, wholeSize);
    int64_t block = scheme.getBlockSize(dim, sizes.size());
    begins.push_back(index * block);
    ends.push_back(
        block == Scheme::kWholeDim ? size : min(begins.back() + block, size));
    isShort = ends.back() - begins.back() < block;
  }

  Type f64 = builder.getF64Type();
  Expr zero = Expr::getConstant(builder, f64, 0);
  const Element &element = scheme.getElement();
  Expr count = Expr::getIndex(builder, countCandidates(scheme, rule));
  return emitLoop(
      0, count, 1, {amaxBits.like(0), zero},
      [&](Expr candidate, const Exprs &best) {
        Expr code = emitChooseScale(scheme, rule, amaxBits, global,
                                    candidate.toInt(32));
        Expr scale = emitDecodeScale(scheme, code, global);
        Expr error =
            sumOverBox(begins, ends, {}, zero, [&](const Exprs &indices) {
              Expr value = emitExtract(input, indices).toF32();
              Expr rounded = emitDecode(
                  element,
                  emitEncode(element,
                             emitDivideByScale(scheme, value, scale, isShort)));
              Expr difference = value.to(f64) - (rounded * scale).to(f64);
              return difference * difference;
            });
        Expr isBetter = isEqual(candidate, 0) | (error < best[1]);
        return Exprs{select(isBetter, code, best[0]),
                     select(isBetter, error, best[1])};
      })[0];
}
