//===- ExposeWeights.cpp - Brings weights to their products ---------------===//

#include "ExposeWeights.h"

#include "BodyTerm.h"
#include "Globals.h"
#include "IntegerProducts.h"
#include "fpq/Frontend/Passes.h"

#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Quant/Transforms/Passes.h"
#include "mlir/Dialect/Shape/IR/Shape.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_EXPOSEWEIGHTSPASS
#include "fpq/Frontend/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// Canonicalizes the chosen ones of `Ops`. No other op may fold before its
/// sizes are checked.
template <typename... Ops>
static void simplify(ModuleOp module,
                     function_ref<bool(Operation *)> isChosen) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isa<Ops...>(op) && isChosen(op))
      ops.push_back(op);
  });
  RewritePatternSet patterns(module.getContext());
  (Ops::getCanonicalizationPatterns(patterns, module.getContext()), ...);
  if (!ops.empty())
    (void)applyOpPatternsGreedily(
        ops, std::move(patterns),
        GreedyRewriteConfig().setStrictness(
            GreedyRewriteStrictness::ExistingAndNewOps));
}

static LogicalResult lowerQuantDialect(ModuleOp module) {
  MLIRContext *context = module.getContext();
  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  target.addIllegalOp<quant::DequantizeCastOp, quant::QuantizeCastOp>();
  RewritePatternSet patterns(context);
  quant::populateLowerQuantOpsPatterns(patterns);
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  if (failed(
          applyPartialConversion(module, target, std::move(patterns), config)))
    return failure();
  simplify<quant::StorageCastOp>(module, [](Operation *) { return true; });
  return success();
}

/// Returns the product that the body of `op` adds to its result, or null.
static Operation *matchSummedProduct(linalg::LinalgOp op) {
  if (op->getNumResults() != 1 || op.getNumReductionLoops() == 0 ||
      !op.hasPureTensorSemantics() || !isMemoryEffectFree(op))
    return nullptr;
  Operation *sum = op.getBlock()->back().getOperand(0).getDefiningOp();
  Value total = op.getBlock()->getArguments().back();
  if (!isa_and_present<arith::AddFOp, arith::AddIOp>(sum) ||
      !llvm::is_contained(sum->getOperands(), total))
    return nullptr;
  Operation *product =
      sum->getOperand(sum->getOperand(0) == total ? 1 : 0).getDefiningOp();
  return isa_and_present<arith::MulFOp, arith::MulIOp>(product) ? product
                                                                : nullptr;
}

linalg::LinalgOp fpq::separateFactors(RewriterBase &rewriter,
                                      linalg::LinalgOp op) {
  Operation *product = matchSummedProduct(op);
  if (!product)
    return op;
  std::array terms = {BodyTerm(op, product->getOperand(0)),
                      BodyTerm(op, product->getOperand(1))};
  auto isPlain = [](const BodyTerm &term) {
    return llvm::all_of(term.ops, llvm::IsaPred<arith::ExtSIOp>);
  };
  auto isWeight = [](const BodyTerm &term) {
    return !term.ops.empty() && isDequantization(term.value) &&
           llvm::all_of(term.inputs, [&](OpOperand *input) {
             return term.op.isScalar(input) ||
                    ConstantView::trace(input->get());
           });
  };
  bool isQuantized =
      isa<arith::MulFOp>(product)
          ? llvm::any_of(terms, isWeight)
          : llvm::all_of(product->getOperands(), isSmallInteger) &&
                !llvm::all_of(terms, isPlain);
  // Each factor must leave out a loop, or it would be as large as all the
  // products.
  if (!isQuantized || llvm::any_of(terms, [&](const BodyTerm &term) {
        return !term.isSimple || term.loops.empty() ||
               term.loops.size() == op.getNumLoops();
      }))
    return op;
  std::set<unsigned> loops = terms[0].loops;
  loops.insert(terms[1].loops.begin(), terms[1].loops.end());
  if (loops.size() != op.getNumLoops())
    return op;
  // An operand that the body does not read may be all that sizes a window.
  if (llvm::any_of(op.getDpsInputOperands(), [&](OpOperand *input) {
        return !op.payloadUsesValueFromOperand(input);
      }))
    return op;

  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  builder.setInsertionPoint(op);
  IndexedTensor init{op.getDpsInits().front(),
                     op.getIndexingMapsArray().back()};
  Value sums =
      emitReduce(builder, {terms[0].hoist(builder), terms[1].hoist(builder)},
                 init, [](ArrayRef<Expr> x) { return x[2] + x[0] * x[1]; });
  rewriter.replaceOp(op, sums);
  return sums.getDefiningOp<linalg::LinalgOp>();
}

LogicalResult fpq::exposeWeights(ModuleOp module) {
  if (failed(lowerQuantDialect(module)))
    return failure();
  specializeCalls(module);
  // JAX carries a scan's stacked layers through its loop, unchanged.
  simplify<scf::ForOp, scf::WhileOp>(module, [](Operation *loop) {
    return llvm::any_of(loop->getOperands(), [](Value carried) {
      ElementsAttr constant = getDenseValue(carried);
      return constant && constant.getShapedType().getRank() > 2 &&
             !isa<SplatElementsAttr>(constant);
    });
  });
  IRRewriter rewriter(module.getContext());
  module.walk([&](linalg::LinalgOp op) { separateFactors(rewriter, op); });
  return success();
}

namespace {
struct ExposeWeightsPass : fpq::impl::ExposeWeightsPassBase<ExposeWeightsPass> {
  void runOnOperation() override {
    ResolvedGlobals globals(getOperation());
    if (failed(exposeWeights(getOperation())))
      signalPassFailure();
  }
};
} // namespace
