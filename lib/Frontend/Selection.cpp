//===- Selection.cpp - Slices that are chosen at run time -----------------===//

#include "Selection.h"

#include "BodyTerm.h"
#include "Contraction.h"

using namespace mlir;
using namespace mlir::fpq;

static std::optional<Selection> matchSlice(tensor::ExtractSliceOp op) {
  if (op.getOffsets().size() != 1)
    return std::nullopt;
  Selection selection{op, op.getSource(), 0, op.getOffsets().front()};
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [dim, whole, offset, size, step] :
       llvm::enumerate(op.getSourceType().getShape(), op.getStaticOffsets(),
                       op.getStaticSizes(), op.getStaticStrides())) {
    bool isIndexed = ShapedType::isDynamic(offset);
    if (isIndexed ? size != 1
                  : offset != 0 || size != whole || size < 0 || step != 1)
      return std::nullopt;
    if (isIndexed)
      selection.dim = static_cast<int64_t>(dim);
    if (!dropped[dim])
      selection.sources.push_back(isIndexed ? Selection::kNothing
                                            : static_cast<int64_t>(dim));
  }
  return selection;
}

static std::optional<Selection> matchGather(linalg::GenericOp op) {
  // Assertions check the index, as the ops that replace this one do.
  bool onlyChecks = llvm::all_of(*op.getBody(), [](Operation &inner) {
    return isa<cf::AssertOp>(inner) || isMemoryEffectFree(&inner);
  });
  if (op->getNumResults() != 1 || !onlyChecks ||
      !op.getIndexingMapsArray().back().isIdentity())
    return std::nullopt;
  Value element = op.getBody()->getTerminator()->getOperand(0);
  if (auto widening = element.getDefiningOp<arith::ExtFOp>();
      widening && element.getType().isF32())
    element = widening.getIn();
  auto read = element.getDefiningOp<tensor::ExtractOp>();
  if (!read || read.getTensor().getParentBlock() == op.getBody())
    return std::nullopt;

  Selection selection{op, read.getTensor(), 0, nullptr};
  selection.sources.assign(op.getNumLoops(), Selection::kNothing);
  ArrayRef<int64_t> shape = op.getShape(op.getDpsInitOperand(0));
  for (auto [dim, index, size] : llvm::enumerate(
           read.getIndices(), read.getTensor().getType().getShape())) {
    auto loop = index.getDefiningOp<linalg::IndexOp>();
    if (loop && loop->getParentOp() == op && shape[loop.getDim()] == size &&
        size >= 0 && selection.sources[loop.getDim()] == Selection::kNothing) {
      selection.sources[loop.getDim()] = static_cast<int64_t>(dim);
    } else if (selection.index) {
      return std::nullopt;
    } else {
      selection.dim = static_cast<int64_t>(dim);
      selection.index = index;
    }
  }
  if (!selection.index)
    return std::nullopt;
  BodyTerm index(op, selection.index);
  for (unsigned loop : index.loops)
    if (std::exchange(selection.sources[loop], Selection::kIndices) !=
        Selection::kNothing)
      return std::nullopt;
  return index.isSimple ? std::optional(selection) : std::nullopt;
}

std::optional<Selection> Selection::match(Operation *op) {
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    return matchSlice(slice);
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return matchGather(generic);
  return std::nullopt;
}

bool Selection::isLookup() const {
  RankedTensorType type = getLogicalType(table);
  return isa<linalg::GenericOp>(op) && type.getRank() == 2 && dim == 0 &&
         sources.back() == 1 && isExpressedType(type.getElementType());
}

Value Selection::emitIndices(ImplicitLocOpBuilder &builder,
                             ArrayRef<unsigned> dims) const {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  if (!generic)
    return tensor::FromElementsOp::create(
        builder, RankedTensorType::get({}, index.getType()), index);
  // An op's own tensor of integers needs no copy.
  auto conversion = index.getDefiningOp<arith::IndexCastOp>();
  BodyTerm term(generic, conversion ? conversion.getIn() : index);
  if (term.ops.empty() && term.inputs.size() == 1 &&
      !generic.isScalar(term.inputs[0]) &&
      generic.getMatchingIndexingMap(term.inputs[0]) ==
          AffineMap::getMultiDimMapWithTargets(generic.getNumLoops(), dims,
                                               op->getContext()))
    return term.inputs[0]->get();
  return term.emit(builder, dims);
}

SmallVector<Selection> fpq::findLookups(Operation *root) {
  SmallVector<Selection> lookups;
  root->walk([&](linalg::GenericOp op) {
    if (std::optional<Selection> selection = Selection::match(op);
        selection && selection->isLookup() && !op->use_empty())
      lookups.push_back(*selection);
  });
  return lookups;
}

Operation *fpq::replaceWithGather(RewriterBase &rewriter,
                                  const Selection &lookup,
                                  Value quantizedTable) {
  ImplicitLocOpBuilder builder(lookup.op->getLoc(), rewriter);
  Value indices = lookup.emitIndices(
      builder, llvm::to_vector(llvm::seq<unsigned>(lookup.sources.size() - 1)));
  RankedTensorType type = getLogicalType(lookup.op->getResult(0));
  SmallVector<int64_t> shape(getLogicalType(indices).getShape());
  shape.push_back(type.getShape().back());
  auto gather =
      GatherOp::create(builder, type.clone(shape), quantizedTable, indices);
  rewriter.replaceOp(lookup.op,
                     builder.createOrFold<tensor::CastOp>(type, gather));
  eraseWithProducers(rewriter, lookup.table.getDefiningOp());
  return gather;
}
