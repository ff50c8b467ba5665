//===- Expression.cpp - Tensors that constants make up --------------------===//

#include "Expression.h"

#include "../Globals.h"
#include "ScalarOps.h"
#include "fpq/Builder/Dialects.h"

#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fpq;

/// Bounds on the search back from a tensor, on a tensor, and on an op's loops.
static constexpr int kMaxExpressionDepth = 48;
static constexpr int64_t kMaxComputedElements = int64_t{1} << 31,
                         kMaxComputedIterations = int64_t{1} << 31;

ElementsAttr fpq::getDenseValue(Value value) {
  ElementsAttr attr;
  if (Operation *op = value.getDefiningOp();
      op && !matchPattern(op, m_Constant(&attr)))
    attr = ResolvedGlobals::getLoadedValue(op);
  return isa_and_present<DenseElementsAttr, DenseResourceElementsAttr>(attr)
             ? attr
             : nullptr;
}

static bool canEvaluateBody(linalg::LinalgOp op) {
  double iterations = 1;
  for (int64_t size : op.getStaticLoopRanges())
    iterations *= static_cast<double>(size);
  return op.hasPureTensorSemantics() && !op.hasDynamicShape() &&
         iterations <= kMaxComputedIterations &&
         op.getIndexingMapsArray().back().isProjectedPermutation(
             /*allowZeroInResults=*/true) &&
         llvm::all_of(
             op.getBlock()->without_terminator(), [](Operation &inner) {
               if (llvm::any_of(inner.getResultTypes(),
                                llvm::IsaPred<ShapedType>))
                 return false;
               if (isa<arith::ConstantOp>(inner))
                 return isNumberType(inner.getResult(0).getType());
               return isa<cf::AssertOp, linalg::IndexOp, tensor::ExtractOp>(
                          inner) ||
                      canEvaluateScalarOp(&inner);
             });
}

static bool canEvaluateOp(Operation *op) {
  if (op->getNumResults() != 1)
    return false;
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return canEvaluateBody(structured);
  if (auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op))
    return isa<tensor::ExtractSliceOp, tensor::InsertSliceOp>(op) &&
           slice.getOffsets().empty() && slice.getSizes().empty() &&
           slice.getStrides().empty();
  if (auto pad = dyn_cast<tensor::PadOp>(op)) {
    auto isWidth = [](int64_t width) { return width >= 0; };
    return matchPattern(pad.getBody()->back().getOperand(0), m_Constant()) &&
           llvm::all_of(pad.getStaticLow(), isWidth) &&
           llvm::all_of(pad.getStaticHigh(), isWidth);
  }
  return isa<arith::ConstantOp, tensor::CastOp, tensor::CollapseShapeOp,
             tensor::ConcatOp, tensor::EmptyOp, tensor::ExpandShapeOp,
             tensor::ExtractOp, tensor::FromElementsOp, tensor::ReshapeOp,
             tensor::SplatOp>(op) ||
         canEvaluateScalarOp(op);
}

namespace {
struct ExpressionMatcher {
  bool visit(Value value, int depth) {
    if (known.contains(value))
      return true;
    auto type = dyn_cast<RankedTensorType>(value.getType());
    if (!isNumberType(type ? type.getElementType() : value.getType()) ||
        (type && (!type.hasStaticShape() || type.getEncoding())))
      return false;
    int64_t count = type ? type.getNumElements() : 1;
    mostElements = std::max(mostElements, count);
    known.insert(value);
    if (ElementsAttr attr = getDenseValue(value)) {
      constantElements += count;
      if (!largest || count > getDenseValue(largest).getNumElements())
        largest = value;
      return true;
    }

    Operation *op = value.getDefiningOp();
    if (!op || depth == kMaxExpressionDepth || !canEvaluateOp(op))
      return false;
    SetVector<Value> operands(llvm::from_range, op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), operands);
    return llvm::all_of(operands,
                        [&](Value each) { return visit(each, depth + 1); });
  }

  DenseSet<Value> known;
  Value largest;
  int64_t constantElements = 0, mostElements = 0;
};
} // namespace

std::optional<ConstantExpression> ConstantExpression::match(Value root) {
  // An i32 holds up to 16 codes.
  constexpr int64_t kMaxGrowth = 16;
  ExpressionMatcher matcher;
  if (!isa<RankedTensorType>(root.getType()) || !matcher.visit(root, 0) ||
      !matcher.largest || matcher.mostElements > kMaxComputedElements ||
      matcher.mostElements > kMaxGrowth * matcher.constantElements)
    return std::nullopt;
  return ConstantExpression{root, matcher.largest};
}
