//===- VectorizeKernels.cpp - Vectorizes linalg ops -----------------------===//
//
// Upstream's vectorizer sums across the lanes after every vector, and takes a
// term that is the same in each lane only once. Here each lane keeps a partial
// result of its own, and the lanes are combined at the end of the row.
//
//===----------------------------------------------------------------------===//

#include "Lanes.h"
#include "fpq/Builder/ScalarOps.h"
#include "fpq/Kernel/KernelFunction.h"
#include "fpq/Target/CPU/Passes.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_VECTORIZEKERNELSPASS
#include "fpq/Target/CPU/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

/// LLVM splits a vector to fit the processor. The short one is for what is left
/// of a loop of dynamic length.
static constexpr int64_t kLongVector = 32, kShortVector = 8;

namespace {
/// Emits an op as a nest of loops, with `vectorLoop` innermost and in vectors.
/// The others keep their order, so each result sees its terms in that order.
class VectorLoops {
public:
  VectorLoops(linalg::LinalgOp op, unsigned vectorLoop)
      : builder(op.getLoc(), op), op(op), vectorLoop(vectorLoop),
        sizes(emitLoopSizes(builder, op)), indices(op.getNumLoops()) {
    for (auto [index, init] : llvm::enumerate(op.getDpsInitsMutable()))
      if (!variesAlong(op, init, vectorLoop))
        reductions.push_back({&init, matchCombiner(op, index)});
  }

  void emit() { emitOuterLoops(0); }

private:
  /// A result that the vector loop reduces into.
  struct Reduction {
    OpOperand *init;
    Operation *combiner;
  };

  void emitOuterLoops(unsigned loop) {
    if (loop == op.getNumLoops())
      return emitRow();
    if (loop == vectorLoop)
      return emitOuterLoops(loop + 1);
    emitLoop(0, sizes[loop], 1, [&](Expr index) {
      indices[loop] = index;
      emitOuterLoops(loop + 1);
    });
  }

  /// Emits the vector loop: long vectors, and then the rest of it.
  void emitRow() {
    Expr size = sizes[vectorLoop];
    SmallVector<int64_t> widths = {kLongVector, kShortVector, 1};
    std::optional<int64_t> length = getConstantIntValue(Value(size));
    if (length)
      widths = {kLongVector, *length % kLongVector};
    Exprs totals = llvm::map_to_vector(reductions, [&](Reduction reduction) {
      return load(*reduction.init, /*lanes=*/1);
    });
    Expr begin = size.like(0);
    for (int64_t lanes : widths) {
      if (lanes == 0 || length.value_or(lanes) < lanes)
        continue;
      Expr end = size - (size - begin) % lanes;
      Exprs partials = emitSteps(std::exchange(begin, end), end, lanes);
      for (auto [reduction, total, partial] :
           llvm::zip_equal(reductions, totals, partials))
        total = emitCombine(
            reduction.combiner, total,
            lanes == 1 ? partial
                       : emitCombineLanes(reduction.combiner, partial));
    }
    for (auto [reduction, total] : llvm::zip_equal(reductions, totals))
      store(*reduction.init, total);
  }

  /// Returns what each lane has reduced from `begin` to `end`.
  Exprs emitSteps(Expr begin, Expr end, int64_t lanes) {
    Exprs identities = llvm::map_to_vector(reductions, [&](Reduction each) {
      return widen(begin.make<arith::ConstantOp>(getIdentity(each.combiner)),
                   lanes);
    });
    return emitLoop(begin, end, lanes, identities,
                    [&](Expr index, const Exprs &partials) {
                      indices[vectorLoop] = index;
                      return emitBody(partials, lanes);
                    });
  }

  /// Runs the body on `lanes` iterations, and returns the new `partials`. What
  /// does not vary along the vector loop stays scalar.
  Exprs emitBody(const Exprs &partials, int64_t lanes) {
    IRMapping values;
    for (auto [reduction, partial] : llvm::zip_equal(reductions, partials))
      values.map(op.getMatchingBlockArgument(reduction.init), Value(partial));
    for (OpOperand *operand : op.getOpOperandsMatchingBBargs())
      if (Value argument = op.getMatchingBlockArgument(operand);
          !argument.use_empty() && !values.contains(argument))
        values.map(argument, Value(load(*operand, lanes)));
    for (Operation &inner : op.getBlock()->without_terminator())
      emitOp(inner, values, lanes);

    Exprs updated;
    for (OpOperand &init : op.getDpsInitsMutable()) {
      Expr value(builder, values.lookupOrDefault(
                              op.getMatchingYieldValue(&init)->get()));
      if (variesAlong(op, init, vectorLoop))
        store(init, widen(value, lanes));
      else
        updated.push_back(value);
    }
    return updated;
  }

  void emitOp(Operation &inner, IRMapping &values, int64_t lanes) {
    if (auto index = dyn_cast<linalg::IndexOp>(inner))
      return values.map(index.getResult(),
                        Value(getIndex(index.getDim(), lanes)));
    if (llvm::any_of(reductions,
                     [&](Reduction each) { return each.combiner == &inner; })) {
      auto getOperand = [&](unsigned index) {
        return widen({builder, values.lookupOrDefault(inner.getOperand(index))},
                     lanes);
      };
      return values.map(
          inner.getResult(0),
          Value(emitCombine(&inner, getOperand(0), getOperand(1))));
    }
    if (auto read = dyn_cast<memref::LoadOp>(inner);
        read && isRun(read, values))
      return values.map(read.getResult(), loadRun(read, values, lanes));
    Operation *copy = builder.clone(inner, values);
    if (llvm::none_of(copy->getOperandTypes(), llvm::IsaPred<VectorType>))
      return;
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(copy);
    for (OpOperand &operand : copy->getOpOperands())
      operand.set(widen({builder, operand.get()}, lanes));
    for (Value result : copy->getResults())
      result.setType(VectorType::get(lanes, result.getType()));
  }

  static bool isRun(memref::LoadOp read, const IRMapping &values) {
    return isa<VectorType>(
        values.lookupOrDefault(read->getOperands().back()).getType());
  }

  Value loadRun(memref::LoadOp read, const IRMapping &values, int64_t lanes) {
    auto first = llvm::map_to_vector(read.getIndices(), [&](Value index) {
      return values.lookupOrDefault(index);
    });
    first.back() = indices[vectorLoop];
    return vector::LoadOp::create(builder,
                                  VectorType::get(lanes, read.getType()),
                                  read.getMemRef(), first);
  }

  Expr getIndex(unsigned loop, int64_t lanes) {
    if (loop != vectorLoop || lanes == 1)
      return indices[loop];
    return indices[loop] +
           Expr::getLaneIndices(builder, lanes).to(builder.getIndexType());
  }

  static Expr widen(Expr value, int64_t lanes) {
    return lanes == 1 ? value : value.splat(lanes);
  }

  SmallVector<Value> locate(OpOperand &operand, int64_t lane = 0) {
    auto at = llvm::to_vector_of<Value>(indices);
    if (lane > 0)
      at[vectorLoop] = indices[vectorLoop] + lane;
    return llvm::map_to_vector<6>(
        op.getMatchingIndexingMap(&operand).getResults(),
        [&](AffineExpr index) {
          return affine::expandAffineExpr(builder, op.getLoc(), index, at, {});
        });
  }

  Expr load(OpOperand &operand, int64_t lanes) {
    Expr source(builder, operand.get());
    if (op.isScalar(&operand))
      return source;
    if (lanes == 1 || !variesAlong(op, operand, vectorLoop))
      return source.make<memref::LoadOp>(source, locate(operand));
    auto type = VectorType::get(lanes, source.getElementType());
    if (isContiguousAlong(op, operand, vectorLoop))
      return source.make<vector::LoadOp>(type, source, locate(operand));
    return source.make<vector::FromElementsOp>(
        type, llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) -> Value {
          return source.make<memref::LoadOp>(source, locate(operand, lane));
        }));
  }

  void store(OpOperand &operand, Expr value) {
    if (isa<VectorType>(value.getType()))
      vector::StoreOp::create(builder, value, operand.get(), locate(operand));
    else
      memref::StoreOp::create(builder, value, operand.get(), locate(operand));
  }

  ImplicitLocOpBuilder builder;
  linalg::LinalgOp op;
  unsigned vectorLoop;
  SmallVector<Reduction> reductions;
  Exprs sizes, indices;
};
} // namespace

/// Tiling offsets an index by `affine.apply`, which takes no vector.
static void expandAffineOps(linalg::LinalgOp op) {
  op->walk([](affine::AffineApplyOp apply) {
    IRRewriter rewriter(apply);
    rewriter.replaceOp(apply, *affine::expandAffineMap(rewriter, apply.getLoc(),
                                                       apply.getAffineMap(),
                                                       apply.getOperands()));
  });
}

static void approximateMath(func::FuncOp function) {
  auto isApproximated = [](StringRef name) {
    return llvm::is_contained({"math.exp", "math.tanh", "math.erf"}, name);
  };
  RewritePatternSet patterns(function.getContext());
  populateMathAlgebraicSimplificationPatterns(patterns);
  populateMathF32ExpansionPatterns(patterns, isApproximated);
  populateMathPolynomialApproximationPatterns(patterns, isApproximated);
  (void)applyPatternsGreedily(function, std::move(patterns));
}

namespace {
struct VectorizeKernelsPass
    : fpq::impl::VectorizeKernelsPassBase<VectorizeKernelsPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!function
             .walk([](Operation *op) {
               bool hasWork =
                   isa<linalg::LinalgOp>(op) ||
                   isa_and_present<math::MathDialect>(op->getDialect());
               return hasWork ? WalkResult::interrupt() : WalkResult::advance();
             })
             .wasInterrupted())
      return;

    approximateMath(function);
    function.walk([](linalg::LinalgOp op) {
      if (std::optional<unsigned> loop = chooseVectorLoop(op)) {
        expandAffineOps(op);
        VectorLoops(op, *loop).emit();
        op.erase();
      }
    });
    // LLVM would unroll a short nest of vectors whole, for no gain.
    if (function->hasAttr(kKernelAttr))
      keepLoopsAsWritten(function);
  }
};
} // namespace
