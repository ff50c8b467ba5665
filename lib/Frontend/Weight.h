//===- Weight.h - The weight of a contraction -------------------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_WEIGHT_H
#define FPQ_LIB_FRONTEND_WEIGHT_H

#include "Constants/View.h"
#include "Contraction.h"
#include "Prequantized.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::fpq {

/// Returns the op that `value` is a reshaped result of, or null.
DequantizeOp findDequantize(Value value);

/// A contraction, with one operand chosen as its weight.
struct WeightedContraction {
  /// Takes a constant operand as the weight, or a dequantized one, or else the
  /// right-hand one. The error says why `op` is no `fpq.matmul`.
  static llvm::Expected<WeightedContraction> match(linalg::LinalgOp op);

  /// If each row's weight comes from an `fpq.gather`, returns the quantized
  /// stack that it reads, which `replace` then takes. Otherwise returns null.
  Value selectGatheredExperts();

  /// Replaces the op with a product by `rhs`. `prepare` takes the arranged
  /// rows, and returns the left operand.
  ProductOpInterface replace(RewriterBase &rewriter, Value rhs,
                             function_ref<Value(Value)> prepare) const;

  mutable linalg::LinalgOp op;
  Contraction contraction;
  /// The weight as [batch..., N, K], if it is a constant. If each row selects
  /// its own, it is their stack, as [E, N, K].
  std::optional<ConstantView> constant;
  /// For a stack, the selection's dimensions that the rows run along.
  std::optional<SmallVector<unsigned>> selectedDims = {};
};

/// Returns whether `weight` is dequantized from codes that it must keep.
bool isPrequantized(const ConstantView &weight);

/// Readies a weight in floats for `WeightEncoder::encode`. The error says why
/// it must stay as it is.
llvm::Error loadFloats(ConstantView &weight);

/// Returns a global's name, a constant's resource key, the name in its
/// location, or nothing.
StringRef getConstantName(Operation *constant);
inline StringRef getWeightName(const ConstantView &weight) {
  return getConstantName(weight.getConstantOp());
}

/// Returns the size of `weight` in the elements that its constant holds.
int64_t getFloatBytes(const ConstantView &weight);

/// Makes one `fpq.constant` for each distinct weight.
class WeightEncoder {
public:
  /// Subtracts a low-rank branch of rank `lowRank` from each matrix, and
  /// rotates the residual in runs of up to `hadamard`.
  explicit WeightEncoder(int64_t hadamard = 1, int64_t lowRank = 0)
      : hadamard(hadamard), lowRank(lowRank) {}

  /// Reports the error of a weight with values that are not finite.
  using NonFiniteHandler = function_ref<void(ArrayRef<float>)>;

  /// Returns `weight` in `scheme`, or null after an error.
  Value encode(const ConstantView &weight, const Scheme &scheme,
               const QuantizeOptions &options = {},
               NonFiniteHandler refuse = nullptr);

  /// Returns a weight that `isPrequantized`, with its codes unchanged. The
  /// error says why it must stay as it is.
  llvm::Expected<Value> import(const ConstantView &weight);

  /// Returns the constant that `encode` made of the same elements in the same
  /// shape and with the same options, or null.
  Value lookup(const ConstantView &weight, const Scheme &scheme,
               const QuantizeOptions &options) const;

  /// Returns the size by which the input of `weight` must be rotated too.
  int64_t getHadamardSize(const ConstantView &weight) const;

  /// Adds to `product` whatever branch was taken out of its weight, applied to
  /// the float `input`.
  void addBranch(MatmulOp product, Value input) const;

  /// Returns an earlier constant with the same codes as `constant`, which it
  /// then erases. Otherwise returns `constant`.
  Value findTwin(Value constant);

private:
  /// The down and up factors' types and parts.
  using Branch = SmallVector<std::pair<QuantizedTensorType, ArrayAttr>, 2>;

  /// All that decides a weight's parts: its elements, its type and its options.
  using Key = std::tuple<Attribute, Type, ScaleRule, Rounding, uint64_t>;

  static Key getKey(const ConstantView &weight, Type type,
                    const QuantizeOptions &options);
  /// Returns a constant that dominates all that `weight` does.
  Value getConstant(const ConstantView &weight, QuantizedTensorType type,
                    ArrayAttr encoded);
  Branch prepare(const ConstantView &weight, MutableArrayRef<float> values);
  /// Returns null after an error.
  ArrayAttr createParts(const ConstantView &weight, QuantizedTensorType type,
                        const QuantizeOptions &options,
                        NonFiniteHandler refuse);

  int64_t hadamard, lowRank;
  DenseMap<Attribute, Branch> branches;
  DenseMap<Key, ArrayAttr> parts;
  DenseMap<std::pair<Attribute, Attribute>, EncodedWeight> imports;
  llvm::MapVector<std::tuple<Block *, Attribute, Type>, Value> constants;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_WEIGHT_H
