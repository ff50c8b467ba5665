//===- Epilogue.h - What follows a matmul's sums ----------------*- C++ -*-===//

#ifndef FPQ_KERNEL_EPILOGUE_H
#define FPQ_KERNEL_EPILOGUE_H

#include "fpq/Kernel/FusedOp.h"

namespace mlir::fpq {

/// Takes a product's sums to memory: adds `init`, rounds, and applies the
/// elementwise op that alone reads the result, if there is one.
class Epilogue {
public:
  /// That op is left alone unless the epilogue `fuses` it.
  Epilogue(ProductOpInterface op, bool fuses);

  /// Returns the op whose result the kernel computes.
  Operation *getLastOp() const {
    return consumer ? consumer->getOp() : product.getOperation();
  }
  /// Returns whether kernels may take in the ops around the product.
  bool fuses() const { return isFusing; }
  /// Returns an empty tensor for that result.
  Value createResult(ImplicitLocOpBuilder &builder) const;

  /// What a kernel needs to store sums.
  struct Destination {
    /// That of `init`, and then the consumer's.
    Exprs parameters;
    Pointer result;
    /// The length of the result's rows. Its leading dimensions count as rows.
    Expr columns;
  };
  /// Passes the inputs and the `result` to `kernel`.
  Destination bind(LaunchedKernel &kernel, Value result, Expr columns) const;
  /// Stores an f32 sum, or a vector of them that may run past its row's end.
  void store(const Destination &target, Expr row, Expr column, Expr sums) const;

  /// For a GPU, which loads for several runs of a row before it stores any. A
  /// run is whole, and aligned to its length. It has entries of each parameter.
  using RunInputs = SmallVector<Exprs, 2>;
  RunInputs loadRun(const Destination &target, Expr row, Expr column,
                    int64_t lanes) const;
  void storeRun(const Destination &target, Expr row, Expr column,
                ArrayRef<Expr> sums, const RunInputs &inputs) const;

private:
  mutable ProductOpInterface product;
  bool isFusing;
  RowInput init;
  std::optional<FusedOp> consumer;
};

} // namespace mlir::fpq

#endif // FPQ_KERNEL_EPILOGUE_H
