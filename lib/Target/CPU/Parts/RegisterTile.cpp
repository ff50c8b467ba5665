//===- RegisterTile.cpp - The inner loops ---------------------------------===//

#include "RegisterTile.h"

#include "fpq/Builder/Codec.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

Exprs cpu::loadVectors(Pointer first, Type elementType, int64_t lanes,
                       int64_t count) {
  int64_t bytes = lanes * elementType.getIntOrFloatBitWidth() / 8;
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t i) {
    return (first + i * bytes).load(elementType, lanes);
  });
}

void cpu::storeVectors(Pointer first, ArrayRef<Expr> vectors) {
  int64_t offset = 0;
  for (Expr vector : vectors) {
    (first + offset).store(vector);
    offset += vector.getLanes() * vector.getBitWidth() / 8;
  }
}

//===----------------------------------------------------------------------===//
// PackedPanel
//===----------------------------------------------------------------------===//

PackedPanel PackedPanel::withPrefetch() const {
  PackedPanel panel = *this;
  panel.prefetches = true;
  return panel;
}

PackedPanel PackedPanel::getStrip(Expr first) const {
  PackedPanel strip = *this;
  strip.vectors = micro.blocking.stagedVectors;
  strip.parts.data = parts.data + first * (micro.decoder->wordBits / 8);
  if (const Element *scale = micro.weights.getScale())
    strip.parts.scales = parts.scales + first * (scale->getBitWidth() / 8);
  if (micro.weights.hasZeroPoints())
    strip.parts.zeroPoints = parts.zeroPoints + first;
  return strip;
}

Exprs PackedPanel::loadPerBlock(Pointer part, int width, Expr step) const {
  int64_t blockSize = micro.weights.getRowBlockSize();
  int64_t blockBytes = micro.getColumns() * width / 8;
  if (blockSize != Scheme::kWholeDim) {
    part = part + step / (blockSize / micro.step) * blockBytes;
    (part + std::max(micro.lookahead / 4, blockBytes))
        .prefetch(blockBytes, Pointer::Cache::L1);
  }
  return loadVectors(part, step.getBuilder().getIntegerType(width), micro.lanes,
                     vectors);
}

StepScales PackedPanel::beginStep(Expr step) const {
  ImplicitLocOpBuilder &builder = step.getBuilder();
  Expr ones = Expr::getConstant(
      builder, VectorType::get(micro.lanes, builder.getF32Type()), 1);
  StepScales blocks(vectors, {ones});
  if (const Element *scale = micro.weights.getScale())
    for (auto [block, codes] : llvm::zip_equal(
             blocks, loadPerBlock(parts.scales, scale->getBitWidth(), step)))
      block.scales = emitDecodeScale(micro.weights, codes, global);
  if (micro.weights.hasZeroPoints())
    for (auto [block, codes] :
         llvm::zip_equal(blocks, loadPerBlock(parts.zeroPoints, 8, step)))
      block.zeroPoints = codes.toF32();
  return blocks;
}

void PackedPanel::readGroup(Expr step, Expr group, const StepScales &stepScales,
                            OperandFn use) const {
  const ElementDecoder &decoder = *micro.decoder;
  int64_t groupBytes = micro.getPackedStepBytes() / micro.getGroupsPerStep();
  int64_t wordBytes = micro.getColumns() * decoder.wordBits / 8;
  Pointer start = getData(step) + group * groupBytes;
  if (prefetches)
    (start + micro.lookahead).prefetch(groupBytes, Pointer::Cache::L1);

  // For each of the panel's vectors, the group's words.
  SmallVector<Exprs> words(vectors);
  Type wordType = step.getBuilder().getIntegerType(decoder.wordBits);
  for (int64_t offset = 0; offset < groupBytes; offset += wordBytes)
    for (auto [list, word] :
         llvm::zip_equal(words, loadVectors(start + offset, wordType,
                                            micro.lanes, vectors)))
      list.push_back(word);

  for (int64_t operand = 0; operand < micro.getOperandsPerGroup(); ++operand) {
    Exprs weights;
    for (auto [list, scale] : llvm::zip_equal(words, stepScales))
      weights.push_back(
          micro.scaler->scaleWeights(decoder.decode(list, operand), scale));
    use(operand, weights);
  }
}

//===----------------------------------------------------------------------===//
// StagedPanel
//===----------------------------------------------------------------------===//

int64_t StagedPanel::getStepBytes(const Microkernel &micro) {
  int64_t rows = micro.getGroupsPerStep() * micro.getOperandsPerGroup() +
                 (micro.scalesSums() ? 1 : 0);
  return rows * micro.getStripColumns() * kOperandBytes;
}

Pointer StagedPanel::getOperand(Expr step, Expr group, int64_t operand) const {
  return scratch + (step - begin) * getStepBytes(micro) +
         (group * micro.getOperandsPerGroup() + operand) *
             (micro.getStripColumns() * kOperandBytes);
}

Pointer StagedPanel::getScales(Expr step) const {
  return getOperand(step, step.like(micro.getGroupsPerStep()), 0);
}

StagedPanel::StagedPanel(const Microkernel &micro, const PackedPanel &source,
                         Expr begin, Expr end, Pointer scratch)
    : WeightSource(source.vectors), begin(begin), end(end), micro(micro),
      scratch(scratch) {
  emitLoop(begin, end, 1, [&](Expr step) {
    StepScales scales = source.beginStep(step);
    if (micro.scalesSums())
      storeVectors(getScales(step),
                   llvm::map_to_vector(scales, [](const BlockScales &block) {
                     return block.scales;
                   }));
    emitLoop(0, step.like(micro.getGroupsPerStep()), 1, [&](Expr group) {
      source.readGroup(
          step, group, scales, [&](int64_t operand, ArrayRef<Expr> weights) {
            storeVectors(getOperand(step, group, operand), weights);
          });
    });
  });
}

/// A run is read at least about twice, so each pass prefetches half of the
/// next.
int64_t StagedPanel::getPrefetchBytes() const {
  return llvm::alignTo(micro.getPackedStepBytes() / micro.getGroupsPerStep() /
                           2,
                       Pointer::kCacheLine);
}

StagedPanel StagedPanel::withPrefetch(Pointer next, Expr pass) const {
  StagedPanel run = *this;
  run.upcoming = next + min(pass, 1) * (end - begin) *
                            micro.getGroupsPerStep() * getPrefetchBytes();
  return run;
}

StepScales StagedPanel::beginStep(Expr step) const {
  if (!micro.scalesSums())
    return StepScales(vectors);
  return llvm::map_to_vector(loadVectors(getScales(step),
                                         step.getBuilder().getF32Type(),
                                         micro.lanes, vectors),
                             [](Expr scales) { return BlockScales{scales}; });
}

void StagedPanel::readGroup(Expr step, Expr group, const StepScales &,
                            OperandFn use) const {
  if (upcoming) {
    Expr index = (step - begin) * micro.getGroupsPerStep() + group;
    (*upcoming + index * getPrefetchBytes())
        .prefetch(getPrefetchBytes(), Pointer::Cache::L2);
  }
  for (int64_t operand = 0; operand < micro.getOperandsPerGroup(); ++operand)
    use(operand,
        loadVectors(getOperand(step, group, operand),
                    step.getBuilder().getI32Type(), micro.lanes, vectors));
}

//===----------------------------------------------------------------------===//
// RegisterTile
//===----------------------------------------------------------------------===//

Exprs RegisterTile::accumulate(const WeightSource &weights, Expr begin,
                               Expr end, ArrayRef<Expr> totals) const {
  size_t vectors = weights.vectors;
  const DotEngine &engine = *micro.engine;
  return emitLoop(begin, end, 1, totals, [&](Expr step, Exprs totals) {
    auto rows = llvm::map_to_vector(
        llvm::seq<int64_t>(totals.size() / vectors), [&](int64_t row) {
          return micro.getRecord(records + step * stride +
                                 row * micro.getRecordBytes());
        });
    StepScales scales = weights.beginStep(step);
    Exprs sums;
    for (auto [i, total] : llvm::enumerate(totals))
      sums.push_back(micro.scaler->beginStep(total, rows[i / vectors], engine));

    Expr groups = step.like(micro.getGroupsPerStep());
    sums = emitLoop(0, groups, 1, sums, [&](Expr group, Exprs sums) {
      SmallVector<Exprs> operands;
      weights.readGroup(
          step, group, scales, [&](int64_t operand, ArrayRef<Expr> panel) {
            operands.emplace_back(panel);
            if (operands.size() < engine.getOperandsAtOnce())
              return;
            Expr offset = (group * micro.getOperandsPerGroup() +
                           (operand + 1 - operands.size())) *
                          kOperandBytes;
            engine.accumulateTile(
                sums, std::exchange(operands, {}),
                llvm::map_to_vector(rows, [&](const ActivationRecord &row) {
                  return row.start + offset;
                }));
          });
      return sums;
    });

    engine.finishTile(sums, vectors);
    for (auto [i, total] : llvm::enumerate(totals))
      total = micro.scaler->endStep(total, sums[i], rows[i / vectors],
                                    scales[i % vectors].scales);
    return totals;
  });
}
