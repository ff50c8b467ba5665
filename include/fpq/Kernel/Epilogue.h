//===- Epilogue.h - What follows a matmul's sums ----------------*- C++ -*-===//

#ifndef FPQ_KERNEL_EPILOGUE_H
#define FPQ_KERNEL_EPILOGUE_H

#include "fpq/Kernel/KernelFunction.h"

namespace mlir::fpq {

/// Takes a product's sums to memory: adds `init`, rounds, and applies the
/// elementwise op that alone reads the result, if there is one.
class Epilogue {
public:
  /// That op is left alone unless the epilogue `fuses` it.
  Epilogue(ProductOpInterface op, bool fuses);

  /// Returns the op whose result the kernel computes.
  Operation *getLastOp() const {
    return consumer ? consumer : product.getOperation();
  }
  /// Returns an empty tensor for that result.
  Value createResult(ImplicitLocOpBuilder &builder) const;

  /// What a kernel needs to store sums.
  struct Destination {
    /// One for each input.
    Exprs parameters;
    Pointer result;
    /// The length of the result's rows. Its leading dimensions count as rows.
    Expr columns;
  };
  /// Passes the inputs and the `result` to `kernel`.
  Destination bind(LaunchedKernel &kernel, Value result, Expr columns) const;
  /// Stores an f32 sum, or a vector of them that may run past its row's end.
  void store(const Destination &target, Expr row, Expr column, Expr sums) const;

private:
  /// A scalar, or a tensor that varies by row, by column, by both or not at
  /// all.
  struct Input {
    Value value;
    bool byRow = false;
    bool byColumn = false;
    /// Set in place of `value`, for what the kernel holds as a constant.
    TypedAttr constant = {};
  };

  static std::optional<Input> getInput(Value value, AffineMap map);
  static Input traceInit(Value init);
  void matchConsumer();
  Expr applyConsumer(Expr sums, ArrayRef<Expr> values) const;

  mutable ProductOpInterface product;
  mutable linalg::GenericOp consumer;
  /// `init`, then one for each of `consumerValues`.
  SmallVector<Input> inputs;
  /// What stands for the product in the consumer's body, and for its inputs.
  SmallVector<Value> productValues, consumerValues;
};

} // namespace mlir::fpq

#endif // FPQ_KERNEL_EPILOGUE_H
