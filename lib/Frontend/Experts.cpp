//===- Experts.cpp - Rows sorted by their experts -------------------------===//
//
// linalg cannot scatter, and a GPU's host cannot read the indices. So this is a
// counting sort in which every element is computed by itself. A *cell* is one
// expert's share of one chunk of the indices, and the cells are in sorted
// order.
//
//===----------------------------------------------------------------------===//

#include "Experts.h"

#include "Arrangement.h"
#include "BodyTerm.h"
#include "Weight.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fpq;

static constexpr int64_t kRoutingChunk = 64;

/// Returns the sum of `term` over [begin, end).
static Expr emitSum(Expr begin, Expr end, function_ref<Expr(Expr)> term) {
  return emitLoop(begin, end, 1, end.like(0), [&](Expr i, const Exprs &sum) {
    return Exprs{sum[0] + term(i)};
  })[0];
}

/// The routing's tables hold i64, since IREE takes no tensor of `index`.
static Expr readIndex(Value table, Expr position) {
  return emitExtract(table, position).toIndex();
}

Routing::Routing(ImplicitLocOpBuilder &builder, Value indices, int64_t experts,
                 Expr rowsPerIndex)
    : builder(builder), rowsPerIndex(rowsPerIndex) {
  auto generate = [&](Expr size, function_ref<Expr(Expr)> element) {
    return emitGenerate(
        builder, toSize(size), builder.getI64Type(),
        [&](const Exprs &at) { return element(at[0]).toInt(64); });
  };
  Value flat = Arrangement(builder, indices,
                           llvm::to_vector<2>(
                               llvm::seq(getLogicalType(indices).getRank())))
                   .getResult();
  Expr count = emitSize(builder, flat, 0), zero = count.like(0);
  Value ids = generate(count, [&](Expr i) {
    Expr id = emitIndexCast(emitExtract(flat, i));
    emitAssert(id < experts, "an index selects no weight of its stack",
               "{} of {}", {id, id.like(experts)});
    return min(id, experts - 1);
  });
  auto countIn = [&](Expr begin, Expr end, Expr expert) {
    return emitSum(begin, min(end, count), [&](Expr i) {
      return select(isEqual(readIndex(ids, i), expert), 1, i.like(0));
    });
  };
  Value totals = generate(count.like(experts), [&](Expr expert) {
    return countIn(zero, count, expert);
  });
  groupSizes = generate(count.like(experts), [&](Expr expert) {
    return readIndex(totals, expert) * rowsPerIndex;
  });
  if (isOneInteger(toSize(count)))
    return;

  Expr chunks = max(ceilDiv(count, kRoutingChunk), 1), cells = chunks * experts;
  Value counts = generate(cells, [&](Expr cell) {
    Expr first = cell % chunks * kRoutingChunk;
    return countIn(first, first + kRoutingChunk, cell / chunks);
  });
  Value starts = generate(cells, [&](Expr cell) {
    return emitSum(zero, cell / chunks,
                   [&](Expr i) { return readIndex(totals, i); }) +
           emitSum(cell - cell % chunks, cell,
                   [&](Expr i) { return readIndex(counts, i); });
  });
  positions = generate(count, [&](Expr i) {
    Expr expert = readIndex(ids, i);
    return readIndex(starts, expert * chunks + i / kRoutingChunk) +
           countIn(i - i % kRoutingChunk, i, expert);
  });
  order = generate(count, [&](Expr position) {
    // The last cell that starts at or before a position holds it.
    Expr cell = emitWhile(
        {zero, cells},
        [](const Exprs &range) { return range[0] + 1 < range[1]; },
        [&](const Exprs &range) {
          Expr middle = (range[0] + range[1]) / 2;
          Expr isBefore = readIndex(starts, middle) <= position;
          return Exprs{select(isBefore, middle, range[0]),
                       select(isBefore, range[1], middle)};
        })[0];
    Expr first = cell % chunks * kRoutingChunk;
    return emitSum(first, min(first + kRoutingChunk, count), [&](Expr i) {
      return select(isEqual(readIndex(positions, i), position), i, 0);
    });
  });
}

Expr Routing::readMoved(Value matrix, Value places) const {
  Exprs at = emitLoopIndices(builder, 2);
  Expr rows = max(rowsPerIndex, 1);
  return emitExtract(
      matrix, {readIndex(places, at[0] / rows) * rows + at[0] % rows, at[1]});
}

/// Returns the op whose result `matrix` decodes, if the order of the rows does
/// not change how it rounds them.
static QuantizeOp findRowRounding(Value matrix) {
  DequantizeOp decoding = findDequantize(matrix);
  auto op =
      decoding ? decoding.getInput().getDefiningOp<QuantizeOp>() : nullptr;
  if (!op || op.getInput().getType() != matrix.getType() ||
      op.getInput().getType().isDynamicDim(1) ||
      op.getRounding() == Rounding::Stochastic)
    return {};
  const Scheme &scheme = op.getType().getScheme();
  int64_t rows = scheme.getBlockSize(0, 2);
  return scheme.getNestedRun() == 0 && (rows == 1 || rows == Scheme::kWholeDim)
             ? op
             : nullptr;
}

Value Routing::sort(Value matrix) const {
  if (!order)
    return matrix;
  // Rows that are rounded each by itself may as well be sorted first, and then
  // stay quantized.
  if (QuantizeOp rounding = findRowRounding(matrix)) {
    auto sorted = cast<QuantizeOp>(builder.clone(*rounding));
    OpBuilder::InsertionGuard guard(builder);
    Value decoded = DequantizeOp::create(builder, rounding.getInput().getType(),
                                         sorted.getResult());
    builder.setInsertionPoint(sorted);
    sorted.getInputMutable().assign(sort(rounding.getInput()));
    return decoded;
  }
  return emitMap(builder, getLogicalSizes(builder, builder.getLoc(), matrix),
                 getElementTypeOrSelf(matrix), {},
                 [&](ArrayRef<Expr>) { return readMoved(matrix, order); });
}

Value Routing::multiply(Value rows, Value stack, Value init) const {
  auto add = [&](Value start) -> Value {
    return GroupedMatmulOp::create(builder, start.getType(), rows, stack,
                                   groupSizes, start);
  };
  if (!order)
    return add(init);
  SmallVector<OpFoldResult> sizes =
      getLogicalSizes(builder, builder.getLoc(), init);
  Value sums = add(emitZeros(builder, sizes, builder.getF32Type()));
  Type type = getElementTypeOrSelf(init);
  return emitMap(builder, sizes, type, atSameIndex(init),
                 [&](ArrayRef<Expr> x) {
                   return (readMoved(sums, positions) + x[0].toF32()).to(type);
                 });
}

SmallVector<Operation *> fpq::findRouters(const Selection &selection) {
  SmallVector<Operation *> routers;
  SetVector<Value> worklist;
  worklist.insert(selection.index);
  for (size_t i = 0; i < worklist.size(); ++i) {
    Value value = worklist[i];
    worklist.insert(getMatchingInput(value));
    // torch-mlir sorts in buffers.
    if (isa<MemRefType>(value.getType()))
      for (Operation *user : value.getUsers())
        worklist.insert_range(user->getOperands());
    Operation *op = value.getDefiningOp();
    if (!op || isa<ProductOpInterface, tensor::DimOp>(op))
      continue;
    if (auto structured = dyn_cast<linalg::LinalgOp>(op);
        structured && isContraction(structured)) {
      routers.push_back(op);
      continue;
    }
    worklist.insert_range(op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), worklist);
  }
  return routers;
}
