//===- ScaleAppliers.cpp - Where the scales go in -------------------------===//

#include "Parts.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

namespace {
class WeightScaler : public ScaleApplier {
public:
  bool scalesSums() const override { return false; }
  Expr scaleWeights(Expr weights, const BlockScales &block) const override {
    return (block.zeroPoints ? weights - block.zeroPoints : weights) *
           block.scales;
  }
  Expr beginStep(Expr total, const ActivationRecord &,
                 const DotEngine &) const override {
    return total;
  }
  Expr endStep(Expr, Expr sums, const ActivationRecord &, Expr) const override {
    return sums;
  }
};

class SumScaler : public ScaleApplier {
public:
  explicit SumScaler(bool rowsHaveScales) : rowsHaveScales(rowsHaveScales) {}

  bool scalesSums() const override { return true; }
  Expr scaleWeights(Expr weights, const BlockScales &) const override {
    return weights;
  }
  Expr beginStep(Expr total, const ActivationRecord &record,
                 const DotEngine &engine) const override {
    return engine.beginSums(
        total, record.getInitialSum().load(total.getBuilder().getI32Type()));
  }
  // The scales are not multiplied together first: their product may underflow,
  // which an integer times a scale cannot, and which would go unnoticed.
  Expr endStep(Expr total, Expr sums, const ActivationRecord &record,
               Expr scales) const override {
    Type type = total.getElementType();
    if (sums.getElementType().isInteger())
      sums = sums.toSigned(type);
    if (rowsHaveScales)
      sums = sums *
             record.getScale().load(total.getBuilder().getF32Type()).to(type);
    return multiplyAdd(sums, scales.to(type), total);
  }

private:
  bool rowsHaveScales;
};
} // namespace

std::unique_ptr<ScaleApplier> cpu::makeWeightScaler() {
  return std::make_unique<WeightScaler>();
}

std::unique_ptr<ScaleApplier> cpu::makeSumScaler(bool rowsHaveScales) {
  return std::make_unique<SumScaler>(rowsHaveScales);
}
