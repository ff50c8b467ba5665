//===- WeightSources.cpp - Packed and staged weights ----------------------===//

#include "WeightSources.h"

#include "fpq/Builder/Codec.h"

#include <numeric>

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
  auto members = Parts<Pointer>::getMembers(micro.weights);
  auto layouts = micro.getPackedParts().toList(micro.weights);
  for (size_t i : Parts<Pointer>::getPerBlockPositions(micro.weights))
    strip.parts.*members[i] =
        parts.*members[i] + first * (layouts[i].bitWidth / 8);
  return strip;
}

Expr PackedPanel::loadPerBlock(Pointer part, const PartLayout &layout,
                               Expr step) const {
  int64_t blockBytes = micro.getColumns() * layout.bitWidth / 8;
  if (layout.blockLength != Scheme::kWholeDim) {
    part = part + step / (layout.blockLength / micro.step) * blockBytes;
    (part + std::max(micro.lookahead / 4, blockBytes))
        .prefetch(blockBytes, Pointer::Cache::L1);
  }
  return part.load(step.getBuilder().getIntegerType(layout.bitWidth),
                   micro.lanes * vectors);
}

StepScales PackedPanel::beginStep(Expr step) const {
  ImplicitLocOpBuilder &builder = step.getBuilder();
  const Scheme &scheme = micro.weights;
  if (!scheme.getScale())
    return StepScales(
        vectors,
        {Expr::getConstant(
            builder, VectorType::get(micro.lanes, builder.getF32Type()), 1)});

  Parts<PartLayout> layouts = micro.getPackedParts();
  auto decodeLevels = [&](Pointer codes, Pointer factors) {
    Expr values = emitDecodeScale(
        scheme, loadPerBlock(codes, layouts.scales, step), global);
    if (!scheme.getSuperBlockSize())
      return values;
    return values *
           emitDecode(scheme.getLevels().back().type,
                      loadPerBlock(factors, layouts.superScales, step));
  };
  Expr scales = decodeLevels(parts.scales, parts.superScales);
  Expr shifts;
  if (scheme.hasOffsets())
    shifts = decodeLevels(parts.offsets, parts.superOffsets);
  else if (scheme.hasZeroPoints())
    shifts = loadPerBlock(parts.zeroPoints, layouts.zeroPoints, step).toF32();
  return llvm::map_to_vector(llvm::seq(vectors), [&](int64_t i) {
    auto take = [&](Expr all) {
      return all ? all.slice(i * micro.lanes, micro.lanes) : all;
    };
    return micro.scaler->prepare({take(scales), take(shifts)});
  });
}

void PackedPanel::readGroup(Expr step, Expr group, const StepScales &scales,
                            OperandFn use) const {
  const ElementDecoder &decoder = *micro.decoder;
  int64_t groupBytes = micro.getPackedGroupBytes();
  int64_t wordBytes = micro.getColumns() * decoder.wordBits / 8;
  Pointer start = getData(step) + group * groupBytes;

  if (prefetches)
    (start + micro.lookahead).prefetch(groupBytes, Pointer::Cache::L1);

  // For each run of vectors that is decoded together, the group's words.
  int64_t together = std::gcd(decoder.getVectorsAtOnce(), vectors);
  SmallVector<Exprs> words(vectors / together);
  Type wordType = step.getBuilder().getIntegerType(decoder.wordBits);
  for (int64_t offset = 0; offset < groupBytes; offset += wordBytes)
    for (auto [list, word] : llvm::zip_equal(
             words, loadVectors(start + offset, wordType,
                                micro.lanes * together, vectors / together)))
      list.push_back(word);

  for (int64_t operand = 0; operand < micro.getOperandsPerGroup(); ++operand) {
    Exprs weights;
    for (const Exprs &list : words) {
      Expr decoded = decoder.decode(list, operand);
      for (int64_t i = 0; i < together; ++i)
        weights.push_back(micro.scaler->scaleWeights(
            decoded.slice(i * micro.lanes, micro.lanes),
            scales[weights.size()]));
    }
    use(operand, weights);
  }
}

//===----------------------------------------------------------------------===//
// StagedPanel
//===----------------------------------------------------------------------===//

int64_t StagedPanel::getStepBytes(const Microkernel &micro) {
  int64_t rows = micro.getOperandsPerStep();
  if (micro.scalesSums())
    rows += micro.scaler->shiftsSums() ? 2 : 1;
  return rows * micro.getStripColumns() * kOperandBytes;
}

Pointer StagedPanel::getOperand(Expr step, Expr operand) const {
  return scratch + (step - begin) * getStepBytes(micro) +
         operand * (micro.getStripColumns() * kOperandBytes);
}

Pointer StagedPanel::getScales(Expr step) const {
  return getOperand(step, step.like(micro.getOperandsPerStep()));
}

/// Returns how many operands make a loop body that hides the loop's own cost,
/// and that LLVM keeps in registers: those of eight elements.
static int64_t getStagedOperands(const Microkernel &micro) {
  return std::gcd(micro.step, 8) * micro.engine->elementBits / 32;
}

StagedPanel::StagedPanel(const Microkernel &micro, IndexRange steps,
                         Pointer scratch)
    : WeightSource(micro.blocking.stagedVectors, getStagedOperands(micro)),
      micro(micro), begin(steps.begin), end(steps.end), scratch(scratch) {}

/// Returns how often a run is read when there is one row too many to stream.
/// That bounds the share that a pass prefetches, whose size must be static.
static int64_t getLeastPasses(const Microkernel &micro) {
  const Blocking &sizes = micro.blocking;
  return llvm::divideCeilSigned(sizes.streamingRows + 1, sizes.stagedRows) *
         (sizes.vectors / sizes.stagedVectors);
}

StagedPanel StagedPanel::withPrefetch(Pointer next, Expr pass,
                                      Expr passes) const {
  StagedPanel run = *this;
  run.bytesPerStep =
      ceilDiv(micro.getPackedStepBytes(), max(passes, getLeastPasses(micro)));
  run.upcoming = next + pass * (end - begin) * run.bytesPerStep;
  return run;
}

void StagedPanel::prefetch(Expr step) const {
  if (upcoming)
    (*upcoming + (step - begin) * bytesPerStep)
        .prefetch(micro.getPackedStepBytes() / getLeastPasses(micro),
                  Pointer::Cache::L2);
}

StepScales StagedPanel::beginStep(Expr step) const {
  prefetch(step);
  StepScales blocks(vectors);
  if (!micro.scalesSums())
    return blocks;
  Exprs kept =
      loadVectors(getScales(step), step.getBuilder().getF32Type(), micro.lanes,
                  vectors * (micro.scaler->shiftsSums() ? 2 : 1));
  for (auto [i, block] : llvm::enumerate(blocks))
    block = {kept[i], micro.scaler->shiftsSums() ? kept[vectors + i] : Expr()};
  return blocks;
}

void StagedPanel::readGroup(Expr step, Expr group, const StepScales &scales,
                            OperandFn use) const {
  for (int64_t operand = 0; operand < groupOperands; ++operand)
    use(operand,
        loadVectors(getOperand(step, group * groupOperands + operand),
                    step.getBuilder().getI32Type(), micro.lanes, vectors));
}

//===----------------------------------------------------------------------===//
// StagingPanel
//===----------------------------------------------------------------------===//

StepScales StagingPanel::beginStep(Expr step) const {
  target.prefetch(step);
  StepScales scales = source.beginStep(step);
  const Microkernel &micro = target.micro;
  if (!micro.scalesSums())
    return scales;
  Exprs kept = llvm::map_to_vector(scales, std::mem_fn(&BlockScales::scales));
  if (micro.scaler->shiftsSums())
    llvm::append_range(
        kept, llvm::map_range(scales, std::mem_fn(&BlockScales::shifts)));
  storeVectors(target.getScales(step), kept);
  return scales;
}

void StagingPanel::readGroup(Expr step, Expr group, const StepScales &scales,
                             OperandFn use) const {
  source.readGroup(
      step, group, scales, [&](int64_t operand, ArrayRef<Expr> weights) {
        storeVectors(target.getOperand(step, group * groupOperands + operand),
                     weights);
        use(operand, weights);
      });
}

void StagingPanel::stageAlone() const {
  emitLoop(target.begin, target.end, 1, [&](Expr step) {
    StepScales scales = beginStep(step);
    emitLoop(0, step.like(target.micro.getGroupsPerStep()), 1, [&](Expr group) {
      readGroup(step, group, scales, [](int64_t, ArrayRef<Expr>) {});
    });
  });
}
