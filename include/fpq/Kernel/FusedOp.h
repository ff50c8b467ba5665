//===- FusedOp.h - An elementwise op inside a kernel ------------*- C++ -*-===//

#ifndef FPQ_KERNEL_FUSEDOP_H
#define FPQ_KERNEL_FUSEDOP_H

#include "fpq/Kernel/KernelFunction.h"

namespace mlir::fpq {

/// Returns whether `op` reshapes a tensor without moving an element to another
/// row or column.
bool keepsRows(Operation *op);
/// Returns what `value` is such a reshape of, or else `value`.
Value skipRowReshapes(Value value);

/// A scalar, or a tensor that varies by row, by column, by both or not at all.
/// Leading dimensions count as rows.
struct RowInput {
  /// Takes a scalar, or a tensor that an op's loops index by `map`.
  static std::optional<RowInput> get(Value value, AffineMap map);

  /// Passes it to `kernel`, and returns the parameter.
  Expr bind(LaunchedKernel &kernel) const;
  /// Reads `lanes` entries, which may run past the row's end, at `columns`.
  Expr load(Expr parameter, Expr row, Expr column, Expr columns,
            int64_t lanes) const;
  /// The same as scalars, for a run that is whole and aligned to its length.
  Exprs loadRun(Expr parameter, Expr row, Expr column, Expr columns,
                int64_t lanes) const;

  Value value;
  bool byRow = false;
  bool byColumn = false;
  /// Set in place of `value`, for what the kernel holds as a constant.
  TypedAttr constant = {};
};

/// An elementwise `linalg.generic` that a kernel computes where it needs it.
class FusedOp {
public:
  /// Takes `op` if all its operands are row inputs. The kernel supplies the
  /// operand `given`, if there is one.
  static std::optional<FusedOp> match(Operation *op, Value given = nullptr);

  linalg::GenericOp getOp() const { return op; }
  Exprs bind(LaunchedKernel &kernel) const;
  /// Computes `lanes` results, from the `parameters` that `bind` returned.
  Expr compute(ArrayRef<Expr> parameters, Expr row, Expr column, Expr columns,
               int64_t lanes, Expr given = {}) const;

  ArrayRef<RowInput> getInputs() const { return inputs; }
  /// Computes the result from the `entries` of the inputs.
  Expr apply(ImplicitLocOpBuilder &builder, ArrayRef<Expr> entries,
             int64_t lanes, Expr given = {}) const;

private:
  mutable linalg::GenericOp op;
  SmallVector<RowInput> inputs;
  /// What stands for each of `inputs` in the body, and for the given operand.
  SmallVector<Value> inputValues, givenValues;
};

} // namespace mlir::fpq

#endif // FPQ_KERNEL_FUSEDOP_H
