//===- Contraction.cpp - A linalg op seen as fpq.matmul -------------------===//

#include "Contraction.h"

#include "Globals.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Support/DebugStringHelper.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

//===----------------------------------------------------------------------===//
// Matching
//===----------------------------------------------------------------------===//

bool fpq::isContraction(linalg::LinalgOp op) {
  auto isMultiplyAdd = [](Operation *product, Operation *sum) {
    return (isa<arith::MulFOp>(product) && isa<arith::AddFOp>(sum)) ||
           (isa<arith::MulIOp>(product) && isa<arith::AddIOp>(sum));
  };
  auto isLayout = [](AffineMap map) {
    return llvm::all_of(map.getResults(), [](AffineExpr index) {
      return isa<AffineDimExpr>(index) || index == 0;
    });
  };
  return op.getNumDpsInputs() == 2 && op.getNumDpsInits() == 1 &&
         op.getNumReductionLoops() > 0 &&
         llvm::all_of(op.getIndexingMapsArray(), isLayout) &&
         linalg::detail::isContractionBody(*op.getBlock(), isMultiplyAdd);
}

SmallVector<linalg::LinalgOp> fpq::findContractions(Operation *root) {
  SmallVector<linalg::LinalgOp> ops;
  root->walk([&](linalg::LinalgOp op) {
    if (isContraction(op))
      ops.push_back(op);
  });
  return ops;
}

static llvm::Error verifyTypesAndBody(linalg::LinalgOp op) {
  for (Type type : op->getOperandTypes()) {
    if (!isa<RankedTensorType>(type) ||
        cast<RankedTensorType>(type).getEncoding())
      return createStringError("its operands are not all dense tensors");
    if (cast<RankedTensorType>(type).getRank() >= Scheme::kMaxRank)
      return createStringError("an operand has a rank of " +
                               Twine(Scheme::kMaxRank) + " or more");
    if (!isExpressedType(getElementTypeOrSelf(type)))
      return createStringError("it has " +
                               debugString(getElementTypeOrSelf(type)) +
                               " elements, not f32, bf16 or f16");
  }
  // Upstream's matcher looks through any unary op, `math.exp` included.
  int arithmeticOps = 0;
  for (Operation &inner : op.getBlock()->without_terminator()) {
    bool isArithmetic = isa<arith::MulFOp, arith::AddFOp>(inner);
    arithmeticOps += isArithmetic ? 1 : 0;
    if ((!isArithmetic && !isa<arith::ExtFOp>(inner)) || arithmeticOps > 2)
      return createStringError("its body also applies '" +
                               inner.getName().getStringRef() + "'");
  }
  return llvm::Error::success();
}

/// Returns whether `operand` reads each element: no diagonal, and no index 0 of
/// a longer dimension.
static bool isReadWhole(linalg::LinalgOp op, OpOperand &operand) {
  llvm::SmallDenseSet<AffineExpr> seen;
  for (auto [index, size] :
       llvm::zip_equal(op.getMatchingIndexingMap(&operand).getResults(),
                       op.getShape(&operand)))
    if (index == 0 ? size != 1 : !seen.insert(index).second)
      return false;
  return true;
}

Contraction::Contraction(linalg::LinalgOp op, OpOperand *weight)
    : op(op), activation(op.getDpsInputOperand(1 - weight->getOperandNumber())),
      weight(weight), init(op.getDpsInitOperand(0)) {}

llvm::Expected<Contraction> Contraction::match(linalg::LinalgOp op,
                                               OpOperand *weight) {
  if (llvm::Error error = verifyTypesAndBody(op))
    return error;
  for (OpOperand &operand : op->getOpOperands())
    if (!isReadWhole(op, operand))
      return createStringError("it reads only part of an operand");

  Contraction result(op, weight);
  auto uses = [&](OpOperand *operand, unsigned loop) {
    return op.getMatchingIndexingMap(operand).isFunctionOfDim(loop);
  };
  auto getLoops = [&](OpOperand *operand) {
    Loops loops;
    for (AffineExpr index : op.getMatchingIndexingMap(operand).getResults())
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        loops.push_back(loop.getPosition());
    return loops;
  };

  // The result orders the batch, M and N, and the activations order K, so that
  // the usual layouts need no transpose at run time.
  for (unsigned loop : getLoops(result.init)) {
    bool isRow = uses(result.activation, loop);
    bool isColumn = uses(weight, loop);
    if (isRow || isColumn)
      (!isColumn ? result.m : !isRow ? result.n : result.batch).push_back(loop);
  }
  for (unsigned loop : getLoops(result.activation))
    if (uses(weight, loop) && !uses(result.init, loop))
      result.k.push_back(loop);
  if (result.batch.size() + result.m.size() + result.n.size() +
          result.k.size() !=
      op.getNumLoops())
    return createStringError("one of its loops runs over a single operand");
  return result;
}

void Contraction::shareWeight(function_ref<bool(int64_t dim)> isRepeated) {
  Loops shared;
  for (unsigned loop : std::exchange(batch, {}))
    (isRepeated(getGroups(weight, Loops{loop})[0][0]) ? shared : batch)
        .push_back(loop);
  m.insert(m.begin(), shared.begin(), shared.end());
}

int64_t Contraction::getSize(ArrayRef<unsigned> loops) const {
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  SaturatedInteger size = SaturatedInteger::wrap(1);
  for (unsigned loop : loops)
    size = size * SaturatedInteger::wrap(ranges[loop]);
  return size.asInteger();
}

Contraction::Groups Contraction::getGroups(OpOperand *operand,
                                           ArrayRef<Loops> loopGroups) const {
  ArrayRef<AffineExpr> indices =
      op.getMatchingIndexingMap(operand).getResults();
  Groups groups;
  for (const Loops &loops : loopGroups)
    groups.push_back(
        llvm::map_to_vector<2>(loops, [&](unsigned loop) -> int64_t {
          return llvm::find(indices, getAffineDimExpr(loop, op.getContext())) -
                 indices.begin();
        }));
  return groups;
}

static SmallVector<SmallVector<unsigned>> oneByOne(ArrayRef<unsigned> loops) {
  return llvm::map_to_vector(
      loops, [](unsigned loop) { return SmallVector<unsigned>{loop}; });
}

Contraction::Groups Contraction::getWeightGroups() const {
  SmallVector<Loops> loops = oneByOne(batch);
  loops.append({n, k});
  return getGroups(weight, loops);
}

Contraction::Groups Contraction::getRowGroups(OpOperand *operand,
                                              const Loops &columns) const {
  // Under a single weight, M's loops can stay as leading dimensions.
  SmallVector<Loops> loops = oneByOne(batch.empty() ? m : batch);
  if (!batch.empty() || m.empty())
    loops.push_back(m);
  loops.push_back(columns);
  return getGroups(operand, loops);
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

static Value transpose(OpBuilder &builder, Location loc, Value value,
                       ArrayRef<int64_t> permutation) {
  if (isIdentityPermutation(permutation))
    return value;
  Value empty = tensor::EmptyOp::create(
      builder, loc,
      applyPermutation(tensor::getMixedSizes(builder, loc, value), permutation),
      getElementTypeOrSelf(value));
  return linalg::TransposeOp::create(builder, loc, value, empty, permutation)
      ->getResult(0);
}

namespace {
/// Regroups a tensor's dimensions in three steps: transpose, collapse, and add
/// a unit dimension for each empty group.
class Arrangement {
public:
  Arrangement(OpBuilder &builder, Location loc, Value value,
              const Contraction::Groups &groups)
      : builder(builder), loc(loc) {
    plan(groups, cast<ShapedType>(value.getType()).getRank());
    transposed = transpose(builder, loc, value, permutation);
    collapsed = collapse(transposed, collapsing);

    result = collapsed;
    if (expanding.size() == groups.size())
      return;
    SmallVector<OpFoldResult> sizes =
        tensor::getMixedSizes(builder, loc, collapsed);
    for (auto [dim, group] : llvm::enumerate(groups))
      if (group.empty())
        sizes.insert(sizes.begin() + dim, builder.getIndexAttr(1));
    result = expand(collapsed, expanding, sizes);
  }

  Value getResult() const { return result; }

  /// Takes a value that is shaped like the result back to the first shape.
  Value undo(Value value) const {
    value = collapse(value, expanding);
    if (collapsed != transposed)
      value = expand(value, collapsing,
                     tensor::getMixedSizes(builder, loc, transposed));
    return transpose(builder, loc, value, invertPermutationVector(permutation));
  }

private:
  void plan(const Contraction::Groups &groups, int64_t rank) {
    ReassociationIndices pending;
    for (auto [dim, group] : llvm::enumerate(groups)) {
      pending.push_back(static_cast<int64_t>(dim));
      if (group.empty())
        continue;
      expanding.push_back(std::exchange(pending, {}));
      collapsing.push_back(llvm::to_vector<2>(llvm::seq<int64_t>(
          permutation.size(), permutation.size() + group.size())));
      llvm::append_range(permutation, group);
    }
    if (!expanding.empty())
      llvm::append_range(expanding.back(), pending);
    // A dimension in no group has size 1, and can join any.
    for (int64_t dim : llvm::seq(rank)) {
      if (llvm::is_contained(permutation, dim))
        continue;
      if (!collapsing.empty())
        collapsing.back().push_back(static_cast<int64_t>(permutation.size()));
      permutation.push_back(dim);
    }
  }

  Value collapse(Value value, ArrayRef<ReassociationIndices> groups) const {
    if (cast<ShapedType>(value.getType()).getShape().size() == groups.size())
      return value;
    return tensor::CollapseShapeOp::create(builder, loc, value, groups);
  }

  Value expand(Value value, ArrayRef<ReassociationIndices> groups,
               ArrayRef<OpFoldResult> sizes) const {

    Type type = cast<ShapedType>(value.getType())
                    .clone(decomposeMixedValues(sizes).first);
    return tensor::ExpandShapeOp::create(builder, loc, type, value, groups,
                                         sizes);
  }

  OpBuilder &builder;
  Location loc;
  SmallVector<int64_t> permutation;
  SmallVector<ReassociationIndices> collapsing, expanding;
  Value transposed, collapsed, result;
};
} // namespace

Value Contraction::arrangeWeight(OpBuilder &builder) const {
  return Arrangement(builder, op.getLoc(), weight->get(), getWeightGroups())
      .getResult();
}

Value Contraction::arrangeActivation(OpBuilder &builder) const {
  return Arrangement(builder, op.getLoc(), activation->get(),
                     getRowGroups(activation, k))
      .getResult();
}

void fpq::eraseWithProducers(RewriterBase &rewriter, Operation *root) {
  SetVector<Operation *> worklist;
  worklist.insert(root);
  while (!worklist.empty()) {
    Operation *op = worklist.pop_back_val();
    if (!isOpTriviallyDead(op) &&
        !(op->use_empty() && ResolvedGlobals::getLoadedValue(op)))
      continue;
    for (Value operand : op->getOperands())
      if (Operation *producer = operand.getDefiningOp())
        worklist.insert(producer);
    rewriter.eraseOp(op);
  }
}

MatmulOp Contraction::replace(RewriterBase &rewriter, Value lhs,
                              Value rhs) const {
  Arrangement sums(rewriter, op.getLoc(), init->get(), getRowGroups(init, n));
  auto product =
      MatmulOp::create(rewriter, op.getLoc(), lhs, rhs, sums.getResult());
  rewriter.replaceAllOpUsesWith(op, sums.undo(product));
  eraseWithProducers(rewriter, op);
  return product;
}
