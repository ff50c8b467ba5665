//===- FittedScales.cpp - Scales by least squares, as linalg --------------===//

#include "Lowerings.h"
#include "fpq/Builder/Codec.h"
#include "fpq/Format/ScaleFit.h"

using namespace mlir;
using namespace mlir::fpq;

namespace {
/// The block of `blocks` at `indices`, for `ScaleFit` in a linalg body.
struct BlockInTensor {
  using Real = Expr;

  Expr getConstant(float number) const {
    ImplicitLocOpBuilder &builder = indices.back().getBuilder();
    return Expr::getConstant(builder, builder.getF32Type(), number);
  }
  static Expr select(Expr condition, Expr a, Expr b) {
    return fpq::select(condition, a, b);
  }
  static Expr round(const Element &element, Expr x) {
    return emitDecode(element, emitEncode(element, x));
  }

  template <typename State, typename Body>
  State fold(State state, Body body) const {
    return iterate(length, state, [&](State state, Expr index) {
      Exprs place = indices;
      place.push_back(index);
      return body(state, emitExtract(blocks, place).toF32());
    });
  }
  template <typename State, typename Body>
  State repeat(int count, State state, Body body) const {
    return iterate(count, state, [&](State state, Expr index) {
      return body(state, index.toInt(32).toF32());
    });
  }

  template <typename State, typename Body>
  State iterate(int64_t count, State state, Body body) const {
    auto toState = [](ArrayRef<Expr> values) {
      State result;
      std::copy_n(values.begin(), result.size(), result.begin());
      return result;
    };
    return toState(emitLoop(0, indices.back().like(count), 1, state,
                            [&](Expr index, const Exprs &values) {
                              return llvm::to_vector(
                                  body(toState(values), index));
                            }));
  }

  Value blocks;
  int64_t length;
  Exprs indices;
};
} // namespace

/// An op has one result, so a scale and its offset travel in one i64.
static Expr joinPair(std::array<Expr, 2> pair) {
  return pair[0].asInt(32).toInt(64) | (pair[1].asInt(32).toInt(64) << 32);
}

static std::array<Expr, 2> splitPair(Expr pair) {
  return {pair.toInt(32).asF32(), (pair >> 32).toInt(32).asF32()};
}

/// Returns a scale or an offset in a wide float, which saturates.
static Expr roundFactor(const Element &type, Expr value) {
  Expr code = emitEncode(type, min(max(value, -type.getMax()), type.getMax()));
  return select(isNan(value), type.getNanCode(), code)
      .toInt(type.getBitWidth())
      .bitcast(getTypeOf(type, value.getBuilder().getContext()));
}

void fpq::fitScales(ImplicitLocOpBuilder &builder, const Scheme &scheme,
                    Value blocks, Parts<Value> &parts) {
  SmallVector<OpFoldResult> sizes =
      getLogicalSizes(builder, builder.getLoc(), blocks);
  sizes.pop_back();
  int64_t length = scheme.getRowBlockSize();
  Type i64 = builder.getI64Type();
  Value fitted = emitGenerate(builder, sizes, i64, [&](const Exprs &indices) {
    return joinPair(
        ScaleFit(scheme, BlockInTensor{blocks, length, indices}).fit());
  });

  // Whatever comes in twos is for the scales, and then for the offsets.
  auto kinds = llvm::seq<size_t>(scheme.hasOffsets() ? 2 : 1);
  std::array codes = {&parts.scales, &parts.offsets};
  std::array factors = {&parts.superScales, &parts.superOffsets};
  const Element &type = *scheme.getScale();
  const Element &outer = scheme.getLevels().back().type;
  Type outerType = getTypeOf(outer, builder.getContext());
  if (!scheme.getSuperBlockSize()) {
    for (size_t which : kinds)
      *codes[which] =
          emitMap(builder, sizes, outerType, atSameIndex(fitted),
                  [&](ArrayRef<Expr> x) {
                    return roundFactor(type, splitPair(x[0])[which]);
                  });
    return;
  }

  int64_t run = scheme.getSuperBlockSize() / length;
  Expr count = Expr::getIndex(builder, sizes.back());
  SmallVector<OpFoldResult> superSizes = sizes;
  superSizes.back() = toSize(ceilDiv(count, run));
  for (size_t which : kinds)
    *factors[which] =
        emitGenerate(builder, superSizes, outerType, [&](Exprs indices) {
          Expr first = indices.back() * run;
          auto raise = [&](Expr block, const Exprs &peak) {
            indices.back() = block;
            return Exprs{max(peak[0], emitMagnitudeBits(splitPair(emitExtract(
                                          fitted, indices))[which]))};
          };
          Expr peak = emitLoop(first, min(first + run, count), 1,
                               first.toInt(32).like(0), raise)[0];
          return roundFactor(outer,
                             (peak.asF32() / type.getMax() + kSuperScaleBias) *
                                 (which == 0 ? 1 : -1));
        });

  Value integers = emitGenerate(builder, sizes, i64, [&](const Exprs &indices) {
    BlockInTensor block{blocks, length, indices};
    Exprs superBlock = indices;
    superBlock.back() = indices.back() / run;
    std::array<Expr, 2> multipliers;
    multipliers.fill(block.getConstant(0));
    for (size_t which : kinds)
      multipliers[which] = emitExtract(*factors[which], superBlock).toF32();
    return joinPair(ScaleFit(scheme, block)
                        .chooseIntegers(splitPair(emitExtract(fitted, indices)),
                                        multipliers));
  });
  for (size_t which : kinds)
    *codes[which] =
        emitMap(builder, sizes, builder.getI8Type(), atSameIndex(integers),
                [&](ArrayRef<Expr> x) {
                  return emitEncode(type, splitPair(x[0])[which]).toInt(8);
                });
}
