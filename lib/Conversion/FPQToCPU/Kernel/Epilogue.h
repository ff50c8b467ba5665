//===- Epilogue.h - What follows a matmul's sums ----------------*- C++ -*-===//

#ifndef FPQ_LIB_CONVERSION_FPQTOCPU_KERNEL_EPILOGUE_H
#define FPQ_LIB_CONVERSION_FPQTOCPU_KERNEL_EPILOGUE_H

#include "KernelFunction.h"
#include "fpq/Dialect/IR/FPQ.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::fpq::cpu {

/// A tile's f32 sums, in scratch memory.
struct TileSums {
  Pointer sums;
  /// The columns from one row of sums to the next.
  int64_t stride;
  /// Where the tile lies in the result, whose leading dimensions count as rows.
  Expr firstRow, rows, firstColumn;
};

/// Takes a product's sums to memory: adds `init`, rounds, and applies the
/// elementwise op that alone reads the result, if there is one.
class Epilogue {
public:
  explicit Epilogue(ProductOpInterface op);

  /// Returns the op whose result the kernel computes, and its destination.
  Operation *getLastOp() const {
    return consumer ? consumer : product.getOperation();
  }
  Value getDestination() const;

  /// Returns what the launch passes for the parameters that `emit` adds, but
  /// for the result.
  SmallVector<Value> getOperands() const;

  /// Stores `tile` into a result with rows of `columns` elements.
  void emit(KernelFunction &kernel, const TileSums &tile, Expr columns,
            int64_t lanes) const;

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

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_CONVERSION_FPQTOCPU_KERNEL_EPILOGUE_H
