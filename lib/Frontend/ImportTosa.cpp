//===- ImportTosa.cpp - TOSA's block-scaled ops to fpq --------------------===//

#include "fpq/Builder/NarrowTensors.h"
#include "fpq/Frontend/Passes.h"

#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_CONVERTTOSATOFPQPASS
#include "fpq/Frontend/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// The only block size that TOSA has.
static constexpr int64_t kBlock = 32;

static std::optional<Scheme> getScheme(Value data) {
  Type element = getElementTypeOrSelf(data);
  if (isa<tosa::mxint8Type>(element))
    return cantFail(Scheme::lookup("mxint8"));
  return getMxScheme(element, kBlock);
}

static Value quantize(ImplicitLocOpBuilder &builder,
                      tosa::CastToBlockScaledOp op) {
  Value input = op.getInputData();
  return QuantizeOp::create(
      builder,
      QuantizedTensorType::get(getLogicalType(input),
                               *getScheme(op.getOutputData())),
      input);
}

static tosa::CastToBlockScaledOp getSource(Value data, Value scales) {
  auto op = data.getDefiningOp<tosa::CastToBlockScaledOp>();
  return op && op.getOutputScale() == scales ? op : nullptr;
}

/// No upstream op reads or writes the bits of TOSA's `mxint8`.
static bool canImport(Value data, Value scales) {
  return getSource(data, scales) || isa<FloatType>(getElementTypeOrSelf(data));
}

static Value import(ImplicitLocOpBuilder &builder, Value data, Value scales) {
  if (tosa::CastToBlockScaledOp source = getSource(data, scales))
    return quantize(builder, source);
  return emitMxTensor(builder, data, scales, *getScheme(data),
                      getLogicalSizes(builder, builder.getLoc(), data));
}

static SmallVector<Value> convert(ImplicitLocOpBuilder &builder,
                                  tosa::CastFromBlockScaledOp op) {
  if (!canImport(op.getInputData(), op.getInputScale()))
    return {};
  Value input = import(builder, op.getInputData(), op.getInputScale());
  return {DequantizeOp::create(
      builder, getLogicalType(input).clone(getElementTypeOrSelf(op.getType())),
      input)};
}

static SmallVector<Value> convert(ImplicitLocOpBuilder &builder,
                                  tosa::CastToBlockScaledOp op) {
  if (!isa<FloatType>(getElementTypeOrSelf(op.getOutputData())))
    return {};
  SmallVector<Value> parts =
      DisassembleOp::create(builder, quantize(builder, op)).getParts();
  for (auto [part, result] : llvm::zip_equal(parts, op->getResults()))
    part = emitNarrowFloats(builder, part, getElementTypeOrSelf(result));
  return parts;
}

static SmallVector<Value> convert(ImplicitLocOpBuilder &builder,
                                  tosa::MatmulTBlockScaledOp op) {
  if (!canImport(op.getAData(), op.getAScale()) ||
      !canImport(op.getBData(), op.getBScale()))
    return {};
  Value lhs = import(builder, op.getAData(), op.getAScale()),
        rhs = import(builder, op.getBData(), op.getBScale());
  SmallVector<OpFoldResult> sizes = getLogicalSizes(builder, op.getLoc(), rhs);
  if (isOneInteger(sizes.front())) {
    auto [shape, dynamicSizes] =
        decomposeMixedValues(llvm::to_vector(llvm::drop_begin(sizes)));
    rhs = ReshapeOp::create(
        builder,
        QuantizedTensorType::get(getLogicalType(rhs).clone(shape),
                                 getSchemeOf(rhs)),
        rhs, dynamicSizes);
  }
  sizes = {toSize(emitSize(builder, lhs, 0)), toSize(emitSize(builder, lhs, 1)),
           sizes[1]};
  return {MatmulOp::create(
      builder, lhs, rhs,
      emitZeros(builder, sizes, getElementTypeOrSelf(op.getType())))};
}

static bool hasKnownTypes(Operation *op) {
  auto isKnown = [](Type type) {
    Type element = getElementTypeOrSelf(type);
    return isa<RankedTensorType>(type) &&
           (isExpressedType(element) ||
            isa<Float8E8M0FNUType, tosa::mxint8Type>(element) ||
            getMxScheme(element, kBlock));
  };
  return llvm::all_of(op->getOperandTypes(), isKnown) &&
         llvm::all_of(op->getResultTypes(), isKnown);
}

namespace {
struct ConvertTosaToFPQPass
    : fpq::impl::ConvertTosaToFPQPassBase<ConvertTosaToFPQPass> {
  void runOnOperation() override {
    convertAll<tosa::CastFromBlockScaledOp, tosa::CastToBlockScaledOp,
               tosa::MatmulTBlockScaledOp>();
  }

  template <typename... Ops>
  void convertAll() {
    SmallVector<Operation *> ops;
    getOperation()->walk([&](Operation *op) {
      if (isa<Ops...>(op))
        ops.push_back(op);
    });
    // Users go first, so that they can take a cast's input.
    for (Operation *op : llvm::reverse(ops)) {
      ImplicitLocOpBuilder builder(op->getLoc(), op);
      SmallVector<Value> results;
      if (!op->use_empty() && hasKnownTypes(op))
        llvm::TypeSwitch<Operation *>(op).Case<Ops...>(
            [&](auto known) { results = convert(builder, known); });
      for (auto [old, result] : llvm::zip(op->getResults(), results))
        old.replaceAllUsesWith(
            builder.createOrFold<tensor::CastOp>(old.getType(), result));
      if (op->use_empty())
        op->erase();
      else
        emitRemark(op->getLoc()) << "left as it is: fpq takes ranked tensors, "
                                    "and mxint8 only straight from a cast";
    }
  }
};
} // namespace
