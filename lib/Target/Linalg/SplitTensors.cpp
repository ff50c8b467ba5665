//===- SplitTensors.cpp - Quantized values to their parts -----------------===//

#include "fpq/Builder/Sizes.h"
#include "fpq/Target/Linalg/Passes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/Transforms/StructuralTypeConversions.h"
#include "mlir/Dialect/Func/Transforms/FuncConversions.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Transforms/DialectConversion.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_SPLITTENSORSPASS
#include "fpq/Target/Linalg/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// Returns the logical sizes of a tensor that is stored as `storage`.
static SmallVector<OpFoldResult> getSizes(OpBuilder &builder, Location loc,
                                          QuantizedTensorType type,
                                          ValueRange storage) {
  SmallVector<int64_t> explicitDims = type.getExplicitDims();
  ValueRange explicitSizes = storage.take_back(explicitDims.size());
  SmallVector<OpFoldResult> sizes;
  for (auto [dim, size] : llvm::enumerate(type.getShape())) {
    const int64_t *position = llvm::find(explicitDims, dim);
    if (ShapedType::isStatic(size))
      sizes.push_back(builder.getIndexAttr(size));
    else if (position != explicitDims.end())
      sizes.push_back(explicitSizes[position - explicitDims.begin()]);
    else
      sizes.push_back(tensor::getMixedSize(builder, loc, storage.front(), dim));
  }
  return sizes;
}

/// Fails at run time unless the parts in `storage` belong together.
static void assertPartSizes(OpBuilder &builder, Location loc,
                            QuantizedTensorType type, ValueRange storage) {
  if (type.getLogicalType().hasStaticShape())
    return;
  for (Value size : storage.take_back(type.getExplicitDims().size())) {
    Value limit =
        arith::ConstantIndexOp::create(builder, loc, Scheme::kMaxElements);
    Value inRange = arith::CmpIOp::create(
        builder, loc, arith::CmpIPredicate::ule, size, limit);
    createAssert(builder, loc, inRange,
                 "the size of a quantized tensor is out of range", "{}", size);
  }
  SmallVector<OpFoldResult> sizes = getSizes(builder, loc, type, storage);
  for (auto [layout, part] :
       llvm::zip(type.getPartLayouts().toList(type.getScheme()), storage))
    for (auto [expected, actual] :
         llvm::zip_equal(getPartSizes(builder, loc, layout, sizes),
                         tensor::getMixedSizes(builder, loc, part)))
      assertSameSize(builder, loc, expected, actual,
                     "the shape of a quantized tensor does not fit its " +
                         layout.name);
}

/// Checks the quantized arguments of a public function, by reassembling them:
/// its callers pass the parts one by one.
static void reassembleArguments(func::FuncOp function) {
  if (function.isExternal() || !function.isPublic())
    return;
  auto builder = OpBuilder::atBlockBegin(&function.front());
  for (BlockArgument argument : function.getArguments()) {
    auto type = dyn_cast<QuantizedTensorType>(argument.getType());
    if (!type || type.getLogicalType().hasStaticShape())
      continue;
    Location loc = argument.getLoc();
    SmallVector<OpOperand *> uses =
        llvm::to_vector(llvm::make_pointer_range(argument.getUses()));
    SmallVector<Value> storage =
        DisassembleOp::create(builder, loc, argument).getParts();
    for (int64_t dim : type.getExplicitDims())
      storage.push_back(
          cast<Value>(getLogicalSize(builder, loc, argument, dim)));
    Value checked = AssembleOp::create(builder, loc, type, storage);
    for (OpOperand *use : uses)
      use->set(checked);
  }
}

/// Repeats the attributes of each quantized value for each of its parts.
static ArrayAttr repeatForParts(ArrayAttr attrs, TypeRange types) {
  if (!attrs)
    return {};
  SmallVector<Attribute> repeated;
  for (auto [dictionary, type] : llvm::zip_equal(attrs, types)) {
    auto quantized = dyn_cast<QuantizedTensorType>(type);
    repeated.append(quantized ? quantized.getStorageTypes().size() : 1,
                    dictionary);
  }
  return ArrayAttr::get(attrs.getContext(), repeated);
}

namespace {
/// Upstream's conversion leaves the attributes of arguments and results at
/// their old positions, where they would describe other values.
struct SignatureAttrs {
  explicit SignatureAttrs(func::FuncOp function)
      : function(function),
        arguments(repeatForParts(function.getArgAttrsAttr(),
                                 function.getArgumentTypes())),
        results(repeatForParts(function.getResAttrsAttr(),
                               function.getResultTypes())) {}

  void restore() {
    function.setArgAttrsAttr(arguments);
    function.setResAttrsAttr(results);
  }

  func::FuncOp function;
  ArrayAttr arguments, results;
};

struct SplitConstant : OpConversionPattern<ConstantOp> {
  using Base::Base;

  LogicalResult
  matchAndRewrite(ConstantOp op, OpAdaptor,
                  ConversionPatternRewriter &rewriter) const override {
    SmallVector<Value> parts;
    for (auto part : op.getParts().getAsRange<TypedAttr>())
      parts.push_back(arith::ConstantOp::create(rewriter, op.getLoc(), part));
    rewriter.replaceOpWithMultiple(op, {parts});
    return success();
  }
};

struct SplitAssemble : OpConversionPattern<AssembleOp> {
  using Base::Base;

  LogicalResult
  matchAndRewrite(AssembleOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    assertPartSizes(rewriter, op.getLoc(), op.getType(), adaptor.getStorage());
    rewriter.replaceOpWithMultiple(op, {adaptor.getStorage()});
    return success();
  }
};

struct SplitDisassemble : OpConversionPattern<DisassembleOp> {
  using Base::Base;

  LogicalResult
  matchAndRewrite(DisassembleOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    rewriter.replaceOp(op, adaptor.getInput().take_front(op.getNumResults()));
    return success();
  }
};

struct SplitDim : OpConversionPattern<DimOp> {
  using Base::Base;

  LogicalResult
  matchAndRewrite(DimOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Location loc = op.getLoc();
    QuantizedTensorType type = op.getInput().getType();
    SmallVector<Value> sizes = getValueOrCreateConstantIndexOp(
        rewriter, loc, getSizes(rewriter, loc, type, adaptor.getInput()));
    Value index = adaptor.getIndex().front();
    if (std::optional<int64_t> dim = getConstantIntValue(index);
        dim && *dim >= 0 && *dim < type.getRank()) {
      rewriter.replaceOp(op, sizes[*dim]);
      return success();
    }
    Value rank = arith::ConstantIndexOp::create(rewriter, loc, type.getRank());
    Value inRange = arith::CmpIOp::create(
        rewriter, loc, arith::CmpIPredicate::ult, index, rank);
    createAssert(rewriter, loc, inRange,
                 "the index of fpq.dim is past the rank", "{} of {}",
                 {index, rank});
    Value shape = tensor::FromElementsOp::create(rewriter, loc, sizes);
    rewriter.replaceOpWithNewOp<tensor::ExtractOp>(op, shape, index);
    return success();
  }
};

struct SplitSelect : OpConversionPattern<arith::SelectOp> {
  using Base::Base;

  LogicalResult
  matchAndRewrite(arith::SelectOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    SmallVector<Value> storage;
    for (auto [ifTrue, ifFalse] :
         llvm::zip_equal(adaptor.getTrueValue(), adaptor.getFalseValue()))
      storage.push_back(arith::SelectOp::create(
          rewriter, op.getLoc(), op.getCondition(), ifTrue, ifFalse));
    rewriter.replaceOpWithMultiple(op, {storage});
    return success();
  }
};

struct SplitTensorsPass : fpq::impl::SplitTensorsPassBase<SplitTensorsPass> {
  using Base::Base;

  void runOnOperation() override {
    SmallVector<SignatureAttrs> signatures;
    getOperation().walk([&](func::FuncOp function) {
      reassembleArguments(function);
      signatures.emplace_back(function);
    });

    TypeConverter converter;
    converter.addConversion([](Type type) { return type; });
    converter.addConversion(
        [](QuantizedTensorType type, SmallVectorImpl<Type> &types) {
          llvm::append_range(types, type.getStorageTypes());
          return success();
        });

    ConversionTarget target(getContext());
    target.markUnknownOpDynamicallyLegal(
        [&](Operation *op) { return converter.isLegal(op); });
    target.addDynamicallyLegalOp<func::FuncOp>([&](func::FuncOp function) {
      return converter.isSignatureLegal(function.getFunctionType());
    });

    RewritePatternSet patterns(&getContext());
    patterns.add<SplitAssemble, SplitConstant, SplitDim, SplitDisassemble,
                 SplitSelect>(converter, &getContext());
    populateFunctionOpInterfaceTypeConversionPattern<func::FuncOp>(patterns,
                                                                   converter);
    populateCallOpTypeConversionPattern(patterns, converter);
    populateReturnOpTypeConversionPattern(patterns, converter);
    scf::populateSCFStructuralTypeConversionsAndLegality(converter, patterns,
                                                         target);
    cf::populateCFStructuralTypeConversionsAndLegality(converter, patterns,
                                                       target);
    ConversionConfig config;
    config.foldingMode = DialectConversionFoldingMode::Never;
    if (failed(applyPartialConversion(getOperation(), target,
                                      std::move(patterns), config)))
      return signalPassFailure();
    for (SignatureAttrs &signature : signatures)
      signature.restore();
    if (!keepAssertions)
      convertAssertions(getOperation());
  }
};
} // namespace
