//===- Sizes.cpp - Sizes that may be dynamic ------------------------------===//

#include "fpq/Builder/Sizes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fpq;

static OpFoldResult evaluate(OpBuilder &builder, Location loc,
                             const Extent &extent,
                             ArrayRef<OpFoldResult> sizes) {
  if (int64_t size = extent.evaluate(decomposeMixedValues(sizes).first);
      ShapedType::isStatic(size))
    return builder.getIndexAttr(size);
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(builder, loc, value);
  };
  auto ceilDivide = [&](Value size, int64_t divisor) {
    Value sum =
        builder.createOrFold<arith::AddIOp>(loc, size, constant(divisor - 1));
    return builder.createOrFold<arith::DivUIOp>(loc, sum, constant(divisor));
  };
  Value count = constant(extent.times);
  for (auto [dim, length] : extent.runs) {
    Value size = getValueOrCreateConstantIndexOp(builder, loc, sizes[dim]);
    count = builder.createOrFold<arith::MulIOp>(loc, ceilDivide(size, length),
                                                count);
  }
  return ceilDivide(count, extent.over);
}

SmallVector<OpFoldResult> fpq::getPartSizes(OpBuilder &builder, Location loc,
                                            const PartLayout &part,
                                            ArrayRef<OpFoldResult> sizes) {
  return llvm::map_to_vector(part.extents, [&](const Extent &extent) {
    return evaluate(builder, loc, extent, sizes);
  });
}

void fpq::createAssert(OpBuilder &builder, Location loc, Value condition,
                       const Twine &message, const Twine &detail,
                       ValueRange values) {
  if (matchPattern(condition, m_One()))
    return;
  if (values.empty())
    cf::AssertOp::create(builder, loc, condition, message.str());
  else
    AssertOp::create(builder, loc, condition, message.str(), detail.str(),
                     values);
}

void fpq::convertAssertions(Operation *root) {
  IRRewriter rewriter(root->getContext());
  root->walk([&](AssertOp op) {
    rewriter.setInsertionPoint(op);
    rewriter.replaceOpWithNewOp<cf::AssertOp>(op, op.getCondition(),
                                              op.getMessageAttr());
  });
}

void fpq::assertSameSize(OpBuilder &builder, Location loc, OpFoldResult first,
                         OpFoldResult second, const Twine &message) {
  if (isEqualConstantIntOrValue(first, second))
    return;
  SmallVector<Value> sizes =
      getValueOrCreateConstantIndexOp(builder, loc, {first, second});
  Value same = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq,
                                     sizes[0], sizes[1]);
  createAssert(builder, loc, same, message, "{} and {}", sizes);
}

static void assertSizesAgree(OpBuilder &builder, Location loc, StringRef name,
                             ArrayRef<SharedSize> sizes) {
  for (const SharedSize &size : sizes) {
    OpFoldResult first =
        getLogicalSize(builder, loc, size.first, size.firstDim);
    OpFoldResult second =
        getLogicalSize(builder, loc, size.second, size.secondDim);
    assertSameSize(builder, loc, first, second,
                   "the operands of " + name + " disagree on " + size.name);
  }
}

void fpq::assertSharedSizes(OpBuilder &builder, ProductOpInterface op) {
  assertSizesAgree(builder, op.getLoc(), "a matmul", op.getSharedSizes());
}

void fpq::assertSharedSizes(OpBuilder &builder, AttentionOp op) {
  // The result's sizes are the operands', so only a static one can disagree.
  auto sizes =
      llvm::filter_to_vector(op.getSharedSizes(), [&](const SharedSize &size) {
        return size.second != op.getResult() ||
               !op.getType().isDynamicDim(size.secondDim);
      });
  assertSizesAgree(builder, op.getLoc(), "an attention", sizes);
}

void fpq::assertWholeRuns(OpBuilder &builder, HadamardOp op) {
  Location loc = op.getLoc();
  SmallVector<OpFoldResult> sizes =
      getLogicalSizes(builder, loc, op.getInput());
  int64_t size = op.getSizeAttr().getInt();
  Extent wholeRuns{{Extent::Runs{op.getType().getRank() - 1, size}}, size};
  assertSameSize(
      builder, loc, sizes.back(), evaluate(builder, loc, wholeRuns, sizes),
      "fpq.hadamard expected rows that are whole runs of " + Twine(size));
}
