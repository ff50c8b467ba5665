//===- PackedLayout.cpp - A tensor as a kernel reads it -------------------===//

#include "fpq/Format/PackedLayout.h"

#include <numeric>

using namespace llvm;
using namespace mlir::fpq;
using Order = PackedLayout::Order;

// The axes of the maps.
static constexpr int kRow = 0, kAlong = 1;
static constexpr int kOwner = 0, kSlot = 1, kPosition = 2;
static constexpr int kMajor = 0, kMinor = 1;

static bool fitsOrder(const PackedLayout &layout, const Scheme &scheme) {
  int64_t block = scheme.getRowBlockSize();
  const Element *scale = scheme.getScale();
  switch (layout.order) {
  case Order::Columns:
    return is_contained({8, 16, 32}, layout.wordBits);
  case Order::Planes:
    return layout.wordBits == 32 && scheme.getElement().getBitWidth() < 8;
  case Order::Fragments:
    return is_contained({4, 8, 16}, layout.wordBits) &&
           layout.columns % 16 == 0 && layout.step % 64 == 0;
  case Order::Swizzled:
    return layout.wordBits == 8 && layout.columns == 128 && scale &&
           scale->getBitWidth() == 8 && scheme.hasPlainScales() && block > 0 &&
           layout.step % (4 * block) == 0;
  }
  return false;
}

Error PackedLayout::verify(const Scheme &scheme) const {
  if (columns < 1 || columns > kMaxColumns)
    return createStringError("expected 1 to " + Twine(kMaxColumns) +
                             " columns, but got " + Twine(columns));
  if (step < 1 || step > kMaxStep)
    return createStringError("expected a step of 1 to " + Twine(kMaxStep) +
                             ", but got " + Twine(step));
  if (!fitsOrder(*this, scheme))
    return createStringError(
        "these sizes and this scheme do not fit that order");
  if (step * scheme.getElement().getBitWidth() % wordBits != 0)
    return createStringError("a step of " + Twine(step) +
                             " elements does not fill whole words");
  if (scheme.getNestedRun())
    return createStringError("nested scales have no packed layout");
  int64_t block = scheme.getRowBlockSize();
  if (scheme.getScale() && block % step != 0 &&
      (hasColumnLanes() || step % block != 0))
    return createStringError("a step of " + Twine(step) +
                             " elements does not divide the block");
  if (scheme.getSuperBlockSize() % step != 0)
    return createStringError("a step of " + Twine(step) +
                             " elements does not divide the super-block");
  return Error::success();
}

int64_t PackedLayout::getRunLength(const Scheme &scheme) const {
  return order == Order::Fragments ? std::gcd(getWordsPerStep(scheme), 4) : 1;
}

static int64_t countBlocks(int64_t step, int64_t blockLength) {
  return blockLength > 0 && blockLength < step ? step / blockLength : 1;
}

int64_t PackedLayout::getBlocksPerStep(const Scheme &scheme) const {
  return scheme.getScale() ? countBlocks(step, scheme.getRowBlockSize()) : 1;
}

IndexMap PackedLayout::getElementMap() const {
  if (order != Order::Fragments)
    return {{{kRow}, {kOwner}}, {{kAlong}, {kPosition}}};
  // Four lanes share a row. A lane's registers take turns between that row and
  // the one 8 below it.
  int64_t slots = getSlots();
  return {
      {{kRow, 1}, {kOwner, 4}, 8},       {{kRow, 8}, {kPosition, 1}, 2},
      {{kRow, 16}, {kOwner, 32}},        {{kAlong, 1}, {kSlot, 1}, slots},
      {{kAlong, slots}, {kOwner, 1}, 4}, {{kAlong, 4 * slots}, {kPosition, 2}}};
}

/// Puts runs of `length` along each row side by side.
static IndexMap interleave(int64_t length) {
  return {{{kAlong, 1}, {kMinor, 1}, length},
          {{kRow}, {kMinor, length}},
          {{kAlong, length}, {kMajor}}};
}

IndexMap PackedLayout::getDataMap(const Scheme &scheme) const {
  if (order == Order::Swizzled)
    return {{{kRow}, {kMajor}}, {{kAlong}, {kMinor}}};
  return interleave(getRunLength(scheme));
}

IndexMap PackedLayout::getScaleMap(int64_t blockLength) const {
  if (order != Order::Swizzled)
    return interleave(countBlocks(step, blockLength));
  return {{{kAlong, 1}, {kMinor, 1}, 4},
          {{kRow, 32}, {kMinor, 4}, 4},
          {{kRow, 1}, {kMinor, 16}, 32},
          {{kAlong, 4}, {kMajor}}};
}
