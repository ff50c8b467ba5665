//===- BlockGrid.h - Which rows share their scales --------------*- C++ -*-===//

#ifndef FPQ_LIB_FORMAT_BLOCKGRID_H
#define FPQ_LIB_FORMAT_BLOCKGRID_H

#include "fpq/Format/Layout.h"
#include "fpq/Runtime/Runtime.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/MathExtras.h"

#include <atomic>

namespace mlir::fpq {

/// A tensor of static shape, seen as rows of data over rows of scales. An
/// empty one has no rows to visit, however long its other dimensions are.
class BlockGrid {
public:
  BlockGrid(const Scheme &scheme, llvm::ArrayRef<int64_t> shape)
      : rowShape(shape.drop_back()),
        rowLength(llvm::is_contained(shape, 0) ? 0 : shape.back()) {
    auto rank = static_cast<int64_t>(shape.size());
    for (auto [dim, size] : llvm::enumerate(shape)) {
      int64_t block = scheme.getBlockSize(static_cast<int64_t>(dim), rank);
      bool whole = block == Scheme::kWholeDim;
      blocks.push_back(whole ? std::max<int64_t>(size, 1) : block);
      counts.push_back(whole ? 1 : llvm::divideCeilSigned(size, block));
    }
    rowBytes = getPartLayouts(scheme, rank).data.extents.back().evaluate(shape);
  }

  int64_t getRowCount() const {
    return rowLength > 0 ? llvm::product_of(rowShape) : 0;
  }
  int64_t getRowLength() const { return rowLength; }
  int64_t getRowBytes() const { return rowBytes; }
  int64_t getBlockLength() const { return blocks.back(); }
  int64_t getBlocksPerRow() const { return counts.back(); }
  int64_t getScaleRowCount() const {
    return llvm::product_of(counts) / std::max<int64_t>(counts.back(), 1);
  }

  /// Returns the row of scales that row `row` of the data uses.
  int64_t getScaleRow(int64_t row) const {
    int64_t scaleRow = 0;
    int64_t stride = 1;
    for (size_t dim = rowShape.size(); dim-- > 0; row /= rowShape[dim]) {
      scaleRow += row % rowShape[dim] / blocks[dim] * stride;
      stride *= counts[dim];
    }
    return scaleRow;
  }

  /// Returns the matrix that a row of scales is in, if no block spans two.
  int64_t getMatrix(int64_t scaleRow) const {
    return scaleRow / counts[counts.size() - 2];
  }

  /// Returns the rows of the data that use row `scaleRow` of the scales.
  llvm::SmallVector<int64_t> getRows(int64_t scaleRow) const {
    if (rowLength == 0)
      return {};
    llvm::SmallVector<int64_t> rows = {0};
    int64_t stride = 1;
    for (size_t dim = rowShape.size(); dim-- > 0; scaleRow /= counts[dim]) {
      int64_t begin = scaleRow % counts[dim] * blocks[dim];
      int64_t end = std::min(begin + blocks[dim], rowShape[dim]);
      llvm::SmallVector<int64_t> inner = std::exchange(rows, {});
      for (int64_t index = begin; index < end; ++index)
        for (int64_t row : inner)
          rows.push_back(index * stride + row);
      stride *= rowShape[dim];
    }
    return rows;
  }

private:
  llvm::ArrayRef<int64_t> rowShape;
  int64_t rowLength;
  int64_t rowBytes;
  llvm::SmallVector<int64_t> blocks;
  llvm::SmallVector<int64_t> counts;
};

/// Calls `body(begin, end)` on ranges that cover `count` items of `itemSize`
/// elements, on the runtime's threads.
inline void forEachRange(int64_t count, int64_t itemSize,
                         llvm::function_ref<void(int64_t, int64_t)> body) {
  constexpr int64_t kElementsPerRange = 1 << 17;
  int64_t length =
      llvm::divideCeilSigned(kElementsPerRange, std::max<int64_t>(itemSize, 1));
  // An exception on one of the runtime's threads would end the process.
  std::atomic<bool> isOutOfMemory = false;
  auto runRange = [&](int64_t index) {
    try {
      body(index * length, std::min(count, (index + 1) * length));
    } catch (const std::bad_alloc &) {
      isOutOfMemory = true;
    }
  };
  auto call = [](void *fn, int64_t index, void *) {
    (*static_cast<decltype(runRange) *>(fn))(index);
  };
  fpqParallelFor(call, &runRange, llvm::divideCeilSigned(count, length),
                 /*scratchBytes=*/0);
  if (isOutOfMemory)
    throw std::bad_alloc();
}

} // namespace mlir::fpq

#endif // FPQ_LIB_FORMAT_BLOCKGRID_H
