//===- StridedView.cpp - A slice that is read in place --------------------===//

#include "fpq/Kernel/StridedView.h"

#include "fpq/Builder/Slices.h"
#include "fpq/Builder/StoredTensor.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fpq;

namespace {
/// Where a tensor's elements lie among those of `source`, which are row-major.
struct StridedView {
  Value source;
  Expr offset;
  Exprs strides;
};
} // namespace

static StridedView viewWhole(ImplicitLocOpBuilder &builder, Value tensor) {
  Exprs strides = toIndices(
      builder, tensor::getMixedSizes(builder, builder.getLoc(), tensor));
  Expr stride = Expr::getIndex(builder, 1);
  for (Expr &size : llvm::reverse(strides))
    size = std::exchange(stride, stride * size);
  return {tensor, stride.like(0), strides};
}

/// Returns whether the rows of `slice` are runs of its source's rows.
static bool keepsRowsContiguous(tensor::ExtractSliceOp slice) {
  return slice.getType().getRank() > 0 &&
         isOneInteger(slice.getMixedStrides().back()) &&
         !slice.getDroppedDims().back();
}

/// Returns whether `op` only drops sizes of 1, and not that of a row.
static bool onlyDropsUnits(tensor::CollapseShapeOp op) {
  auto countOthers = [](ShapedType type) {
    return type.getRank() - llvm::count(type.getShape(), 1);
  };
  return op.getType().getRank() > 0 && op.getSrcType().getShape().back() != 1 &&
         countOthers(op.getSrcType()) == countOthers(op.getType());
}

static StridedView getView(ImplicitLocOpBuilder &builder, Value tensor) {
  if (auto cast = tensor.getDefiningOp<tensor::CastOp>();
      cast && cast.getSource().getType().hasRank())
    return getView(builder, cast.getSource());

  if (auto slice = tensor.getDefiningOp<tensor::ExtractSliceOp>();
      slice && keepsRowsContiguous(slice)) {
    StridedView view = getView(builder, slice.getSource());
    llvm::SmallBitVector dropped = slice.getDroppedDims();
    for (auto [dim, stride, offset, step] :
         llvm::enumerate(std::exchange(view.strides, {}),
                         toIndices(builder, slice.getMixedOffsets()),
                         toIndices(builder, slice.getMixedStrides()))) {
      view.offset = view.offset + offset * stride;
      if (!dropped[dim])
        view.strides.push_back(stride * step);
    }
    return view;
  }

  if (auto expand = tensor.getDefiningOp<tensor::ExpandShapeOp>();
      expand && expand.getSrcType().getRank() > 0) {
    StridedView view = getView(builder, expand.getSrc());
    Exprs strides = toIndices(builder, expand.getMixedOutputShape());
    for (auto [group, stride] :
         llvm::zip_equal(expand.getReassociationIndices(), view.strides))
      for (int64_t dim : llvm::reverse(group))
        strides[dim] = std::exchange(stride, stride * strides[dim]);
    return {view.source, view.offset, strides};
  }

  if (auto collapse = tensor.getDefiningOp<tensor::CollapseShapeOp>();
      collapse && onlyDropsUnits(collapse)) {
    StridedView view = getView(builder, collapse.getSrc());
    Exprs strides;
    for (const ReassociationIndices &group : collapse.getReassociationIndices())
      strides.push_back(
          view.strides[*llvm::max_element(group, [&](int64_t a, int64_t b) {
            return collapse.getSrcType().getDimSize(a) == 1 &&
                   collapse.getSrcType().getDimSize(b) != 1;
          })]);
    return {view.source, view.offset, strides};
  }
  return viewWhole(builder, tensor);
}

/// Returns a power of two, up to the widest access, that divides `index`.
static int64_t getKnownFactor(Value index) {
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return std::gcd(*constant, Pointer::kWidestAccess);
  if (auto sum = index.getDefiningOp<arith::AddIOp>())
    return std::min(getKnownFactor(sum.getLhs()), getKnownFactor(sum.getRhs()));
  if (auto product = index.getDefiningOp<arith::MulIOp>())
    return std::min(getKnownFactor(product.getLhs()) *
                        getKnownFactor(product.getRhs()),
                    Pointer::kWidestAccess);
  return 1;
}

StridedPointer fpq::addStridedInput(LaunchedKernel &kernel, Value tensor) {
  StridedView view = getView(kernel.caller, tensor);
  RankedTensorType type = getLogicalType(tensor);
  int64_t bytes = type.getElementTypeBitWidth() / 8;
  // The offset is never a constant, so that a cache's layers share a kernel.
  Pointer source = kernel.addInput(view.source);
  Expr offset = view.offset * bytes;
  StridedPointer array{
      source + kernel.addOperand(offset), {}, getKnownFactor(offset)};
  for (int64_t dim = 0; dim < type.getRank() - 1; ++dim) {
    Expr stride = view.strides[dim] * (type.getDimSize(dim) == 1 ? 0 : bytes);
    array.strides.push_back(kernel.addSize(stride));
    array.alignment = std::min(array.alignment, getKnownFactor(stride));
  }
  return array;
}

Pointer StridedPointer::getRow(ArrayRef<Expr> indices) const {
  Pointer row = start;
  for (auto [index, stride] : llvm::zip_equal(indices, strides))
    row = row + index * stride;
  return row;
}

StoredRows::StoredRows(LaunchedKernel &kernel, Value tensor,
                       bool broadcastsScales)
    : length(getLogicalType(tensor).getShape().back()),
      scheme(getSchemeOf(tensor)) {
  ImplicitLocOpBuilder &caller = kernel.caller;
  Parts<Value> stored = emitParts(caller, tensor);
  parts.data = addStridedInput(kernel, stored.data);
  if (!scheme.getScale())
    return;
  blockLength = scheme.getRowBlockSize() == Scheme::kWholeDim
                    ? length
                    : scheme.getRowBlockSize();
  blocks = llvm::divideCeilSigned(length, blockLength);

  bool isBroadcast =
      broadcastsScales && !scheme.hasGlobalPerMatrix() &&
      llvm::all_of(scheme.getBlock().drop_back(),
                   [](int64_t size) { return size == Scheme::kWholeDim; });
  areScalesDecoded = (scheme.getRank() > 1 && !isBroadcast) ||
                     scheme.getNestedRun() || scheme.getSuperBlockSize();
  if (areScalesDecoded) {
    StoredTensor whole(caller, tensor);
    SmallVector<OpFoldResult> sizes(whole.getSizes());
    sizes.back() = caller.getIndexAttr(blocks);
    Value scales =
        emitGenerate(caller, sizes, caller.getF32Type(), [&](Exprs indices) {
          indices.back() = indices.back() * blockLength;
          return whole.readScale(indices);
        });
    Value zeroPoints =
        !stored.zeroPoints
            ? nullptr
            : emitGenerate(
                  caller, sizes, caller.getI8Type(), [&](const Exprs &indices) {
                    return whole.readPerBlock(stored.zeroPoints, indices);
                  });
    stored = {stored.data, scales, zeroPoints};
  }
  parts.scales = addStridedInput(kernel, stored.scales);
  if (stored.zeroPoints)
    parts.zeroPoints = addStridedInput(kernel, stored.zeroPoints);
  if (stored.global)
    parts.global.start = kernel.addInput(stored.global);
}
