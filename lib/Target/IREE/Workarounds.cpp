//===- Workarounds.cpp - Ops that IREE refuses or gets wrong --------------===//

#include "Backends.h"
#include "fpq/Builder/Tensors.h"
#include "fpq/Transforms/Passes.h"

#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/DialectConversion.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fpq;

static Value emitFill(ImplicitLocOpBuilder &builder,
                      ArrayRef<OpFoldResult> sizes, Value scalar) {
  Value empty = tensor::EmptyOp::create(builder, sizes, scalar.getType());
  return linalg::FillOp::create(builder, scalar, empty).getResult(0);
}

/// IREE has no lowering for it.
static void replaceSplat(tensor::SplatOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  SmallVector<OpFoldResult> sizes =
      getMixedValues(op.getType().getShape(), op.getDynamicSizes(), builder);
  IRRewriter(op).replaceOp(op, emitFill(builder, sizes, op.getInput()));
}

/// IREE overwrites the following elements too, or even memory past the tensor.
static void replaceInsert(tensor::InsertOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  SmallVector<OpFoldResult> ones(op.getType().getRank(),
                                 builder.getIndexAttr(1));
  IRRewriter(op).replaceOpWithNewOp<tensor::InsertSliceOp>(
      op, emitFill(builder, ones, op.getScalar()), op.getDest(),
      getAsOpFoldResult(op.getIndices()), ones, ones);
}

/// IREE crashes on one that is outside a dispatch.
static void replaceForall(scf::ForallOp op) {
  IRRewriter rewriter(op);
  auto buildBody = [&](OpBuilder &builder, Location, ValueRange indices,
                       ValueRange outputs) {
    IRMapping mapping;
    mapping.map(op.getInductionVars(), indices);
    mapping.map(op.getRegionOutArgs(), outputs);
    for (Operation &inner : op.getBody()->without_terminator())
      builder.clone(inner, mapping);
    for (Operation &inner : op.getTerminator().getYieldingOps()) {
      // It has the operands and the attributes of a plain insertion.
      Value output = cast<tensor::ParallelInsertSliceOp>(inner).getDest();
      auto operands =
          llvm::map_to_vector(inner.getOperands(), [&](Value value) {
            return mapping.lookupOrDefault(value);
          });
      mapping.map(output, tensor::InsertSliceOp::create(
                              builder, inner.getLoc(), output.getType(),
                              operands, inner.getAttrDictionary().getValue()));
    }
    return llvm::map_to_vector(op.getRegionOutArgs(), [&](Value output) {
      return mapping.lookup(output);
    });
  };
  scf::LoopNest nest =
      scf::buildLoopNest(rewriter, op.getLoc(), op.getLowerBound(rewriter),
                         op.getUpperBound(rewriter), op.getStep(rewriter),
                         op.getOutputs(), buildBody);
  rewriter.replaceOp(op, nest.results);
}

/// IREE fails on a reduction to a scalar that starts from a generalized fill.
static void specializeFill(linalg::GenericOp op) {
  if (op.getNumLoops() > 0 || !op.hasPureTensorSemantics())
    return;
  if (std::optional<Value> scalar = linalg::isaFillOpInterface(op))
    IRRewriter(op).replaceOpWithNewOp<linalg::FillOp>(op, *scalar,
                                                      op.getOutputs());
}

/// IREE lacks the `index` dialect.
static void replaceSizeOf(index::SizeOfOp op) {
  IRRewriter(op).replaceOpWithNewOp<arith::ConstantIndexOp>(op, 64);
}

void iree::replaceFaultyOps(ModuleOp module) {
  module.walk([](Operation *op) {
    llvm::TypeSwitch<Operation *>(op)
        .Case<tensor::SplatOp>(replaceSplat)
        .Case<tensor::InsertOp>(replaceInsert)
        .Case<scf::ForallOp>(replaceForall)
        .Case<linalg::GenericOp>(specializeFill)
        .Case<index::SizeOfOp>(replaceSizeOf);
  });
}

/// Returns whether `op` is control flow of the host's, rather than of a kernel
/// or of another op's body.
static bool isHostControlFlow(Operation *op) {
  if (!isa_and_present<scf::SCFDialect>(op->getDialect()) ||
      op->hasTrait<OpTrait::IsTerminator>())
    return false;
  Operation *parent = op->getParentOp();
  if (isa_and_present<ModuleOp>(parent->getParentOp()))
    return !parent->hasAttr(kKernelAttr);
  return isHostControlFlow(parent);
}

LogicalResult iree::convertLoopsToBranches(ModuleOp module) {
  ConversionTarget target(*module.getContext());
  target.markUnknownOpDynamicallyLegal(
      [](Operation *op) { return !isHostControlFlow(op); });
  RewritePatternSet patterns(module.getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  return applyPartialConversion(module, target, std::move(patterns));
}

void iree::widenBooleanConstants(ModuleOp module) {
  module.walk([](arith::ConstantOp op) {
    auto booleans = dyn_cast<DenseIntElementsAttr>(op.getValue());
    if (!booleans || booleans.isSplat() ||
        !booleans.getElementType().isInteger(1) ||
        !isa<TensorType>(op.getType()))
      return;
    IRRewriter rewriter(op);
    Value bytes = arith::ConstantOp::create(
        rewriter, op.getLoc(),
        booleans.mapValues(rewriter.getI8Type(),
                           [](const APInt &bit) { return bit.zext(8); }));
    rewriter.replaceOpWithNewOp<arith::TruncIOp>(op, op.getType(), bytes);
  });
}

static void computeInF32(Operation *op) {
  emitRemark(op->getLoc()) << "'" << op->getName()
                           << "' is computed in f32, since IREE has no math "
                              "library for f64 on a CPU";
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  for (OpOperand &operand : op->getOpOperands())
    operand.set(Expr(builder, operand.get()).toF32());
  Value result = op->getResult(0);
  Type wide = getElementTypeOrSelf(result);
  result.setType(op->getOperand(0).getType());
  builder.setInsertionPointAfter(op);
  Value widened = Expr(builder, result).to(wide);
  result.replaceAllUsesExcept(widened, widened.getDefiningOp());
}

/// Goes through f32. Rounding to odd there keeps the second rounding from
/// seeing a false tie.
static void truncateInTwoSteps(arith::TruncFOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Expr exact(builder, op.getIn());
  Expr nearest = exact.toF32();
  Expr magnitude = exact.make<math::AbsFOp>(exact);
  Expr rounded = exact.make<math::AbsFOp>(nearest).to(exact.getElementType());
  Expr bits = nearest.asInt(32);
  Expr odd = select(magnitude < rounded, (bits - 1) | 1,
                    select(rounded < magnitude, bits | 1, bits));
  op.getInMutable().set(odd.asF32());
}

void iree::avoidF64Libraries(ModuleOp module) {
  auto isF64 = [](Type type) {
    return !isa<TensorType>(type) && getElementTypeOrSelf(type).isF64();
  };
  module.walk([&](Operation *op) {
    if (!llvm::all_of(op->getOperandTypes(), isF64))
      return;
    auto truncation = dyn_cast<arith::TruncFOp>(op);
    if (needsMathLibrary(op))
      computeInF32(op);
    else if (truncation && !getElementTypeOrSelf(truncation.getType()).isF32())
      truncateInTwoSteps(truncation);
  });
}
