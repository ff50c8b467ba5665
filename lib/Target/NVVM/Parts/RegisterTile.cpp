//===- RegisterTile.cpp - A warp's share of a step ------------------------===//

#include "RegisterTile.h"

#include "fpq/Builder/Codec.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

RegisterTile::RegisterTile(const Tiling &tiling, DeviceKernel &kernel)
    : tiling(tiling), mma(tiling.mma), builder(kernel.builder),
      lane(kernel.lane),
      firstColumn(kernel.warp % tiling.columnWarps * (tiling.fragments * 16)),
      decodeWeights(makeDecoder(mma.weights.getElement(), mma.weightOperand,
                                mma.layout.wordBits, mma.chip, kernel)) {
  // To save registers, the assembler would derive these from the thread's index
  // again in each iteration. It does not see through a shuffle.
  auto pin = [&](Expr value) { return shuffleFrom(value, lane); };
  const PackedLayout &layout = mma.layout;
  wordsOffset = pin(firstColumn / layout.columns * tiling.data.bytes +
                    (firstColumn % layout.columns * 2 + lane) *
                        (layout.getRunLength(mma.weights) * 4));
  quadColumn = pin(firstColumn + lane % 4 * 8 + lane / 4);
  matrixOffset = pin(locateMatrixRow(lane, tiling.rows));
  if (tiling.usesPairTable)
    decodeWeights = makePairTableDecoder(
        decodeWeights, kernel.scratch + tiling.getTableOffset(), kernel);
  if (tiling.weightScaling == Scaling::Operand &&
      !mma.weights.getSuperBlockSize() &&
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
  return source.loadRun(builder.getI32Type(), bytes / 4);
}

Exprs RegisterTile::loadWords(Pointer slot, int64_t fragment) const {
  const PackedLayout &layout = mma.layout;
  // A warp's fragments lie in one panel, which has a run of each owner's words
  // after another.
  int64_t runBytes = layout.getRunLength(mma.weights) * 4;
  Pointer first =
      slot + wordsOffset + (tiling.data.offset + fragment * kLanes * runBytes);
  Exprs words;
  for (int64_t byte = 0; byte < layout.getWordsPerStep(mma.weights) * 4;
       byte += runBytes)
    words.append(loadRun(first + byte * layout.getOwners(), runBytes));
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

Exprs RegisterTile::loadLevels(Pointer slot, Tiling::Part codes,
                               Tiling::Part factors, Expr column) const {
  const Element &type = *mma.weights.getScale();
  int width = std::max(type.getBitWidth(), 8);
  Exprs words = loadPerBlock(slot, codes, column, width);
  Expr factor;
  if (factors.bytes > 0)
    factor =
        (slot + factors.offset + column * 2).load(builder.getF16Type()).toF32();
  return llvm::map_to_vector(
      llvm::seq(mma.layout.getBlocksPerStep(mma.weights)), [&](int64_t block) {
        Expr value = emitDecode(type, getEntry(words, block, width));
        return factor ? value * factor : value;
      });
}

Exprs RegisterTile::loadScales(Pointer slot, Expr column) const {
  const Element &scale = *mma.weights.getScale();
  Type operand = getTypeOf(mma.weightOperand, builder.getContext());
  if (!decodeScales) {
    Exprs scales = loadLevels(slot, tiling.scales, tiling.superScales, column);
    if (tiling.weightScaling != Scaling::Sums && !mma.weights.hasOffsets())
      for (Expr &value : scales)
        value = value.to(operand);
    return scales;
  }
  Exprs words = loadPerBlock(slot, tiling.scales, column, scale.getBitWidth());
  return llvm::map_to_vector(
      llvm::seq(mma.layout.getBlocksPerStep(mma.weights)), [&](int64_t block) {
        // The chip converts to f16 in fewer steps than bits move to bf16.
        if (mma.chip.converts(scale))
          return convertToHalves(scale, words[block / 4] >> block % 4 / 2 * 16)
              .getLane(block % 2)
              .toF32()
              .to(operand);
        // Read as two streams, a word has blocks 0 and 1, then 2 and 3.
        return toPair(decodeScales(words[block / 4], block % 2),
                      mma.weightOperand)
            .getLane(block / 2 % 2);
      });
}

SmallVector<Exprs> RegisterTile::loadQuadScales(Pointer slot) const {
  Exprs own = loadScales(slot, quadColumn);
  // Two 16-bit scales move together, as they were decoded.
  size_t partner = mma.chip.converts(*mma.weights.getScale()) ? 1 : 2;
  SmallVector<Exprs> scales(4, own);
  for (auto [column, blocks] : llvm::enumerate(scales)) {
    Expr source = lane / 4 * 4 + column;
    for (size_t block = 0; block < own.size(); ++block) {
      if (own[block].getBitWidth() == 32) {
        blocks[block] = shuffleFrom(own[block], source);
      } else if (!(block & partner)) {
        Expr pair = toPair(
            shuffleFrom(toWord(own[block], own[block + partner]), source),
            mma.weightOperand);
        blocks[block] = pair.getLane(0);
        blocks[block + partner] = pair.getLane(1);
      }
    }
  }
  return scales;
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
static std::pair<int64_t, int64_t> locateTotal(int64_t rows, int64_t i) {
  int64_t perFragment = rows / 2;
  return {i % perFragment / 4 * 2 + i % 2, i / perFragment * 2 + i / 2 % 2};
}

void RegisterTile::addSums(const Step &step, int64_t k, ArrayRef<Expr> sums,
                           Exprs &totals) const {
  Exprs rowScales;
  if (mma.activationScaling == Scaling::Sums) {
    int64_t block = k * tiling.getActivationBlocksPerStep() / mma.layout.step;
    for (int64_t row = 0; row < tiling.rows; row += 8)
      rowScales.append(
          (step.slot +
           (tiling.activationScales.offset + (block * tiling.rows + row) * 4) +
           lane % 4 * 8)
              .loadRun(builder.getF32Type(), 2));
  }
  for (auto [i, total] : llvm::enumerate(totals)) {
    auto [row, column] = locateTotal(tiling.rows, i);
    Expr scale = total.like(1);
    if (tiling.weightScaling == Scaling::Sums)
      scale =
          step.scales[column][k * step.scales[column].size() / mma.layout.step];
    if (!rowScales.empty())
      scale = scale * rowScales[row];
    total = multiplyAdd(sums[i], scale, total);
  }
}

RegisterTile::Step RegisterTile::load(Pointer slot) const {
  // The thread has two columns of each fragment. Under a tall block they share
  // their scales.
  bool sharesScales = mma.weights.getBlockSize(0, 2) % 16 == 0;
  Step step{slot, {}, {}, {}, {}};
  bool decodesByQuad = tiling.fragments == 2 && !sharesScales &&
                       tiling.scales.bytes > 0 &&
                       tiling.weightScaling != Scaling::TensorCore &&
                       mma.weights.getScale()->getBitWidth() == 8 &&
                       mma.layout.getBlocksPerStep(mma.weights) >= 4;
  if (decodesByQuad)
    step.scales = loadQuadScales(slot);
  for (int64_t fragment = 0; fragment < tiling.fragments; ++fragment) {
    step.words.push_back(loadWords(slot, fragment));
    Expr column = getColumn(fragment) + lane / 4;
    if (tiling.weightScaling == Scaling::TensorCore) {
      step.scales.push_back(
          loadPerBlock(slot, tiling.scales, column + lane % 2 * 8, 8));
    } else if (tiling.scales.bytes > 0 && !decodesByQuad) {
      Exprs scales = loadScales(slot, column);
      step.scales.append(
          {scales, sharesScales ? scales : loadScales(slot, column + 8)});
    }
    if (mma.weights.hasZeroPoints())
      step.zeroPoints.append(
          {loadZeroPoints(slot, column), loadZeroPoints(slot, column + 8)});
    if (mma.weights.hasOffsets())
      for (Expr own : {column, column + 8})
        step.offsets.push_back(
            loadLevels(slot, tiling.offsets, tiling.superOffsets, own));
  }
  return step;
}

Exprs RegisterTile::decode(const Step &step, int64_t k) const {
  return llvm::map_to_vector(llvm::seq(tiling.fragments * 4), [&](int64_t i) {
    int64_t fragment = i / 4;
    Expr weights =
        decodeWeights(step.words[fragment], k / mma.getDepth() * 4 + i % 4);
    auto ofBlock = [&](ArrayRef<Exprs> all) {
      const Exprs &column = all[fragment * 2 + i % 2];
      return column[k * column.size() / mma.layout.step];
    };
    if (!step.zeroPoints.empty())
      weights =
          toWord(toPair(weights, mma.weightOperand) - ofBlock(step.zeroPoints));
    if (!step.offsets.empty()) {
      Expr pair = toPair(weights, mma.weightOperand);
      return toWord(multiplyAdd(pair.toF32(), ofBlock(step.scales),
                                ofBlock(step.offsets).splat(2))
                        .to(pair.getElementType()));
    }
    if (tiling.weightScaling == Scaling::Operand)
      weights = toWord(toPair(weights, mma.weightOperand) *
                       ofBlock(step.scales).splat(2));
    return weights;
  });
}

Exprs RegisterTile::addStep(MmaEngine multiply, Pointer slot, Expr firstRow,
                            Exprs totals) const {
  Step step = load(slot);
  SmallVector<Exprs> activationScales;
  if (mma.activationScaling == Scaling::TensorCore)
    activationScales = loadSwizzledScales(slot, firstRow);

  int64_t depth = mma.getDepth();
  int64_t length = tiling.interval > 0 ? tiling.interval : mma.layout.step;
  for (int64_t first = 0; first < mma.layout.step; first += length) {
    MmaRun product{tiling, slot,        matrixOffset,    first / depth,
                   {},     step.scales, activationScales};
    for (int64_t k = first; k < first + length; k += depth)
      product.weights.push_back(decode(step, k));
    if (tiling.interval > 0)
      addSums(step, first, multiply(product, {}), totals);
    else
      totals = multiply(product, totals);
  }
  return totals;
}

void RegisterTile::stage(Pointer target, ArrayRef<Expr> totals) const {
  int64_t stride = tiling.getStagedRowBytes();
  target = target + (lane % 4 * 2 * stride + (firstColumn + lane / 4) * 4);
  for (auto [i, total] : llvm::enumerate(totals)) {
    auto [row, column] = locateTotal(tiling.getStagedRows(), i);
    (target + ((row / 2 * 8 + row % 2) * stride + column * 8 * 4)).store(total);
  }
}

void RegisterTile::stage(Pointer target, ArrayRef<Expr> totals,
                         Expr first) const {
  // Registers cannot be indexed, so each choice of rows has its own stores.
  int64_t count = tiling.getStagedRows();
  for (int64_t row = 0; row < tiling.rows; row += count) {
    Exprs chosen;
    for (int64_t fragment = 0; fragment < tiling.fragments; ++fragment)
      llvm::append_range(
          chosen, totals.slice((fragment * tiling.rows + row) / 2, count / 2));
    emitIf(isEqual(first, row), [&] { stage(target, chosen); });
  }
}
