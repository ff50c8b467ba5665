//===- LinalgToKernels.cpp - Kernels for ops on tensors -------------------===//
//
// Each kernel writes new tensors, so the host never has to update one in place.
//
//===----------------------------------------------------------------------===//

#include "LinalgKernel.h"
#include "fpq/Target/CPU/Passes.h"

#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_CONVERTLINALGTOKERNELSPASS
#include "fpq/Target/CPU/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// Returns what the body of `op` uses from outside.
static SetVector<Value> getCaptures(linalg::LinalgOp op) {
  SetVector<Value> captures;
  getUsedValuesDefinedAbove(op->getRegions(), captures);
  return captures;
}

/// Returns whether a launch can pass a value of `type`. Hosts differ in how
/// they store narrower elements than a byte, except for i1.
static bool canPass(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor && type.isIndex())
    return true;
  if (tensor && tensor.getEncoding())
    return false;
  Type element = tensor ? tensor.getElementType() : type;
  return isa<BFloat16Type, Float16Type, Float32Type, Float64Type>(element) ||
         (element.isSignlessInteger() &&
          llvm::is_contained({1U, 8U, 16U, 32U, 64U},
                             element.getIntOrFloatBitWidth()));
}

static bool canRunInKernel(Operation *op) {
  if (isa<tensor::DimOp, tensor::ExtractOp>(op))
    return true;
  return isa_and_present<affine::AffineDialect, arith::ArithDialect,
                         cf::ControlFlowDialect, index::IndexDialect,
                         linalg::LinalgDialect, math::MathDialect,
                         scf::SCFDialect>(op->getDialect()) &&
         llvm::none_of(op->getOperandTypes(), llvm::IsaPred<TensorType>) &&
         llvm::none_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
}

static bool canCloneOntoBuffers(linalg::LinalgOp op) {
  WalkResult body = op.getBlock()->walk([](Operation *inner) {
    return canRunInKernel(inner) ? WalkResult::advance()
                                 : WalkResult::interrupt();
  });
  return op.hasPureTensorSemantics() && !body.wasInterrupted() &&
         llvm::all_of(op->getOperandTypes(), canPass) &&
         llvm::all_of(getCaptures(op), [](Value value) {
           return canPass(value.getType()) ||
                  (!isa<ShapedType>(value.getType()) &&
                   matchPattern(value, m_Constant()));
         });
}

/// Returns the memref of the kernel that `data` points at, with the sizes of
/// the caller's `tensor`.
static Value viewAsMemRef(LaunchedKernel &kernel, Pointer data, Value tensor) {
  ImplicitLocOpBuilder &builder = kernel.builder;
  auto type = cast<RankedTensorType>(tensor.getType());
  SmallVector<Value> sizes;
  for (int64_t dim : llvm::seq(type.getRank()))
    if (type.isDynamicDim(dim))
      sizes.push_back(kernel.addSize(emitSize(kernel.caller, tensor, dim)));

  auto bytesType = MemRefType::get({0}, builder.getI8Type());
  Value descriptor = MemRefDescriptor::fromStaticShape(
      builder, builder.getLoc(), LLVMTypeConverter(builder.getContext()),
      bytesType, data.getAddress());
  Value bytes =
      UnrealizedConversionCastOp::create(builder, bytesType, descriptor)
          .getResult(0);
  return memref::ViewOp::create(
      builder, MemRefType::get(type.getShape(), type.getElementType()), bytes,
      Expr::getIndex(builder, 0), sizes);
}

static Value addInputView(LaunchedKernel &kernel, Value tensor) {
  return viewAsMemRef(kernel, kernel.addInput(tensor), tensor);
}

/// Returns the memref of a new result, which has the type and sizes of
/// `tensor`.
static Value addResultLike(LaunchedKernel &kernel, Value tensor) {
  SmallVector<Value> sizes = tensor::createDynamicDimValues(
      kernel.caller, kernel.caller.getLoc(), tensor);
  Value result =
      tensor::EmptyOp::create(kernel.caller, tensor.getType(), sizes);
  return viewAsMemRef(kernel, kernel.addOutput(result), tensor);
}

/// Has the body of `op` read memrefs where it read tensors.
static void readMemRefs(linalg::LinalgOp op) {
  IRRewriter rewriter(op);
  op->walk([&](Operation *inner) {
    rewriter.setInsertionPoint(inner);
    OperandRange operands = inner->getOperands();
    if (isa<tensor::ExtractOp>(inner))
      rewriter.replaceOpWithNewOp<memref::LoadOp>(inner, operands[0],
                                                  operands.drop_front());
    else if (isa<tensor::DimOp>(inner))
      rewriter.replaceOpWithNewOp<memref::DimOp>(inner, operands[0],
                                                 operands[1]);
  });
}

/// Passes whatever `op` reads to `kernel`, and returns its copy there.
static linalg::LinalgOp cloneOntoBuffers(LaunchedKernel &kernel,
                                         linalg::LinalgOp op) {
  SetVector<Value> read = getCaptures(op);
  read.insert_range(op.getDpsInputs());
  IRMapping mapping;
  for (Value value : read) {
    if (isa<TensorType>(value.getType()))
      mapping.map(value, addInputView(kernel, value));
    else if (matchPattern(value, m_Constant()))
      kernel.builder.clone(*value.getDefiningOp(), mapping);
    else
      mapping.map(value, Value(kernel.addOperand(value)));
  }

  OperationState state(op.getLoc(), op->getName(), {}, {},
                       op->getAttrDictionary().getValue());
  for (Value input : op.getDpsInputs())
    state.addOperands(mapping.lookup(input));
  for (Value init : op.getDpsInits())
    state.addOperands(addResultLike(kernel, init));
  op->getRegion(0).cloneInto(state.addRegion(), mapping);
  auto copy = cast<linalg::LinalgOp>(kernel.builder.create(state));
  readMemRefs(copy);
  return copy;
}

/// Starts the outputs of `tile`, which is the copy of `op` or a part of it,
/// from the values that `op` starts from.
static void copyInitialValues(LaunchedKernel &kernel, linalg::LinalgOp op,
                              linalg::LinalgOp tile) {
  OpBuilder::InsertionGuard guard(kernel.builder);
  kernel.builder.setInsertionPoint(tile);
  for (auto [init, target] :
       llvm::zip_equal(op.getDpsInits(), tile.getDpsInits())) {
    if (init.getDefiningOp<tensor::EmptyOp>())
      continue;
    Value source = addInputView(kernel, init);
    if (auto part = target.getDefiningOp<memref::SubViewOp>())
      source = memref::SubViewOp::create(
          kernel.builder, source, part.getMixedOffsets(), part.getMixedSizes(),
          part.getMixedStrides());
    linalg::CopyOp::create(kernel.builder, source, target);
  }
}

static void replaceWithLaunch(linalg::LinalgOp op, KernelLibrary &library) {
  ImplicitLocOpBuilder caller(op.getLoc(), op);
  LaunchedKernel kernel(caller, "fpq_linalg");
  linalg::LinalgOp clone = cloneOntoBuffers(kernel, op);
  Expr tiles = cpu::restrictToTile(kernel, op, clone);
  copyInitialValues(kernel, op, clone);
  IRRewriter(op).replaceOp(op, kernel.launch(library, tiles));
}

static void replaceWithLaunch(tensor::InsertSliceOp op,
                              KernelLibrary &library) {
  ImplicitLocOpBuilder caller(op.getLoc(), op);
  LaunchedKernel kernel(caller, "fpq_insert");
  ImplicitLocOpBuilder &builder = kernel.builder;
  auto pass = [&](ArrayRef<OpFoldResult> indices) {
    return llvm::map_to_vector(indices, [&](OpFoldResult index) {
      auto value = dyn_cast<Value>(index);
      return value ? OpFoldResult(Value(kernel.addOperand(value))) : index;
    });
  };
  Value result = addResultLike(kernel, op.getDest());
  linalg::CopyOp::create(builder, addInputView(kernel, op.getDest()), result);

  SmallVector<OpFoldResult> offsets = pass(op.getMixedOffsets()),
                            sizes = pass(op.getMixedSizes()),
                            strides = pass(op.getMixedStrides());
  MemRefType partType = memref::SubViewOp::inferRankReducedResultType(
      op.getSourceType().getShape(), cast<MemRefType>(result.getType()),
      offsets, sizes, strides);
  Value part = memref::SubViewOp::create(builder, partType, result, offsets,
                                         sizes, strides);
  linalg::CopyOp::create(builder, addInputView(kernel, op.getSource()), part);
  IRRewriter(op).replaceOp(op,
                           kernel.launch(library, Expr::getIndex(caller, 1)));
}

/// Returns whether something besides `use` may read the same elements.
static bool isShared(OpOperand &use) {
  Value tensor = use.get();
  auto isOtherReader = [&](OpOperand &other) {
    return &other != &use && !isa<tensor::DimOp>(other.getOwner());
  };
  if (tensor.getDefiningOp<tensor::EmptyOp>())
    return false;
  if (tensor.getParentBlock() != use.getOwner()->getBlock() ||
      llvm::any_of(tensor.getUses(), isOtherReader))
    return true;
  Operation *producer = tensor.getDefiningOp();
  return isa_and_present<tensor::CastOp, tensor::CollapseShapeOp,
                         tensor::ExpandShapeOp, tensor::ExtractSliceOp>(
             producer) &&
         isShared(producer->getOpOperand(0));
}

namespace {
struct ConvertLinalgToKernelsPass
    : fpq::impl::ConvertLinalgToKernelsPassBase<ConvertLinalgToKernelsPass> {
  void runOnOperation() override {
    KernelLibrary library(getOperation());
    getOperation().walk([&](tensor::InsertSliceOp op) {
      if (canPass(op.getType()) && isShared(op.getDestMutable()))
        replaceWithLaunch(op, library);
    });
    getOperation().walk<WalkOrder::PreOrder>([&](linalg::LinalgOp op) {
      if (canCloneOntoBuffers(op))
        replaceWithLaunch(op, library);
      return WalkResult::skip();
    });
  }
};
} // namespace
