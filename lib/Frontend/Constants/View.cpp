//===- View.cpp - A constant behind layout ops ----------------------------===//

#include "View.h"

#include "../BodyTerm.h"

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
  value = getMatchingInput(value);
  // As a signed integer, true is minus one.
  return matchPattern(value, m_OneFloat()) ||
         (matchPattern(value, m_One()) &&
          !getElementTypeOrSelf(value).isInteger(1));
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
    if (input)
      return input->get();
    std::optional<Selection> selection = Selection::match(op);
    return selection ? selection->table : nullptr;
  }
  return getCastSource(op);
}

ConstantView::ConstantView(const ConstantExpression &expression)
    : expression(expression),
      narrowestType(getElementTypeOrSelf(expression.root)) {
  ArrayRef<int64_t> shape = getLogicalType(expression.root).getShape();
  for (auto [size, stride] : llvm::zip_equal(shape, computeStrides(shape)))
    dims.push_back({{size, stride}});
}

std::optional<ConstantView> ConstantView::trace(Value value) {
  SmallVector<Operation *> chain;
  while (Operation *op = value.getDefiningOp()) {
    Value source = getViewSource(op);
    if (!source || !isa<RankedTensorType>(source.getType()))
      break;
    chain.push_back(op);
    value = source;
  }
  auto start = [](Value root) -> std::optional<ConstantView> {
    if (isa<RankedTensorType>(root.getType()) && getDenseValue(root) &&
        isExpressedType(getElementTypeOrSelf(root)))
      return ConstantView({root, root});
    if (std::optional<ConstantExpression> expression =
            ConstantExpression::match(root))
      return ConstantView(*expression);
    return std::nullopt;
  };
  std::optional<ConstantView> view = start(value);
  // What is no strided view, such as a flipped filter, is computed.
  for (Operation *op : llvm::reverse(chain)) {
    if (!view)
      break;
    bool selects = Selection::match(op).has_value();
    if (std::optional<ConstantView> computed =
            selects ? start(op->getResult(0)) : std::nullopt)
      view = computed;
    else if (failed(view->apply(op)))
      view = start(op->getResult(0));
  }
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
      if (!joined.empty() && joined.back().stride == span &&
          !joined.back().selected && !factor.selected)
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
      if (rest.size() == 1 && rest.front().stride == 0 &&
          !rest.front().selected) {
        result[index] = {{shape[index], 0}};
        continue;
      }
      for (int64_t wanted = shape[index]; wanted != 1;) {
        if (wanted < 1 || rest.empty() || rest.back().size < 1)
          return failure();
        Factor factor = rest.pop_back_val();
        int64_t taken = std::min(wanted, factor.size);
        if (wanted % taken != 0 || factor.size % taken != 0 ||
            (factor.selected && taken < factor.size))
          return failure();
        result[index].insert(result[index].begin(),
                             {taken, factor.stride, factor.selected});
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
    // A dynamic size may leave out some of the indices.
    bool mayCut = ShapedType::isDynamic(size) &&
                  llvm::any_of(factors, [](const Factor &factor) {
                    return factor.selected.has_value();
                  });
    if (start != 0 || size != whole || step != 1 || mayCut) {
      if (factors.size() != 1 || factors.front().selected || start < 0 ||
          size < 1 || step < 1 || start + (size - 1) * step >= whole)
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

LogicalResult ConstantView::applySelection(const Selection &chosen) {
  if (std::exchange(selection, chosen))
    return failure();
  stack = dims[chosen.dim];
  SmallVector<Dim> result;
  for (auto [dim, source, size] :
       llvm::enumerate(chosen.sources,
                       getLogicalType(chosen.op->getResult(0)).getShape())) {
    result.push_back(source >= 0 ? dims[source] : Dim{{size, 0}});
    if (source == Selection::kIndices)
      result.back().front().selected = dim;
  }
  dims = result;
  return success();
}

SmallVector<unsigned> ConstantView::getSelectedDims() const {
  SmallVector<unsigned> selected;
  for (Factor factor : join(dims))
    if (factor.selected)
      selected.push_back(*factor.selected);
  return selected;
}

std::optional<ConstantView> ConstantView::getStack() const {
  auto isSelected = [](Factor factor) { return factor.selected.has_value(); };
  ArrayRef<Dim> matrix = ArrayRef(dims).take_back(2);
  if (!llvm::all_of(join(ArrayRef(dims).drop_back(2)), isSelected) ||
      llvm::any_of(join(matrix), isSelected))
    return std::nullopt;
  ConstantView view = *this;
  view.dims = {stack, matrix[0], matrix[1]};
  return view;
}

LogicalResult ConstantView::apply(Operation *op) {
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!type)
    return failure();
  if (std::optional<Selection> chosen = Selection::match(op))
    return applySelection(*chosen);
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
  return llvm::all_of(join(dims[dim]),
                      [](Factor f) { return f.stride == 0 && !f.selected; });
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

LogicalResult
ConstantView::evaluate(const ConstantExpression::Overrides &overrides) {
  computed = nullptr;
  FailureOr<std::vector<float>> values = expression.evaluate(overrides);
  if (succeeded(values))
    computed = std::make_shared<std::vector<float>>(std::move(*values));
  return values;
}

FailureOr<ArrayRef<float>>
ConstantView::read(std::vector<float> &storage) const {
  assert((computed || !isComputed()) && "expected a view that is evaluated");
  FailureOr<FloatReader> reader =
      computed ? FloatReader(*computed) : FloatReader::get(getSource());
  if (failed(reader))
    return failure();
  int64_t count = computeProduct(getShape());
  if (count == 0)
    return ArrayRef<float>();
  Dim factors = join(dims);
  Factor inner = factors.empty() ? Factor{1, 1} : factors.back();
  if (factors.size() <= 1 && inner.stride == 1 && roundings.empty())
    return reader->read(offset, count, storage);

  storage.resize(count);
  for (int64_t start = 0; start < count; start += inner.size) {
    int64_t first = getSourceIndex(factors, start);
    for (int64_t i = 0; i < inner.size; ++i)
      storage[start + i] = (*reader)[first + i * inner.stride];
  }
  for (Type type : roundings) {
    Element element = Element::get(type.isBF16() ? "bf16" : "f16");
    for (float &value : storage)
      value = element.decode(element.encode(value));
  }
  return ArrayRef(storage);
}

SmallVector<int64_t> ConstantView::getSourcePosition(int64_t index) const {
  return delinearize(
      getSourceIndex(join(dims), index),
      computeStrides(getLogicalType(expression.root).getShape()));
}

Attribute ConstantView::getKey() const {
  ElementsAttr source = getSource();
  Builder builder(source.getContext());
  // A computed tensor is known by its op.
  auto op = reinterpret_cast<intptr_t>(
      isComputed() ? expression.root.getDefiningOp() : nullptr);
  SmallVector<int64_t> numbers = {op, offset};
  for (Factor factor : join(dims))
    numbers.append({factor.size, factor.stride});
  return builder.getArrayAttr({source, builder.getDenseI64ArrayAttr(numbers),
                               builder.getTypeArrayAttr(roundings)});
}
