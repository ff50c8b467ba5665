//===- ActivationSource.cpp - Where a matmul's rows come from -------------===//

#include "ActivationSource.h"

#include "../Parts/BitVectors.h"
#include "../Parts/Microkernel.h"
#include "fpq/Builder/Codec.h"
#include "fpq/Builder/StoredTensor.h"
#include "fpq/Kernel/FusedOp.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

/// A block that is quantized on the way stays in registers.
static constexpr int64_t kMaxFusedBlock = 32;

namespace {
/// Activations as the layout kernel reads them: a row's blocks are its own, and
/// hold whole steps.
struct Source {
  Element element;
  /// Null if there are no scales. It need not have the same element.
  std::optional<Scheme> scaling;
  Parts<Value> parts;
};
} // namespace

static Source getSource(ImplicitLocOpBuilder &builder, Value lhs,
                        int64_t step) {
  Scheme scheme = getSchemeOf(lhs);
  const Element &element = scheme.getElement();
  if (!isa<QuantizedTensorType>(lhs.getType()))
    return {element, std::nullopt, {lhs}};
  if (scheme.hasShifts() || !liesWithinBlock(step, scheme) ||
      step * element.getBitWidth() % 8 != 0)
    return getSource(builder,
                     emitDequantize(builder, lhs, builder.getF32Type()), step);

  StoredTensor stored(builder, lhs);
  if (!scheme.getScale())
    return {element, std::nullopt, stored.getParts()};
  if (scheme.getRank() == 1 && scheme.hasPlainScales())
    return {element, scheme, stored.getParts()};

  SmallVector<OpFoldResult> sizes(stored.getSizes());
  sizes.back() = toSize(ceilDiv(Expr::getIndex(builder, sizes.back()), step));
  Value scales =
      emitGenerate(builder, sizes, builder.getF32Type(), [&](Exprs indices) {
        indices.back() = indices.back() * step;
        return stored.readScale(indices);
      });
  return {element,
          cantFail(
              Scheme::get(Element::get("i8"), {{Element::get("f32"), {step}}})),
          {stored.getParts().data, scales}};
}

/// Returns the scale over element `k` of `row`.
static Expr loadScale(const Scheme &scheme, const Parts<Pointer> &parts,
                      Expr row, Expr k, Expr depth) {
  ImplicitLocOpBuilder &builder = row.getBuilder();
  int64_t block = scheme.getRowBlockSize();
  int width = scheme.getScale()->getBitWidth();
  Expr index = block == Scheme::kWholeDim
                   ? row
                   : row * ceilDiv(depth, block) + k / block;
  return emitDecodeScale(
      scheme,
      (parts.scales + index * (width / 8)).load(builder.getIntegerType(width)),
      scheme.hasGlobalScale() ? parts.global.load(builder.getF32Type())
                              : Expr());
}

namespace {
/// Decodes activations that are in memory.
class StoredSource : public ActivationSource {
public:
  StoredSource(LaunchedKernel &kernel, Value lhs, int64_t step)
      : source(getSource(kernel.caller, lhs, step)) {
    length = step;
    Value data = source.parts.data;
    parts.data = kernel.addInput(data);
    if (source.scaling)
      parts.scales = kernel.addInput(source.parts.scales);
    if (source.parts.global)
      parts.global = kernel.addInput(source.parts.global);
    rowBytes = kernel.addOperand(
        emitSize(kernel.caller, data, -1) *
        (getElementTypeOrSelf(data).getIntOrFloatBitWidth() / 8));
  }

  Run read(Expr row, Expr k, Expr depth) const override {
    int width = source.element.getBitWidth();
    Expr codes = loadCodes(parts.data + (row * rowBytes + k * width / 8),
                           min(depth - k, length), length, width);
    return {emitDecode(source.element, codes),
            source.scaling ? loadScale(*source.scaling, parts, row, k, depth)
                           : Expr()};
  }

private:
  Source source;
  Parts<Pointer> parts;
  Expr rowBytes;
};

/// Computes float activations.
class ComputedSource : public ActivationSource {
public:
  ComputedSource(LaunchedKernel &kernel, FusedOp op, int64_t step)
      : op(std::move(op)), parameters(this->op.bind(kernel)) {
    length = step;
  }

  Run read(Expr row, Expr k, Expr depth) const override {
    return {op.compute(parameters, row, k, depth, length).toF32(), {}};
  }

private:
  FusedOp op;
  Exprs parameters;
};

/// Quantizes float activations, a block at a time.
class QuantizingSource : public ActivationSource {
public:
  static bool canTake(QuantizeOp op, int64_t step) {
    const Scheme &scheme = op.getType().getScheme();
    int64_t block = scheme.getRowBlockSize();
    QuantizeOptions options = op.getOptions();
    // The quantize kernel is the one that fuses a rotation.
    return scheme.canRegroupRows() && scheme.hasPlainScales() &&
           !scheme.hasFittedScales() && !scheme.hasGlobalScale() &&
           block % step == 0 && block > 1 && block <= kMaxFusedBlock &&
           !op.getScale() && !isSearch(options.rule) &&
           options.rounding == Rounding::Nearest &&
           !op.getInput().getDefiningOp<HadamardOp>();
  }

  QuantizingSource(LaunchedKernel &kernel, QuantizeOp op)
      : scheme(op.getType().getScheme()), rule(op.getOptions().rule),
        floats(get(kernel, op.getInput(), scheme.getRowBlockSize(),
                   /*fuses=*/true)) {
    length = floats->length;
  }

  Run read(Expr row, Expr k, Expr depth) const override {
    Expr count = min(depth - k, length);
    Expr values =
        select(Expr::getLaneIndices(k.getBuilder(), length) < count.toInt(32),
               floats->read(row, k, depth).elements, 0);
    Expr code = emitChooseScale(scheme, rule,
                                emitMagnitudeBits(values).getMaxLane(), {});
    Expr scale = emitDecodeScale(
        scheme, code.toInt(scheme.getScale()->getBitWidth()), {});
    Expr units =
        emitDivideByScale(scheme, values, scale.splat(length), count < length);
    const Element &element = scheme.getElement();
    return {emitDecode(element, emitEncode(element, units)), scale};
  }

private:
  const Scheme &scheme;
  ScaleRule rule;
  std::unique_ptr<ActivationSource> floats;
};
} // namespace

/// Returns whether all that reads `value`, but for its sizes, is one of `Ops`.
template <typename... Ops>
static bool isOnlyReadBy(Value value) {
  return llvm::all_of(value.getUsers(),
                      llvm::IsaPred<DimOp, tensor::DimOp, Ops...>);
}

/// Returns the elementwise op that computes `floats` for matmuls alone. One
/// that reads a product is better off in that product's epilogue.
static std::optional<FusedOp> matchProducer(Value floats, Block *block) {
  Value source = skipRowReshapes(floats);
  std::optional<FusedOp> op = FusedOp::match(source.getDefiningOp());
  if (!op || source.getParentBlock() != block ||
      !isOnlyReadBy<ProductOpInterface, QuantizeOp>(floats) ||
      (source != floats && !source.hasOneUse()) ||
      llvm::any_of(op->getOp().getInputs(), [](Value input) {
        return skipRowReshapes(input).getDefiningOp<ProductOpInterface>();
      }))
    return std::nullopt;
  return op;
}

std::unique_ptr<ActivationSource> ActivationSource::get(LaunchedKernel &kernel,
                                                        Value lhs, int64_t step,
                                                        bool fuses) {
  Block *block = kernel.caller.getInsertionBlock();
  if (auto quantize = lhs.getDefiningOp<QuantizeOp>();
      fuses && quantize && quantize->getBlock() == block &&
      QuantizingSource::canTake(quantize, step) &&
      isOnlyReadBy<ProductOpInterface>(lhs))
    return std::make_unique<QuantizingSource>(kernel, quantize);
  if (auto patches = skipRowReshapes(lhs).getDefiningOp<PatchesOp>();
      fuses && patches && step > 1 && patches.getType().getShape().back() > 0)
    return makePatchSource(kernel, patches, step);
  if (std::optional<FusedOp> op =
          fuses && step > 1 ? matchProducer(lhs, block) : std::nullopt)
    return std::make_unique<ComputedSource>(kernel, std::move(*op), step);
  return std::make_unique<StoredSource>(kernel, lhs, step);
}
