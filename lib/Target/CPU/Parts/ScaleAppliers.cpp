//===- ScaleAppliers.cpp - Where the scales go in -------------------------===//

#include "Parts.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

namespace {
class WeightScaler : public ScaleApplier {
public:
  explicit WeightScaler(const Scheme &weights)
      : hasOffsets(weights.hasOffsets()) {}

  bool scalesSums() const override { return false; }
  Expr scaleWeights(Expr weights, const BlockScales &block) const override {
    if (hasOffsets)
      return multiplyAdd(weights, block.scales, block.shifts);
    return (block.shifts ? weights - block.shifts : weights) * block.scales;
  }
  Expr beginStep(Expr total, const ActivationRecord &, const BlockScales &,
                 const DotEngine &) const override {
    return total;
  }
  Expr endStep(Expr, Expr sums, const ActivationRecord &,
               const BlockScales &) const override {
    return sums;
  }

private:
  bool hasOffsets;
};

class SumScaler : public ScaleApplier {
public:
  SumScaler(const Scheme &weights, bool rowsHaveScales)
      : hasShifts(weights.hasShifts()), hasOffsets(weights.hasOffsets()),
        rowsHaveScales(rowsHaveScales) {}

  bool scalesSums() const override { return true; }
  bool shiftsSums() const override { return hasShifts; }
  Expr scaleWeights(Expr weights, const BlockScales &) const override {
    return weights;
  }
  Expr beginStep(Expr total, const ActivationRecord &record,
                 const BlockScales &, const DotEngine &engine) const override {
    return engine.beginSums(
        total, record.getInitialSum().load(total.getBuilder().getI32Type()));
  }
  Expr endStep(Expr total, Expr sums, const ActivationRecord &record,
               const BlockScales &block) const override {
    Type type = total.getElementType();
    auto load = [&](Pointer field) {
      return field.load(total.getBuilder().getF32Type())
          .splat(total.getLanes())
          .to(type);
    };
    if (sums.getElementType().isInteger())
      sums = sums.toSigned(type);
    Expr scales = block.scales.to(type);
    if (hasOffsets) {
      sums = addProducts(sums, scales, load(record.getSum()),
                         block.shifts.to(type));
      return rowsHaveScales ? multiplyAdd(sums, load(record.getScale()), total)
                            : total + sums;
    }
    // These are integers below 2^24, so this is exact.
    if (block.shifts)
      sums = multiplyAdd(negate(block.shifts.to(type)), load(record.getSum()),
                         sums);
    // The scales are not multiplied together first: their product may
    // underflow, which an integer times a scale cannot, and which would go
    // unnoticed.
    if (rowsHaveScales)
      sums = sums * load(record.getScale());
    return multiplyAdd(sums, scales, total);
  }

private:
  static Expr negate(Expr x) { return x.make<arith::NegFOp>(Value(x)); }

  /// Returns `a * b + c * d`. The terms cancel where the weights are near zero,
  /// so the rounding error of the second is put back, as Kahan does.
  static Expr addProducts(Expr a, Expr b, Expr c, Expr d) {
    Expr rounded = c * d;
    return multiplyAdd(a, b, rounded) + multiplyAdd(c, d, negate(rounded));
  }

  bool hasShifts, hasOffsets, rowsHaveScales;
};

/// Applies the weights' scales with additions, which do not compete with the
/// dot products for the multipliers. The last place of the float `1.5 * 2^23 *
/// scale` is worth `scale`. So if a sum starts from the bits of that float, it
/// ends as the bits of that float plus `sum * scale`, exactly.
///
/// A scale above 2^104 makes that float infinite and the total not finite,
/// which sends the row to the f64 path.
class PowerOfTwoScaler : public SumScaler {
public:
  explicit PowerOfTwoScaler(const Scheme &weights)
      : SumScaler(weights, /*rowsHaveScales=*/true) {}

  bool shiftsSums() const override { return true; }
  BlockScales prepare(const BlockScales &block) const override {
    return {block.scales, block.scales * 0x1.8p23F};
  }
  Expr beginStep(Expr total, const ActivationRecord &record,
                 const BlockScales &block,
                 const DotEngine &engine) const override {
    Expr sums = SumScaler::beginStep(total, record, block, engine);
    return isF64(total) ? sums : sums + block.shifts.asInt(32);
  }
  Expr endStep(Expr total, Expr sums, const ActivationRecord &record,
               const BlockScales &block) const override {
    if (isF64(total))
      return SumScaler::endStep(total, sums, record, {block.scales});
    return multiplyAdd(sums.asF32() - block.shifts,
                       record.getScale().load(total.getElementType()), total);
  }

private:
  static bool isF64(Expr total) { return total.getBitWidth() == 64; }
};
} // namespace

std::unique_ptr<ScaleApplier> cpu::makeWeightScaler(const Scheme &weights) {
  return std::make_unique<WeightScaler>(weights);
}

std::unique_ptr<ScaleApplier> cpu::makeSumScaler(const Scheme &weights,
                                                 bool rowsHaveScales) {
  return std::make_unique<SumScaler>(weights, rowsHaveScales);
}

std::unique_ptr<ScaleApplier> cpu::makePowerOfTwoScaler(const Scheme &weights) {
  return std::make_unique<PowerOfTwoScaler>(weights);
}
