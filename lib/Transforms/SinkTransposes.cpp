//===- SinkTransposes.cpp - Keeps the channels last -----------------------===//

#include "fpq/Builder/Tensors.h"
#include "fpq/Transforms/Passes.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_SINKTRANSPOSESPASS
#include "fpq/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// Returns whether each dimension of the result runs along the same one of
/// `input`, or is that one reduced to a size of 1.
static bool keepsDims(linalg::LinalgOp op, OpOperand &input) {
  AffineMap from = op.getMatchingIndexingMap(&input);
  AffineMap to = op.getIndexingMapsArray().back();
  if (from.getNumResults() != to.getNumResults() ||
      !to.isProjectedPermutation(/*allowZeroInResults=*/true))
    return false;
  return llvm::all_of_zip(from.getResults(), to.getResults(),
                          [](AffineExpr read, AffineExpr written) {
                            auto loop = dyn_cast<AffineDimExpr>(written);
                            return !loop || read == 0 ||
                                   read.isFunctionOfDim(loop.getPosition());
                          });
}

/// Returns the order that sorts the dimensions of `map` by their first loops.
/// Those that no loop indexes keep their places.
static SmallVector<int64_t> sortByLoops(AffineMap map) {
  SmallVector<std::pair<unsigned, int64_t>> indexed;
  for (auto [dim, index] : llvm::enumerate(map.getResults()))
    for (unsigned loop : llvm::seq(map.getNumDims()))
      if (index.isFunctionOfDim(loop)) {
        indexed.emplace_back(loop, dim);
        break;
      }
  auto order = llvm::to_vector(llvm::seq<int64_t>(map.getNumResults()));
  auto sorted = indexed;
  llvm::sort(sorted);
  for (auto [place, entry] : llvm::zip_equal(indexed, sorted))
    order[place.second] = entry.second;
  return order;
}

namespace {
/// Rebuilds one user of a transpose, in the order of that transpose's input.
class TransposeSinker {
public:
  TransposeSinker(Operation *user, linalg::TransposeOp source)
      : builder(user->getLoc(), user),
        order(invertPermutationVector(source.getPermutation())) {}

  /// These return the new result, or null.
  Value rebuild(tensor::PadOp op) {
    Value padding = op.getConstantPaddingValue();
    if (!padding || padding.getParentBlock() == op.getBody())
      return {};
    RankedTensorType type = op.getResultType();
    return tensor::PadOp::create(
        builder, type.clone(applyPermutation(type.getShape(), order)),
        permute(op.getSource(), order),
        applyPermutation(op.getMixedLowPad(), order),
        applyPermutation(op.getMixedHighPad(), order), padding);
  }

  Value rebuild(tensor::ConcatOp op) {
    return tensor::ConcatOp::create(
        builder, llvm::find(order, op.getDim()) - order.begin(),
        llvm::map_to_vector(op.getInputs(), [&](Value input) {
          return permute(input, order);
        }));
  }

  Value rebuild(linalg::LinalgOp op, OpOperand &input) {
    if (op->getNumResults() != 1 || !op.isDpsInput(&input) ||
        !keepsDims(op, input) ||
        op.getBlock()->getNumArguments() != op->getNumOperands())
      return {};
    IRRewriter rewriter(builder);
    auto copy = cast<linalg::LinalgOp>(builder.clone(*op));
    auto generic = dyn_cast<linalg::GenericOp>(*copy);
    if (!generic) {
      rewriter.setInsertionPoint(copy);
      generic = *linalg::generalizeNamedOp(rewriter, copy);
    }
    (void)linalg::interchangeGenericOp(rewriter, generic, orderLoops(op));

    builder.setInsertionPoint(generic);
    SmallVector<AffineMap> maps = generic.getIndexingMapsArray();
    for (auto [operand, map] :
         llvm::zip_equal(generic->getOpOperands(), maps)) {
      bool isLikeResult =
          map.getNumResults() == order.size() && keepsDims(generic, operand);
      SmallVector<int64_t> dims = isLikeResult ? order : sortByLoops(map);
      operand.set(permute(operand.get(), dims));
      map = map.getSubMap(llvm::to_vector_of<unsigned>(dims));
    }
    generic.setIndexingMapsAttr(builder.getAffineMapArrayAttr(maps));
    generic.getResult(0).setType(generic.getOutputs()[0].getType());
    return generic.getResult(0);
  }

private:
  /// Puts the result's loops first, in their new order.
  SmallVector<unsigned> orderLoops(linalg::LinalgOp op) const {
    SetVector<unsigned> loops;
    for (int64_t dim : order)
      if (auto loop = dyn_cast<AffineDimExpr>(
              op.getIndexingMapsArray().back().getResult(dim)))
        loops.insert(loop.getPosition());
    loops.insert_range(llvm::seq(op.getNumLoops()));
    return llvm::to_vector(loops);
  }

  Value permute(Value tensor, ArrayRef<int64_t> dims) {
    if (auto source = tensor.getDefiningOp<linalg::TransposeOp>())
      return emitTranspose(builder, source.getInput(),
                           applyPermutation(source.getPermutation(), dims));
    return emitTranspose(builder, tensor, dims);
  }

  ImplicitLocOpBuilder builder;
  SmallVector<int64_t> order;
};

struct SinkTransposesPass
    : fpq::impl::SinkTransposesPassBase<SinkTransposesPass> {
  void runOnOperation() override {
    // In the order of the program, so that an op's inputs have all been moved.
    SmallVector<Operation *> ops;
    getOperation()->walk([&](Operation *op) {
      if (isa<linalg::LinalgOp, tensor::ConcatOp, tensor::PadOp>(op))
        ops.push_back(op);
    });
    DenseSet<Value> sinking;
    for (Operation *op : ops) {
      if (auto transpose = dyn_cast<linalg::TransposeOp>(op)) {
        if (transpose.getInput().getDefiningOp<MatmulOp>())
          sinking.insert(op->getResult(0));
        continue;
      }
      for (OpOperand &operand : op->getOpOperands())
        if (Value result =
                sinking.contains(operand.get()) ? sink(operand) : nullptr) {
          sinking.insert(result);
          break;
        }
    }
  }

  /// Returns the transpose that has taken the place of the user, or null.
  static Value sink(OpOperand &use) {
    Operation *user = use.getOwner();
    auto source = use.get().getDefiningOp<linalg::TransposeOp>();
    if (!source)
      return {};
    TransposeSinker sinker(user, source);
    Value result;
    if (auto pad = dyn_cast<tensor::PadOp>(user))
      result = sinker.rebuild(pad);
    else if (auto concat = dyn_cast<tensor::ConcatOp>(user))
      result = sinker.rebuild(concat);
    else
      result = sinker.rebuild(cast<linalg::LinalgOp>(user), use);
    if (!result)
      return {};
    ImplicitLocOpBuilder builder(user->getLoc(), user);
    result = emitTranspose(builder, result, source.getPermutation());
    user->getResult(0).replaceAllUsesWith(builder.createOrFold<tensor::CastOp>(
        user->getResult(0).getType(), result));
    user->erase();
    return result;
  }
};
} // namespace
