//===- Expression.h - Tensors that constants make up ------------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_CONSTANTS_EXPRESSION_H
#define FPQ_LIB_FRONTEND_CONSTANTS_EXPRESSION_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Operation.h"

namespace mlir::fpq {

/// Returns the value of a dense constant, or of the load of an immutable
/// global.
ElementsAttr getDenseValue(Value value);

/// A tensor of static shape that is computed from constants alone.
class ConstantExpression {
public:
  /// Returns nothing if `root` is no such tensor. Nor is one that is far larger
  /// than its constants, as a generated mask or a table of sines is.
  static std::optional<ConstantExpression> match(Value root);

  /// Operands that read one number, whatever their values are.
  using Overrides = DenseMap<OpOperand *, double>;
  /// Returns the elements, in row-major order. Fails if one is undefined, or if
  /// a blob is missing.
  FailureOr<std::vector<float>> evaluate(const Overrides &overrides) const;

  Value root;
  /// The constant with the most elements, which the tensor is named after.
  Value largest;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_CONSTANTS_EXPRESSION_H
