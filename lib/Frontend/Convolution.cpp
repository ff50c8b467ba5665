//===- Convolution.cpp - A contraction that reads windows -----------------===//

#include "Arrangement.h"
#include "Contraction.h"
#include "fpq/Builder/Sizes.h"
#include "fpq/Builder/Windows.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

llvm::Error Contraction::findWindows() {
  if (!hasWindow(op))
    return llvm::Error::success();
  AffineMap input = op.getMatchingIndexingMap(activation);
  AffineMap filter = op.getMatchingIndexingMap(weight);
  if (!filter.isProjectedPermutation(/*allowZeroInResults=*/true))
    return createStringError("its constant is the image, and not the filter");

  Loops taps;
  for (unsigned position : m) {
    AffineExpr index =
        input.getResult(getGroups(activation, Loops{position})[0][0]);
    if (isa<AffineDimExpr>(index))
      continue;
    llvm::SmallDenseMap<unsigned, int64_t> factors = *matchWindow(index);
    Window &window = windows[position];
    window.stride = factors[position];
    factors.erase(position);
    if (factors.empty())
      continue;
    auto [tap, dilation] = *factors.begin();
    if (factors.size() > 1 || !filter.isFunctionOfDim(tap) ||
        op.getMatchingIndexingMap(init).isFunctionOfDim(tap))
      return createStringError("a window of it is not a position plus a tap");
    window.taps = getSize(tap);
    window.dilation = dilation;
    taps.push_back(tap);
  }
  if (llvm::count_if(input.getResults(), llvm::IsaPred<AffineBinaryOpExpr>) !=
      windows.size())
    return createStringError("a window of it is not a position plus a tap");
  channels = k;
  k.insert(k.begin(), taps.begin(), taps.end());
  if (!batch.empty() && getSize(channels) == 1)
    return createStringError(
        "it is depthwise, so each sum has only a window's terms");
  if (getK() < 1 || getK() > INT32_MAX)
    return createStringError(
        "its filter is empty, too large or of dynamic size");
  return llvm::Error::success();
}

/// Returns the op that pads `value` with zeros, by static widths, or null.
static tensor::PadOp findZeroPadding(Value value) {
  auto op = value.getDefiningOp<tensor::PadOp>();
  auto isWidth = [](int64_t width) { return width >= 0 && width <= INT32_MAX; };
  Value padding = op ? op.getConstantPaddingValue() : nullptr;
  return padding && matchPattern(padding, m_PosZeroFloat()) &&
                 llvm::all_of(op.getStaticLow(), isWidth) &&
                 llvm::all_of(op.getStaticHigh(), isWidth)
             ? op
             : nullptr;
}

Value Contraction::emitPatches(ImplicitLocOpBuilder &builder,
                               Value input) const {
  Loops leading = batch;
  leading.append(m);
  ReassociationIndices dims = getGroups(activation, leading).front();
  ReassociationIndices channelDims = getGroups(activation, channels).front();
  SmallVector<int64_t> lows(getLogicalType(input).getRank()), highs = lows;
  if (tensor::PadOp pad = findZeroPadding(input);
      pad && llvm::all_of(llvm::seq<int64_t>(lows.size()), [&](int64_t dim) {
        return llvm::is_contained(dims, dim) ||
               pad.getStaticLow()[dim] + pad.getStaticHigh()[dim] == 0;
      })) {
    input = pad.getSource();
    lows = llvm::to_vector(pad.getStaticLow());
    highs = llvm::to_vector(pad.getStaticHigh());
  }

  SmallVector<OpFoldResult> sizes;
  SmallVector<int64_t> taps, strides, dilations, padding;
  Groups groups;
  bool movesElements = false;
  for (auto [loop, dim] : llvm::zip_equal(leading, dims)) {
    Window window = windows.lookup(loop);
    Expr unpadded = emitSize(builder, input, dim);
    Expr size = unpadded + (lows[dim] + highs[dim]);
    if (windows.contains(loop)) {
      // Past its input a patch has zeros, which must not hide a wrong size.
      Expr count =
          emitSize(builder, init->get(), getGroups(init, Loops{loop})[0][0]);
      Expr last =
          (count - 1) * window.stride + (window.taps - 1) * window.dilation;
      emitAssert(isEqual(count, 0) | (last < size),
                 "a window of '" + op->getName().getStringRef() +
                     "' runs past its operand",
                 "it reads from 0 to {}, in a dimension of {}", {last, size});
      size = count;
    }
    movesElements |= window.taps > 1 || window.stride > 1 || lows[dim] > 0 ||
                     !isEqualConstantIntOrValue(toSize(size), toSize(unpadded));
    sizes.push_back(toSize(size));
    taps.push_back(window.taps);
    strides.push_back(window.stride);
    dilations.push_back(window.dilation);
    padding.push_back(lows[dim]);
    groups.push_back({dim});
  }
  groups.push_back(channelDims);
  Value rows = Arrangement(builder, input, groups).getResult();

  // Only the filter may know how many channels there are.
  RankedTensorType type = getLogicalType(rows);
  SmallVector<int64_t> shape(type.getShape());
  shape.back() = getK() / llvm::product_of(taps);
  assertSameSize(
      builder, op.getLoc(), toSize(emitSize(builder, rows, -1)),
      builder.getIndexAttr(shape.back()),
      "the input and the filter of a convolution disagree on the channels");
  rows = builder.createOrFold<tensor::CastOp>(type.clone(shape), rows);
  if (movesElements) {
    sizes.push_back(builder.getIndexAttr(getK()));
    auto [staticSizes, dynamicSizes] = decomposeMixedValues(sizes);
    rows = PatchesOp::create(builder, type.clone(staticSizes), rows,
                             dynamicSizes, taps, strides, dilations, padding);
  }
  if (batch.empty())
    return rows;
  auto first = static_cast<int64_t>(batch.size()), last = type.getRank() - 1;
  groups.clear();
  for (int64_t dim : llvm::seq(first))
    groups.push_back({dim});
  groups.append(
      {llvm::to_vector<2>(llvm::seq(first, last)), ReassociationIndices{last}});
  return Arrangement(builder, rows, groups).getResult();
}
