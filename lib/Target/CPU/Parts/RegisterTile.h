//===- RegisterTile.h - The inner loops -------------------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_CPU_PARTS_REGISTERTILE_H
#define FPQ_LIB_TARGET_CPU_PARTS_REGISTERTILE_H

#include "Microkernel.h"

namespace mlir::fpq::cpu {

/// One for each of a source's vectors.
using StepScales = SmallVector<BlockScales>;

/// Supplies some of a panel's vectors of weights to a register tile.
class WeightSource {
public:
  using OperandFn = function_ref<void(int64_t operand, ArrayRef<Expr> weights)>;

  WeightSource(int64_t vectors, int64_t groupOperands)
      : vectors(vectors), groupOperands(groupOperands) {}
  virtual ~WeightSource() = default;

  /// Returns the step's scales, if they are still needed.
  virtual StepScales beginStep(Expr step) const = 0;
  /// Passes each operand of a group of the step to `use`, in order.
  virtual void readGroup(Expr step, Expr group, const StepScales &scales,
                         OperandFn use) const = 0;

  int64_t vectors;
  /// Once decoded, weights need not be read in the groups that they are packed
  /// in.
  int64_t groupOperands;
};

/// Decodes the packed weights in registers.
class PackedPanel : public WeightSource {
public:
  /// `global` is null if the scheme has no global scale.
  PackedPanel(const Microkernel &micro, const Parts<Pointer> &parts,
              Expr global)
      : WeightSource(micro.blocking.vectors, micro.getOperandsPerGroup()),
        micro(micro), parts(parts), global(global) {}

  /// Returns this panel, made to prefetch its own stream.
  PackedPanel withPrefetch() const;
  /// Returns the columns of a staged tile, from column `first` on.
  PackedPanel getStrip(Expr first) const;
  Pointer getData(Expr step) const {
    return parts.data + step * micro.getPackedStepBytes();
  }

  StepScales beginStep(Expr step) const override;
  void readGroup(Expr step, Expr group, const StepScales &scales,
                 OperandFn use) const override;

private:
  /// Loads a step's entries of a part that has one for each block. They are one
  /// long vector, since narrow ones are decoded in narrow lanes.
  Expr loadPerBlock(Pointer part, const PartLayout &layout, Expr step) const;

  const Microkernel &micro;
  Parts<Pointer> parts;
  Expr global;
  bool prefetches = false;
};

/// A run of a strip's steps, decoded once into scratch memory for many rows.
class StagedPanel : public WeightSource {
public:
  static int64_t getStepBytes(const Microkernel &micro);

  /// Decodes steps [begin, end) of `source` into `scratch`.
  StagedPanel(const Microkernel &micro, const PackedPanel &source, Expr begin,
              Expr end, Pointer scratch);

  /// Returns this run, made to prefetch the `pass`-th of `passes` shares of the
  /// data at `next`. Memory then works all the while that the rows take.
  StagedPanel withPrefetch(Pointer next, Expr pass, Expr passes) const;

  StepScales beginStep(Expr step) const override;
  void readGroup(Expr step, Expr group, const StepScales &scales,
                 OperandFn use) const override;

  const Expr begin, end;

private:
  Pointer getOperand(Expr step, Expr operand) const;
  Pointer getScales(Expr step) const;

  const Microkernel &micro;
  Pointer scratch;
  std::optional<Pointer> upcoming;
  /// How far the prefetches move on with each step.
  Expr bytesPerStep;
};

/// A few rows of activations, which meet a panel's weights in registers.
struct RegisterTile {
  const Microkernel &micro;
  /// The first row's record for step 0, and the distance to its next one.
  Pointer records;
  Expr stride;

  /// Adds steps [begin, end) to `totals`, which has the weights' vectors for
  /// each of the tile's rows.
  Exprs accumulate(const WeightSource &weights, Expr begin, Expr end,
                   ArrayRef<Expr> totals) const;

  /// Adds `count` groups of a step to its `sums`, in straight code.
  Exprs addGroups(const WeightSource &weights, Expr step, Expr firstGroup,
                  int64_t count, const StepScales &scales,
                  ArrayRef<ActivationRecord> rows, Exprs sums) const;
};

/// Load and store consecutive vectors.
Exprs loadVectors(Pointer first, Type elementType, int64_t lanes,
                  int64_t count);
void storeVectors(Pointer first, ArrayRef<Expr> vectors);

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_PARTS_REGISTERTILE_H
