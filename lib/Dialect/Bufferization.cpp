//===- Bufferization.cpp - Bufferizes fpq.launch --------------------------===//

#include "fpq/Compatibility.h"
#include "fpq/Dialect/FPQ.h"

#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace mlir::fpq;

/// Returns `buffer`, or a copy of it that is aligned and in row-major order.
static FailureOr<Value> makeContiguous(OpBuilder &builder, Location loc,
                                       Value buffer, int64_t alignment,
                                       const BufferizationOptions &options) {
  auto type = cast<MemRefType>(buffer.getType());
  int64_t offset = type.getStridesAndOffset().second;
  bool isAligned = alignment == 1 || offset == 0 ||
                   (ShapedType::isStatic(offset) && offset % alignment == 0);
  if (type.getLayout().isIdentity() ||
      (isAligned && type.areTrailingDimsContiguous(type.getRank())))
    return buffer;
  auto [shape, dynamicSizes] =
      decomposeMixedValues(memref::getMixedSizes(builder, loc, buffer));
  FailureOr<Value> copy = compat::createAlloc(
      options, builder, loc, MemRefType::get(shape, type.getElementType()),
      dynamicSizes);
  if (failed(copy) ||
      failed(compat::createMemCpy(options, builder, loc, buffer, *copy)))
    return failure();
  return copy;
}

namespace {
struct LaunchOpInterface
    : DstBufferizableOpInterfaceExternalModel<LaunchOpInterface, LaunchOp> {
  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    auto launch = cast<LaunchOp>(op);
    Location loc = op->getLoc();
    SmallVector<Value> buffers = launch.getKernelOperands();
    SmallVector<Value> operands = buffers;
    for (auto [buffer, operand] : llvm::zip_equal(buffers, operands)) {
      if (!isa<TensorType>(buffer.getType()))
        continue;
      buffer = getBuffer(rewriter, buffer, options, state).value_or(nullptr);
      if (buffer)
        operand = makeContiguous(rewriter, loc, buffer, launch.getAlignment(),
                                 options)
                      .value_or(nullptr);
      if (!buffer || !operand)
        return failure();
    }

    size_t inputCount = launch.getInputs().size();
    ValueRange outputs = ValueRange(operands).drop_front(inputCount);
    ValueRange results = ValueRange(buffers).drop_front(inputCount);
    LaunchOp::create(rewriter, loc, TypeRange(), launch.getKernel(),
                     launch.getTiles(), launch.getScratchBytes(),
                     ValueRange(operands).take_front(inputCount), outputs)
        ->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    for (auto [output, result] : llvm::zip_equal(outputs, results))
      if (output != result &&
          failed(compat::createMemCpy(options, rewriter, loc, output, result)))
        return failure();
    replaceOpWithBufferizedValues(rewriter, op, results);
    return success();
  }
};
} // namespace

void fpq::registerBufferizableOpInterfaceExternalModels(
    DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, FPQDialect *) {
    LaunchOp::attachInterface<LaunchOpInterface>(*context);
  });
}
