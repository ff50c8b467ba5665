//===- RegisterTile.cpp - A warp's share of a step ------------------------===//

#include "RegisterTile.h"

#include "fpq/Builder/Codec.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

RegisterTile::RegisterTile(const Tiling &tiling, MmaEngine multiply,
                           DeviceKernel &kernel)
    : tiling(tiling), mma(tiling.mma), multiply(multiply),
      builder(kernel.builder), lane(kernel.lane),
      firstColumn(kernel.warp % tiling.columnWarps * (tiling.fragments * 16)),
      decodeWeights(makeDecoder(mma.weights.getElement(), mma.weightOperand,
                                mma.layout.wordBits, mma.chip, kernel)) {
  if (tiling.weightScaling == Scaling::Operand &&
      mma.weights.getScale()->getBitWidth() == 8)
    decodeScales = makeDecoder(*mma.weights.getScale(), mma.weightOperand, 16,
                               mma.chip, kernel);
}

Exprs RegisterTile::getZeros() const {
  return Exprs(tiling.fragments * tiling.rows / 2,
               Expr::getConstant(builder, builder.getF32Type(), 0));
}

Expr RegisterTile::getColumn(int64_t fragment) const {
  return firstColumn + fragment * 16;
}

/// Loads `bytes` that are aligned to their size, as i32 words.
static Exprs loadRun(Pointer source, int64_t bytes) {
  ImplicitLocOpBuilder &builder = source.getBuilder();
  if (bytes <= 4)
    return {source.load(builder.getIntegerType(8 * bytes)).toInt(32)};
  Expr run =
      source.loadAligned(VectorType::get(bytes / 4, builder.getI32Type()),
                         std::min(bytes, kAlignment));
  return llvm::map_to_vector(llvm::seq(bytes / 4),
                             [&](int64_t i) { return run.getLane(i); });
}

Exprs RegisterTile::loadWords(Pointer slot, int64_t fragment) const {
  const PackedLayout &layout = mma.layout;
  Expr column = getColumn(fragment);
  Pointer panel =
      slot + tiling.data.offset + column / layout.columns * tiling.data.bytes;
  Expr owner = column % layout.columns * 2 + lane;
  int64_t run = layout.getRunLength(mma.weights);
  Exprs words;
  for (int64_t word = 0; word < layout.getWordsPerStep(mma.weights);
       word += run) {
    auto place =
        layout.getDataMap(mma.weights).apply({owner, owner.like(word)});
    words.append(
        loadRun(panel + (place[0] * (layout.getOwners() * run) + place[1]) * 4,
                run * 4));
  }
  return words;
}

Exprs RegisterTile::loadPerBlock(Pointer slot, Tiling::Part part, Expr column,
                                 int width) const {
  int64_t bytes = mma.layout.getBlocksPerStep(mma.weights) * width / 8;
  return loadRun(slot + part.offset + column * bytes, bytes);
}

static Expr getEntry(ArrayRef<Expr> words, int64_t index, int width) {
  return (words[index * width / 32] >> (index * width % 32)).toInt(width);
}

Exprs RegisterTile::loadScales(Pointer slot, Expr column) const {
  const Element &scale = *mma.weights.getScale();
  Exprs words = loadPerBlock(slot, tiling.scales, column, scale.getBitWidth());
  return llvm::map_to_vector(
      llvm::seq(mma.layout.getBlocksPerStep(mma.weights)), [&](int64_t block) {
        // Read as two streams, a word has blocks 0 and 1, then 2 and 3.
        if (decodeScales)
          return toPair(decodeScales(words[block / 4], block % 2),
                        mma.weightOperand)
              .getLane(block / 2 % 2)
              .splat(2);
        Expr value =
            emitDecode(scale, getEntry(words, block, scale.getBitWidth()));
        return tiling.weightScaling == Scaling::Sums
                   ? value
                   : value.to(builder.getBF16Type()).splat(2);
      });
}

Exprs RegisterTile::loadZeroPoints(Pointer slot, Expr column) const {
  Exprs words = loadPerBlock(slot, tiling.zeroPoints, column, 8);
  return llvm::map_to_vector(
      llvm::seq(mma.layout.getBlocksPerStep(mma.weights)), [&](int64_t block) {
        return getEntry(words, block, 8)
            .toF32()
            .to(getTypeOf(mma.weightOperand, builder.getContext()))
            .splat(2);
      });
}

SmallVector<Exprs> RegisterTile::loadSwizzledScales(Pointer slot,
                                                    Expr firstRow) const {
  PackedLayout layout = mma.getSwizzledLayout();
  SmallVector<Exprs> scales;
  for (int64_t first = 0; first < tiling.rows; first += 32) {
    Expr row = (firstRow + first + lane % 4 * 8 + lane / 4) % layout.columns;
    Exprs &words = scales.emplace_back();
    for (int64_t block = 0; block < tiling.getActivationBlocksPerStep();
         block += 4) {
      auto place =
          layout.getScaleMap(mma.activations).apply({row, row.like(block)});
      words.append(loadRun(slot + tiling.activationScales.offset +
                               (place[0] * (layout.columns * 4) + place[1]),
                           4));
    }
  }
  return scales;
}

/// Returns which of a thread's rows, and which of its columns, total `i` is
/// for. It has two rows in each run of 8, and two columns in each fragment.
static std::pair<int64_t, int64_t> locateTotal(const Tiling &tiling,
                                               int64_t i) {
  int64_t perFragment = tiling.rows / 2;
  return {i % perFragment / 4 * 2 + i % 2, i / perFragment * 2 + i / 2 % 2};
}

void RegisterTile::addSums(Pointer slot, int64_t k, ArrayRef<Expr> sums,
                           ArrayRef<Exprs> scales, Exprs &totals) const {
  int64_t step = mma.layout.step;
  Exprs rowScales;
  if (mma.activationScaling == Scaling::Sums) {
    int64_t block = k * tiling.getActivationBlocksPerStep() / step;
    for (int64_t row = 0; row < tiling.rows; row += 8)
      rowScales.append(loadRun(slot +
                                   (tiling.activationScales.offset +
                                    (block * tiling.rows + row) * 4) +
                                   lane % 4 * 8,
                               8));
  }
  for (auto [i, total] : llvm::enumerate(totals)) {
    auto [row, column] = locateTotal(tiling, i);
    Expr scale = total.like(1);
    if (tiling.weightScaling == Scaling::Sums)
      scale = scales[column][k * scales[column].size() / step];
    if (!rowScales.empty())
      scale = scale * rowScales[row].asF32();
    total = multiplyAdd(sums[i], scale, total);
  }
}

Exprs RegisterTile::addStep(Pointer slot, Expr firstRow, Exprs totals) const {
  // The thread has two columns of each fragment. Under a tall block they share
  // their scales.
  bool sharesScales = mma.weights.getBlockSize(0, 2) % 16 == 0;
  SmallVector<Exprs> words, scales, zeroPoints, activationScales;
  for (int64_t fragment = 0; fragment < tiling.fragments; ++fragment) {
    words.push_back(loadWords(slot, fragment));
    Expr column = getColumn(fragment) + lane / 4;
    if (tiling.weightScaling == Scaling::TensorCore) {
      scales.push_back(
          loadPerBlock(slot, tiling.scales, column + lane % 2 * 8, 8));
    } else if (tiling.scales.bytes > 0) {
      scales.push_back(loadScales(slot, column));
      scales.push_back(sharesScales ? Exprs(scales.back())
                                    : loadScales(slot, column + 8));
    }
    if (mma.weights.hasZeroPoints())
      zeroPoints.append(
          {loadZeroPoints(slot, column), loadZeroPoints(slot, column + 8)});
  }
  if (mma.activationScaling == Scaling::TensorCore)
    activationScales = loadSwizzledScales(slot, firstRow);

  int64_t step = mma.layout.step, depth = mma.getDepth();
  auto decode = [&](int64_t k, int64_t fragment, int64_t index) {
    Expr weights = decodeWeights(words[fragment], k / depth * 4 + index);
    auto ofBlock = [&](ArrayRef<Exprs> all) {
      const Exprs &column = all[fragment * 2 + index % 2];
      return column[k * column.size() / step];
    };
    if (!zeroPoints.empty())
      weights =
          toWord(toPair(weights, mma.weightOperand) - ofBlock(zeroPoints));
    if (tiling.weightScaling == Scaling::Operand)
      weights = toWord(toPair(weights, mma.weightOperand) * ofBlock(scales));
    return weights;
  };
  int64_t length = tiling.interval > 0 ? tiling.interval : step;
  for (int64_t first = 0; first < step; first += length) {
    MmaRun product{tiling,          slot, lane, first / depth, {}, scales,
                   activationScales};
    for (int64_t k = first; k < first + length; k += depth)
      product.weights.push_back(
          llvm::map_to_vector(llvm::seq(tiling.fragments * 4), [&](int64_t i) {
            return decode(k, i / 4, i % 4);
          }));
    if (tiling.interval > 0)
      addSums(slot, first, multiply(product, {}), scales, totals);
    else
      totals = multiply(product, totals);
  }
  return totals;
}

void RegisterTile::store(Pointer target, ArrayRef<Expr> totals) const {
  int64_t stride = tiling.getTotalsStride();
  target = target + (lane % 4 * 2 * stride + firstColumn + lane / 4) * 4;
  for (auto [i, total] : llvm::enumerate(totals)) {
    auto [row, column] = locateTotal(tiling, i);
    (target + ((row / 2 * 8 + row % 2) * stride + column * 8) * 4).store(total);
  }
}
