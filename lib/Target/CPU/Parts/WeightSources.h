//===- WeightSources.h - Packed and staged weights --------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_CPU_PARTS_WEIGHTSOURCES_H
#define FPQ_LIB_TARGET_CPU_PARTS_WEIGHTSOURCES_H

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

  /// Stands for the `steps` that a `StagingPanel` puts in `scratch`.
  StagedPanel(const Microkernel &micro, IndexRange steps, Pointer scratch);

  /// Returns this run, made to prefetch the `pass`-th of `passes` shares of the
  /// data at `next`. Memory then works all the while that the rows take.
  StagedPanel withPrefetch(Pointer next, Expr pass, Expr passes) const;

  StepScales beginStep(Expr step) const override;
  void readGroup(Expr step, Expr group, const StepScales &scales,
                 OperandFn use) const override;

private:
  friend class StagingPanel;

  void prefetch(Expr step) const;
  Pointer getOperand(Expr step, Expr operand) const;
  Pointer getScales(Expr step) const;

  const Microkernel &micro;
  Expr begin, end;
  Pointer scratch;
  std::optional<Pointer> upcoming;
  /// How far the prefetches move on with each step.
  Expr bytesPerStep;
};

/// Decodes the packed weights in registers, and also stages them for later
/// rows.
class StagingPanel : public WeightSource {
public:
  StagingPanel(const PackedPanel &source, const StagedPanel &target)
      : WeightSource(source.vectors, source.groupOperands), source(source),
        target(target) {}

  StepScales beginStep(Expr step) const override;
  void readGroup(Expr step, Expr group, const StepScales &scales,
                 OperandFn use) const override;
  /// Stages the whole run, and multiplies nothing.
  void stageAlone() const;

private:
  PackedPanel source;
  StagedPanel target;
};

/// Load and store consecutive vectors.
Exprs loadVectors(Pointer first, Type elementType, int64_t lanes,
                  int64_t count);
void storeVectors(Pointer first, ArrayRef<Expr> vectors);

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_PARTS_WEIGHTSOURCES_H
