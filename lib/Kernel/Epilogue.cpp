//===- Epilogue.cpp - What follows a matmul's sums ------------------------===//

#include "fpq/Kernel/Epilogue.h"

#include "fpq/Builder/ScalarOps.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fpq;

//===----------------------------------------------------------------------===//
// Matching
//===----------------------------------------------------------------------===//

/// Returns whether `op` reshapes a tensor without moving an element to another
/// row or column.
static bool keepsRows(Operation *op) {
  if (!isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op))
    return false;
  ArrayRef<int64_t> from = getLogicalType(op->getOperand(0)).getShape();
  ArrayRef<int64_t> to = getLogicalType(op->getResult(0)).getShape();
  return !from.empty() && !to.empty() && from.back() == to.back() &&
         ShapedType::isStatic(to.back());
}

static bool isElementwise(linalg::GenericOp op) {
  return op && op->getNumResults() == 1 &&
         op.getIndexingMapsArray().back().isIdentity();
}

std::optional<Epilogue::Input> Epilogue::getInput(Value value, AffineMap map) {
  if (TypedAttr constant; !isa<ShapedType>(value.getType()) &&
                          matchPattern(value, m_Constant(&constant)))
    return Input{nullptr, false, false, constant};
  if (value.getType().isIntOrFloat())
    return Input{value};
  if (!isa<RankedTensorType>(value.getType()) ||
      !isWholeBytes(getElementTypeOrSelf(value)) || !map)
    return std::nullopt;
  auto all =
      AffineMap::getMultiDimIdentityMap(map.getNumDims(), map.getContext());
  if (map == all)
    return Input{value, true, true};
  if (map.getNumResults() == 0)
    return Input{value};
  if (map == all.getMinorSubMap(1))
    return Input{value, false, true};
  if (map == all.dropResult(all.getNumResults() - 1))
    return Input{value, true, false};
  return std::nullopt;
}

/// Sees through a fill or a broadcast, which then need no buffer.
Epilogue::Input Epilogue::traceInit(Value init) {
  Value source = init;
  while (keepsRows(source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  if (SplatElementsAttr splat; matchPattern(source, m_Constant(&splat)))
    return {nullptr, false, false, splat.getSplatValue<TypedAttr>()};

  std::optional<Input> input;
  auto op = source.getDefiningOp<linalg::LinalgOp>();
  if (op && op->getNumResults() == 1 &&
      op.getIndexingMapsArray().back().isIdentity() &&
      llvm::hasSingleElement(*op.getBlock())) {
    Value yielded = op.getBlock()->front().getOperand(0);
    if (yielded.getParentBlock() != op.getBlock()) {
      input = getInput(yielded, {});
    } else {
      OpOperand *operand =
          op.getMatchingOpOperand(cast<BlockArgument>(yielded));
      input = getInput(operand->get(), op.getMatchingIndexingMap(operand));
    }
  }
  return input.value_or(Input{init, true, true});
}

Epilogue::Epilogue(ProductOpInterface op, bool fuses)
    : product(op), inputs{traceInit(op.getInit())} {
  Epilogue fused = *this;
  if (fuses)
    fused.matchConsumer();
  if (fused.consumer)
    *this = fused;
}

void Epilogue::matchConsumer() {
  Value result = product.getResult();
  while (result.hasOneUse() && keepsRows(*result.user_begin()))
    result = result.user_begin()->getResult(0);
  if (result.use_empty() || !llvm::all_equal(result.getUsers()))
    return;
  auto op = dyn_cast<linalg::GenericOp>(*result.user_begin());
  // Lanes past a row's end are computed too, so no op may trap.
  auto isSafeInAnyLane = [](Operation &inner) {
    return isVectorizable(&inner) && !canTrap(&inner);
  };
  if (!isElementwise(op) || op->getBlock() != product->getBlock() ||
      !isWholeBytes(getElementTypeOrSelf(op.getResult(0))) ||
      !llvm::all_of(op.getBody()->without_terminator(), isSafeInAnyLane))
    return;

  auto addInput = [&](Value inside, std::optional<Input> input) {
    if (input) {
      consumerValues.push_back(inside);
      inputs.push_back(*input);
    }
    return input.has_value();
  };
  for (OpOperand &operand : op->getOpOperands()) {
    Value argument = op.getMatchingBlockArgument(&operand);
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (operand.get() == result) {
      if (!map.isIdentity() || op.isDpsInit(&operand))
        return;
      productValues.push_back(argument);
    } else if (!argument.use_empty() &&
               !addInput(argument, getInput(operand.get(), map))) {
      return;
    }
  }
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op.getRegion(), captured);
  if (llvm::all_of(captured, [&](Value value) {
        return addInput(value, getInput(value, {}));
      }))
    consumer = op;
}

Value Epilogue::createResult(ImplicitLocOpBuilder &builder) const {
  Value like = consumer ? consumer.getOutputs().front() : product.getInit();
  return tensor::EmptyOp::create(
      builder, getLogicalSizes(builder, builder.getLoc(), like),
      getElementTypeOrSelf(like));
}

//===----------------------------------------------------------------------===//
// Emitting
//===----------------------------------------------------------------------===//

Expr Epilogue::applyConsumer(Expr sums, ArrayRef<Expr> values) const {
  ImplicitLocOpBuilder &builder = sums.getBuilder();
  IRMapping mapping;
  for (Value value : productValues)
    mapping.map(value, Value(sums));
  for (auto [inside, value] : llvm::zip_equal(consumerValues, values))
    mapping.map(inside, Value(value));
  for (Operation &op : consumer.getBody()->without_terminator())
    for (Value result : builder.clone(op, mapping)->getResults())
      result.setType(sums.withElementType(result.getType()));
  return {builder,
          mapping.lookup(consumer.getBody()->getTerminator()->getOperand(0))};
}

static int64_t getBytes(Type type) { return type.getIntOrFloatBitWidth() / 8; }

Epilogue::Destination Epilogue::bind(LaunchedKernel &kernel, Value result,
                                     Expr columns) const {
  Exprs parameters = llvm::map_to_vector(inputs, [&](const Input &input) {
    return input.value ? kernel.addOperand(input.value)
                       : kernel.tile.make<arith::ConstantOp>(input.constant);
  });
  return {parameters, kernel.addOutput(result), columns};
}

void Epilogue::store(const Destination &target, Expr row, Expr column,
                     Expr sums) const {
  int64_t lanes = sums.getLanes();
  Expr count = target.columns - column;
  Exprs values;
  for (auto [input, parameter] : llvm::zip_equal(inputs, target.parameters)) {
    Expr value = parameter;
    if (input.value && isa<ShapedType>(input.value.getType())) {
      Type type = getElementTypeOrSelf(input.value);
      Expr index = input.byRow ? row : row.like(0);
      Pointer source =
          Pointer(parameter) +
          (input.byColumn ? index * target.columns + column : index) *
              getBytes(type);
      value = input.byColumn && lanes > 1 ? source.loadFirst(count, type, lanes)
                                          : source.load(type);
    }
    values.push_back(lanes > 1 ? value.splat(lanes) : value);
  }
  Expr value = (sums + values.front().toF32())
                   .to(getElementTypeOrSelf(product.getInit()));
  if (consumer)
    value = applyConsumer(value, ArrayRef(values).drop_front());
  Pointer result = target.result + (row * target.columns + column) *
                                       getBytes(value.getElementType());
  if (lanes > 1)
    result.storeFirst(count, value);
  else
    result.store(value);
}
