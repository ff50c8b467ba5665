//===- MatmulKernel.cpp - A matmul's parameters and loads -----------------===//

#include "MatmulKernel.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

MatmulKernel::MatmulKernel(const Problem &problem, int64_t helpers)
    : DeviceKernel(problem.caller, "fpq_matmul",
                   problem.tiling.getConsumerThreads() + helpers),
      tiling(problem.tiling), mma(tiling.mma),
      consumers(tiling.getConsumerThreads()),
      locator(*this, problem.operands, tiling, problem.grid),
      epilogue(problem.epilogue), blocks(problem.grid.blocks) {
  const MatmulOperands &operands = problem.operands;
  const Grid &grid = problem.grid;
  setResidentBlocks(tiling.countResidentBlocks());
  auto addIfThere = [&](Value tensor) {
    return tensor ? addInput(tensor) : Pointer();
  };
  if (mma.layout.order != PackedLayout::Order::Swizzled)
    weights.data = addInput(operands.weights.data);
  auto members = Parts<Pointer>::getMembers(mma.weights);
  auto parts = operands.weights.toList(mma.weights);
  for (auto [member, part] : llvm::drop_begin(llvm::zip_equal(members, parts)))
    weights.*member = addInput(part);
  activationScales = addIfThere(operands.activationScales);
  activationGlobal = addIfThere(operands.activationGlobal);
  rows = addInt(operands.rows);
  columns = addInt(operands.columns);
  depth = addInt(operands.depth);

  // Eight results of 16 bits are the widest access.
  runLength =
      std::gcd(getConstantIntValue(Value(columns)).value_or(1), kAlignment / 2);
  target = epilogue.bind(*this, problem.result, columns.toIndex());
  if (isOneInteger(Value(grid.maxSplits)))
    return;
  Expr splitTiles =
      select(1 < grid.maxSplits, grid.rowTiles * grid.columnTiles, 0);
  partialSums = addResult(
      toSize(splitTiles * grid.maxSplits * (tiling.rows * tiling.getColumns())),
      builder.getF32Type());
  counters = addCounters(splitTiles);
}

Expr MatmulKernel::getPanel(const Tile &tile, int64_t index) {
  Expr panels = ceilDiv(columns, mma.layout.columns);
  return tile.matrix * panels + min(tile.firstPanel + index, panels - 1);
}

SmallVector<MatmulKernel::Copy> MatmulKernel::getCopies(const Tile &tile,
                                                        Expr step) {
  SmallVector<Copy> copies;
  // A panel of a part has an entry of `bytes` for each `length` along K.
  auto addCopy = [&](Pointer part, Expr panel, int64_t length, int64_t offset,
                     int64_t bytes) {
    if (length == Scheme::kWholeDim)
      return copies.push_back({part, panel, offset, bytes});
    length = std::max(length, mma.layout.step);
    Pointer first =
        part + panel.toIndex() * ceilDiv(depth, length).toIndex() * bytes;
    copies.push_back({first, step / (length / mma.layout.step), offset, bytes});
  };
  auto addWeights = [&](Pointer source, Tiling::Part part, int64_t length) {
    for (int64_t i = 0; i < tiling.panels && part.bytes > 0; ++i)
      addCopy(source, getPanel(tile, i), length, part.offset + i * part.bytes,
              part.bytes);
  };
  if (weights.data.getAddress())
    addWeights(weights.data, tiling.data, mma.layout.step);
  int64_t block = mma.weights.getRowBlockSize();
  int64_t superBlock = mma.weights.getSuperBlockSize();
  addWeights(weights.scales, tiling.scales, block);
  addWeights(weights.zeroPoints, tiling.zeroPoints, block);
  addWeights(weights.offsets, tiling.offsets, block);
  addWeights(weights.superScales, tiling.superScales, superBlock);
  addWeights(weights.superOffsets, tiling.superOffsets, superBlock);
  if (mma.activationScaling == Scaling::TensorCore) {
    int64_t panelRows = mma.getSwizzledLayout().columns;
    int64_t bytes = panelRows * tiling.getActivationBlocksPerStep();
    for (int64_t i = 0; i * panelRows < tiling.rows; ++i)
      addCopy(activationScales,
              min(tile.firstRow / panelRows + i, (rows - 1) / panelRows),
              mma.layout.step, tiling.activationScales.offset + i * bytes,
              bytes);
  }
  return copies;
}

void MatmulKernel::fetchRowScales(const Tile &tile, Expr step, Pointer slot,
                                  Expr index, int64_t count) {
  int64_t length = mma.activations.getRowBlockSize();
  Expr perRow = ceilDiv(depth, length);
  distribute(tiling.activationScales.bytes / 4, index, count, [&](Expr item) {
    // A row past the tile is never stored, and a block past K has sums of zero.
    Expr row = min(tile.firstRow + item % tiling.rows, tile.endRow - 1);
    Expr block = step * mma.layout.step / length + item / tiling.rows;
    Pointer scales = activationScales + row.toIndex() * perRow.toIndex() * 4;
    copyAsync(slot + tiling.activationScales.offset + item * 4,
              scales + min(block, perRow - 1).toIndex() * 4, 4,
              length < mma.layout.step ? block < perRow : Expr());
  });
}
