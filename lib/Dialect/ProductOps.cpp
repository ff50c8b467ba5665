//===- ProductOps.cpp - fpq.matmul and fpq.grouped_matmul -----------------===//

#include "fpq/Dialect/FPQ.h"

#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fpq;

#include "fpq/Dialect/FPQInterfaces.cpp.inc"

static int64_t getRank(Value value) { return getLogicalType(value).getRank(); }

LogicalResult fpq::verifySharedSizes(Operation *op,
                                     ArrayRef<SharedSize> sizes) {
  for (const SharedSize &size : sizes) {
    int64_t a = getLogicalType(size.first).getDimSize(size.firstDim);
    int64_t b = getLogicalType(size.second).getDimSize(size.secondDim);
    if (failed(verifyCompatibleDims({a, b})))
      return op->emitOpError()
             << "expected the same " << size.name << " in "
             << size.first.getType() << " and " << size.second.getType()
             << ", but got " << a << " and " << b;
  }
  return success();
}

static SmallVector<SharedSize> getMatrixSizes(ProductOpInterface op) {
  int64_t rank = getRank(op.getLhs());
  int64_t rhsRank = getRank(op.getRhs());
  return {{"K", op.getLhs(), rank - 1, op.getRhs(), rhsRank - 1},
          {"M", op.getLhs(), rank - 2, op.getInit(), rank - 2},
          {"N", op.getRhs(), rhsRank - 2, op.getInit(), rank - 1}};
}

DequantizeOp fpq::getExactDequantize(Value value) {
  auto op = value.getDefiningOp<DequantizeOp>();
  return op && op.getType().getElementType().isF32() ? op : nullptr;
}

/// Multiplies by a quantized tensor rather than by its f32 copy.
static LogicalResult bypassDequantize(ProductOpInterface op,
                                      PatternRewriter &rewriter) {
  for (OpOperand *operand : {&op.getLhsMutable(), &op.getRhsMutable()}) {
    DequantizeOp source = getExactDequantize(operand->get());
    if (!source || (source.getInput().getType().getPacking() &&
                    operand == &op.getLhsMutable()))
      continue;
    rewriter.modifyOpInPlace(op, [&] { operand->set(source.getInput()); });
    return success();
  }
  return rewriter.notifyMatchFailure(op, "no operand is an f32 dequantize");
}

//===----------------------------------------------------------------------===//
// MatmulOp
//===----------------------------------------------------------------------===//

SmallVector<SharedSize> MatmulOp::getSharedSizes() {
  SmallVector<SharedSize> sizes = getMatrixSizes(*this);
  for (int64_t dim = 0; dim < getType().getRank() - 2; ++dim) {
    sizes.push_back({"leading size", getLhs(), dim, getInit(), dim});
    if (getRank(getRhs()) > 2) {
      sizes.push_back({"leading size", getLhs(), dim, getRhs(), dim});
      sizes.push_back({"leading size", getRhs(), dim, getInit(), dim});
    }
  }
  return sizes;
}

LogicalResult MatmulOp::verify() {
  int64_t rank = getRank(getLhs());
  int64_t rhsRank = getRank(getRhs());
  if (rank < 2 || rank != getType().getRank()) // C1
    return emitOpError() << "expected the left operand and the result to have "
                            "the same rank, of 2 or more, but got "
                         << rank << " and " << getType().getRank();
  if (rhsRank != 2 && rhsRank != rank) // C2
    return emitOpError() << "expected the right operand to have rank 2 or the "
                            "left one's rank, but got "
                         << rhsRank;
  return verifySharedSizes(*this, getSharedSizes()); // C3
}

LogicalResult MatmulOp::canonicalize(MatmulOp op, PatternRewriter &rewriter) {
  return bypassDequantize(op, rewriter);
}

//===----------------------------------------------------------------------===//
// GroupedMatmulOp
//===----------------------------------------------------------------------===//

SmallVector<SharedSize> GroupedMatmulOp::getSharedSizes() {
  SmallVector<SharedSize> sizes = getMatrixSizes(*this);
  sizes.push_back({"number of groups", getRhs(), 0, getGroupSizes(), 0});
  return sizes;
}

LogicalResult GroupedMatmulOp::verify() {
  SmallVector<int64_t> ranks = llvm::map_to_vector(getOperands(), getRank);
  if (ArrayRef(ranks) != ArrayRef<int64_t>{2, 3, 1, 2}) // C1
    return emitOpError() << "expected operands of ranks 2, 3, 1, 2, but got "
                         << ArrayRef(ranks);
  return verifySharedSizes(*this, getSharedSizes()); // C2
}

LogicalResult GroupedMatmulOp::canonicalize(GroupedMatmulOp op,
                                            PatternRewriter &rewriter) {
  return bypassDequantize(op, rewriter);
}
