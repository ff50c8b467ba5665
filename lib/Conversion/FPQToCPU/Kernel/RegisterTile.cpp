//===- RegisterTile.cpp - The inner loops ---------------------------------===//

#include "RegisterTile.h"

#include "fpq/Codegen/Codec.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

static constexpr int64_t kOperandBytes = 4;
/// How far ahead of a stream to prefetch, in bytes.
static constexpr int64_t kDataLookahead = 1024;
static constexpr int64_t kScaleLookahead = 256;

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

Exprs PackedPanel::beginStep(Expr step) const {
  ImplicitLocOpBuilder &builder = step.getBuilder();
  const Element *scale = plan.weights.getScale();
  if (!scale)
    return Exprs(
        plan.schedule.vectors,
        Expr::getConstant(
            builder, VectorType::get(plan.lanes, builder.getF32Type()), 1));

  int64_t blockSize = plan.weights.getRowBlockSize();
  int64_t blockBytes = plan.getColumns() * scale->getBitWidth() / 8;
  Pointer block = scales;
  if (blockSize != Scheme::kWholeDim) {
    block = block + step / (blockSize / plan.step) * blockBytes;
    (block + std::max(kScaleLookahead, blockBytes))
        .prefetch(blockBytes, Pointer::Cache::L1);
  }
  Exprs codes = loadVectors(block, builder.getIntegerType(scale->getBitWidth()),
                            plan.lanes, plan.schedule.vectors);
  return llvm::map_to_vector(codes, [&](Expr code) {
    return emitDecodeScale(plan.weights, code, global);
  });
}

void PackedPanel::readGroup(Expr step, Expr group, ArrayRef<Expr> stepScales,
                            OperandFn use) const {
  const ElementDecoder &decoder = *plan.decoder;
  int64_t groupBytes = plan.getPackedStepBytes() / plan.getGroupsPerStep();
  int64_t wordBytes = plan.getColumns() * decoder.wordBits / 8;
  Pointer start = getData(step) + group * groupBytes;
  if (prefetches)
    (start + kDataLookahead).prefetch(groupBytes, Pointer::Cache::L1);

  // For each of the panel's vectors, the group's words.
  SmallVector<Exprs> words(plan.schedule.vectors);
  Type wordType = step.getBuilder().getIntegerType(decoder.wordBits);
  for (int64_t offset = 0; offset < groupBytes; offset += wordBytes)
    for (auto [list, word] :
         llvm::zip_equal(words, loadVectors(start + offset, wordType,
                                            plan.lanes, plan.schedule.vectors)))
      list.push_back(word);

  for (int64_t operand = 0; operand < plan.getOperandsPerGroup(); ++operand) {
    Exprs weights;
    for (auto [list, scale] : llvm::zip_equal(words, stepScales))
      weights.push_back(
          plan.scaler->scaleWeights(decoder.decode(list, operand), scale));
    use(operand, weights);
  }
}

//===----------------------------------------------------------------------===//
// StagedPanel
//===----------------------------------------------------------------------===//

int64_t StagedPanel::getStepBytes(const KernelPlan &plan) {
  int64_t rows = plan.getGroupsPerStep() * plan.getOperandsPerGroup() +
                 (plan.scaler->scalesSums() ? 1 : 0);
  return rows * plan.getColumns() * kOperandBytes;
}

Pointer StagedPanel::getOperand(Expr step, Expr group, int64_t operand) const {
  return scratch + (step - begin) * getStepBytes(plan) +
         (group * plan.getOperandsPerGroup() + operand) *
             (plan.getColumns() * kOperandBytes);
}

Pointer StagedPanel::getScales(Expr step) const {
  return getOperand(step, step.like(plan.getGroupsPerStep()), 0);
}

StagedPanel::StagedPanel(const KernelPlan &plan, const PackedPanel &source,
                         Expr begin, Expr end, Pointer scratch)
    : plan(plan), source(source), begin(begin), end(end), scratch(scratch) {
  emitLoop(begin, end, 1, [&](Expr step) {
    Exprs scales = source.beginStep(step);
    if (plan.scaler->scalesSums())
      storeVectors(getScales(step), scales);
    emitLoop(0, step.like(plan.getGroupsPerStep()), 1, [&](Expr group) {
      source.readGroup(
          step, group, scales, [&](int64_t operand, ArrayRef<Expr> weights) {
            storeVectors(getOperand(step, group, operand), weights);
          });
    });
  });
}

/// Two passes over a run fetch the next one, and a run has at least about two.
int64_t StagedPanel::getPrefetchBytes() const {
  return llvm::alignTo(plan.getPackedStepBytes() / plan.getGroupsPerStep() / 2,
                       Pointer::kCacheLine);
}

StagedPanel StagedPanel::withPrefetch(Expr pass) const {
  StagedPanel run = *this;
  run.upcoming = source.getData(end) + min(pass, 1) * (end - begin) *
                                           plan.getGroupsPerStep() *
                                           getPrefetchBytes();
  return run;
}

Exprs StagedPanel::beginStep(Expr step) const {
  if (!plan.scaler->scalesSums())
    return Exprs(plan.schedule.vectors);
  return loadVectors(getScales(step), step.getBuilder().getF32Type(),
                     plan.lanes, plan.schedule.vectors);
}

void StagedPanel::readGroup(Expr step, Expr group, ArrayRef<Expr>,
                            OperandFn use) const {
  if (upcoming) {
    Expr index = (step - begin) * plan.getGroupsPerStep() + group;
    (*upcoming + index * getPrefetchBytes())
        .prefetch(getPrefetchBytes(), Pointer::Cache::L2);
  }
  for (int64_t operand = 0; operand < plan.getOperandsPerGroup(); ++operand)
    use(operand, loadVectors(getOperand(step, group, operand),
                             step.getBuilder().getI32Type(), plan.lanes,
                             plan.schedule.vectors));
}

//===----------------------------------------------------------------------===//
// RegisterTile
//===----------------------------------------------------------------------===//

Exprs RegisterTile::accumulate(const WeightSource &weights, Expr begin,
                               Expr end, ArrayRef<Expr> totals) const {
  size_t vectors = plan.schedule.vectors;
  Type i32 = begin.getBuilder().getI32Type();
  return emitLoop(begin, end, 1, totals, [&](Expr step, Exprs totals) {
    // The record of the row that total `i` belongs to.
    auto getRecord = [&](size_t i) {
      auto row = static_cast<int64_t>(i / vectors);
      return plan.getRecord(records + step * stride +
                            row * plan.getRecordBytes());
    };
    Exprs scales = weights.beginStep(step);
    Exprs sums;
    for (auto [i, total] : llvm::enumerate(totals))
      sums.push_back(plan.scaler->beginStep(total, getRecord(i)));

    Expr groups = step.like(plan.getGroupsPerStep());
    sums = emitLoop(0, groups, 1, sums, [&](Expr group, Exprs sums) {
      weights.readGroup(
          step, group, scales, [&](int64_t operand, ArrayRef<Expr> panel) {
            Expr offset =
                (group * plan.getOperandsPerGroup() + operand) * kOperandBytes;
            for (auto [i, sum] : llvm::enumerate(sums))
              sum = plan.engine->accumulate(
                  sum, panel[i % vectors],
                  (getRecord(i).start + offset).load(i32));
          });
      return sums;
    });

    for (auto [i, total] : llvm::enumerate(totals))
      total = plan.scaler->endStep(total, plan.engine->finish(sums[i]),
                                   getRecord(i), scales[i % vectors]);
    return totals;
  });
}
