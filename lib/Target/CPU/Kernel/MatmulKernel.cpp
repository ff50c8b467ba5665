//===- MatmulKernel.cpp - The outer loops ---------------------------------===//
//
// Both schedules leave a tile's f32 totals in scratch memory, from where the
// epilogue takes them to the result. Each output is summed in order along K by
// one thread, so it does not depend on the schedule or the thread count.
//
//===----------------------------------------------------------------------===//

#include "MatmulKernel.h"

#include "Activations.h"
#include "RegisterTile.h"
#include "fpq/Builder/Codec.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

/// A block's activations are read for every panel, so they should stay in L2.
static constexpr int64_t kBlockBytes = int64_t{512} << 10;
/// Bounds on a block, in register tiles. Staging needs several to pay off.
static constexpr int64_t kMinBlockTiles = 8;
static constexpr int64_t kMaxBlockTiles = 44;

Expr cpu::getMaxBlockRows(const KernelPlan &plan, Expr depth) {
  int64_t tileRows = plan.schedule.stagedRows;
  Expr tileBytes =
      max(ceilDiv(depth, plan.step), 1) * (plan.getRecordBytes() * tileRows);
  return min(max(kBlockBytes / tileBytes, kMinBlockTiles), kMaxBlockTiles) *
         tileRows;
}

/// Returns the rows of a block: whole register tiles, in blocks of even size.
static Expr getBlockRows(const KernelPlan &plan, const MatmulSizes &sizes) {
  int64_t tileRows = plan.schedule.stagedRows;
  Expr rows = max(sizes.rows, 1);
  Expr blocks = ceilDiv(rows, getMaxBlockRows(plan, sizes.depth));
  return ceilDiv(ceilDiv(rows, tileRows), blocks) * tileRows;
}

Expr cpu::countTiles(const KernelPlan &plan, const MatmulSizes &sizes) {
  return ceilDiv(sizes.rows, getBlockRows(plan, sizes)) *
         ceilDiv(sizes.columns, plan.getColumns());
}

static int64_t getStagedSteps(const KernelPlan &plan) {
  return plan.schedule.stagedDepth / plan.step;
}

static int64_t getStagedBytes(const KernelPlan &plan) {
  return getStagedSteps(plan) * StagedPanel::getStepBytes(plan);
}

int64_t cpu::getScratchBytes(const KernelPlan &plan) {
  return getStagedBytes(plan) +
         kMaxBlockTiles * plan.schedule.stagedRows * plan.getColumns() * 4;
}

namespace {
class TileSumsEmitter {
public:
  TileSumsEmitter(Location loc, const KernelPlan &plan,
                  MatmulSignature signature)
      : kernel(loc, "fpq_tile_sums"), builder(kernel.builder), plan(plan),
        signature(signature), f32(builder.getF32Type()) {}

  func::FuncOp emit() {
    PackedPanel panel = locateTile();
    int64_t streamingRows = plan.schedule.streamingRows;
    Expr streams = sizes.rows <= streamingRows;
    if (mayHaveRows([&](int64_t m) { return m <= streamingRows; }))
      emitIf(streams, [&] { stream(panel); });
    if (mayHaveRows([&](int64_t m) { return m > streamingRows; }))
      emitIf(streamingRows < sizes.rows, [&] { stage(panel); });
    if (plan.scalesSums())
      emitLoop(0, tileRows, 1, [&](Expr row) { finishRow(panel, row); });
    func::FuncOp function = kernel.finish(llvm::to_vector_of<Value>(
        Exprs{matrix.first + firstRow, tileRows, firstColumn}));
    function.setNoInline(true);
    return function;
  }

private:
  /// Declares the parameters, and finds what of them belongs to this tile.
  PackedPanel locateTile() {
    records = kernel.addBuffer();
    Parts<Pointer> parts;
    for (auto member : Parts<Pointer>::getMembers(plan.weights))
      parts.*member = kernel.addBuffer();
    Pointer segments = signature.isGrouped ? kernel.addBuffer() : Pointer();
    sizes = {kernel.addIndex(), kernel.addIndex(), kernel.addIndex()};
    if (ShapedType::isStatic(signature.rows))
      sizes.rows = Expr::getIndex(builder, signature.rows);

    // Panels vary fastest, so a thread keeps its rows and streams the weights.
    Expr panels = ceilDiv(sizes.columns, plan.getColumns());
    Expr panel = kernel.tile % panels;
    Expr block = kernel.tile / panels;
    if (signature.isGrouped) {
      matrix = RowGroup::load(segments, block);
      sizes.rows = tileRows = matrix.count;
      firstRow = block.like(0);
    } else {
      Expr blockRows = getBlockRows(plan, sizes);
      Expr blocks = ceilDiv(sizes.rows, blockRows);
      matrix = {block / blocks, block / blocks * sizes.rows, sizes.rows};
      firstRow = block % blocks * blockRows;
      tileRows = min(sizes.rows - firstRow, blockRows);
    }
    firstColumn = panel * plan.getColumns();
    steps = ceilDiv(sizes.depth, plan.step);
    records = records + matrix.first * steps * plan.getRecordBytes();
    return locatePanel(parts, matrix.expert * panels + panel);
  }

  PackedPanel locatePanel(Parts<Pointer> parts, Expr panel) const {
    const Scheme &scheme = plan.weights;
    parts.data = parts.data + panel * steps * plan.getPackedStepBytes();
    if (!scheme.getScale())
      return {plan, parts, {}};
    int64_t block = scheme.getRowBlockSize();
    Expr firstScale = panel * plan.getColumns();
    if (block != Scheme::kWholeDim)
      firstScale = firstScale * ceilDiv(sizes.depth, block);
    parts.scales =
        parts.scales + firstScale * (scheme.getScale()->getBitWidth() / 8);
    if (scheme.hasZeroPoints())
      parts.zeroPoints = parts.zeroPoints + firstScale;
    if (scheme.hasGlobalPerMatrix())
      parts.global = parts.global + matrix.expert * 4;
    return {plan, parts,
            scheme.hasGlobalScale() ? parts.global.load(f32) : Expr()};
  }

  bool mayHaveRows(function_ref<bool(int64_t)> test) const {
    return ShapedType::isDynamic(signature.rows) || test(signature.rows);
  }

  /// Returns where the totals of a row of the tile are kept.
  Pointer getTotals(Expr row) const {
    return kernel.scratch + getStagedBytes(plan) +
           row * (plan.getColumns() * 4);
  }

  Exprs getZeros(int64_t rows, Type type) {
    return Exprs(
        rows * plan.schedule.vectors,
        Expr::getConstant(builder, VectorType::get(plan.lanes, type), 0));
  }

  /// Returns the register tile of `rows` rows that starts at `row`.
  RegisterTile getRegisterTile(Expr row, int64_t rows) const {
    int64_t bytes = plan.getRecordBytes();
    return {plan, records + (firstRow + row) * steps * bytes,
            row.like(rows * bytes)};
  }

  /// For few rows: one pass over the weights, bound by memory.
  void stream(const PackedPanel &panel) {
    Expr zero = steps.like(0);
    for (int64_t rows = 1; rows <= plan.schedule.streamingRows; ++rows)
      if (mayHaveRows([&](int64_t m) { return m == rows; }))
        emitIf(isEqual(sizes.rows, rows), [&] {
          storeVectors(getTotals(zero),
                       getRegisterTile(zero, rows)
                           .accumulate(panel.withPrefetch(), zero, steps,
                                       getZeros(rows, f32)));
        });
  }

  /// For many rows: each run of weights is decoded once, a strip at a time.
  void stage(const PackedPanel &panel) {
    emitLoop(0, tileRows, 1,
             [&](Expr row) { storeVectors(getTotals(row), getZeros(1, f32)); });
    emitLoop(0, steps, getStagedSteps(plan), [&](Expr begin) {
      Expr end = min(begin + getStagedSteps(plan), steps);
      emitLoop(0, end.like(plan.getColumns()), plan.getStripColumns(),
               [&](Expr column) {
                 addRun(
                     {plan, panel.getStrip(column), begin, end, kernel.scratch},
                     panel.getData(end), column);
               });
    });
  }

  /// Multiplies every row by the strip that starts at `column`.
  void addRun(const StagedPanel &run, Pointer next, Expr column) {
    int64_t fullRows = plan.schedule.stagedRows;
    emitLoop(0, tileRows, fullRows, [&](Expr row) {
      StagedPanel weights = run.withPrefetch(next, row + column);
      for (int64_t rows = fullRows; rows > 0; --rows)
        if (mayHaveRows([&](int64_t m) {
              return rows == fullRows ? m >= rows : m % fullRows == rows;
            }))
          emitIf(isEqual(min(tileRows - row, fullRows), rows),
                 [&] { addToTotals(weights, row, rows, column); });
    });
  }

  void addToTotals(const StagedPanel &weights, Expr row, int64_t rows,
                   Expr column) {
    auto locate = [&](int64_t i) { return getTotals(row + i) + column * 4; };
    Exprs totals;
    for (int64_t i = 0; i < rows; ++i)
      totals.append(loadVectors(locate(i), f32, plan.lanes, weights.vectors));
    totals = getRegisterTile(row, rows).accumulate(weights, weights.begin,
                                                   weights.end, totals);
    for (int64_t i = 0; i < rows; ++i)
      storeVectors(locate(i), ArrayRef(totals).slice(i * weights.vectors,
                                                     weights.vectors));
  }

  /// Takes totals in units to their values. If one is not finite, that may be
  /// from the order in which the scales went in, so the row is redone in f64.
  void finishRow(const PackedPanel &panel, Expr row) {
    auto scale = [&](const Exprs &vectors) {
      return llvm::map_to_vector(vectors, [&](Expr vector) {
        return (vector * plan.activationUnit * plan.weightUnit).toF32();
      });
    };
    Exprs values = scale(
        loadVectors(getTotals(row), f32, plan.lanes, plan.schedule.vectors));
    Expr largest = emitMagnitudeBits(values.front());
    for (Expr value : llvm::drop_begin(values))
      largest = max(largest, emitMagnitudeBits(value));
    Expr overflowed = largest.make<vector::ReductionOp>(
        vector::CombiningKind::OR, Value(f32::kInfinity <= largest));

    auto redo = [&] {
      RowRecords source(plan, records, sizes.rows, steps, firstRow + row);
      RegisterTile tile{plan, source.first, source.stride};
      return scale(tile.accumulate(panel, steps.like(0), steps,
                                   getZeros(1, builder.getF64Type())));
    };
    storeVectors(getTotals(row),
                 emitIf(overflowed, redo, [&] { return values; }));
  }

  KernelFunction kernel;
  ImplicitLocOpBuilder &builder;
  const KernelPlan &plan;
  MatmulSignature signature;
  Type f32;

  MatmulSizes sizes;
  Expr steps;
  /// The tile's matrix, and its activations.
  RowGroup matrix;
  Pointer records;
  Expr firstRow, firstColumn, tileRows;
};
} // namespace

func::FuncOp cpu::buildTileSums(Location loc, const KernelPlan &plan,
                                MatmulSignature signature) {
  return TileSumsEmitter(loc, plan, signature).emit();
}

func::FuncOp cpu::buildMatmulKernel(Location loc, const KernelPlan &plan,
                                    func::FuncOp tileSums,
                                    const Epilogue &epilogue,
                                    SmallVectorImpl<Value> &operands) {
  KernelFunction kernel(loc, "fpq_matmul");
  Exprs arguments =
      llvm::map_to_vector(tileSums.getArgumentTypes().drop_back(2),
                          [&](Type type) { return kernel.addParameter(type); });
  Expr columns = arguments.end()[-2];
  arguments.append({kernel.tile, kernel.scratch.getAddress()});
  Exprs place = toExprs(
      kernel.builder, func::CallOp::create(kernel.builder, tileSums,
                                           llvm::to_vector_of<Value>(arguments))
                          .getResults());
  Epilogue::Target target{epilogue.bindInputs(kernel.builder,
                                              [&](Value input) {
                                                operands.push_back(input);
                                                return kernel.addParameterFor(
                                                    input);
                                              }),
                          kernel.addBuffer(), columns};
  Expr firstRow = place[0], rows = place[1], firstColumn = place[2];
  Pointer sums = kernel.scratch + getStagedBytes(plan);
  Expr width = min(columns - firstColumn, plan.getColumns());
  emitLoop(0, rows, 1, [&](Expr row) {
    emitLoop(0, width, plan.lanes, [&](Expr column) {
      epilogue.store(target, firstRow + row, firstColumn + column,
                     (sums + (row * plan.getColumns() + column) * 4)
                         .load(kernel.builder.getF32Type(), plan.lanes));
    });
  });
  return kernel.finish();
}
