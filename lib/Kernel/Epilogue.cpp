//===- Epilogue.cpp - What follows a matmul's sums ------------------------===//

#include "fpq/Kernel/Epilogue.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fpq;

/// Sees through a fill or a broadcast, which then need no buffer.
static RowInput traceInit(Value init) {
  Value source = skipRowReshapes(init);
  if (SplatElementsAttr splat; matchPattern(source, m_Constant(&splat)))
    return {nullptr, false, false, splat.getSplatValue<TypedAttr>()};

  std::optional<RowInput> input;
  auto op = source.getDefiningOp<linalg::LinalgOp>();
  if (op && op->getNumResults() == 1 &&
      op.getIndexingMapsArray().back().isIdentity() &&
      llvm::hasSingleElement(*op.getBlock())) {
    Value yielded = op.getBlock()->front().getOperand(0);
    if (yielded.getParentBlock() != op.getBlock()) {
      input = RowInput::get(yielded, {});
    } else {
      OpOperand *operand =
          op.getMatchingOpOperand(cast<BlockArgument>(yielded));
      input = RowInput::get(operand->get(), op.getMatchingIndexingMap(operand));
    }
  }
  return input.value_or(RowInput{init, true, true});
}

static std::optional<FusedOp> matchConsumer(ProductOpInterface product) {
  Value result = product.getResult();
  while (result.hasOneUse() && keepsRows(*result.user_begin()))
    result = result.user_begin()->getResult(0);
  if (result.use_empty() || !llvm::all_equal(result.getUsers()) ||
      result.user_begin()->getBlock() != product->getBlock())
    return std::nullopt;
  return FusedOp::match(*result.user_begin(), result);
}

Epilogue::Epilogue(ProductOpInterface op, bool fuses)
    : product(op), isFusing(fuses), init(traceInit(op.getInit())),
      consumer(fuses ? matchConsumer(op) : std::nullopt) {}

Value Epilogue::createResult(ImplicitLocOpBuilder &builder) const {
  Value like =
      consumer ? consumer->getOp().getOutputs().front() : product.getInit();
  return tensor::EmptyOp::create(
      builder, getLogicalSizes(builder, builder.getLoc(), like),
      getElementTypeOrSelf(like));
}

Epilogue::Destination Epilogue::bind(LaunchedKernel &kernel, Value result,
                                     Expr columns) const {
  Exprs parameters = {init.bind(kernel)};
  if (consumer)
    parameters.append(consumer->bind(kernel));
  return {parameters, kernel.addOutput(result), columns};
}

void Epilogue::store(const Destination &target, Expr row, Expr column,
                     Expr sums) const {
  int64_t lanes = sums.getLanes();
  Expr start =
      init.load(target.parameters.front(), row, column, target.columns, lanes);
  Expr value =
      (sums + start.toF32()).to(getElementTypeOrSelf(product.getInit()));
  if (consumer)
    value = consumer->compute(ArrayRef(target.parameters).drop_front(), row,
                              column, target.columns, lanes, value);
  Pointer result = target.result +
                   (row * target.columns + column) * (value.getBitWidth() / 8);
  if (lanes > 1)
    result.storeFirst(target.columns - column, value);
  else
    result.store(value);
}

Epilogue::RunInputs Epilogue::loadRun(const Destination &target, Expr row,
                                      Expr column, int64_t lanes) const {
  RunInputs inputs;
  for (auto [index, parameter] : llvm::enumerate(target.parameters)) {
    const RowInput &input =
        index == 0 ? init : consumer->getInputs()[index - 1];
    inputs.push_back(
        input.loadRun(parameter, row, column, target.columns, lanes));
  }
  return inputs;
}

void Epilogue::storeRun(const Destination &target, Expr row, Expr column,
                        ArrayRef<Expr> sums, const RunInputs &inputs) const {
  Exprs values;
  for (size_t lane = 0; lane < sums.size(); ++lane) {
    Exprs entries = llvm::map_to_vector(
        inputs, [&](const Exprs &run) { return run[lane]; });
    Expr value = (sums[lane] + entries.front().toF32())
                     .to(getElementTypeOrSelf(product.getInit()));
    if (consumer)
      value = consumer->apply(row.getBuilder(), ArrayRef(entries).drop_front(),
                              /*lanes=*/1, value);
    values.push_back(value);
  }
  (target.result +
   (row * target.columns + column) * (values[0].getBitWidth() / 8))
      .storeRun(values);
}
