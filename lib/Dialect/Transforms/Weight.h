//===- Weight.h - The weight of a contraction -------------------*- C++ -*-===//

#ifndef FPQ_LIB_DIALECT_TRANSFORMS_WEIGHT_H
#define FPQ_LIB_DIALECT_TRANSFORMS_WEIGHT_H

#include "ConstantView.h"
#include "Contraction.h"
#include "fpq/Dialect/IR/FPQ.h"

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

/// Makes one `fpq.constant` for each distinct weight.
class WeightEncoder {
public:
  /// Reports the error of a weight with values that are not finite.
  using Refusal = function_ref<void(ArrayRef<float>)>;

  /// Returns `weight` in `scheme`, or null after an error.
  Value encode(const ConstantView &weight, const Scheme &scheme,
               const Recipe &recipe = {}, Refusal refuse = nullptr);

  /// Returns the constant that `encode` made of the same elements in the same
  /// shape, or null.
  Value lookup(const ConstantView &weight, const Scheme &scheme) const;

  /// Totals over the distinct weights so far.
  int64_t elements = 0;
  int64_t floatBytes = 0;
  int64_t encodedBytes = 0;

private:
  DenseMap<std::pair<Attribute, Type>, ArrayAttr> parts;
  DenseMap<std::tuple<Block *, Attribute, Type>, Value> constants;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_DIALECT_TRANSFORMS_WEIGHT_H
