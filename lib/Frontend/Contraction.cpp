//===- Contraction.cpp - A linalg op seen as fpq.matmul -------------------===//

#include "Contraction.h"

#include "Arrangement.h"
#include "Globals.h"
#include "Selection.h"
#include "fpq/Builder/Windows.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Support/DebugStringHelper.h"
#include "mlir/Transforms/RegionUtils.h"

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
  if (op.getNumDpsInputs() != 2 || op.getNumDpsInits() != 1)
    return false;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  auto isInput = [&](int index) {
    return isLayout(maps[1 - index]) &&
           llvm::all_of(maps[index].getResults(), matchWindow);
  };
  return op.getNumReductionLoops() > 0 && isLayout(maps[2]) &&
         (isInput(0) || isInput(1)) &&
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

bool fpq::isIntegerContraction(linalg::LinalgOp op) {
  return getElementTypeOrSelf(op.getDpsInits().front()).isInteger();
}

static llvm::Error verifyTypesAndBody(linalg::LinalgOp op) {
  bool isInteger = isIntegerContraction(op);
  for (Type type : op->getOperandTypes()) {
    if (!isa<RankedTensorType>(type) ||
        cast<RankedTensorType>(type).getEncoding())
      return createStringError("its operands are not all dense tensors");
    if (cast<RankedTensorType>(type).getRank() >= Scheme::kMaxRank)
      return createStringError("an operand has a rank of " +
                               Twine(Scheme::kMaxRank) + " or more");
    if (isInteger ? !getElementTypeOrSelf(type).isSignlessInteger()
                  : !isExpressedType(getElementTypeOrSelf(type)))
      return createStringError("it has " +
                               debugString(getElementTypeOrSelf(type)) +
                               " elements, not f32, bf16 or f16");
  }
  // Upstream's matcher looks through any unary op, `math.exp` included.
  int arithmeticOps = 0;
  for (Operation &inner : op.getBlock()->without_terminator()) {
    bool isArithmetic =
        isa<arith::MulFOp, arith::AddFOp, arith::MulIOp, arith::AddIOp>(inner);
    // A product of integers may wrap before it is widened.
    bool isWidening =
        isa<arith::ExtFOp>(inner) ||
        (isa<arith::ExtSIOp>(inner) && isa<BlockArgument>(inner.getOperand(0)));
    arithmeticOps += isArithmetic ? 1 : 0;
    if ((!isArithmetic && !isWidening) || arithmeticOps > 2)
      return createStringError("its body also applies '" +
                               inner.getName().getStringRef() + "'");
  }
  return llvm::Error::success();
}

/// Returns whether `operand` reads each element: no diagonal, and no index 0 of
/// a longer dimension.
static bool isReadWhole(linalg::LinalgOp op, OpOperand &operand) {
  llvm::SmallDenseSet<unsigned> seen;
  for (auto [index, size] :
       llvm::zip_equal(op.getMatchingIndexingMap(&operand).getResults(),
                       op.getShape(&operand)))
    if (index == 0 ? size != 1
                   : !llvm::all_of(*matchWindow(index), [&](auto term) {
                       return seen.insert(term.first).second;
                     }))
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
  if (llvm::Error error = result.findWindows())
    return error;
  if (result.batch.size() + result.m.size() + result.n.size() +
          result.k.size() !=
      op.getNumLoops())
    return createStringError("one of its loops runs over a single operand");
  return result;
}

void Contraction::shareWeight(function_ref<bool(int64_t dim)> isRepeated) {
  if (isConvolution())
    return;
  Loops shared;
  for (unsigned loop : std::exchange(batch, {}))
    (isRepeated(getGroups(weight, Loops{loop})[0][0]) ? shared : batch)
        .push_back(loop);
  m.insert(m.begin(), shared.begin(), shared.end());
}

int64_t Contraction::getSize(ArrayRef<unsigned> loops) const {
  // Another operand may know a size that the first to have its loop does not.
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  for (auto [index, size] : llvm::zip_equal(
           op.getMatchingIndexingMap(weight).getResults(), op.getShape(weight)))
    if (auto loop = dyn_cast<AffineDimExpr>(index);
        loop && ShapedType::isStatic(size))
      ranges[loop.getPosition()] = size;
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
          return llvm::find_if(indices,
                               [&](AffineExpr index) {
                                 return index.isFunctionOfDim(loop);
                               }) -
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

Value Contraction::arrangeWeight(ImplicitLocOpBuilder &builder) const {
  return Arrangement(builder, weight->get(), getWeightGroups()).getResult();
}

Value Contraction::arrangeActivation(ImplicitLocOpBuilder &builder,
                                     Value like) const {
  Value input = like ? like : activation->get();
  if (isConvolution())
    return emitPatches(builder, input);
  return Arrangement(builder, input, getRowGroups(activation, k)).getResult();
}

void fpq::eraseWithProducers(RewriterBase &rewriter,
                             ArrayRef<Operation *> roots) {
  SetVector<Operation *> worklist(llvm::from_range, roots);
  while (!worklist.empty()) {
    Operation *op = worklist.pop_back_val();
    // The passes keep hold of the ops that they have made.
    if (isa<ProductOpInterface, GatherOp>(op))
      continue;
    // What replaces a selection checks its index itself.
    if (!isOpTriviallyDead(op) &&
        !(op->use_empty() &&
          (ResolvedGlobals::getLoadedValue(op) || Selection::match(op))))
      continue;
    SetVector<Value> operands(llvm::from_range, op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), operands);
    for (Value operand : operands)
      if (Operation *producer = operand.getDefiningOp())
        worklist.insert(producer);
    rewriter.eraseOp(op);
  }
}

void Contraction::replace(RewriterBase &rewriter,
                          function_ref<Value(Value)> add) const {
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  Arrangement sums(builder, init->get(), getRowGroups(init, n));
  rewriter.replaceAllOpUsesWith(op, sums.undo(add(sums.getResult())));
  eraseWithProducers(rewriter, op.getOperation());
}
