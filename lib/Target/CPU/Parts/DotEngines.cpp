//===- DotEngines.cpp - Multiplying and summing ---------------------------===//
//
// x86 multiplies unsigned bytes by signed ones. The weights are the unsigned
// side, since their decoder adds an offset for free. What the offset adds to a
// sum depends only on the activations, so it is worked out as they are laid
// out, and each step's sums start from its negative.
//
//===----------------------------------------------------------------------===//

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

class ByteEngine : public DotEngine {
public:
  ByteEngine(const InstructionSet &isa, int offset, float activationUnit)
      : DotEngine(8), isa(isa), offset(offset), activationUnit(activationUnit) {
  }

  Expr convertActivations(Expr values) const override {
    return (values * (1 / activationUnit))
        .toSigned(values.getBuilder().getI8Type());
  }
  Expr beginSums(Expr, Expr initialSum) const override {
    return (offset == 0 ? initialSum.like(0) : initialSum).splat(isa.lanes);
  }

protected:
  const InstructionSet &isa;
  int offset;
  float activationUnit;
};

/// One instruction for four products: VNNI, and Arm's dot product.
class ByteDotEngine : public ByteEngine {
public:
  using ByteEngine::ByteEngine;

  Expr accumulate(Expr sums, Expr weights, Expr activation) const override {
    return emitIntrinsic(
        isa.dotBytes, sums.getType(),
        {sums, weights.asInt(8), activation.splat(isa.lanes).asInt(8)});
  }
  Expr getInitialSum(Expr values, Expr) const override {
    Type i32 = values.getBuilder().getI32Type();
    Expr sums = sumBytePairs(convertActivations(values)).toSigned(i32);
    return (sums.getLane(0) + sums.getLane(1)) * -offset;
  }
};

/// The same in three instructions, of which the first saturates at 16 bits.
class WideningByteEngine : public ByteDotEngine {
public:
  using ByteDotEngine::ByteDotEngine;

  Expr accumulate(Expr sums, Expr weights, Expr activation) const override {
    Expr pairs =
        emitIntrinsic(isa.multiplyBytePairs, sums.asInt(16).getType(),
                      {weights.asInt(8), activation.splat(isa.lanes).asInt(8)});
    return sums + emitIntrinsic(isa.multiplyWordPairs, sums.getType(),
                                {pairs, pairs.like(1)});
  }
};

/// Multiplies two rows by two columns at once, over eight bytes: Arm's i8mm.
/// Until a step ends, the vector of a pair's first row holds the left 2x2 of
/// their sums, and that of the second the right. An odd row takes dot products.
class ByteMatrixEngine : public ByteDotEngine {
public:
  using ByteDotEngine::ByteDotEngine;

  size_t getOperandsAtOnce() const override { return 2; }

  void accumulateTile(MutableArrayRef<Expr> sums, ArrayRef<Exprs> operands,
                      ArrayRef<Pointer> rows) const override {
    size_t vectors = operands.front().size();
    Type i32 = sums.front().getBuilder().getI32Type();
    for (; rows.size() >= 2;
         rows = rows.drop_front(2), sums = sums.drop_front(2 * vectors)) {
      Expr pair =
          shuffleTwo(rows[0].load(i32, 2), rows[1].load(i32, 2), {0, 1, 2, 3})
              .asInt(8);
      for (auto [i, sum] : llvm::enumerate(sums.take_front(2 * vectors))) {
        int64_t first = i < vectors ? 0 : 2;
        Expr columns =
            shuffleTwo(operands[0][i % vectors], operands[1][i % vectors],
                       {first, first + 4, first + 1, first + 5});
        sum = emitIntrinsic(isa.multiplyByteMatrices, sum.getType(),
                            {sum, pair, columns.asInt(8)});
      }
    }
    if (!rows.empty())
      DotEngine::accumulateTile(sums, operands, rows);
  }

  void finishTile(MutableArrayRef<Expr> sums, size_t vectors) const override {
    for (; sums.size() >= 2 * vectors; sums = sums.drop_front(2 * vectors))
      for (auto [left, right] :
           llvm::zip(sums.take_front(vectors), sums.drop_front(vectors)))
        std::tie(left, right) =
            std::pair(shuffleTwo(left, right, {0, 1, 4, 5}),
                      shuffleTwo(left, right, {2, 3, 6, 7}));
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
  Expr getInitialSum(Expr values, Expr) const override {
    return (sumBytePairs(convertActivations(values)) * -offset)
        .asInt(32)
        .getLane(0);
  }
  void finishTile(MutableArrayRef<Expr> sums, size_t) const override {
    for (Expr &sum : sums) {
      Expr words = sum.asInt(16);
      sum = emitIntrinsic(isa.multiplyWordPairs, sum.getType(),
                          {words, words.like(1)});
    }
  }
};

/// Multiplies pairs of i16, where pairs of byte products would saturate.
class WordPairEngine : public DotEngine {
public:
  WordPairEngine(const InstructionSet &isa, float activationUnit)
      : DotEngine(16), isa(isa), activationUnit(activationUnit) {}

  Expr convertActivations(Expr values) const override {
    return (values * (1 / activationUnit))
        .toSigned(values.getBuilder().getI16Type());
  }
  Expr getInitialSum(Expr values, Expr) const override {
    return values.asInt(32).getLane(0).like(0);
  }
  Expr beginSums(Expr, Expr initialSum) const override {
    return initialSum.like(0).splat(isa.lanes);
  }
  Expr accumulate(Expr sums, Expr weights, Expr activation) const override {
    return sums + emitIntrinsic(isa.multiplyWordPairs, sums.getType(),
                                {weights.asInt(16),
                                 activation.splat(isa.lanes).asInt(16)});
  }

private:
  const InstructionSet &isa;
  float activationUnit;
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

std::unique_ptr<DotEngine> cpu::makeByteEngine(const InstructionSet &isa,
                                               const SmallIntegers &weights,
                                               const SmallIntegers &activations,
                                               int64_t step) {
  int offset = weights.getOffset(isa);
  if (!isa.multiplyByteMatrices.empty())
    return std::make_unique<ByteMatrixEngine>(isa, offset, activations.unit);
  if (!isa.dotBytes.empty())
    return std::make_unique<ByteDotEngine>(isa, offset, activations.unit);
  // A pair of products saturates, and half a step's must fit without the
  // offset.
  int64_t pair = int64_t{2} * (weights.getMaxMagnitude() + offset);
  int64_t halfStep = step / 2 * weights.getMaxMagnitude();
  if (!isa.multiplyBytePairs.empty() &&
      llvm::isInt<16>(std::max(pair, halfStep) * activations.getMaxMagnitude()))
    return std::make_unique<BytePairEngine>(isa, offset, activations.unit);
  return nullptr;
}

std::unique_ptr<DotEngine>
cpu::makeWideningByteEngine(const InstructionSet &isa,
                            const SmallIntegers &weights,
                            const SmallIntegers &activations) {
  int offset = weights.getOffset(isa);
  int64_t pair = int64_t{2} * (*llvm::max_element(weights.values) + offset);
  if (isa.multiplyBytePairs.empty() ||
      !llvm::all_of(activations.values,
                    [&](int value) { return llvm::isInt<16>(pair * value); }))
    return nullptr;
  return std::make_unique<WideningByteEngine>(isa, offset, activations.unit);
}

std::unique_ptr<DotEngine>
cpu::makeWordEngine(const InstructionSet &isa,
                    const SmallIntegers &activations) {
  if (isa.multiplyWordPairs.empty())
    return nullptr;
  return std::make_unique<WordPairEngine>(isa, activations.unit);
}
