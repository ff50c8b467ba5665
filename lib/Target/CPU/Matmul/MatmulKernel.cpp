//===- MatmulKernel.cpp - The outer loops ---------------------------------===//
//
// Both schedules leave a tile's f32 totals in scratch memory, from where the
// epilogue takes them to the result. Each output is summed in order along K by
// one thread, so it does not depend on the schedule or the thread count.
//
//===----------------------------------------------------------------------===//

#include "MatmulKernel.h"

#include "../Parts/RegisterTile.h"
#include "Activations.h"
#include "fpq/Builder/Codec.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

/// A block's activations are read for every panel, so they should stay in L2.
static constexpr int64_t kBlockBytes = int64_t{512} << 10;
/// Bounds on a block, in register tiles. Staging needs several to pay off.
static constexpr int64_t kMinBlockTiles = 8;
static constexpr int64_t kMaxBlockTiles = 44;

Expr cpu::getMaxBlockRows(const Microkernel &micro, Expr depth) {
  int64_t tileRows = micro.blocking.stagedRows;
  Expr tileBytes =
      max(ceilDiv(depth, micro.step), 1) * (micro.getRecordBytes() * tileRows);
  return min(max(kBlockBytes / tileBytes, kMinBlockTiles), kMaxBlockTiles) *
         tileRows;
}

/// Returns the rows of a block: whole register tiles, in blocks of even size.
static Expr getBlockRows(const Microkernel &micro, const MatmulSizes &sizes) {
  int64_t tileRows = micro.blocking.stagedRows;
  Expr rows = max(sizes.rows, 1);
  Expr blocks = ceilDiv(rows, getMaxBlockRows(micro, sizes.depth));
  return ceilDiv(ceilDiv(rows, tileRows), blocks) * tileRows;
}

Expr cpu::countTiles(const Microkernel &micro, const MatmulSizes &sizes) {
  return ceilDiv(sizes.rows, getBlockRows(micro, sizes)) *
         ceilDiv(sizes.columns, micro.getColumns());
}

static int64_t getStagedSteps(const Microkernel &micro) {
  return micro.blocking.stagedDepth / micro.step;
}

static int64_t getStagedBytes(const Microkernel &micro) {
  return getStagedSteps(micro) * StagedPanel::getStepBytes(micro);
}

static int64_t getScratchBytes(const Microkernel &micro) {
  return getStagedBytes(micro) +
         kMaxBlockTiles * micro.blocking.stagedRows * micro.getColumns() * 4;
}

namespace {
class TileSumsEmitter {
public:
  TileSumsEmitter(Location loc, const Microkernel &micro,
                  MatmulSignature signature)
      : kernel(loc, "fpq_tile_sums"), builder(kernel.builder), micro(micro),
        signature(signature), f32(builder.getF32Type()) {}

  func::FuncOp emit() {
    PackedPanel panel = locateTile();
    int64_t streamingRows = micro.blocking.streamingRows;
    Expr streams = sizes.rows <= streamingRows;
    if (mayHaveRows([&](int64_t m) { return m <= streamingRows; }))
      emitIf(streams, [&] { stream(panel); });
    if (mayHaveRows([&](int64_t m) { return m > streamingRows; }))
      emitIf(streamingRows < sizes.rows, [&] { stage(panel); });
    if (micro.scalesSums())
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
    for (auto member : Parts<Pointer>::getMembers(micro.weights))
      parts.*member = kernel.addBuffer();
    Pointer segments = signature.isGrouped ? kernel.addBuffer() : Pointer();
    sizes = {kernel.addIndex(), kernel.addIndex(), kernel.addIndex()};
    if (ShapedType::isStatic(signature.rows))
      sizes.rows = Expr::getIndex(builder, signature.rows);

    // Panels vary fastest, so a thread keeps its rows and streams the weights.
    Expr panels = ceilDiv(sizes.columns, micro.getColumns());
    Expr panel = kernel.tile % panels;
    Expr block = kernel.tile / panels;
    if (signature.isGrouped) {
      matrix = RowGroup::load(segments, block);
      sizes.rows = tileRows = matrix.count;
      firstRow = block.like(0);
    } else {
      Expr blockRows = getBlockRows(micro, sizes);
      Expr blocks = ceilDiv(sizes.rows, blockRows);
      matrix = {block / blocks, block / blocks * sizes.rows, sizes.rows};
      firstRow = block % blocks * blockRows;
      tileRows = min(sizes.rows - firstRow, blockRows);
    }
    firstColumn = panel * micro.getColumns();
    steps = ceilDiv(sizes.depth, micro.step);
    records = records + matrix.first * steps * micro.getRecordBytes();
    return locatePanel(parts, matrix.expert * panels + panel);
  }

  PackedPanel locatePanel(Parts<Pointer> parts, Expr panel) const {
    const Scheme &scheme = micro.weights;
    parts.data = parts.data + panel * steps * micro.getPackedStepBytes();
    auto members = Parts<Pointer>::getMembers(scheme);
    auto layouts = micro.getPackedParts().toList(scheme);
    for (size_t i : Parts<Pointer>::getPerBlockPositions(scheme)) {
      Expr first = panel * (micro.getColumns() * layouts[i].bitWidth / 8);
      if (layouts[i].blockLength != Scheme::kWholeDim)
        first = first * ceilDiv(sizes.depth, layouts[i].blockLength);
      parts.*members[i] = parts.*members[i] + first;
    }
    if (scheme.hasGlobalPerMatrix())
      parts.global = parts.global + matrix.expert * 4;
    return {micro, parts,
            scheme.hasGlobalScale() ? parts.global.load(f32) : Expr()};
  }

  bool mayHaveRows(function_ref<bool(int64_t)> test) const {
    return ShapedType::isDynamic(signature.rows) || test(signature.rows);
  }

  /// Returns where the totals of a row of the tile are kept.
  Pointer getTotals(Expr row) const {
    return kernel.scratch + getStagedBytes(micro) +
           row * (micro.getColumns() * 4);
  }

  Exprs getZeros(int64_t rows, Type type) {
    return Exprs(
        rows * micro.blocking.vectors,
        Expr::getConstant(builder, VectorType::get(micro.lanes, type), 0));
  }

  /// Returns the register tile of `rows` rows that starts at `row`.
  RegisterTile getRegisterTile(Expr row, int64_t rows) const {
    int64_t bytes = micro.getRecordBytes();
    return {micro, records + (firstRow + row) * steps * bytes,
            row.like(rows * bytes)};
  }

  /// For few rows: one pass over the weights, bound by memory.
  void stream(const PackedPanel &panel) {
    Expr zero = steps.like(0);
    for (int64_t rows = 1; rows <= micro.blocking.streamingRows; ++rows)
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
    emitLoop(0, steps, getStagedSteps(micro), [&](Expr begin) {
      Expr end = min(begin + getStagedSteps(micro), steps);
      emitLoop(0, end.like(micro.getColumns()), micro.getStripColumns(),
               [&](Expr column) { addRun(panel, {begin, end}, column); });
    });
  }

  /// Stages a run of the strip that starts at `column`, and multiplies every
  /// row by it.
  void addRun(const PackedPanel &panel, IndexRange run, Expr column) {
    int64_t fullRows = micro.blocking.stagedRows;
    Expr tiles = ceilDiv(tileRows, fullRows);
    int64_t strips = micro.getColumns() / micro.getStripColumns();
    PackedPanel strip = panel.getStrip(column);
    StagedPanel staged(micro, run, kernel.scratch);
    auto getWeights = [&](Expr row) {
      return staged.withPrefetch(panel.getData(run.end),
                                 column / micro.getStripColumns() * tiles +
                                     row / fullRows,
                                 tiles * strips);
    };

    // Each of these returns how many rows it has multiplied.
    Expr zero = tileRows.like(0);
    auto stageAlone = [&] {
      StagingPanel(strip, staged).stageAlone();
      return Exprs{zero};
    };
    auto stageInFirstTile = [&] {
      addToTotals(StagingPanel(strip.withPrefetch(), getWeights(zero)), run,
                  zero, fullRows, column);
      return Exprs{zero.like(fullRows)};
    };
    Exprs done = micro.stagesInFirstTile ? emitIf(fullRows <= tileRows,
                                                  stageInFirstTile, stageAlone)
                                         : stageAlone();

    emitLoop(done[0], tileRows, fullRows, [&](Expr row) {
      StagedPanel weights = getWeights(row);
      for (int64_t rows = fullRows; rows > 0; --rows)
        if (mayHaveRows([&](int64_t m) {
              return rows == fullRows ? m >= rows : m % fullRows == rows;
            }))
          emitIf(isEqual(min(tileRows - row, fullRows), rows),
                 [&] { addToTotals(weights, run, row, rows, column); });
    });
  }

  void addToTotals(const WeightSource &weights, IndexRange run, Expr row,
                   int64_t rows, Expr column) {
    auto locate = [&](int64_t i) { return getTotals(row + i) + column * 4; };
    Exprs totals;
    for (int64_t i = 0; i < rows; ++i)
      totals.append(loadVectors(locate(i), f32, micro.lanes, weights.vectors));
    totals = getRegisterTile(row, rows).accumulate(weights, run.begin, run.end,
                                                   totals);
    for (int64_t i = 0; i < rows; ++i)
      storeVectors(locate(i), ArrayRef(totals).slice(i * weights.vectors,
                                                     weights.vectors));
  }

  /// Multiplies the totals by the operands' units. If one is not finite, that
  /// may be from the order in which the scales went in, so the row is redone in
  /// f64.
  void finishRow(const PackedPanel &panel, Expr row) {
    auto scale = [&](const Exprs &vectors) {
      return llvm::map_to_vector(vectors, [&](Expr vector) {
        vector = vector * micro.activationUnit * std::abs(micro.weightUnit);
        // Unlike a negation, this leaves a zero positive.
        return (micro.weightUnit < 0 ? 0 - vector : vector).toF32();
      });
    };
    Exprs values = scale(
        loadVectors(getTotals(row), f32, micro.lanes, micro.blocking.vectors));
    Expr largest = emitMagnitudeBits(values.front());
    for (Expr value : llvm::drop_begin(values))
      largest = max(largest, emitMagnitudeBits(value));
    Expr overflowed = largest.make<vector::ReductionOp>(
        vector::CombiningKind::OR, Value(f32::kInfinity <= largest));

    auto redo = [&] {
      RowRecords source(micro, records, sizes.rows, steps, firstRow + row);
      RegisterTile tile{micro, source.first, source.stride};
      return scale(tile.accumulate(panel, steps.like(0), steps,
                                   getZeros(1, builder.getF64Type())));
    };
    storeVectors(getTotals(row),
                 emitIf(overflowed, redo, [&] { return values; }));
  }

  KernelFunction kernel;
  ImplicitLocOpBuilder &builder;
  const Microkernel &micro;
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

func::FuncOp cpu::buildTileSums(Location loc, const Microkernel &micro,
                                MatmulSignature signature) {
  return TileSumsEmitter(loc, micro, signature).emit();
}

Value cpu::launchMatmul(KernelLibrary &library, const Microkernel &micro,
                        func::FuncOp tileSums, const Epilogue &epilogue,
                        ValueRange inputs, Expr tiles) {
  LaunchedKernel kernel(tiles.getBuilder(), "fpq_matmul");
  Exprs arguments = llvm::map_to_vector(
      inputs, [&](Value input) { return kernel.addOperand(input); });
  Expr columns = arguments.end()[-2];
  arguments.append({kernel.tile, kernel.scratch.getAddress()});
  Exprs place = toExprs(
      kernel.builder, func::CallOp::create(kernel.builder, tileSums,
                                           llvm::to_vector_of<Value>(arguments))
                          .getResults());
  Epilogue::Destination target =
      epilogue.bind(kernel, epilogue.createResult(kernel.caller), columns);
  Expr firstRow = place[0], rows = place[1], firstColumn = place[2];
  Pointer sums = kernel.scratch + getStagedBytes(micro);
  Expr width = min(columns - firstColumn, micro.getColumns());
  emitLoop(0, rows, 1, [&](Expr row) {
    emitLoop(0, width, micro.lanes, [&](Expr column) {
      epilogue.store(target, firstRow + row, firstColumn + column,
                     (sums + (row * micro.getColumns() + column) * 4)
                         .load(kernel.builder.getF32Type(), micro.lanes));
    });
  });
  return kernel.launch(library, tiles, getScratchBytes(micro)).getResult(0);
}
