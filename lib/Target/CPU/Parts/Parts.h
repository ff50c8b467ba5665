//===- Parts.h - What a kernel is made of -----------------------*- C++ -*-===//
//
// A microkernel is an element decoder, a scale applier and a dot engine. None
// of them knows the op that it serves.
//
// Its lanes are output columns, so nothing is ever summed across a vector. An
// *operand* is what one lane gives the dot engine at once: an f32, two 16-bit
// numbers or four bytes along K. A *group* is the shortest run along K that
// fills whole words of the packed weight, and a *step* is a run of groups under
// one pair of scales.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_TARGET_CPU_PARTS_PARTS_H
#define FPQ_LIB_TARGET_CPU_PARTS_PARTS_H

#include "InstructionSet.h"
#include "fpq/Builder/Memory.h"
#include "fpq/Format/Scheme.h"

namespace mlir::fpq::cpu {

/// Less work than this is not worth handing to another thread.
constexpr int64_t kElementsPerTile = 16384;
constexpr int64_t kOperandBytes = 4;

/// An element whose values are all small multiples of one power of two.
struct SmallIntegers {
  /// Each code's value, in units. All are signed bytes, or all unsigned ones.
  SmallVector<int> values;
  float unit;

  static std::optional<SmallIntegers> get(const Element &element);
  /// Returns what is added to each value as a weight, so that all are the bytes
  /// that `isa` takes.
  int getOffset(const InstructionSet &isa) const {
    if (!isa.takesSignedWeights)
      return -*llvm::min_element(values);
    return areSignedBytes() ? 0 : INT8_MIN;
  }
  /// Returns the same values in units of the other sign.
  SmallIntegers negate() const {
    return {llvm::map_to_vector(values, std::negate()), -unit};
  }
  bool areSignedBytes() const { return llvm::all_of(values, llvm::isInt<8>); }
};

/// Turns vectors of packed words into vectors of operands.
class ElementDecoder {
public:
  ElementDecoder(int64_t wordBits, int64_t groupLength)
      : wordBits(wordBits), groupLength(groupLength) {}
  virtual ~ElementDecoder() = default;

  /// Returns operand `index` of the group that `words` hold.
  virtual Expr decode(ArrayRef<Expr> words, int64_t index) const = 0;
  /// Returns which element of a group comes out at `position`.
  virtual int64_t getSourcePosition(int64_t position) const { return position; }
  /// Returns whether a group's words hold `BitPlanes`, and no plain bit stream.
  virtual bool readsPlanes() const { return false; }
  /// Returns how many vectors it is best given at once, as one longer vector.
  virtual int64_t getVectorsAtOnce() const { return 1; }

  const int64_t wordBits;
  const int64_t groupLength;
};

/// Returns `count` values of `type` from `table`, from `first` on and around.
template <typename T>
Expr repeatTable(ImplicitLocOpBuilder &builder, Type type, ArrayRef<T> table,
                 int64_t count, int64_t first = 0) {
  return Expr::getVector<T>(
      builder, type,
      llvm::map_to_vector(llvm::seq(first, first + count),
                          [&](int64_t i) { return table[i % table.size()]; }));
}

/// Decodes the code in the low bits of each lane to f32.
Expr decodeToFloats(const Element &element, const InstructionSet &isa,
                    Expr codes);

/// Decodes any element to f32.
std::unique_ptr<ElementDecoder> makeFloatDecoder(const Element &element,
                                                 const InstructionSet &isa);
/// The same by lookups of each byte of the f32. Returns null unless that is the
/// fastest way.
std::unique_ptr<ElementDecoder> makeBytewiseDecoder(const Element &element,
                                                    const InstructionSet &isa);
/// Decodes to pairs of bf16, which must hold the element's values.
std::unique_ptr<ElementDecoder> makeBF16Decoder(const Element &element,
                                                const InstructionSet &isa);
/// Decodes to bytes that hold an element's value in units, plus the offset of
/// its `integers`. Returns null if `isa` cannot.
std::unique_ptr<ElementDecoder> makeByteDecoder(const Element &element,
                                                const SmallIntegers &integers,
                                                const InstructionSet &isa);
/// The same to pairs of i16, with no offset.
std::unique_ptr<ElementDecoder> makeWordDecoder(const Element &element,
                                                const SmallIntegers &integers,
                                                const InstructionSet &isa);

/// Multiplies operands, and sums the products in each lane.
class DotEngine {
public:
  explicit DotEngine(int elementBits) : elementBits(elementBits) {}
  virtual ~DotEngine() = default;

  /// Returns f32 activations as operands hold them.
  virtual Expr convertActivations(Expr values) const = 0;
  /// Returns the i32 that a step's sums start from, given its f32 activations
  /// and their scale, which may be null.
  virtual Expr getInitialSum(Expr values, Expr scale) const { return {}; }
  /// Returns those sums, for a step that will be added to `total`.
  virtual Expr beginSums(Expr total, Expr initialSum) const { return total; }
  /// `activation` is one operand as an i32, the same for every lane.
  virtual Expr accumulate(Expr sums, Expr weights, Expr activation) const = 0;

  /// Accumulates `getOperandsAtOnce` operands into a register tile's `sums`.
  /// `rows` point at each row's activations for them.
  virtual void accumulateTile(MutableArrayRef<Expr> sums,
                              ArrayRef<Exprs> operands,
                              ArrayRef<Pointer> rows) const;
  virtual size_t getOperandsAtOnce() const { return 1; }
  /// An engine with narrow accumulators sums only this many operands in them,
  /// from zero, and then adds what `widen` makes of them to the step's sums.
  /// For any other it is 0.
  virtual int64_t getOperandsPerRun() const { return 0; }
  virtual Expr widen(Expr sums) const { return sums; }
  /// These take a step's sums from one to a lane, with `vectors` for each row,
  /// to how the engine keeps them, and back.
  virtual void beginTile(MutableArrayRef<Expr> sums, size_t vectors) const {}
  virtual void finishTile(MutableArrayRef<Expr> sums, size_t vectors) const {}

  const int elementBits;
};

std::unique_ptr<DotEngine> makeFloatEngine();
/// Returns null if `isa` has no bf16 products, or they would not be exact.
std::unique_ptr<DotEngine> makeBF16Engine(const InstructionSet &isa,
                                          const Element &weights,
                                          const Element &activations);
/// Returns null if `isa` cannot multiply such bytes exactly.
std::unique_ptr<DotEngine> makeByteEngine(const InstructionSet &isa,
                                          const SmallIntegers &weights,
                                          const SmallIntegers &activations,
                                          int64_t step);

/// Returns null if `isa` has no products of i16.
std::unique_ptr<DotEngine> makeWordEngine(const InstructionSet &isa,
                                          const SmallIntegers &activations);

/// One row's activations for one step, as the kernel reads them: the values,
/// then where sums are scaled, their f32 scale and their initial sum. Zero
/// points and offsets also need the f32 sum of the values.
struct ActivationRecord {
  Pointer start;
  int64_t valueBytes;

  static constexpr int64_t kTrailerBytes = 8, kSumBytes = 4;
  Pointer getScale() const { return start + valueBytes; }
  Pointer getInitialSum() const { return start + valueBytes + 4; }
  Pointer getSum() const { return start + valueBytes + kTrailerBytes; }
};

/// What a step's weights in one vector of columns are decoded with, as f32.
struct BlockScales {
  Expr scales;
  /// The zero points or the offsets, or what `ScaleApplier::prepare` derives
  /// from the scales. Null if there is no such thing.
  Expr shifts = {};
};

/// Decides where the scales are multiplied in. A *total* is the running sum of
/// one vector of outputs.
class ScaleApplier {
public:
  virtual ~ScaleApplier() = default;

  /// Returns whether `endStep` needs the scales, which `scaleWeights` otherwise
  /// has applied.
  virtual bool scalesSums() const = 0;
  /// Returns whether `endStep` needs the shifts too.
  virtual bool shiftsSums() const { return false; }
  /// Does the work on a block's scales that all rows share.
  virtual BlockScales prepare(const BlockScales &block) const { return block; }
  virtual Expr scaleWeights(Expr weights, const BlockScales &block) const = 0;
  /// Returns what a step's sums start from.
  virtual Expr beginStep(Expr total, const ActivationRecord &record,
                         const BlockScales &block,
                         const DotEngine &engine) const = 0;
  /// Returns the new total, of the old one's type.
  virtual Expr endStep(Expr total, Expr sums, const ActivationRecord &record,
                       const BlockScales &block) const = 0;
};

/// Scales each weight, which gives exactly its decoded value.
std::unique_ptr<ScaleApplier> makeWeightScaler(const Scheme &weights);
/// Scales each step's sums. With extreme scales an f32 total may
/// overflow where the true one does not; an f64 total never does.
std::unique_ptr<ScaleApplier> makeSumScaler(const Scheme &weights,
                                            bool rowsHaveScales);
/// The same with half the multiplications, for weights whose scales are powers
/// of two, rows with scales, and i32 sums of magnitude below 2^22.
std::unique_ptr<ScaleApplier> makePowerOfTwoScaler(const Scheme &weights);

/// Calls an LLVM intrinsic of the instruction set.
Expr emitIntrinsic(StringRef name, Type resultType, ArrayRef<Expr> operands);

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_PARTS_PARTS_H
