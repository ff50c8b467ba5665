//===- ScaleAppliers.cpp - Where scales go in -----------------------------===//

#include "Parts.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

namespace {
class WeightScaler : public ScaleApplier {
public:
  bool scalesSums() const override { return false; }

  Expr scaleWeights(Expr weights, Expr scales) const override {
    return weights * scales;
  }

  Expr beginStep(Expr total, const ActivationRecord &) const override {
    return total;
  }

  Expr endStep(Expr, Expr sums, const ActivationRecord &, Expr) const override {
    return sums;
  }
};

class SumScaler : public ScaleApplier {
public:
  bool scalesSums() const override { return true; }

  Expr scaleWeights(Expr weights, Expr) const override { return weights; }

  Expr beginStep(Expr total, const ActivationRecord &record) const override {
    Type i32 = total.getBuilder().getI32Type();
    return record.getInitialSum().load(i32).splat(total.getLanes());
  }

  // The scales are not multiplied together first: their product may underflow,
  // which an integer times a scale cannot, and which would go unnoticed.
  Expr endStep(Expr total, Expr sums, const ActivationRecord &record,
               Expr scales) const override {
    Type type = total.getElementType();
    Expr rowScale = record.getScale().load(total.getBuilder().getF32Type());
    return multiplyAdd(sums.toSigned(type) * rowScale.to(type), scales.to(type),
                       total);
  }
};
} // namespace

std::unique_ptr<ScaleApplier> cpu::makeWeightScaler() {
  return std::make_unique<WeightScaler>();
}

std::unique_ptr<ScaleApplier> cpu::makeSumScaler() {
  return std::make_unique<SumScaler>();
}
