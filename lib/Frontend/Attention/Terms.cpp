//===- Terms.cpp - One element, followed back through its ops -------------===//

#include "Terms.h"

#include "fpq/Builder/ScalarOps.h"
#include "fpq/Builder/Tensors.h"
#include "fpq/Dialect/Constants.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fpq;

/// Bounds the searches that branch.
static constexpr int kMaxDepth = 8;

Operation *Term::getOp() const {
  Operation *op = value ? value.getDefiningOp() : nullptr;
  return op && op->getNumResults() == 1 &&
                 (isVectorizable(op) || isElementwiseOnTensors(op))
             ? op
             : nullptr;
}

linalg::LinalgOp Term::getParent() const {
  return isTensor() ? nullptr
                    : dyn_cast_if_present<linalg::LinalgOp>(
                          Value(value).getParentBlock()->getParentOp());
}

Term Term::getOperand(unsigned index) const {
  Term operand{value.getDefiningOp()->getOperand(index), layout};
  if (!operand.isTensor() && !operand.getParent())
    operand.layout.clear();
  return operand;
}

Attribute fpq::foldScalarOp(Operation *op, ArrayRef<Attribute> operands) {
  if (!isVectorizable(op))
    return {};
  if (isa<arith::SelectOp>(op))
    return matchPattern(operands[0], m_Zero()) ? operands[2] : operands[1];
  // A folder may change its op, or look at the operands' producers.
  Block block;
  Operation *copy = op->clone();
  block.push_back(copy);
  for (OpOperand &operand : copy->getOpOperands())
    operand.set(block.addArgument(operand.get().getType(), op->getLoc()));
  SmallVector<OpFoldResult> results;
  if (failed(copy->fold(operands, results)) || results.empty())
    return {};
  auto same = dyn_cast_if_present<BlockArgument>(dyn_cast<Value>(results[0]));
  return same ? operands[same.getArgNumber()] : dyn_cast<Attribute>(results[0]);
}

//===----------------------------------------------------------------------===//
// Steps
//===----------------------------------------------------------------------===//

static SymbolicSize getLoopSize(linalg::LinalgOp op, unsigned loop) {
  Value operand;
  unsigned dim = 0;
  (void)op.mapIterationSpaceDimToOperandDim(loop, operand, dim);
  int64_t size = op.getStaticLoopRanges()[loop];
  return ShapedType::isStatic(size) ? SymbolicSize(size)
                                    : SymbolicSize::get(operand, dim);
}

/// Returns whether each operand of `op` is indexed by distinct loops, or by 0
/// where it has one element.
static bool hasPlainIndices(linalg::LinalgOp op) {
  if (!op || !op.hasPureTensorSemantics())
    return false;
  for (OpOperand &operand : op->getOpOperands()) {
    llvm::SmallDenseSet<AffineExpr> seen;
    for (auto [index, size] :
         llvm::zip(op.getMatchingIndexingMap(&operand).getResults(),
                   op.getShape(&operand)))
      if (index == 0 ? size != 1
                     : !isa<AffineDimExpr>(index) || !seen.insert(index).second)
        return false;
  }
  return true;
}

Term Tracer::getOperand(linalg::LinalgOp op, OpOperand &operand,
                        ArrayRef<Dimension> loops) {
  Term term{operand.get()};
  for (AffineExpr index : op.getMatchingIndexingMap(&operand).getResults())
    term.layout.push_back(
        index == 0 ? Dimension()
                   : loops[cast<AffineDimExpr>(index).getPosition()]);
  return term;
}

/// Returns the loops of the op whose result `term` is, and then those that do
/// not index that result, which have no axes yet.
static std::pair<AxisLayout, SmallVector<unsigned>>
bindLoops(linalg::LinalgOp op, const Term &term) {
  AffineMap map = op.getIndexingMapMatchingResult(cast<OpResult>(term.value));
  AxisLayout loops(op.getNumLoops());
  for (auto [index, dimension] : llvm::zip_equal(map.getResults(), term.layout))
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      loops[loop.getPosition()] = dimension;
  return {loops, llvm::filter_to_vector(llvm::seq(op.getNumLoops()),
                                        [&](unsigned loop) {
                                          return !map.isFunctionOfDim(loop);
                                        })};
}

static Value getYielded(linalg::LinalgOp op, Value result) {
  return op.getBlock()->getTerminator()->getOperand(
      cast<OpResult>(result).getResultNumber());
}

/// torch-mlir broadcasts a dynamic size as `size == 1 ? 0 : index`, which is
/// the index if the size is the loop's.
static Value skipBroadcast(Value index, const SymbolicSize &size) {
  auto select = index.getDefiningOp<arith::SelectOp>();
  auto compare =
      select ? select.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
  return compare && compare.getPredicate() == arith::CmpIPredicate::eq &&
                 isOneInteger(compare.getRhs()) &&
                 isZeroInteger(select.getTrueValue()) &&
                 SymbolicSize::get(OpFoldResult(compare.getLhs())) == size
             ? select.getFalseValue()
             : index;
}

Term Tracer::stepThroughExtract(tensor::ExtractOp op, const Term &term) {
  Term source{op.getTensor()};
  for (auto [dim, index] : llvm::enumerate(op.getIndices())) {
    SymbolicSize size = SymbolicSize::get(op.getTensor(), dim);
    if (size.getStatic() == 1) {
      source.layout.emplace_back();
      continue;
    }
    auto loop = skipBroadcast(index, size).getDefiningOp<linalg::IndexOp>();
    if (!loop || !term.getParent() ||
        !(getLoopSize(term.getParent(), loop.getDim()) == size) ||
        llvm::is_contained(source.layout, term.layout[loop.getDim()]))
      return {};
    source.layout.push_back(term.layout[loop.getDim()]);
  }
  return source;
}

Term Tracer::stepThroughReshape(Operation *op, const Term &term) {
  Term source{op->getOperand(0)};
  if (!source.isTensor())
    return {};
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
    for (const ReassociationIndices &group : expand.getReassociationIndices())
      source.layout.push_back(axes.flatten(
          ArrayRef(term.layout).slice(group.front(), group.size())));
    return source;
  }
  auto regroup = [&](const Dimension &joined, ArrayRef<int64_t> dims) {
    std::optional<AxisLayout> layout =
        axes.regroup(joined, llvm::map_to_vector(dims, [&](int64_t dim) {
                       return SymbolicSize::get(source.value, dim);
                     }));
    if (layout)
      source.layout.append(*layout);
    return layout.has_value();
  };
  auto collapse = dyn_cast<tensor::CollapseShapeOp>(op);
  if (!collapse || term.layout.empty())
    return regroup(axes.flatten(term.layout),
                   llvm::to_vector(
                       llvm::seq(getLogicalType(source.value).getRank())))
               ? source
               : Term();
  for (auto [joined, group] :
       llvm::zip_equal(term.layout, collapse.getReassociationIndices()))
    if (!regroup(joined, group))
      return {};
  return source;
}

Term Tracer::stepBack(const Term &term) {
  if (auto argument = dyn_cast<BlockArgument>(term.value)) {
    linalg::LinalgOp op = term.getParent();
    OpOperand *operand = op ? op.getMatchingOpOperand(argument) : nullptr;
    return operand && op.isDpsInput(operand)
               ? getOperand(op, *operand, term.layout)
               : Term();
  }
  Operation *op = term.value.getDefiningOp();
  if (auto extract = dyn_cast<tensor::ExtractOp>(op))
    return stepThroughExtract(extract, term);
  if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ReshapeOp>(
          op))
    return stepThroughReshape(op, term);
  if (isa<tensor::CastOp>(op))
    return term.getOperand(0).isTensor() ? term.getOperand(0) : Term();

  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!hasPlainIndices(structured))
    return {};
  auto [loops, reduced] = bindLoops(structured, term);
  if (llvm::any_of(reduced,
                   [&](unsigned loop) {
                     return structured.getStaticLoopRanges()[loop] != 1;
                   }) ||
      llvm::any_of(structured.getRegionOutputArgs(),
                   [](Value old) { return !old.use_empty(); }) ||
      // What is traced may be computed again elsewhere.
      llvm::any_of(*structured.getBlock(),
                   [](Operation &inner) { return inner.getNumRegions() > 0; }))
    return {};
  Term yielded{getYielded(structured, term.value), loops};
  return yielded.getParent() ? yielded : Term{yielded.value};
}

Term Tracer::resolve(Term term) {
  while (Term earlier = stepBack(term))
    term = earlier;
  return term;
}

Term Tracer::resolveFloat(Term term) {
  for (term = resolve(term); term.is<arith::ExtFOp, arith::TruncFOp>();) {
    // A rounding to fewer than 16 bits is a quantization, and must stay.
    if (getElementTypeOrSelf(term.value).getIntOrFloatBitWidth() < 16)
      break;
    term = resolve(term.getOperand(0));
  }
  return term;
}

Term Tracer::findTensor(Term term) {
  Term tensor;
  for (; term; term = stepBack(term))
    if (term.isTensor())
      tensor = term;
  return tensor;
}

std::optional<Reduction>
Tracer::matchReduction(const Term &term,
                       function_ref<Dimension(const SymbolicSize &)> bindLoop) {
  auto op = term.value.getDefiningOp<linalg::LinalgOp>();
  if (!hasPlainIndices(op))
    return std::nullopt;
  OpOperand &init =
      *op.getDpsInitOperand(cast<OpResult>(term.value).getResultNumber());
  Value accumulator = op.getMatchingBlockArgument(&init);
  Operation *combiner = getYielded(op, term.value).getDefiningOp();
  if (!combiner || combiner->getNumOperands() != 2 ||
      llvm::count(combiner->getOperands(), accumulator) != 1)
    return std::nullopt;
  auto [loops, reduced] = bindLoops(op, term);
  for (unsigned loop : reduced)
    if (SymbolicSize size = getLoopSize(op, loop); size.getStatic() != 1)
      loops[loop] = bindLoop(size);
  Term combined{combiner->getResult(0), loops};
  return Reduction{
      op, loops, combiner,
      combined.getOperand(combiner->getOperand(0) == accumulator ? 1 : 0),
      getOperand(op, init, loops)};
}

//===----------------------------------------------------------------------===//
// Questions
//===----------------------------------------------------------------------===//

bool Tracer::isSame(const Term &first, const Term &second, int depth) {
  Term a = resolveFloat(first), b = resolveFloat(second);
  if (a.value == b.value && axes.isSame(a.layout, b.layout))
    return true;
  Operation *op = a.getOp(), *other = b.getOp();
  return op && other && depth < kMaxDepth &&
         op->getName() == other->getName() &&
         op->getAttrDictionary() == other->getAttrDictionary() &&
         getElementTypeOrSelf(a.value) == getElementTypeOrSelf(b.value) &&
         llvm::all_of(
             llvm::seq(op->getNumOperands()),
             [&](unsigned index) {
               return isSame(a.getOperand(index), b.getOperand(index),
                             depth + 1);
             });
}

Attribute Tracer::getConstant(const Term &term, int depth) {
  Term source = resolve(term);
  if (Attribute constant; matchPattern(source.value, m_Constant(&constant))) {
    auto elements = dyn_cast<ElementsAttr>(constant);
    if (!elements)
      return isa<FloatAttr, IntegerAttr>(constant) ? constant : nullptr;
    if (auto splat = dyn_cast<SplatElementsAttr>(constant))
      return splat.getSplatValue<Attribute>();
    if (elements.size() != 1)
      return {};
    FailureOr<FloatReader> reader = FloatReader::get(constant);
    return failed(reader)
               ? nullptr
               : FloatAttr::get(elements.getElementType(), (*reader)[0]);
  }
  if (!source.getOp() || depth == kMaxDepth)
    return {};
  SmallVector<Attribute> operands;
  for (unsigned index : llvm::seq(source.getOp()->getNumOperands()))
    if (!operands.emplace_back(
            getConstant(source.getOperand(index), depth + 1)))
      return {};
  return foldScalarOp(source.getOp(), operands);
}

std::optional<double> Tracer::getNumber(const Term &term) {
  // A constant that a conversion rounds does not fold, so that is done here.
  Term source = resolve(term);
  if (source.is<arith::ExtFOp, arith::TruncFOp>())
    if (std::optional<double> wide = getNumber(source.getOperand(0)))
      return FloatAttr::get(getElementTypeOrSelf(source.value), *wide)
          .getValueAsDouble();
  auto number = dyn_cast_if_present<FloatAttr>(getConstant(source));
  return number ? std::optional(number.getValueAsDouble()) : std::nullopt;
}

void Tracer::addAxes(const Term &term, Dimension &found, int &budget) {
  Term source = resolve(term);
  if (auto index = source.value.getDefiningOp<linalg::IndexOp>())
    return found.append(source.layout[index.getDim()]);
  if (getConstant(source, kMaxDepth))
    return;
  Operation *op = source.getParent() ? source.value.getDefiningOp() : nullptr;
  if (!op || --budget < 0)
    return found.append(axes.flatten(source.layout));
  for (auto [index, operand] : llvm::enumerate(op->getOperands()))
    if (!isa<ShapedType>(operand.getType()))
      addAxes(source.getOperand(index), found, budget);
}

Dimension Tracer::findAxes(const Term &term) {
  Dimension found;
  int budget = 64;
  addAxes(term, found, budget);
  found = axes.refine(found);
  llvm::sort(found);
  found.erase(llvm::unique(found), found.end());
  return found;
}

//===----------------------------------------------------------------------===//
// Emitting
//===----------------------------------------------------------------------===//

Expr Tracer::emit(ImplicitLocOpBuilder &builder, const Term &term,
                  ArrayRef<Axis> known, ArrayRef<Expr> indices) {
  auto getIndex = [&](const Dimension &dimension) {
    Expr index = Expr::getIndex(builder, 0);
    for (Axis axis : axes.refine(dimension)) {
      index = index * Expr::getIndex(builder, axes.getSize(axis).emit(builder));
      if (const Axis *found = llvm::find(known, axis); found != known.end())
        index = index + indices[found - known.begin()];
    }
    return index;
  };
  Term source = resolve(term), tensor = findTensor(term);
  if (auto constant = cast_if_present<TypedAttr>(getConstant(source)))
    return {builder, arith::ConstantOp::create(builder, constant)};
  // A tensor that repeats along an axis is larger than it need be. Reading it
  // would keep it alive, so its elements are computed again.
  if (tensor && (!source.getParent() ||
                 findAxes(source).size() == axes.flatten(tensor.layout).size()))
    return {builder,
            tensor::ExtractOp::create(builder, tensor.value,
                                      llvm::to_vector_of<Value>(llvm::map_range(
                                          tensor.layout, getIndex)))};
  if (!source.getParent())
    return {builder, source.value};
  if (auto index = source.value.getDefiningOp<linalg::IndexOp>())
    return getIndex(source.layout[index.getDim()]);

  Operation *op = source.value.getDefiningOp();
  IRMapping mapping;
  for (auto [index, operand] : llvm::enumerate(op->getOperands()))
    if (!isa<ShapedType>(operand.getType()) && !mapping.contains(operand))
      mapping.map(operand, Value(emit(builder, source.getOperand(index), known,
                                      indices)));
  builder.clone(*op, mapping);
  return {builder, mapping.lookup(source.value)};
}
