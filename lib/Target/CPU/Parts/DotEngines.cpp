//===- DotEngines.cpp - Multiplying and summing ---------------------------===//

#include "Parts.h"
#include "fpq/Builder/Codec.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

Expr cpu::emitIntrinsic(StringRef name, Type resultType,
                        ArrayRef<Expr> operands) {
  ImplicitLocOpBuilder &builder = operands.front().getBuilder();
  auto call = LLVM::CallIntrinsicOp::create(
      builder, resultType, builder.getStringAttr(name),
      llvm::to_vector_of<Value>(operands));
  return {builder, call.getResult(0)};
}

void DotEngine::accumulateTile(MutableArrayRef<Expr> sums,
                               ArrayRef<Exprs> operands,
                               ArrayRef<Pointer> rows) const {
  Type i32 = sums.front().getBuilder().getI32Type();
  for (auto [operand, weights] : llvm::enumerate(operands))
    for (auto [i, sum] : llvm::enumerate(sums))
      sum = accumulate(
          sum, weights[i % weights.size()],
          (rows[i / weights.size()] + operand * kOperandBytes).load(i32));
}

namespace {
class FloatEngine : public DotEngine {
public:
  FloatEngine() : DotEngine(32) {}

  Expr convertActivations(Expr values) const override { return values; }
  Expr accumulate(Expr sums, Expr weights, Expr activation) const override {
    return multiplyAdd(weights.asF32(), activation.asF32(), sums);
  }
};

/// Sums pairs of bf16 products in f32. The instruction flushes subnormals, so a
/// step that might meet one starts from NaN. That sends its row to the f64
/// path.
class BF16Engine : public DotEngine {
public:
  explicit BF16Engine(const InstructionSet &isa) : DotEngine(16), isa(isa) {}

  Expr convertActivations(Expr values) const override {
    return (values.asInt(32) >> 16).toInt(16);
  }

  Expr getInitialSum(Expr values, Expr scale) const override {
    // Weights have no bit below 2^-17, nor bf16 one below 2^-7 of its top. A
    // scaled element is below 2^16, and its sums have no bit below 2^-34.
    Expr magnitudes = emitMagnitudeBits(values);
    Expr isTiny =
        scale ? emitMagnitudeBits(values * scale) < f32::toBits(0x1p-76F)
              : magnitudes < f32::toBits(0x1p-102F);
    Expr anyTiny = 0 < select(isTiny, magnitudes, 0).getMaxLane();
    return select(anyTiny, f32::kQuietNan, magnitudes.getLane(0).like(0));
  }

  Expr beginSums(Expr total, Expr initialSum) const override {
    return total.getBitWidth() == 64 ? total.like(0)
                                     : initialSum.asF32().splat(isa.lanes);
  }

  Expr accumulate(Expr sums, Expr weights, Expr activation) const override {
    Type bf16 = sums.getBuilder().getBF16Type();
    if (sums.getBitWidth() == 32)
      return emitIntrinsic(isa.dotBF16, sums.getType(),
                           {sums, weights.bitcast(bf16),
                            activation.splat(isa.lanes).bitcast(bf16)});
    auto widen = [&](Expr bits) {
      return bits.asF32().to(sums.getElementType());
    };
    sums = multiplyAdd(widen(weights << 16), widen(activation << 16), sums);
    return multiplyAdd(widen(weights >> 16 << 16),
                       widen(activation >> 16 << 16), sums);
  }

private:
  const InstructionSet &isa;
};
} // namespace

std::unique_ptr<DotEngine> cpu::makeFloatEngine() {
  return std::make_unique<FloatEngine>();
}

/// Returns whether bf16 holds every value, in the range that BF16Engine needs.
static bool fitsBF16Engine(const Element &element) {
  return element.getBitWidth() <= 8 &&
         llvm::all_of(element.getValueTable(), [](float value) {
           float units = value * 0x1p17F;
           return !std::isfinite(value) ||
                  ((f32::toBits(value) & 0xFFFF) == 0 &&
                   units == std::trunc(units) && std::abs(value) < 0x1p16F);
         });
}

std::unique_ptr<DotEngine> cpu::makeBF16Engine(const InstructionSet &isa,
                                               const Element &weights,
                                               const Element &activations) {
  if (isa.dotBF16.empty() || !fitsBF16Engine(weights) ||
      !(fitsBF16Engine(activations) || activations.getName() == "bf16"))
    return nullptr;
  return std::make_unique<BF16Engine>(isa);
}
