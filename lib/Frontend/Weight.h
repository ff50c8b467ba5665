//===- Weight.h - The weight of a contraction -------------------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_WEIGHT_H
#define FPQ_LIB_FRONTEND_WEIGHT_H

#include "ConstantView.h"
#include "Contraction.h"
#include "fpq/Dialect/FPQ.h"

namespace mlir::fpq {

/// Returns the op that `value` is a reshaped result of, or null.
DequantizeOp findDequantize(Value value);

/// A contraction, with one operand chosen as its weight.
struct WeightedContraction {
  Contraction contraction;
  /// The weight as [batch..., N, K], if it is a constant.
  std::optional<ConstantView> constant;

  /// Takes a constant operand as the weight, or a dequantized one, or else the
  /// right-hand one. The error says why `op` is no `fpq.matmul`.
  static llvm::Expected<WeightedContraction> match(linalg::LinalgOp op);
};

/// Returns a global's name, a constant's resource key, the name in its
/// location, or nothing.
StringRef getWeightName(const ConstantView &weight);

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

  /// Returns the constant that `encode` made of the same elements in the same
  /// shape and with the same options, or null.
  Value lookup(const ConstantView &weight, const Scheme &scheme,
               const QuantizeOptions &options) const;

  /// Returns the size by which the input of `weight` must be rotated too.
  int64_t getHadamardSize(const ConstantView &weight) const;

  /// Adds to `product` whatever branch was taken out of its weight, applied to
  /// the float `input`.
  void addBranch(MatmulOp product, Value input) const;

  /// Totals over the distinct weights so far.
  int64_t elements = 0;
  int64_t floatBytes = 0;
  int64_t encodedBytes = 0;

private:
  /// The down and up factors' types and parts.
  using Branch = SmallVector<std::pair<QuantizedTensorType, ArrayAttr>, 2>;

  /// All that decides a weight's parts: its elements, its type and its options.
  using Key = std::tuple<Attribute, Type, ScaleRule, Rounding, uint64_t>;

  static Key getKey(const ConstantView &weight, Type type,
                    const QuantizeOptions &options);
  Branch prepare(const ConstantView &weight, MutableArrayRef<float> values);
  /// Returns null after an error.
  ArrayAttr createParts(const ConstantView &weight, QuantizedTensorType type,
                        const QuantizeOptions &options,
                        NonFiniteHandler refuse);

  int64_t hadamard, lowRank;
  DenseMap<Attribute, Branch> branches;
  DenseMap<Key, ArrayAttr> parts;
  DenseMap<std::tuple<Block *, Attribute, Type>, Value> constants;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_WEIGHT_H
