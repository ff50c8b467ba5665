//===- MatmulKernel.cpp - What every matmul kernel does -------------------===//

#include "MatmulKernel.h"

#include "fpq/Builder/Codec.h"
#include "fpq/Builder/Tensors.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

//===----------------------------------------------------------------------===//
// Tiles
//===----------------------------------------------------------------------===//

/// A shorter range would spend its time filling the pipeline.
static constexpr int64_t kMinStagesPerSplit = 4;

/// Returns the `index`-th run of a group's rows. Past the last, it is empty.
static RowGroup getRun(RowGroup group, Expr index, const Tiling &tiling) {
  Expr end = group.first + group.count;
  Expr start = group.first - group.first % tiling.getRowAlignment() +
               index * tiling.rows;
  Expr first = min(max(start, group.first), end);
  return {group.expert, first, min(start + tiling.rows, end) - first};
}

/// The group sizes are on the device, so a kernel checks them and lists the
/// runs. In the matmul's own kernel, an assertion would serialize `wgmma`.
static Value listRuns(GroupedMatmulOp op, const Tiling &tiling, Expr count) {
  ImplicitLocOpBuilder &builder = count.getBuilder();
  return emitGenerate(
      builder, {toSize(count), builder.getIndexAttr(RowGroup::kFields.size())},
      count.getType(), [&](const Exprs &entry) {
        auto visit = [&](RowGroup group, const Exprs &state) {
          Expr skipped = state[0], value = state[1];
          Expr runs =
              ceilDiv(group.first % tiling.getRowAlignment() + group.count,
                      tiling.rows);
          runs = select(isEqual(group.count, 0), 0, runs);
          RowGroup run = getRun(group, entry[0] - skipped, tiling);
          for (auto [index, field] : llvm::enumerate(RowGroup::kFields))
            value =
                select((entry[0] - skipped < runs) & isEqual(entry[1], index),
                       run.*field, value);
          return Exprs{skipped + runs, value};
        };
        return emitForEachGroup(builder, op, Exprs(2, count.like(0)), visit)[1];
      });
}

Grid::Grid(const MatmulOperands &operands, const Tiling &tiling, Expr isChosen,
           int64_t forcedSplits)
    : columnTiles(ceilDiv(operands.columns, tiling.getColumns())) {
  // Groups that start amid a tile may each need one more.
  if (operands.grouped) {
    rowTiles =
        min(operands.matrices, operands.rows) + operands.rows / tiling.rows;
    rowTiles = select(isChosen, max(rowTiles, 1), 0);
    runs = listRuns(operands.grouped, tiling, rowTiles);
  } else {
    Expr isRagged = (1 < operands.matrices) &
                    (0 < operands.matrixRows % tiling.getRowAlignment());
    Expr perMatrix = ceilDiv(operands.matrixRows, tiling.rows) +
                     isRagged.to(columnTiles.getType());
    rowTiles = select(isChosen, operands.matrices * perMatrix, 0);
    runs = perMatrix;
  }

  Expr steps = ceilDiv(operands.depth, tiling.mma.layout.step);
  splits =
      forcedSplits > 0
          ? steps.like(forcedSplits)
          : min(tiling.countResidentBlocks() / max(rowTiles * columnTiles, 1),
                steps / (kMinStagesPerSplit * tiling.depthWarps));
  stepsPerSplit = max(ceilDiv(steps, max(splits, 1)), 1);
  splits = max(ceilDiv(steps, stepsPerSplit), 1);
}

MatmulKernel::Tile MatmulKernel::locate(Expr index) {
  // Rows vary fastest, so tiles that read the same weights run together.
  Expr rowTile = index % max(rowTiles, 1), rest = index / max(rowTiles, 1);
  RowGroup run;
  if (runs.getAddress()) {
    run = RowGroup::load(runs, rowTile);
  } else {
    Expr matrix = rowTile / max(runsPerMatrix, 1);
    run = getRun({matrix, matrix * matrixRows, matrixRows},
                 rowTile - matrix * runsPerMatrix, tiling);
  }
  Expr split = rest % splits;
  return {run.expert,
          rest / splits * tiling.panels,
          split,
          split * stepsPerSplit,
          min((split + 1) * stepsPerSplit, ceilDiv(depth, mma.layout.step)),
          run.first - run.first % tiling.getRowAlignment(),
          run.first,
          run.first + run.count};
}

//===----------------------------------------------------------------------===//
// Parameters
//===----------------------------------------------------------------------===//

MatmulKernel::MatmulKernel(const Problem &problem, int64_t threads,
                           bool usesTma)
    : DeviceKernel(problem.caller, "fpq_matmul", threads),
      tiling(problem.tiling), mma(tiling.mma), epilogue(problem.epilogue) {
  const MatmulOperands &operands = problem.operands;
  const Grid &grid = problem.grid;
  auto addIfThere = [&](Value tensor) {
    return tensor ? addInput(tensor) : Pointer();
  };
  if (!usesTma) {
    activations = addInput(operands.activations);
    rowBytes = addScalar(
        emitSize(caller, operands.activations, -1) *
        (getElementTypeOrSelf(operands.activations).getIntOrFloatBitWidth() /
         8));
  } else {
    activationMap = addTensorMap(operands.activations, tiling.rows,
                                 mma.getMappedBits(mma.activationOperand));
  }
  if (mma.layout.order == PackedLayout::Order::Swizzled)
    weightMap = addTensorMap(operands.weights.data, mma.layout.columns,
                             mma.getMappedBits(mma.weightOperand));
  else
    weights.data = addInput(operands.weights.data);
  weights.scales = addIfThere(operands.weights.scales);
  weights.zeroPoints = addIfThere(operands.weights.zeroPoints);
  weights.global = addIfThere(operands.weights.global);
  activationScales = addIfThere(operands.activationScales);
  activationGlobal = addIfThere(operands.activationGlobal);

  if (operands.grouped) {
    runs = addInput(grid.runs);
  } else {
    runsPerMatrix = addScalar(grid.runs);
    matrixRows = addScalar(operands.matrixRows);
  }
  rows = addScalar(operands.rows);
  columns = addScalar(operands.columns);
  depth = addScalar(operands.depth);
  rowTiles = addScalar(grid.rowTiles);
  splits = addScalar(grid.splits);
  stepsPerSplit = addScalar(grid.stepsPerSplit);
  tileCount = rowTiles * ceilDiv(columns, tiling.getColumns()) * splits;

  target = epilogue.bind(*this, problem.results.result, columns);
  if (problem.results.partialSums)
    partialSums = addOutput(problem.results.partialSums);
}

MatmulResults MatmulKernel::launchTiles(KernelLibrary &library, Expr blocks) {
  ValueRange results = launchBlocks(library, blocks, tiling.getSharedBytes());
  return {results[0], results.size() > 1 ? results[1] : nullptr};
}

//===----------------------------------------------------------------------===//
// Loading
//===----------------------------------------------------------------------===//

Expr MatmulKernel::getPanel(const Tile &tile, int64_t index) {
  Expr panels = ceilDiv(columns, mma.layout.columns);
  return tile.matrix * panels + min(tile.firstPanel + index, panels - 1);
}

SmallVector<MatmulKernel::Copy> MatmulKernel::getCopies(const Tile &tile,
                                                        Expr step) {
  SmallVector<Copy> copies;
  // A part has an entry for each `length` along K.
  auto addPart = [&](Pointer source, Tiling::Part part, int64_t length) {
    for (int64_t i = 0; i < tiling.panels && part.bytes > 0; ++i) {
      Expr entry = getPanel(tile, i);
      if (length != Scheme::kWholeDim) {
        length = std::max(length, mma.layout.step);
        entry =
            entry * ceilDiv(depth, length) + step / (length / mma.layout.step);
      }
      copies.push_back({source + entry * part.bytes,
                        part.offset + i * part.bytes, part.bytes});
    }
  };
  if (!weightMap)
    addPart(weights.data, tiling.data, mma.layout.step);
  addPart(weights.scales, tiling.scales, mma.weights.getRowBlockSize());
  addPart(weights.zeroPoints, tiling.zeroPoints, mma.weights.getRowBlockSize());
  if (mma.activationScaling == Scaling::TensorCore) {
    auto [offset, bytes] = tiling.activationScales;
    Expr panel = tile.firstRow / mma.getSwizzledLayout().columns;
    copies.push_back(
        {activationScales +
             (panel * ceilDiv(depth, mma.layout.step) + step) * bytes,
         offset, bytes});
  }
  return copies;
}

void MatmulKernel::fetchInBulk(const Tile &tile, Expr step, Pointer slot,
                               MBarrier filled) {
  // The padding of narrow elements does not count.
  auto countBytes = [&](int64_t rows, const Element &operand) {
    return rows * kAtomBytes * mma.getMappedBits(operand) / 8;
  };
  SmallVector<Copy> copies = getCopies(tile, step);
  int64_t bytes = tiling.atoms * countBytes(tiling.rows, mma.activationOperand);
  bytes += weightMap ? countBytes(mma.layout.columns, mma.weightOperand) : 0;
  for (const Copy &copy : copies)
    bytes += copy.bytes;

  filled.arriveExpecting(bytes);
  if (weightMap)
    filled.copyBox(mma.chip, slot + tiling.data.offset, weightMap,
                   step * kAtomBytes, getPanel(tile, 0) * mma.layout.columns);
  for (const Copy &copy : copies)
    filled.copyBytes(mma.chip, slot + copy.offset, copy.source, copy.bytes);
  for (int64_t atom = 0; atom < tiling.atoms; ++atom)
    filled.copyBox(mma.chip, slot + atom * tiling.rows * kAtomBytes,
                   activationMap, (step * tiling.atoms + atom) * kAtomBytes,
                   tile.firstRow);
}

void MatmulKernel::distribute(int64_t size, Expr index, int64_t count,
                              function_ref<void(Expr)> body) {
  for (int64_t first = 0; first < size; first += count) {
    if (first + count <= size)
      body(index + first);
    else
      emitIf(index < size - first, [&] { body(index + first); });
  }
}

void MatmulKernel::fetchRowScales(const Tile &tile, Expr step, Pointer slot,
                                  Expr index, int64_t count) {
  int64_t length = mma.activations.getRowBlockSize();
  Expr blocks = ceilDiv(depth, length);
  distribute(tiling.activationScales.bytes / 4, index, count, [&](Expr item) {
    Expr row = tile.firstRow + item % tiling.rows;
    Expr block = step * mma.layout.step / length + item / tiling.rows;
    Expr isValid = (row < tile.endRow) & (block < blocks);
    copyAsync(slot + tiling.activationScales.offset + item * 4,
              activationScales + select(isValid, row * blocks + block, 0) * 4,
              4, isValid);
  });
}

//===----------------------------------------------------------------------===//
// Storing
//===----------------------------------------------------------------------===//

Expr MatmulKernel::getFactor(const Tile &tile, Expr column) {
  Type f32 = builder.getF32Type();
  Expr factor = Expr::getConstant(builder, f32, 1);
  if (tiling.weightScaling == Scaling::Result) {
    const Element &scale = *mma.weights.getScale();
    Expr entry = tile.matrix * ceilDiv(columns, mma.layout.columns) *
                     mma.layout.columns +
                 column;
    factor = emitDecode(scale,
                        (weights.scales + entry * (scale.getBitWidth() / 8))
                            .load(builder.getIntegerType(scale.getBitWidth())));
  }
  if (mma.weights.hasGlobalScale())
    factor = mma.weights.applyGlobal(
        factor, (weights.global +
                 tile.matrix * (mma.weights.hasGlobalPerMatrix() ? 4 : 0))
                    .load(f32));
  if (activationGlobal.getAddress())
    factor = mma.activations.applyGlobal(factor, activationGlobal.load(f32));
  return factor;
}

void MatmulKernel::store(const Tile &tile, Expr row, Expr column, Expr total,
                         Expr factor) {
  total = total * factor;
  if (mma.activationScaling == Scaling::Result && activationScales.getAddress())
    total = total * (activationScales + row * 4).load(total.getType());
  emitIf(isEqual(splits, 1),
         [&] { epilogue.store(target, row, column, total); });
  if (partialSums.getAddress())
    emitIf(1 < splits, [&] {
      (partialSums + ((tile.split * rows + row) * columns + column) * 4)
          .store(total);
    });
}

Value nvvm::launchSumOfSplits(ImplicitLocOpBuilder &caller,
                              KernelLibrary &library,
                              const MatmulOperands &operands,
                              const Epilogue &epilogue, MatmulResults results,
                              Expr splits) {
  DeviceKernel kernel(caller, "fpq_sum_splits", /*threads=*/128);
  Expr elements = operands.rows * operands.columns;
  Pointer partialSums = kernel.addInput(results.partialSums);
  Expr size = kernel.addScalar(elements), count = kernel.addScalar(splits),
       columns = kernel.addScalar(max(operands.columns, 1));
  Epilogue::Destination target = epilogue.bind(kernel, results.result, columns);
  Expr index = kernel.tile * kernel.threads + kernel.thread;
  emitIf(index < size, [&] {
    Expr zero = Expr::getConstant(kernel.builder, caller.getF32Type(), 0);
    Exprs total =
        emitLoop(0, count, 1, zero, [&](Expr split, const Exprs &total) {
          return Exprs{
              total[0] +
              (partialSums + (split * size + index) * 4).load(zero.getType())};
        });
    epilogue.store(target, index / columns, index % columns, total[0]);
  });
  return kernel.launchBlocks(
      library, select(1 < splits, ceilDiv(elements, kernel.threads), 0))[0];
}
