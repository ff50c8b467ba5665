//===- RegisterTile.cpp - The inner loops ---------------------------------===//

#include "RegisterTile.h"

#include "fpq/Builder/Codec.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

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
    return BlockScales{take(scales), take(shifts)};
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
    rows += micro.weights.hasShifts() ? 2 : 1;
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

StagedPanel::StagedPanel(const Microkernel &micro, const PackedPanel &source,
                         Expr begin, Expr end, Pointer scratch)
    : WeightSource(source.vectors, getStagedOperands(micro)), begin(begin),
      end(end), micro(micro), scratch(scratch) {
  emitLoop(begin, end, 1, [&](Expr step) {
    StepScales scales = source.beginStep(step);
    if (micro.scalesSums()) {
      Exprs kept =
          llvm::map_to_vector(scales, std::mem_fn(&BlockScales::scales));
      if (micro.weights.hasShifts())
        llvm::append_range(
            kept, llvm::map_range(scales, std::mem_fn(&BlockScales::shifts)));
      storeVectors(getScales(step), kept);
    }
    emitLoop(0, step.like(micro.getGroupsPerStep()), 1, [&](Expr group) {
      source.readGroup(
          step, group, scales, [&](int64_t operand, ArrayRef<Expr> weights) {
            storeVectors(
                getOperand(step, group * source.groupOperands + operand),
                weights);
          });
    });
  });
}

StagedPanel StagedPanel::withPrefetch(Pointer next, Expr pass,
                                      Expr passes) const {
  StagedPanel run = *this;
  run.bytesPerStep = ceilDiv(micro.getPackedStepBytes(), passes);
  run.upcoming = next + pass * (end - begin) * run.bytesPerStep;
  return run;
}

StepScales StagedPanel::beginStep(Expr step) const {
  // A run is read at least twice, so no share is more than half.
  if (upcoming)
    (*upcoming + (step - begin) * bytesPerStep)
        .prefetch(micro.getPackedStepBytes() / 2, Pointer::Cache::L2);
  StepScales blocks(vectors);
  if (!micro.scalesSums())
    return blocks;
  Exprs kept =
      loadVectors(getScales(step), step.getBuilder().getF32Type(), micro.lanes,
                  vectors * (micro.weights.hasShifts() ? 2 : 1));
  for (auto [i, block] : llvm::enumerate(blocks))
    block = {kept[i], micro.weights.hasShifts() ? kept[vectors + i] : Expr()};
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
// RegisterTile
//===----------------------------------------------------------------------===//

/// Returns `sums` through an empty piece of assembly, which nothing moves past.
/// LLVM would otherwise compute many products first, and spill them.
static Expr pin(Expr sums, StringRef constraint) {
  ImplicitLocOpBuilder &builder = sums.getBuilder();
  auto op = LLVM::InlineAsmOp::create(
      builder, sums.getType(), Value(sums), "", ("=" + constraint + ",0").str(),
      /*has_side_effects=*/true, /*is_align_stack=*/false,
      LLVM::TailCallKind::None, nullptr, nullptr);
  return {builder, op.getRes()};
}

Exprs RegisterTile::addGroups(const WeightSource &weights, Expr step,
                              Expr firstGroup, int64_t count,
                              const StepScales &scales,
                              ArrayRef<ActivationRecord> rows,
                              Exprs sums) const {
  const DotEngine &engine = *micro.engine;
  int64_t run = engine.getOperandsPerRun();
  Exprs zeros(sums.size(), sums.front().like(0));
  Exprs narrowSums = zeros;
  SmallVector<Exprs> operands;
  int64_t done = 0;
  bool pins =
      !micro.pinConstraint.empty() && micro.scalesSums() && rows.size() > 1;
  auto use = [&](int64_t, ArrayRef<Expr> panel) {
    operands.emplace_back(panel);
    if (operands.size() < engine.getOperandsAtOnce())
      return;
    Expr offset = (firstGroup * weights.groupOperands + done) * kOperandBytes;
    done += static_cast<int64_t>(operands.size());
    engine.accumulateTile(
        run > 0 ? narrowSums : sums, std::exchange(operands, {}),
        llvm::map_to_vector(rows, [&](const ActivationRecord &row) {
          return row.start + offset;
        }));
    if (pins)
      for (Expr &sum : run > 0 ? narrowSums : sums)
        sum = pin(sum, micro.pinConstraint);
    if (run > 0 && done % run == 0)
      for (auto [sum, narrow] :
           llvm::zip_equal(sums, std::exchange(narrowSums, zeros)))
        sum = sum + engine.widen(narrow);
  };
  for (int64_t i = 0; i < count; ++i)
    weights.readGroup(step, firstGroup + i, scales, use);
  return sums;
}

Exprs RegisterTile::accumulate(const WeightSource &weights, Expr begin,
                               Expr end, ArrayRef<Expr> totals) const {
  size_t vectors = weights.vectors;
  const DotEngine &engine = *micro.engine;
  int64_t groups = micro.getOperandsPerStep() / weights.groupOperands;
  // The inner loop takes whole runs.
  int64_t groupsAtOnce =
      std::max<int64_t>(engine.getOperandsPerRun() / weights.groupOperands, 1);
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
    engine.beginTile(sums, vectors);

    sums = emitLoop(0, step.like(groups), groupsAtOnce, sums,
                    [&](Expr group, Exprs sums) {
                      return addGroups(weights, step, group, groupsAtOnce,
                                       scales, rows, std::move(sums));
                    });

    engine.finishTile(sums, vectors);
    for (auto [i, total] : llvm::enumerate(totals))
      total = micro.scaler->endStep(total, sums[i], rows[i / vectors],
                                    scales[i % vectors]);
    return totals;
  });
}
