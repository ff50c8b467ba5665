//===- ConstantView.cpp - A constant behind layout ops --------------------===//

#include "ConstantView.h"

#include "Globals.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fpq;

//===----------------------------------------------------------------------===//
// Finding the constant
//===----------------------------------------------------------------------===//

/// Returns whether `value` is 1: a constant, a cast of one, or an element of a
/// splat that a linalg op reads.
static bool isOne(Value value) {
  while (isa_and_present<arith::ExtFOp, arith::TruncFOp, arith::SIToFPOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  if (auto argument = dyn_cast<BlockArgument>(value))
    if (auto op =
            dyn_cast<linalg::LinalgOp>(argument.getOwner()->getParentOp()))
      value = op.getMatchingOpOperand(argument)->get();
  return matchPattern(value, m_OneFloat()) || matchPattern(value, m_One());
}

/// Returns the operand of `op` if it is a cast or a multiplication by one.
static Value getCastSource(Operation *op) {
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return op->getOperand(0);
  if (auto product = dyn_cast<arith::MulFOp>(op)) {
    if (isOne(product.getRhs()))
      return product.getLhs();
    if (isOne(product.getLhs()))
      return product.getRhs();
  }
  return {};
}

/// Returns the input whose elements `op` yields, and the `casts` on their way.
static OpOperand *getCopiedInput(linalg::LinalgOp op,
                                 SmallVectorImpl<Operation *> &casts) {
  if (op->getNumResults() != 1 || op.getNumReductionLoops() != 0)
    return nullptr;
  Value value = op.getBlock()->getTerminator()->getOperand(0);
  while (Operation *cast = value.getDefiningOp()) {
    casts.insert(casts.begin(), cast);
    value = getCastSource(cast);
    if (!value)
      return nullptr;
  }
  if (value.getParentBlock() != op.getBlock())
    return nullptr;
  OpOperand *operand = op.getMatchingOpOperand(cast<BlockArgument>(value));
  return op.isDpsInput(operand) ? operand : nullptr;
}

/// Returns the tensor whose elements make up the result of `op`, if any.
static Value getViewSource(Operation *op) {
  if (isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
          tensor::ExtractSliceOp, tensor::ReshapeOp>(op))
    return op->getOperand(0);
  if (auto linalgOp = dyn_cast<linalg::LinalgOp>(op)) {
    SmallVector<Operation *> casts;
    OpOperand *input = getCopiedInput(linalgOp, casts);
    return input ? input->get() : nullptr;
  }
  return getCastSource(op);
}

ConstantView::ConstantView(Operation *constantOp, ElementsAttr source)
    : constantOp(constantOp), source(source),
      narrowestType(source.getElementType()) {
  ArrayRef<int64_t> shape = source.getShapedType().getShape();
  for (auto [size, stride] : llvm::zip_equal(shape, computeStrides(shape)))
    dims.push_back({{size, stride}});
}

std::optional<ConstantView> ConstantView::trace(Value value) {
  SmallVector<Operation *> chain;
  ElementsAttr source;
  while (!matchPattern(value, m_Constant(&source))) {
    Operation *op = value.getDefiningOp();
    source = op ? ResolvedGlobals::getLoadedValue(op) : nullptr;
    if (source)
      break;
    value = op ? getViewSource(op) : nullptr;
    if (!value || !isa<RankedTensorType>(value.getType()))
      return std::nullopt;
    chain.push_back(op);
  }
  if (!isa<DenseElementsAttr, DenseResourceElementsAttr>(source) ||
      !isExpressedType(source.getElementType()))
    return std::nullopt;

  ConstantView view(value.getDefiningOp(), source);
  for (Operation *op : llvm::reverse(chain))
    if (failed(view.apply(op)))
      return std::nullopt;
  return view;
}

//===----------------------------------------------------------------------===//
// Replaying the ops on the view
//===----------------------------------------------------------------------===//

static int64_t multiplySizes(int64_t a, int64_t b) {
  return (SaturatedInteger::wrap(a) * SaturatedInteger::wrap(b)).asInteger();
}

ConstantView::Dim ConstantView::join(ArrayRef<Dim> dims) {
  Dim joined;
  for (const Dim &dim : dims) {
    for (Factor factor : dim) {
      if (factor.size == 1)
        continue;
      // Only a broadcast, whose stride is 0, has a dynamic size.
      int64_t span = factor.stride == 0 ? 0 : factor.stride * factor.size;
      if (!joined.empty() && joined.back().stride == span)
        factor.size = multiplySizes(joined.pop_back_val().size, factor.size);
      joined.push_back(factor);
    }
  }
  return joined;
}

ConstantView
ConstantView::regroup(ArrayRef<ReassociationIndices> groups) const {
  ConstantView view = *this;
  view.dims = llvm::map_to_vector(groups, [&](ArrayRef<int64_t> group) {
    return join(llvm::map_to_vector(group, [&](int64_t i) { return dims[i]; }));
  });
  return view;
}

LogicalResult ConstantView::applyCast(Operation *op) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  auto narrowing = dyn_cast<arith::TruncFOp>(op);
  if (!narrowing || type == narrowestType || type.getIntOrFloatBitWidth() >= 32)
    return success();
  if (!isExpressedType(type) || narrowing.getRoundingmode())
    return failure();
  roundings.push_back(type);
  narrowestType = type;
  return success();
}

LogicalResult ConstantView::applyCopy(linalg::LinalgOp op) {
  SmallVector<Operation *> casts;
  AffineMap input = op.getMatchingIndexingMap(getCopiedInput(op, casts));
  AffineMap output = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  if (!input.isProjectedPermutation(/*allowZeroInResults=*/true) ||
      !output.isPermutation())
    return failure();
  for (Operation *cast : casts)
    if (failed(applyCast(cast)))
      return failure();

  SmallVector<Dim> result;
  for (auto [loop, size] : llvm::zip_equal(
           output.getResults(), op.getShape(op.getDpsInitOperand(0)))) {
    std::optional<unsigned> position = input.getResultPosition(loop);
    result.push_back(position ? dims[*position] : Dim{{size, 0}});
  }
  dims = result;
  return success();
}

LogicalResult ConstantView::applyExpand(ArrayRef<ReassociationIndices> groups,
                                        ArrayRef<int64_t> shape) {
  SmallVector<Dim> result(shape.size());
  for (auto [dim, group] : llvm::enumerate(groups)) {
    if (group.size() == 1) {
      result[group.front()] = dims[dim];
      continue;
    }
    // Assigns factors to dimensions, innermost first, splitting where needed.
    Dim rest = join(dims[dim]);
    for (int64_t index : llvm::reverse(group)) {
      if (rest.size() == 1 && rest.front().stride == 0) {
        result[index] = {{shape[index], 0}};
        continue;
      }
      for (int64_t wanted = shape[index]; wanted != 1;) {
        if (wanted < 1 || rest.empty() || rest.back().size < 1)
          return failure();
        Factor factor = rest.pop_back_val();
        int64_t taken = std::min(wanted, factor.size);
        if (wanted % taken != 0 || factor.size % taken != 0)
          return failure();
        result[index].insert(result[index].begin(), {taken, factor.stride});
        if (taken < factor.size)
          rest.push_back({factor.size / taken, factor.stride * taken});
        wanted /= taken;
      }
    }
  }
  dims = result;
  return success();
}

LogicalResult ConstantView::applySlice(tensor::ExtractSliceOp op) {
  llvm::SmallBitVector dropped = op.getDroppedDims();
  SmallVector<Dim> result;
  for (auto [dim, whole, start, size, step] :
       llvm::enumerate(getShape(), op.getStaticOffsets(), op.getStaticSizes(),
                       op.getStaticStrides())) {
    Dim factors = join(dims[dim]);
    if (start != 0 || size != whole || step != 1) {
      if (factors.size() != 1 || start < 0 || size < 1 || step < 1 ||
          start + (size - 1) * step >= whole)
        return failure();
      offset += start * factors.front().stride;
      factors = {{size, step * factors.front().stride}};
    }
    if (!dropped[dim])
      result.push_back(factors);
  }
  dims = result;
  return success();
}

LogicalResult ConstantView::apply(Operation *op) {
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!type)
    return failure();
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](tensor::CastOp) { return success(); })
      .Case([&](tensor::CollapseShapeOp collapse) {
        *this = regroup(collapse.getReassociationIndices());
        return success();
      })
      .Case([&](tensor::ExpandShapeOp expand) {
        return applyExpand(expand.getReassociationIndices(), type.getShape());
      })
      .Case([&](tensor::ReshapeOp) {
        dims = {join(dims)};
        return applyExpand(llvm::to_vector<2>(llvm::seq(type.getRank())),
                           type.getShape());
      })
      .Case([&](tensor::ExtractSliceOp slice) { return applySlice(slice); })
      .Case([&](linalg::LinalgOp copy) { return applyCopy(copy); })
      .Default([&](Operation *cast) { return applyCast(cast); });
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

SmallVector<int64_t> ConstantView::getShape() const {
  return llvm::map_to_vector(dims, [](const Dim &dim) {
    int64_t size = 1;
    for (Factor factor : dim)
      size = multiplySizes(size, factor.size);
    return size;
  });
}

bool ConstantView::isBroadcast(int64_t dim) const {
  return llvm::all_of(join(dims[dim]), [](Factor f) { return f.stride == 0; });
}

int64_t ConstantView::getSourceIndex(ArrayRef<Factor> factors,
                                     int64_t index) const {
  int64_t sourceIndex = offset;
  for (Factor factor : llvm::reverse(factors)) {
    sourceIndex += index % factor.size * factor.stride;
    index /= factor.size;
  }
  return sourceIndex;
}

ArrayRef<float> ConstantView::read(const FloatReader &reader,
                                   std::vector<float> &storage) const {
  int64_t count = computeProduct(getShape());
  if (count == 0)
    return {};
  Dim factors = join(dims);
  Factor inner = factors.empty() ? Factor{1, 1} : factors.back();
  if (factors.size() <= 1 && inner.stride == 1 && roundings.empty())
    return reader.read(offset, count, storage);

  storage.resize(count);
  for (int64_t start = 0; start < count; start += inner.size) {
    int64_t first = getSourceIndex(factors, start);
    for (int64_t i = 0; i < inner.size; ++i)
      storage[start + i] = reader[first + i * inner.stride];
  }
  for (Type type : roundings) {
    Element element = Element::get(type.isBF16() ? "bf16" : "f16");
    for (float &value : storage)
      value = element.decode(element.encode(value));
  }
  return storage;
}

SmallVector<int64_t> ConstantView::getSourcePosition(int64_t index) const {
  return delinearize(getSourceIndex(join(dims), index),
                     computeStrides(source.getShapedType().getShape()));
}

Attribute ConstantView::getKey() const {
  Builder builder(source.getContext());
  SmallVector<int64_t> numbers = {offset};
  for (Factor factor : join(dims))
    numbers.append({factor.size, factor.stride});
  return builder.getArrayAttr({source, builder.getDenseI64ArrayAttr(numbers),
                               builder.getTypeArrayAttr(roundings)});
}
