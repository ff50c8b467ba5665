//===- DotEngines.cpp - Multiply and add ----------------------------------===//
//
// x86 multiplies unsigned bytes by signed ones. The weights are the unsigned
// side, since their decoder adds an offset for free. What the offset adds to a
// sum depends only on the activations, so it is worked out as they are laid
// out, and each step's sums start from its negative.
//
//===----------------------------------------------------------------------===//

#include "Parts.h"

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

/// Returns two i16: the sum of the first two of every four `bytes`, and that of
/// the other two.
static Expr sumBytePairs(Expr bytes) {
  Expr pairs = bytes.asInt(16);
  Expr sums = (pairs << 8).shiftRightSigned(8) + pairs.shiftRightSigned(8);
  for (int64_t half = sums.getLanes() / 2; half >= 2; half /= 2)
    sums = sums.slice(0, half) + sums.slice(half, half);
  return sums;
}

namespace {
class FloatEngine : public DotEngine {
public:
  Type getActivationType(Builder &builder) const override {
    return builder.getF32Type();
  }

  Expr accumulate(Expr sums, Expr weights, Expr activation) const override {
    return multiplyAdd(weights.asF32(), activation.asF32(), sums);
  }
};

class ByteEngine : public DotEngine {
public:
  ByteEngine(const InstructionSet &isa, int offset)
      : isa(isa), offset(offset) {}

  Type getActivationType(Builder &builder) const override {
    return builder.getI8Type();
  }

protected:
  const InstructionSet &isa;
  int offset;
};

/// One instruction for four products: VNNI.
class ByteDotEngine : public ByteEngine {
public:
  using ByteEngine::ByteEngine;

  Expr accumulate(Expr sums, Expr weights, Expr activation) const override {
    return emitIntrinsic(
        isa.dotBytes, sums.getType(),
        {sums, weights.asInt(8), activation.splat(isa.lanes).asInt(8)});
  }

  Expr getInitialSum(Expr activations) const override {
    Type i32 = activations.getBuilder().getI32Type();
    Expr sums = sumBytePairs(activations).toSigned(i32);
    return (sums.getLane(0) + sums.getLane(1)) * -offset;
  }
};

/// Keeps two i16 sums in each lane, and widens them once a step. They may wrap
/// on the way, but what they end on fits.
class BytePairEngine : public ByteEngine {
public:
  using ByteEngine::ByteEngine;

  Expr accumulate(Expr sums, Expr weights, Expr activation) const override {
    Expr words = sums.asInt(16);
    Expr products =
        emitIntrinsic(isa.multiplyBytePairs, words.getType(),
                      {weights.asInt(8), activation.splat(isa.lanes).asInt(8)});
    return (words + products).asInt(32);
  }

  Expr getInitialSum(Expr activations) const override {
    return (sumBytePairs(activations) * -offset).asInt(32).getLane(0);
  }

  Expr finish(Expr sums) const override {
    Expr words = sums.asInt(16);
    return emitIntrinsic(isa.multiplyWordPairs, sums.getType(),
                         {words, words.like(1)});
  }
};
} // namespace

std::unique_ptr<DotEngine> cpu::makeFloatEngine() {
  return std::make_unique<FloatEngine>();
}

std::unique_ptr<DotEngine> cpu::makeByteEngine(const InstructionSet &isa,
                                               const SmallIntegers &weights,
                                               const SmallIntegers &activations,
                                               int64_t step) {
  int offset = weights.getOffset();
  if (!isa.dotBytes.empty())
    return std::make_unique<ByteDotEngine>(isa, offset);

  // A pair of products saturates, and half a step's must fit without the
  // offset.
  int64_t pair = int64_t{2} * (weights.getMaxMagnitude() + offset);
  int64_t halfStep = step / 2 * weights.getMaxMagnitude();
  if (!isa.multiplyBytePairs.empty() &&
      llvm::isInt<16>(std::max(pair, halfStep) * activations.getMaxMagnitude()))
    return std::make_unique<BytePairEngine>(isa, offset);
  return nullptr;
}
