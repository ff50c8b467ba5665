//===- Microkernel.h - The parts for two schemes ----------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_CPU_PARTS_MICROKERNEL_H
#define FPQ_LIB_TARGET_CPU_PARTS_MICROKERNEL_H

#include "Parts.h"
#include "fpq/Format/Layout.h"
#include "fpq/Format/PackedLayout.h"

namespace mlir::fpq::cpu {

/// The parts that multiply one scheme of activations by one scheme of weights.
struct Microkernel {
  /// Returns nothing unless `engine` multiplies such operands exactly.
  /// `weightsAreWithin` tells whether 8-bit codes are known to stay within a
  /// magnitude.
  static std::optional<Microkernel>
  get(StringRef engine, const Scheme &weights, const Scheme &activations,
      const InstructionSet &isa,
      function_ref<bool(int)> weightsAreWithin = nullptr);

  Scheme weights;
  int64_t lanes;
  Blocking blocking;
  /// How many of K share their scales.
  int64_t step;
  std::unique_ptr<ElementDecoder> decoder;
  std::unique_ptr<ScaleApplier> scaler;
  std::unique_ptr<DotEngine> engine;
  /// For a byte engine, the value of an activation's unit and of a weight's.
  float activationUnit = 1;
  float weightUnit = 1;
  /// If above 1, so many steps share each row's scale. They are added up before
  /// it is applied, and the scaler leaves it out.
  int64_t stepsPerRowScale = 1;
  /// Those of the instruction set.
  int64_t lookahead = 0;
  StringRef pinConstraint = {};
  /// Whether the first register tile stages the weights as it multiplies them.
  bool stagesInFirstTile = false;

  bool scalesSums() const { return scaler->scalesSums(); }
  int64_t getColumns() const { return lanes * blocking.vectors; }
  /// Returns the width of a staged register tile.
  int64_t getStripColumns() const { return lanes * blocking.stagedVectors; }
  PackedLayout getLayout() const {
    return {getColumns(), decoder->wordBits, step,
            decoder->readsPlanes() ? PackedLayout::Order::Planes
                                   : PackedLayout::Order::Columns};
  }

  int64_t getGroupsPerStep() const { return step / decoder->groupLength; }
  int64_t getOperandsPerGroup() const {
    return decoder->groupLength * engine->elementBits / 32;
  }
  /// Returns the size of a step of a panel's packed data.
  int64_t getPackedStepBytes() const {
    return step * getColumns() * weights.getElement().getBitWidth() / 8;
  }

  int64_t getOperandsPerStep() const { return step * engine->elementBits / 32; }
  int64_t getPackedGroupBytes() const {
    return getPackedStepBytes() / getGroupsPerStep();
  }
  Parts<PartLayout> getPackedParts() const {
    return getPartLayouts(weights, /*rank=*/2, getLayout());
  }

  ActivationRecord getRecord(Pointer start) const {
    return {start, step * engine->elementBits / 8};
  }
  int64_t getRecordBytes() const {
    int64_t trailer = ActivationRecord::kTrailerBytes +
                      (weights.hasShifts() ? ActivationRecord::kSumBytes : 0);
    return getRecord({}).valueBytes + (scalesSums() ? trailer : 0);
  }
};

/// Returns whether runs of `step` along a row each have one scale.
bool liesWithinBlock(int64_t step, const Scheme &scheme);

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_PARTS_MICROKERNEL_H
