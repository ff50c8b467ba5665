//===- Lookups.cpp - Embedding lookups in linalg --------------------------===//

#include "Lookups.h"

#include "Contraction.h"
#include "fpq/Dialect/FPQ.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

using namespace mlir;
using namespace mlir::fpq;

/// Returns the table that `op` copies whole rows of, or null.
static Value matchTable(linalg::GenericOp op) {
  if (op.getNumDpsInputs() != 1 || op->getNumResults() != 1 ||
      op.getNumLoops() == 0)
    return {};
  Block *body = op.getBody();
  unsigned last = op.getNumLoops() - 1;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  Value element = body->getTerminator()->getOperand(0);
  if (auto widening = element.getDefiningOp<arith::ExtFOp>();
      widening && element.getType().isF32())
    element = widening.getIn();
  auto read = element.getDefiningOp<tensor::ExtractOp>();
  if (!read || read.getIndices().size() != 2 ||
      !isa<RankedTensorType>(op->getOperandTypes()[0]) ||
      !maps[1].isIdentity() || maps[0] != maps[1].dropResult(last))
    return {};

  Value row = read.getIndices()[0];
  if (auto cast = row.getDefiningOp<arith::IndexCastOp>())
    row = cast.getIn();
  auto column = read.getIndices()[1].getDefiningOp<linalg::IndexOp>();
  // Assertions check the row, as `fpq.gather` does.
  bool onlyChecks = llvm::all_of(*body, [](Operation &inner) {
    return isa<cf::AssertOp>(inner) || isMemoryEffectFree(&inner);
  });
  SmallVector<int64_t> shape(op.getShape(op.getDpsInputOperand(0)));
  shape.push_back(read.getTensor().getType().getDimSize(1));
  if (row != body->getArgument(0) || !column || column.getDim() != last ||
      !onlyChecks || op.getShape(op.getDpsInitOperand(0)) != ArrayRef(shape) ||
      !isExpressedType(read.getType()))
    return {};
  return read.getTensor();
}

SmallVector<Lookup> fpq::findLookups(Operation *root) {
  SmallVector<Lookup> lookups;
  root->walk([&](linalg::GenericOp op) {
    if (Value table = matchTable(op))
      lookups.push_back({op, table});
  });
  return lookups;
}

void Lookup::replaceWithGather(Value quantizedTable) const {
  IRRewriter rewriter(op);
  rewriter.replaceOpWithNewOp<GatherOp>(op, op->getResultTypes()[0],
                                        quantizedTable, op->getOperand(0));
  eraseWithProducers(rewriter, table.getDefiningOp());
}
