//===- Axes.cpp - Named dimensions ----------------------------------------===//

#include "Axes.h"

#include "fpq/Builder/Tensors.h"

using namespace mlir;
using namespace mlir::fpq;

Dimension Axes::create(const SymbolicSize &size) {
  if (size.getStatic() == 1)
    return {};
  entries.push_back({size, {}});
  return {static_cast<Axis>(entries.size() - 1)};
}

Dimension Axes::refine(ArrayRef<Axis> axes) const {
  Dimension refined;
  for (Axis axis : axes)
    refined.append(entries[axis].parts.empty() ? Dimension{axis}
                                               : refine(entries[axis].parts));
  return refined;
}

Dimension Axes::flatten(ArrayRef<Dimension> layout) const {
  Dimension flat;
  for (const Dimension &dimension : layout)
    flat.append(refine(dimension));
  return flat;
}

bool Axes::isSame(ArrayRef<Dimension> first, ArrayRef<Dimension> second) const {
  return llvm::equal(first, second,
                     [&](const Dimension &a, const Dimension &b) {
                       return refine(a) == refine(b);
                     });
}

SymbolicSize Axes::getSize(ArrayRef<Axis> axes) const {
  SymbolicSize product;
  for (Axis axis : refine(axes))
    product = product * entries[axis].size;
  return product;
}

std::optional<Dimension> Axes::take(Dimension &axes, SymbolicSize size,
                                    bool fromFront) {
  Dimension rest = axes, taken;
  while (size.getStatic() != 1) {
    if (rest.empty())
      return std::nullopt;
    Axis *end = fromFront ? rest.begin() : rest.end() - 1;
    SymbolicSize own = entries[*end].size;
    if (std::optional<SymbolicSize> left = size / own) {
      taken.insert(fromFront ? taken.end() : taken.begin(), *end);
      rest.erase(end);
      size = *left;
    } else if (std::optional<SymbolicSize> other = own / size) {
      Dimension parts = create(fromFront ? size : *other);
      parts.append(create(fromFront ? *other : size));
      entries[*end].parts = parts;
      rest = refine(rest);
    } else {
      return std::nullopt;
    }
  }
  axes = rest;
  return taken;
}

std::optional<AxisLayout> Axes::regroup(ArrayRef<Axis> axes,
                                        ArrayRef<SymbolicSize> sizes) {
  AxisLayout layout(sizes.size());
  auto open = llvm::filter_to_vector(llvm::seq(sizes.size()), [&](size_t dim) {
    return sizes[dim].getStatic() != 1;
  });
  Dimension rest = refine(axes);
  for (bool fromFront : {false, true})
    while (open.size() > 1) {
      size_t *end = fromFront ? open.begin() : open.end() - 1;
      std::optional<Dimension> taken = take(rest, sizes[*end], fromFront);
      if (!taken)
        break;
      layout[*end] = *taken;
      open.erase(end);
    }

  // What is left on both sides has the same size, whatever its spelling.
  rest = refine(rest);
  if (open.size() == 1 && !rest.empty()) {
    layout[open.front()] = rest;
  } else if (rest.size() == 1 && !open.empty()) {
    Dimension parts;
    for (size_t dim : open)
      parts.append(layout[dim] = create(sizes[dim]));
    entries[rest.front()].parts = parts;
  } else if (!open.empty() || !rest.empty()) {
    return std::nullopt;
  }
  return layout;
}

RankedTensorType Axes::getType(ArrayRef<Dimension> layout, Type element) const {
  return RankedTensorType::get(
      llvm::map_to_vector(
          layout,
          [&](const Dimension &each) { return getSize(each).getStatic(); }),
      element);
}

SmallVector<OpFoldResult> Axes::emitSizes(ImplicitLocOpBuilder &builder,
                                          ArrayRef<Dimension> layout) const {
  return llvm::map_to_vector(layout, [&](const Dimension &each) {
    return getSize(each).emit(builder);
  });
}

AxisLayout Axes::separate(ArrayRef<Axis> axes) const {
  return llvm::map_to_vector(refine(axes),
                             [](Axis axis) { return Dimension{axis}; });
}

Value Axes::reshape(ImplicitLocOpBuilder &builder, Value tensor,
                    ArrayRef<Dimension> coarse, ArrayRef<Dimension> fine,
                    bool expands) const {
  if (coarse.size() == fine.size())
    return tensor;
  SmallVector<ReassociationIndices> groups(coarse.size());
  size_t group = 0, axesSoFar = 0;
  for (size_t dim = 0; dim < fine.size() && !groups.empty(); ++dim) {
    if (!fine[dim].empty() && axesSoFar == refine(coarse[group]).size()) {
      ++group;
      axesSoFar = 0;
    }
    groups[group].push_back(static_cast<int64_t>(dim));
    axesSoFar += refine(fine[dim]).size();
  }
  Type element = getElementTypeOrSelf(tensor);
  if (!expands)
    return tensor::CollapseShapeOp::create(builder, getType(coarse, element),
                                           tensor, groups);
  return tensor::ExpandShapeOp::create(builder, getType(fine, element), tensor,
                                       groups, emitSizes(builder, fine));
}

Value Axes::arrange(ImplicitLocOpBuilder &builder, Value tensor,
                    ArrayRef<Dimension> from, ArrayRef<Dimension> to) const {
  Type element = getElementTypeOrSelf(tensor);
  tensor = builder.createOrFold<tensor::CastOp>(getType(from, element), tensor);
  if (isSame(from, to))
    return tensor;
  auto withoutUnits = [](ArrayRef<Dimension> layout) {
    return llvm::filter_to_vector(
        layout, [](const Dimension &each) { return !each.empty(); });
  };
  Dimension before = flatten(from), after = flatten(to);
  tensor = reshape(builder, tensor, withoutUnits(from), from, false);
  tensor = reshape(builder, tensor, withoutUnits(from), separate(before), true);
  if (before != after) {
    auto loops = llvm::map_to_vector(before, [&](Axis axis) -> unsigned {
      return llvm::find(after, axis) - after.begin();
    });
    IndexedTensor input{tensor, AffineMap::getMultiDimMapWithTargets(
                                    after.size(), loops, builder.getContext())};
    tensor = emitMap(builder, emitSizes(builder, separate(after)), element,
                     input, [](ArrayRef<Expr> x) { return x[0]; });
  }
  tensor = reshape(builder, tensor, withoutUnits(to), separate(after), false);
  return reshape(builder, tensor, withoutUnits(to), to, true);
}
