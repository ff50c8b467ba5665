//===- Layout.cpp - Where a tensor's bits are -----------------------------===//

#include "fpq/Format/Layout.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace mlir::fpq;

int64_t Extent::evaluate(ArrayRef<int64_t> shape) const {
  int64_t count = times;
  for (auto [dim, length] : runs) {
    if (shape[dim] == kDynamicSize)
      return kDynamicSize;
    count *= divideCeilSigned(shape[dim], length);
  }
  return divideCeilSigned(count, over);
}

SmallVector<int64_t> PartLayout::getShape(ArrayRef<int64_t> shape) const {
  return map_to_vector(extents,
                       [&](const Extent &e) { return e.evaluate(shape); });
}

int64_t PartLayout::getByteSize(ArrayRef<int64_t> shape) const {
  return product_of(getShape(shape)) * (bitWidth / 8);
}

static Extent countRuns(int64_t dim, int64_t length = 1, int64_t times = 1,
                        int64_t over = 1) {
  return {{Extent::Runs{dim, length}}, times, over};
}

static Extent getFixed(int64_t size) { return {{}, size}; }

static PartLayout getDataLayout(const Scheme &scheme, int64_t rank) {
  PartLayout layout{"data", {}, 8, {}};
  for (int64_t dim = 0; dim < rank - 1; ++dim)
    layout.extents.push_back(countRuns(dim));
  int64_t block = std::max<int64_t>(scheme.getRowBlockSize(), 1);
  layout.extents.push_back(
      countRuns(rank - 1, block, block * scheme.getElement().getBitWidth(), 8));
  return layout;
}

static PartLayout getScalesLayout(const Scheme &scheme, int64_t rank) {
  PartLayout layout{"scales", {}, 8, {}, scheme.getRowBlockSize()};
  const Element *scale = scheme.getScale();
  if (scale && scale->getBitWidth() > 8 && !scheme.getNestedRun()) {
    layout.bitWidth = scale->getBitWidth();
    layout.floatName = scale->getName();
  }
  for (int64_t dim = 0; dim < rank; ++dim) {
    int64_t block = scheme.getBlockSize(dim, rank);
    layout.extents.push_back(
        block == Scheme::kWholeDim ? getFixed(1) : countRuns(dim, block));
  }
  return layout;
}

static void addOuterLevels(const Scheme &scheme, int64_t rank,
                           Parts<PartLayout> &parts) {
  parts.global = {"global", {}, 32, "f32"};
  if (scheme.hasGlobalPerMatrix())
    for (int64_t dim = 0; dim < rank - 2; ++dim)
      parts.global.extents.push_back(countRuns(dim));

  Extent outer{{}, 1, scheme.getNestedRun()};
  for (const Extent &extent : parts.scales.extents)
    append_range(outer.runs, extent.runs);
  parts.nestedScales = {"nested_scales", {outer}, 32, "f32"};
  parts.nestedOffset = {"nested_offset", {}, 32, "f32"};
  parts.nestedMap = {"nested_map", {getFixed(256)}, 32, "f32"};

  int64_t super = scheme.getSuperBlockSize();
  parts.superScales = {"super_scales", parts.scales.extents, 16, "f16", super};
  parts.superScales.extents.back() = countRuns(rank - 1, super);
}

/// Gives `part` the shape [..., panel, major, minor].
static void splitIntoPanels(PartLayout &part, int64_t columns, Extent major,
                            Extent minor) {
  auto rank = static_cast<int64_t>(part.extents.size());
  for (int64_t dim = 0; dim < rank - 2; ++dim)
    part.extents[dim] = countRuns(dim);
  part.extents[rank - 2] = countRuns(rank - 2, columns);
  part.extents.back() = std::move(major);
  part.extents.push_back(std::move(minor));
}

static void applyPacking(const Scheme &scheme, int64_t rank,
                         PackedLayout layout, Parts<PartLayout> &parts) {
  auto countPerStep = [&](int64_t count) {
    return countRuns(rank - 1, layout.step, count);
  };
  int64_t words = layout.getWordsPerStep(scheme);
  int64_t blocks = layout.getBlocksPerStep(scheme);
  parts.data.bitWidth = layout.getEntryBits();
  if (layout.order == PackedLayout::Order::Swizzled) {
    splitIntoPanels(parts.data, layout.columns, getFixed(layout.columns),
                    countPerStep(words));
    splitIntoPanels(parts.scales, layout.columns, countPerStep(blocks / 4),
                    getFixed(layout.columns * 4));
    return;
  }
  int64_t run = layout.getRunLength(scheme);
  splitIntoPanels(parts.data, layout.columns, countPerStep(words / run),
                  getFixed(layout.getOwners() * run));
  splitIntoPanels(parts.scales, layout.columns,
                  blocks > 1 ? countPerStep(1) : parts.scales.extents.back(),
                  getFixed(layout.columns * blocks));
  splitIntoPanels(parts.superScales, layout.columns,
                  parts.superScales.extents.back(), getFixed(layout.columns));
}

Parts<PartLayout>
mlir::fpq::getPartLayouts(const Scheme &scheme, int64_t rank,
                          std::optional<PackedLayout> packed) {
  Parts<PartLayout> parts;
  parts.data = getDataLayout(scheme, rank);
  parts.scales = getScalesLayout(scheme, rank);
  addOuterLevels(scheme, rank, parts);
  // Integer scales are a bit stream, until packing gives each of them a byte.
  if (packed)
    applyPacking(scheme, rank, *packed, parts);
  else if (int64_t super = scheme.getSuperBlockSize())
    parts.scales.extents.back() = countRuns(
        rank - 1, super,
        super / scheme.getRowBlockSize() * scheme.getScale()->getBitWidth(), 8);
  parts.zeroPoints = {
      "zero_points", parts.scales.extents, 8, {}, parts.scales.blockLength};
  parts.offsets = parts.scales;
  parts.offsets.name = "offsets";
  parts.superOffsets = parts.superScales;
  parts.superOffsets.name = "super_offsets";
  return parts;
}

int64_t mlir::fpq::getStoredBytes(const Scheme &scheme, ArrayRef<int64_t> shape,
                                  std::optional<PackedLayout> packed) {
  int64_t bytes = 0;
  for (const PartLayout &part :
       getPartLayouts(scheme, shape.size(), packed).toList(scheme))
    bytes += part.getByteSize(shape);
  return bytes;
}

bool PartLayout::dependsOn(int64_t dim) const {
  return llvm::any_of(extents, [&](const Extent &extent) {
    return llvm::any_of(extent.runs,
                        [&](Extent::Runs runs) { return runs.dim == dim; });
  });
}
