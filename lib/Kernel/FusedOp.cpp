//===- FusedOp.cpp - An elementwise op inside a kernel --------------------===//

#include "fpq/Kernel/FusedOp.h"

#include "fpq/Builder/ScalarOps.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fpq;

bool fpq::keepsRows(Operation *op) {
  if (!isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op))
    return false;
  ArrayRef<int64_t> from = getLogicalType(op->getOperand(0)).getShape();
  ArrayRef<int64_t> to = getLogicalType(op->getResult(0)).getShape();
  return !from.empty() && !to.empty() && from.back() == to.back() &&
         ShapedType::isStatic(to.back());
}

Value fpq::skipRowReshapes(Value value) {
  while (keepsRows(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

std::optional<RowInput> RowInput::get(Value value, AffineMap map) {
  if (TypedAttr constant; !isa<ShapedType>(value.getType()) &&
                          matchPattern(value, m_Constant(&constant)))
    return RowInput{nullptr, false, false, constant};
  if (value.getType().isIntOrFloat())
    return RowInput{value};
  if (!isa<RankedTensorType>(value.getType()) ||
      !isWholeBytes(getElementTypeOrSelf(value)) || !map)
    return std::nullopt;
  auto all =
      AffineMap::getMultiDimIdentityMap(map.getNumDims(), map.getContext());
  if (map == all)
    return RowInput{value, true, true};
  if (map.getNumResults() == 0)
    return RowInput{value};
  if (map == all.getMinorSubMap(1))
    return RowInput{value, false, true};
  if (map == all.dropResult(all.getNumResults() - 1))
    return RowInput{value, true, false};
  return std::nullopt;
}

Expr RowInput::bind(LaunchedKernel &kernel) const {
  return value ? kernel.addOperand(value)
               : kernel.tile.make<arith::ConstantOp>(constant);
}

static Pointer locateEntry(const RowInput &input, Expr parameter, Expr row,
                           Expr column, Expr columns) {
  Expr index = input.byRow ? row : row.like(0);
  return Pointer(parameter) +
         (input.byColumn ? index * columns + column : index) *
             (getElementTypeOrSelf(input.value).getIntOrFloatBitWidth() / 8);
}

Expr RowInput::load(Expr parameter, Expr row, Expr column, Expr columns,
                    int64_t lanes) const {
  Expr entries = parameter;
  if (value && isa<ShapedType>(value.getType())) {
    Type type = getElementTypeOrSelf(value);
    Pointer source = locateEntry(*this, parameter, row, column, columns);
    entries = byColumn && lanes > 1
                  ? source.loadFirst(columns - column, type, lanes)
                  : source.load(type);
  }
  return lanes > 1 ? entries.splat(lanes) : entries;
}

Exprs RowInput::loadRun(Expr parameter, Expr row, Expr column, Expr columns,
                        int64_t lanes) const {
  if (!byColumn)
    return Exprs(lanes, load(parameter, row, column, columns, /*lanes=*/1));
  return locateEntry(*this, parameter, row, column, columns)
      .loadRun(getElementTypeOrSelf(value), lanes);
}

std::optional<FusedOp> FusedOp::match(Operation *candidate, Value given) {
  auto op = dyn_cast_if_present<linalg::GenericOp>(candidate);
  // Lanes past a row's end are computed too, so no op may trap.
  auto isSafeInAnyLane = [](Operation &inner) {
    return isVectorizable(&inner) && !canTrap(&inner);
  };
  if (!op || op->getNumResults() != 1 ||
      !op.getIndexingMapsArray().back().isIdentity() ||
      !isWholeBytes(getElementTypeOrSelf(op.getResult(0))) ||
      !llvm::all_of(op.getBody()->without_terminator(), isSafeInAnyLane))
    return std::nullopt;

  FusedOp fused;
  fused.op = op;
  auto addInput = [&](Value inside, std::optional<RowInput> input) {
    if (input) {
      fused.inputValues.push_back(inside);
      fused.inputs.push_back(*input);
    }
    return input.has_value();
  };
  for (OpOperand &operand : op->getOpOperands()) {
    Value argument = op.getMatchingBlockArgument(&operand);
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (operand.get() == given) {
      if (!map.isIdentity() || op.isDpsInit(&operand))
        return std::nullopt;
      fused.givenValues.push_back(argument);
    } else if (!argument.use_empty() &&
               !addInput(argument, RowInput::get(operand.get(), map))) {
      return std::nullopt;
    }
  }
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op.getRegion(), captured);
  for (Value value : captured)
    if (!addInput(value, RowInput::get(value, {})))
      return std::nullopt;
  return fused;
}

Exprs FusedOp::bind(LaunchedKernel &kernel) const {
  return llvm::map_to_vector(
      inputs, [&](const RowInput &input) { return input.bind(kernel); });
}

Expr FusedOp::compute(ArrayRef<Expr> parameters, Expr row, Expr column,
                      Expr columns, int64_t lanes, Expr given) const {
  Exprs entries;
  for (auto [input, parameter] : llvm::zip_equal(inputs, parameters))
    entries.push_back(input.load(parameter, row, column, columns, lanes));
  return apply(row.getBuilder(), entries, lanes, given);
}

Expr FusedOp::apply(ImplicitLocOpBuilder &builder, ArrayRef<Expr> entries,
                    int64_t lanes, Expr given) const {
  IRMapping mapping;
  for (Value value : givenValues)
    mapping.map(value, Value(given));
  mapping.map(inputValues, llvm::to_vector_of<Value>(entries));
  for (Operation &inner : op.getBody()->without_terminator())
    for (Value result : builder.clone(inner, mapping)->getResults())
      if (lanes > 1)
        result.setType(VectorType::get(lanes, result.getType()));
  return {builder,
          mapping.lookup(op.getBody()->getTerminator()->getOperand(0))};
}
