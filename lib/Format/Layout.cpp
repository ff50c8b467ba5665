//===- Layout.cpp - Where a tensor's bits are -----------------------------===//

#include "fpq/Format/Layout.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace mlir::fpq;

Error PackedLayout::verify(const Scheme &scheme) const {
  if (columns < 1 || columns > kMaxColumns)
    return createStringError("expected 1 to " + Twine(kMaxColumns) +
                             " columns, but got " + Twine(columns));
  if (step < 1 || step > kMaxStep)
    return createStringError("expected a step of 1 to " + Twine(kMaxStep) +
                             ", but got " + Twine(step));
  if (!is_contained({8, 16, 32}, wordBits))
    return createStringError("expected words of 8, 16 or 32 bits, but got " +
                             Twine(wordBits));
  if (step * scheme.getElement().getBitWidth() % wordBits != 0)
    return createStringError("a step of " + Twine(step) +
                             " elements does not fill whole words");
  if (scheme.getScale() && scheme.getRowBlockSize() % step != 0)
    return createStringError("a step of " + Twine(step) +
                             " elements does not divide the block");
  return Error::success();
}

int64_t Extent::evaluate(ArrayRef<int64_t> shape) const {
  if (dim && shape[*dim] == kDynamicSize)
    return kDynamicSize;
  int64_t units = dim ? divideCeilSigned(shape[*dim], unit) : 1;
  return divideCeilSigned(units * times, over);
}

SmallVector<int64_t> PartLayout::getShape(ArrayRef<int64_t> shape) const {
  return map_to_vector(extents, [&](Extent e) { return e.evaluate(shape); });
}

int64_t PartLayout::getByteSize(ArrayRef<int64_t> shape) const {
  return product_of(getShape(shape)) * (bitWidth / 8);
}

static PartLayout getDataLayout(const Scheme &scheme, int64_t rank) {
  PartLayout layout{"data", {}, 8, {}};
  for (int64_t dim = 0; dim < rank - 1; ++dim)
    layout.extents.push_back({dim});
  int64_t block = std::max<int64_t>(scheme.getRowBlockSize(), 1);
  layout.extents.push_back(
      {rank - 1, block, block * scheme.getElement().getBitWidth(), 8});
  return layout;
}

static PartLayout getScalesLayout(const Scheme &scheme, int64_t rank) {
  const Element &scale = *scheme.getScale();
  PartLayout layout{"scales", {}, scale.getBitWidth(), {}};
  if (scale.getBitWidth() > 8)
    layout.floatName = scale.getName();
  for (int64_t dim = 0; dim < rank; ++dim) {
    int64_t block = scheme.getBlockSize(dim, rank);
    layout.extents.push_back(block == Scheme::kWholeDim ? Extent{}
                                                        : Extent{dim, block});
  }
  return layout;
}

/// Splits the rows of a part into panels, and moves their columns innermost.
static void splitIntoPanels(PartLayout &layout, int64_t columns) {
  auto rank = static_cast<int64_t>(layout.extents.size());
  for (int64_t dim = 0; dim < rank - 2; ++dim)
    layout.extents[dim] = {dim};
  layout.extents[rank - 2] = {rank - 2, columns};
  layout.extents.push_back({std::nullopt, 1, columns});
}

Parts<PartLayout>
mlir::fpq::getPartLayouts(const Scheme &scheme, int64_t rank,
                          std::optional<PackedLayout> packed) {
  Parts<PartLayout> parts;
  parts.data = getDataLayout(scheme, rank);
  if (scheme.getScale())
    parts.scales = getScalesLayout(scheme, rank);
  parts.global = {"global", {}, 32, "f32"};
  if (!packed)
    return parts;

  parts.data.bitWidth = packed->wordBits;
  parts.data.extents.back() = {rank - 1, packed->step,
                               packed->getWordsPerStep(scheme)};
  splitIntoPanels(parts.data, packed->columns);
  if (scheme.getScale())
    splitIntoPanels(parts.scales, packed->columns);
  return parts;
}
