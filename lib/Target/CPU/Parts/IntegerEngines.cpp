//===- IntegerEngines.cpp - Multiplying bytes and words -------------------===//
//
// x86 multiplies unsigned bytes by signed ones. The weights are the unsigned
// side, since their decoder adds an offset for free. What the offset adds to a
// sum depends only on the activations, so it is worked out as they are laid
// out, and each step's sums start from its negative.
//
//===----------------------------------------------------------------------===//

#include "Parts.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

/// Returns two i16: the sum of the first two of every four `bytes`, and that of
/// the other two.
static Expr sumBytePairs(Expr bytes) {
  Expr pairs = bytes.asInt(16);
  Expr sums = (pairs << 8).shiftRightSigned(8) + pairs.shiftRightSigned(8);
  for (int64_t half = sums.getLanes() / 2; half >= 2; half /= 2)
    sums = sums.slice(0, half) + sums.slice(half, half);
  return sums;
}

/// Adds the products of pairs of bytes to the two i16 in each lane of `sums`.
static Expr addBytePairs(const InstructionSet &isa, Expr sums, Expr weights,
                         Expr activation) {
  Expr words = sums.asInt(16);
  Expr products =
      emitIntrinsic(isa.multiplyBytePairs, words.getType(),
                    {weights.asInt(8), activation.splat(isa.lanes).asInt(8)});
  return (words + products).asInt(32);
}

/// Returns the sum of the two i16 in each lane.
static Expr addWordPairs(const InstructionSet &isa, Expr sums) {
  Expr words = sums.asInt(16);
  return emitIntrinsic(isa.multiplyWordPairs, sums.getType(),
                       {words, words.like(1)});
}

namespace {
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

/// Without that instruction: sums runs of products in two i16 to a lane, and
/// widens each run before it could overflow.
class WideningByteEngine : public ByteDotEngine {
public:
  WideningByteEngine(const InstructionSet &isa, int offset,
                     float activationUnit, int64_t run)
      : ByteDotEngine(isa, offset, activationUnit), run(run) {}

  Expr accumulate(Expr sums, Expr weights, Expr activation) const override {
    return addBytePairs(isa, sums, weights, activation);
  }
  int64_t getOperandsPerRun() const override { return run; }
  Expr widen(Expr sums) const override { return addWordPairs(isa, sums); }

private:
  int64_t run;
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

  // The exchange is its own inverse.
  void beginTile(MutableArrayRef<Expr> sums, size_t vectors) const override {
    finishTile(sums, vectors);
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
    return addBytePairs(isa, sums, weights, activation);
  }
  Expr getInitialSum(Expr values, Expr) const override {
    return (sumBytePairs(convertActivations(values)) * -offset)
        .asInt(32)
        .getLane(0);
  }
  void finishTile(MutableArrayRef<Expr> sums, size_t) const override {
    for (Expr &sum : sums)
      sum = addWordPairs(isa, sum);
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

std::unique_ptr<DotEngine> cpu::makeByteEngine(const InstructionSet &isa,
                                               const SmallIntegers &weights,
                                               const SmallIntegers &activations,
                                               int64_t step) {
  int offset = weights.getOffset(isa);
  if (!isa.multiplyByteMatrices.empty())
    return std::make_unique<ByteMatrixEngine>(isa, offset, activations.unit);
  if (!isa.dotBytes.empty())
    return std::make_unique<ByteDotEngine>(isa, offset, activations.unit);
  if (isa.multiplyBytePairs.empty())
    return nullptr;
  // Whether an i16 holds any products with weights that sum to `total`.
  auto fits = [&](int64_t total) {
    return llvm::all_of(activations.values, [&](int value) {
      return llvm::isInt<16>(total * value);
    });
  };
  auto fitsRun = [&](int64_t operands) {
    return fits(2 * operands * (*llvm::max_element(weights.values) + offset));
  };
  // A pair of products saturates, where a longer run wraps.
  if (!fitsRun(1))
    return nullptr;
  auto fitsStep = [&](int weight) { return fits(step / 2 * weight); };
  if (llvm::all_of(weights.values, fitsStep))
    return std::make_unique<BytePairEngine>(isa, offset, activations.unit);
  // A run is unrolled.
  int64_t run = std::min<int64_t>(step / kOperandBytes, 8);
  while (!fitsRun(run))
    run /= 2;
  return std::make_unique<WideningByteEngine>(isa, offset, activations.unit,
                                              run);
}

std::unique_ptr<DotEngine>
cpu::makeWordEngine(const InstructionSet &isa,
                    const SmallIntegers &activations) {
  if (isa.multiplyWordPairs.empty())
    return nullptr;
  return std::make_unique<WordPairEngine>(isa, activations.unit);
}
