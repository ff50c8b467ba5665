//===- BodyTerm.cpp - Part of a linalg body -------------------------------===//

#include "BodyTerm.h"

using namespace mlir;
using namespace mlir::fpq;

BodyTerm::BodyTerm(linalg::LinalgOp op, Value value) : op(op), value(value) {
  SetVector<Value> worklist;
  worklist.insert(value);
  for (size_t i = 0; i < worklist.size(); ++i) {
    Value next = worklist[i];
    Operation *producer = next.getDefiningOp();
    if (next.getParentBlock() != op.getBlock())
      continue;
    if (!producer) {
      OpOperand *operand = op.getMatchingOpOperand(cast<BlockArgument>(next));
      isSimple &= op.isDpsInput(operand);
      inputs.push_back(operand);
      op.getMatchingIndexingMap(operand).walkExprs([&](AffineExpr index) {
        if (auto loop = dyn_cast<AffineDimExpr>(index))
          loops.insert(loop.getPosition());
      });
      continue;
    }
    isSimple &= isMemoryEffectFree(producer) && producer->getNumRegions() == 0;
    ops.insert(producer);
    worklist.insert_range(producer->getOperands());
    if (auto index = dyn_cast<linalg::IndexOp>(producer))
      loops.insert(index.getDim());
  }
}

Value BodyTerm::emitMapOf(ImplicitLocOpBuilder &builder,
                          ArrayRef<OpFoldResult> sizes,
                          ArrayRef<unsigned> order,
                          function_ref<AffineMap(OpOperand *)> getMap) const {
  auto tensors = llvm::map_to_vector(inputs, [&](OpOperand *input) {
    return IndexedTensor{input->get(), getMap(input)};
  });
  return emitMap(
      builder, sizes, value.getType(), tensors, [&](ArrayRef<Expr> x) {
        IRMapping mapping;
        for (auto [input, element] : llvm::zip(inputs, x))
          mapping.map(op.getMatchingBlockArgument(input), Value(element));
        for (Operation &inner : *op.getBlock()) {
          auto index = dyn_cast<linalg::IndexOp>(inner);
          if (!ops.contains(&inner))
            continue;
          if (!index) {
            builder.clone(inner, mapping);
            continue;
          }
          // A loop that is left out has one iteration.
          const unsigned *renamed = llvm::find(order, index.getDim());
          mapping.map(
              index.getResult(),
              renamed == order.end()
                  ? Value(Expr::getIndex(builder, 0))
                  : linalg::IndexOp::create(builder, renamed - order.begin()));
        }
        return Expr(builder, mapping.lookupOrDefault(value));
      });
}

Value BodyTerm::emit(ImplicitLocOpBuilder &builder, ArrayRef<unsigned> order,
                     ArrayRef<OpFoldResult> sizes,
                     AffineBinaryOpExpr block) const {
  SmallVector<AffineExpr> renamed(op.getNumLoops(),
                                  builder.getAffineConstantExpr(0));
  for (auto [position, loop] : llvm::enumerate(order))
    renamed[loop] = builder.getAffineDimExpr(position);
  return emitMapOf(builder, sizes, order, [&](OpOperand *input) {
    AffineMap map = op.getMatchingIndexingMap(input);
    if (block)
      map = map.replace(block, block.getLHS(), map.getNumDims(), 0);
    return map.replaceDimsAndSymbols(renamed, {}, order.size(), 0);
  });
}

Value BodyTerm::emit(ImplicitLocOpBuilder &builder,
                     ArrayRef<unsigned> order) const {
  Exprs all = emitLoopSizes(builder, op);
  return emit(builder, order, llvm::map_to_vector(order, [&](unsigned loop) {
                return toSize(all[loop]);
              }));
}

IndexedTensor BodyTerm::hoist(ImplicitLocOpBuilder &builder) const {
  auto tensors = llvm::filter_to_vector(
      inputs, [&](OpOperand *input) { return op.getRank(input) > 0; });
  if (tensors.size() != 1 ||
      llvm::any_of(ops, llvm::IsaPred<linalg::IndexOp>)) {
    auto order = llvm::to_vector(loops);
    return {emit(builder, order),
            AffineMap::getMultiDimMapWithTargets(op.getNumLoops(), order,
                                                 op.getContext())};
  }
  // Mapping the tensor itself does not unroll a convolution's windows.
  Value tensor = tensors.front()->get();
  if (!ops.empty())
    tensor = emitMapOf(
        builder, tensor::getMixedSizes(builder, op.getLoc(), tensor), {},
        [&](OpOperand *input) {
          return atSameIndex(tensor).map.getSliceMap(0, op.getRank(input));
        });
  return {tensor, op.getMatchingIndexingMap(tensors.front())};
}

Value fpq::getMatchingInput(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  auto op = argument
                ? dyn_cast<linalg::LinalgOp>(argument.getOwner()->getParentOp())
                : nullptr;
  OpOperand *operand = op ? op.getMatchingOpOperand(argument) : nullptr;
  return operand && op.isDpsInput(operand) ? operand->get() : value;
}

Value fpq::skipMoves(Value value) {
  while (true) {
    value = getMatchingInput(value);
    Operation *op = value.getDefiningOp();
    auto map = dyn_cast_if_present<linalg::LinalgOp>(op);
    if (isa_and_present<tensor::CastOp, tensor::CollapseShapeOp,
                        tensor::ExpandShapeOp, tensor::ExtractOp,
                        tensor::ExtractSliceOp, tensor::ReshapeOp,
                        tensor::SplatOp>(op))
      value = op->getOperand(0);
    else if (map && op->getNumResults() == 1 &&
             map.getIndexingMapsArray().back().isPermutation())
      value = map.getBlock()->getTerminator()->getOperand(0);
    else
      return value;
  }
}
