//===- AttentionLaunch.cpp - What attention's kernels share ---------------===//

#include "fpq/Kernel/Attention.h"

using namespace mlir;
using namespace mlir::fpq;

AttentionParameters::AttentionParameters(LaunchedKernel &kernel, AttentionOp op,
                                         const AttentionShape &sizes)
    : op(op), shape(sizes) {
  for (Expr &size : shape.leading)
    size = kernel.addSize(size);
  for (Expr *size : {&shape.keyHeads, &shape.group, &shape.tokens, &shape.keys})
    *size = kernel.addSize(*size);
  if (shape.offset)
    shape.offset = kernel.addOperand(shape.offset);
  scale = kernel.addOperand(emitScoreScale(kernel.caller, op));
  if (op.getMask())
    mask = addStridedInput(kernel, op.getMask());
  if (op.getSinks())
    sinks = addStridedInput(kernel, op.getSinks());
}

void AttentionParameters::selectMatrix(Expr index) {
  matrix = index;
  matrixIndices = shape.leading;
  matrixIndices.push_back(shape.keyHeads);
  // A static size of zero leaves no tile, but would still be divided by.
  for (Expr &entry : llvm::reverse(matrixIndices)) {
    Expr size = max(entry, 1);
    entry = std::exchange(index, index / size) % size;
  }
}

Exprs AttentionParameters::getKeyIndices(Expr key) const {
  Exprs indices = matrixIndices;
  indices.push_back(key);
  return indices;
}

Exprs AttentionParameters::getQueryIndices(Expr member, Expr token) const {
  Exprs indices = getKeyIndices(token);
  indices.end()[-2] = matrixIndices.back() * shape.group + member;
  return indices;
}

Pointer AttentionParameters::locateMask(Expr member, Expr token,
                                        Expr key) const {
  return mask.getRow(getQueryIndices(member, token)) +
         key * (op.getMask().getType().getElementTypeBitWidth() / 8);
}

Pointer AttentionParameters::locateResult(Pointer result, Expr member,
                                          Expr token, Expr column) const {
  Expr row = (matrix * shape.group + member) * shape.tokens + token;
  return result + (row * getHeadSize(op.getValue()) + column) *
                      (op.getType().getElementTypeBitWidth() / 8);
}

Expr AttentionParameters::loadSink(Expr member) const {
  if (!op.getSinks())
    return scale.like(kMinusInfinity);
  Type type = op.getSinks().getType().getElementType();
  Expr head = matrixIndices.back() * shape.group + member;
  return (sinks.start + head * (type.getIntOrFloatBitWidth() / 8))
      .load(type)
      .toF32();
}

Value fpq::launchSchedules(
    AttentionOp op, const AttentionShape &shape, PlanAttr plan,
    function_ref<Value(ScheduleAttr, Expr, Value)> launch) {
  ImplicitLocOpBuilder &builder = shape.tokens.getBuilder();
  SmallVector<OpFoldResult> sizes =
      getLogicalSizes(builder, op.getLoc(), op.getQuery());
  sizes.back() = builder.getIndexAttr(getHeadSize(op.getValue()));
  Value result =
      tensor::EmptyOp::create(builder, sizes, op.getType().getElementType());

  Expr isTaken = Expr::getConstant(builder, builder.getI1Type(), 0);
  for (auto schedule : plan.getSchedules().getAsRange<ScheduleAttr>()) {
    Expr fits = schedule.getMaxRows() ? shape.tokens <= schedule.getMaxRows()
                                      : isTaken.like(1);
    result = launch(schedule, fits & (isTaken ^ 1), result);
    isTaken = isTaken | fits;
  }
  return result;
}
