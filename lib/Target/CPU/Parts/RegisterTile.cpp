//===- RegisterTile.cpp - The inner loops ---------------------------------===//

#include "RegisterTile.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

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
  bool pins = !micro.pinConstraint.empty() && rows.size() > 1;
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

Exprs RegisterTile::addSteps(const WeightSource &weights, Expr begin, Expr end,
                             ArrayRef<Expr> totals) const {
  size_t vectors = weights.vectors;
  const DotEngine &engine = *micro.engine;
  int64_t groups = micro.getOperandsPerStep() / weights.groupOperands;
  // The inner loop takes whole runs.
  int64_t groupsAtOnce =
      std::max<int64_t>(engine.getOperandsPerRun() / weights.groupOperands, 1);
  return emitLoop(begin, end, 1, totals, [&](Expr step, Exprs totals) {
    auto rows =
        llvm::map_to_vector(llvm::seq<int64_t>(totals.size() / vectors),
                            [&](int64_t row) { return getRecord(row, step); });
    StepScales scales = weights.beginStep(step);
    Exprs sums;
    for (auto [i, total] : llvm::enumerate(totals))
      sums.push_back(micro.scaler->beginStep(total, rows[i / vectors],
                                             scales[i % vectors], engine));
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

Exprs RegisterTile::accumulate(const WeightSource &weights, Expr begin,
                               Expr end, ArrayRef<Expr> totals) const {
  int64_t steps = micro.stepsPerRowScale;
  if (steps == 1)
    return addSteps(weights, begin, end, totals);
  return emitLoop(begin, end, steps, totals, [&](Expr first, Exprs totals) {
    Exprs unscaled = addSteps(weights, first, min(first + steps, end),
                              Exprs(totals.size(), totals.front().like(0)));
    for (auto [i, total] : llvm::enumerate(totals)) {
      Expr scale = getRecord(i / weights.vectors, first)
                       .getScale()
                       .load(first.getBuilder().getF32Type());
      total = multiplyAdd(unscaled[i], scale.to(total.getElementType()), total);
    }
    return totals;
  });
}
