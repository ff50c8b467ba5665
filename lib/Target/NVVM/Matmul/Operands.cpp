//===- Operands.cpp - A matmul's operands, for kernels --------------------===//

#include "Operands.h"

#include "../Parts/DeviceKernel.h"
#include "../QuantizeKernel.h"
#include "fpq/Builder/Codec.h"
#include "fpq/Builder/StoredTensor.h"
#include "fpq/Builder/Tensors.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

void nvvm::assertScalesAreUnsigned(ImplicitLocOpBuilder &builder,
                                   Value operand) {
  auto type = cast<QuantizedTensorType>(operand.getType());
  auto source = operand.getDefiningOp<QuantizeOp>();
  if (type.getScheme().getScale()->getKind() == Element::Kind::PowerOfTwo ||
      type.getPacking() || operand.getDefiningOp<ConstantOp>() ||
      (source && !source.hasGivenBlockScales()))
    return;
  Value scales = StoredTensor(builder, operand).getParts().scales;
  emitMap(builder, getLogicalSizes(builder, builder.getLoc(), scales),
          builder.getI8Type(), atSameIndex(scales), [](ArrayRef<Expr> x) {
            emitAssert(isEqual(x[0] >> 7, 0),
                       "this chip takes no negative block scale");
            return x[0];
          });
}

/// Returns whether rows of `length` elements of `bits` are known to be aligned.
static bool isAligned(int64_t length, int64_t bits) {
  return ShapedType::isStatic(length) && length * bits / 8 % kAlignment == 0;
}

/// Builds the tensor of `read` of each index, with rows that end in zeros.
static Value emitAlignedRows(ImplicitLocOpBuilder &builder, Value like,
                             Type type,
                             function_ref<Expr(const Exprs &)> read) {
  SmallVector<OpFoldResult> sizes =
      getLogicalSizes(builder, builder.getLoc(), like);
  Expr length = Expr::getIndex(builder, sizes.back());
  sizes.back() = toSize(ceilDiv(length, kAlignment) * kAlignment);
  return emitGenerate(builder, sizes, type, [&](Exprs indices) {
    Expr k = std::exchange(indices.back(), min(indices.back(), length - 1));
    return select(k < length, read(indices), 0);
  });
}

void MatmulOperands::swizzleActivations(Value lhs, const MmaConfig &mma) {
  assertScalesAreUnsigned(builder, lhs);
  auto [shape, sizes] = decomposeMixedValues({toSize(rows), toSize(depth)});
  RankedTensorType matrix = getLogicalType(lhs).clone(shape);
  if (getLogicalType(lhs).getRank() > 2)
    lhs = ReshapeOp::create(
        builder, QuantizedTensorType::get(matrix, mma.activations), lhs, sizes);
  auto type = QuantizedTensorType::get(getLogicalType(lhs), mma.activations,
                                       mma.getSwizzledLayout());
  auto parts = Parts<Value>::fromList(
      mma.activations,
      DisassembleOp::create(builder, builder.createOrFold<PackOp>(type, lhs))
          .getParts());
  activations = parts.data;
  activationScales = parts.scales;
  activationGlobal = parts.global;
}

void MatmulOperands::takeQuantizedActivations(Value lhs, const MmaConfig &mma) {
  const Scheme &scheme = mma.activations;
  const Element &operand = mma.activationOperand;
  StoredTensor stored(builder, lhs);
  const Parts<Value> &parts = stored.getParts();
  int64_t length = getLogicalType(lhs).getShape().back();
  int width = operand.getBitWidth();
  activations = parts.data;
  if (scheme.getElement() != operand || !isAligned(length, width) ||
      getLogicalType(parts.data).getShape().back() != length * width / 8)
    activations = emitAlignedRows(
        builder, lhs, builder.getIntegerType(width), [&](const Exprs &indices) {
          if (scheme.getElement() == operand)
            return stored.readCode(indices).toInt(width);
          Expr value = stored.readElement(indices);
          if (mma.activationScaling == Scaling::Operand)
            value =
                value *
                emitDecode(*scheme.getScale(),
                           stored.readScaleCode(stored.getBlockInRow(indices)));
          return value.to(getTypeOf(operand, builder.getContext()))
              .asInt(width);
        });

  if (mma.activationScaling == Scaling::None ||
      mma.activationScaling == Scaling::Operand) {
    activationGlobal = parts.global;
    return;
  }
  RankedTensorType scalesType = getLogicalType(parts.scales);
  bool isPlain =
      scalesType.getElementType().isF32() && !scheme.hasGlobalScale();
  if (isPlain && mma.activationScaling == Scaling::Result &&
      scalesType.hasStaticShape() && scalesType.getNumElements() == 1) {
    activationGlobal = parts.scales;
  } else if (isPlain && scheme.getRank() == 1) {
    activationScales = parts.scales;
  } else {
    SmallVector<OpFoldResult> sizes(stored.getSizes());
    sizes.back() = toSize(emitSize(builder, parts.scales, -1));
    activationScales =
        emitGenerate(builder, sizes, builder.getF32Type(), [&](Exprs indices) {
          indices.back() = indices.back() * scheme.getRowBlockSize();
          return stored.readScale(indices);
        });
  }
}

MatmulOperands::MatmulOperands(ImplicitLocOpBuilder &builder,
                               ProductOpInterface op, const MmaConfig &mma,
                               KernelLibrary &library)
    : ProductSizes(builder, op),
      weights(Parts<Value>::fromList(
          mma.weights, DisassembleOp::create(builder, op.getRhs()).getParts())),
      grouped(dyn_cast<GroupedMatmulOp>(*op)), builder(builder) {
  Value lhs = op.getLhs();
  if (auto source = lhs.getDefiningOp<QuantizeOp>();
      source && hasQuantizeKernel(source) &&
      mma.arithmetic != Arithmetic::BlockScaled) {
    Parts<Value> parts = launchOperandKernel(builder, source, mma, library);
    activations = parts.data;
    activationScales = parts.scales;
    activationGlobal = parts.global;
    return;
  }
  if (mma.arithmetic == Arithmetic::BlockScaled)
    swizzleActivations(lhs, mma);
  else if (isa<QuantizedTensorType>(lhs.getType()))
    takeQuantizedActivations(lhs, mma);
  else if (isAligned(getLogicalType(lhs).getShape().back(), 16))
    activations = lhs;
  else
    activations = emitAlignedRows(
        builder, lhs, getElementTypeOrSelf(lhs),
        [&](const Exprs &indices) { return emitExtract(lhs, indices); });
}
