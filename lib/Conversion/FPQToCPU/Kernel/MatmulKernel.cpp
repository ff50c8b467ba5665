//===- MatmulKernel.cpp - The outer loops ---------------------------------===//
//
// Both schedules leave a tile's f32 totals in scratch memory, from where one
// epilogue takes them to the result. Each output is summed in order along K by
// one thread, so it does not depend on the schedule or the thread count.
//
//===----------------------------------------------------------------------===//

#include "MatmulKernel.h"

#include "Activations.h"
#include "RegisterTile.h"
#include "fpq/Codegen/Codec.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

/// A block's activations are read for every panel, so they should stay in L2.
static constexpr int64_t kBlockBytes = int64_t{512} << 10;
/// Bounds on a block, in register tiles. Staging needs several to pay off.
static constexpr int64_t kMinBlockTiles = 8;
static constexpr int64_t kMaxBlockTiles = 44;

/// Returns the rows of a block: whole register tiles, in blocks of even size.
static Expr getBlockRows(const KernelPlan &plan, const MatmulSizes &sizes) {
  int64_t tileRows = plan.schedule.stagedRows;
  Expr tileBytes = max(ceilDiv(sizes.depth, plan.step), 1) *
                   (plan.getRecordBytes() * tileRows);
  Expr limit =
      min(max(kBlockBytes / tileBytes, kMinBlockTiles), kMaxBlockTiles);
  Expr tiles = max(ceilDiv(sizes.rows, tileRows), 1);
  return ceilDiv(tiles, ceilDiv(tiles, limit)) * tileRows;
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
class MatmulEmitter {
public:
  MatmulEmitter(Location loc, const KernelPlan &plan, MatmulSignature signature)
      : kernel(loc, "fpq_matmul"), builder(kernel.builder), plan(plan),
        signature(signature), f32(builder.getF32Type()) {}

  func::FuncOp emit() {
    PackedPanel panel = locateTile();
    int64_t streamingRows = plan.schedule.streamingRows;
    Expr streams = sizes.rows <= streamingRows;
    if (mayHaveRows([&](int64_t m) { return m <= streamingRows; }))
      emitIf(streams, [&] { stream(panel); });
    if (mayHaveRows([&](int64_t m) { return m > streamingRows; }))
      emitIf(streamingRows < sizes.rows, [&] { stage(panel); });
    emitLoop(0, tileRows, 1, [&](Expr row) { finishRow(panel, row); });
    return kernel.finish();
  }

private:
  /// Declares the parameters, and finds what of them belongs to this tile.
  PackedPanel locateTile() {
    const Scheme &scheme = plan.weights;
    records = kernel.addBuffer();
    Parts<Pointer> parts;
    for (auto member : Parts<Pointer>::getMembers(scheme))
      parts.*member = kernel.addBuffer();
    sizes = {kernel.addIndex(), kernel.addIndex(), kernel.addIndex()};
    if (ShapedType::isStatic(signature.rows))
      sizes.rows = Expr::getIndex(builder, signature.rows);
    result = kernel.addBuffer();

    // Panels vary fastest, so a thread keeps its rows and streams the weights.
    Expr panels = ceilDiv(sizes.columns, plan.getColumns());
    Expr blockRows = getBlockRows(plan, sizes);
    Expr blocks = ceilDiv(sizes.rows, blockRows);
    Expr panel = kernel.tile % panels;
    Expr matrix = kernel.tile / panels / blocks;
    firstRow = kernel.tile / panels % blocks * blockRows;
    tileRows = min(sizes.rows - firstRow, blockRows);
    firstColumn = panel * plan.getColumns();
    steps = ceilDiv(sizes.depth, plan.step);

    records = records + matrix * sizes.rows * steps * plan.getRecordBytes();
    result = result +
             ((matrix * sizes.rows + firstRow) * sizes.columns + firstColumn) *
                 getResultBytes();
    panel = matrix * panels + panel;
    parts.data = parts.data + panel * steps * plan.getPackedStepBytes();
    if (const Element *scale = scheme.getScale()) {
      int64_t block = scheme.getRowBlockSize();
      Expr count = block == Scheme::kWholeDim ? steps.like(1)
                                              : ceilDiv(sizes.depth, block);
      parts.scales =
          parts.scales +
          panel * count * (plan.getColumns() * scale->getBitWidth() / 8);
    }
    return {plan, parts.data, parts.scales,
            scheme.hasGlobalScale() ? parts.global.load(f32) : Expr()};
  }

  int64_t getResultBytes() const {
    return signature.resultType.getIntOrFloatBitWidth() / 8;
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

  /// For many rows: each run of weights is decoded once, into L1.
  void stage(const PackedPanel &panel) {
    int64_t fullRows = plan.schedule.stagedRows;
    emitLoop(0, tileRows, 1,
             [&](Expr row) { storeVectors(getTotals(row), getZeros(1, f32)); });
    emitLoop(0, steps, getStagedSteps(plan), [&](Expr begin) {
      Expr end = min(begin + getStagedSteps(plan), steps);
      StagedPanel run(plan, panel, begin, end, kernel.scratch);
      emitLoop(0, tileRows, fullRows, [&](Expr row) {
        StagedPanel weights = run.withPrefetch(row / fullRows);
        for (int64_t rows = fullRows; rows > 0; --rows)
          if (mayHaveRows([&](int64_t m) {
                return rows == fullRows ? m >= rows : m % fullRows == rows;
              }))
            emitIf(isEqual(min(tileRows - row, fullRows), rows), [&] {
              Exprs totals = loadVectors(getTotals(row), f32, plan.lanes,
                                         rows * plan.schedule.vectors);
              storeVectors(getTotals(row),
                           getRegisterTile(row, rows).accumulate(weights, begin,
                                                                 end, totals));
            });
      });
    });
  }

  /// Takes totals in units to their values. If one is not finite, that may be
  /// from the order in which the scales went in, so the row is redone in f64.
  Exprs applyUnits(const PackedPanel &panel, Expr row, const Exprs &totals) {
    auto scale = [&](const Exprs &vectors) {
      return llvm::map_to_vector(vectors, [&](Expr vector) {
        return (vector * plan.activationUnit * plan.weightUnit).toF32();
      });
    };
    Exprs values = scale(totals);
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
    return emitIf(overflowed, redo, [&] { return values; });
  }

  void finishRow(const PackedPanel &panel, Expr row) {
    Exprs totals =
        loadVectors(getTotals(row), f32, plan.lanes, plan.schedule.vectors);
    if (plan.multipliesBytes())
      totals = applyUnits(panel, row, totals);

    Expr columns = sizes.columns - firstColumn;
    Pointer target = result + row * sizes.columns * getResultBytes();
    for (Expr total : totals) {
      if (signature.accumulates)
        total =
            total +
            target.loadFirst(columns, signature.resultType, plan.lanes).toF32();
      target.storeFirst(columns, total.to(signature.resultType));
      target = target + plan.lanes * getResultBytes();
      columns = max(columns, plan.lanes) - plan.lanes;
    }
  }

  KernelFunction kernel;
  ImplicitLocOpBuilder &builder;
  const KernelPlan &plan;
  MatmulSignature signature;
  Type f32;

  MatmulSizes sizes;
  Expr steps;
  /// The activations of the tile's matrix, and the tile's first result.
  Pointer records, result;
  Expr firstRow, firstColumn, tileRows;
};
} // namespace

func::FuncOp cpu::buildMatmulKernel(Location loc, const KernelPlan &plan,
                                    MatmulSignature signature) {
  return MatmulEmitter(loc, plan, signature).emit();
}
