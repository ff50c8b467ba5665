//===- MmaConfig.cpp - What a tensor core is given ------------------------===//

#include "MmaConfig.h"

#include "fpq/Dialect/FPQ.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;
using llvm::createStringError;
using Order = PackedLayout::Order;

/// Long enough to hide a barrier, and DeepSeek's block.
static constexpr int64_t kStep = 128;
/// What one group of four warps multiplies.
static constexpr int64_t kPanelColumns = 64;

/// Returns whether `operand` holds each value, times `factor`, to a relative
/// `tolerance`.
static bool holds(const Element &operand, const Element &element,
                  float tolerance = 0, float factor = 1) {
  if (element.getBitWidth() > 8)
    return element == operand;
  return llvm::all_of(element.getValueTable(), [&](float value) {
    value *= factor;
    return !std::isfinite(value) ||
           std::abs(operand.decode(operand.encode(value)) - value) <=
               tolerance * std::abs(value);
  });
}

int nvvm::countSignificantBits(const Element &element) {
  uint32_t mantissas = 1 << f32::kMantissaBits;
  for (float value : element.getValueTable())
    mantissas |=
        std::isnormal(value) ? f32::toBits(value) & f32::kMantissaMask : 0;
  return f32::kMantissaBits + 1 - llvm::countr_zero(mantissas);
}

/// Returns whether `operand` holds each scaled element.
static bool scalesExactly(const Scheme &scheme, const Element &operand) {
  const Element &scale = *scheme.getScale();
  if (scale.getBitWidth() > 8 || scheme.getSuperBlockSize())
    return false;
  if (operand.getName() == "f16")
    return llvm::all_of(scale.getValueTable(), [&](float factor) {
      return holds(operand, scheme.getElement(), /*tolerance=*/0, factor);
    });
  // bf16 has f32's range.
  if (operand.getName() != "bf16")
    return false;
  int scaleBits = scale.getKind() == Element::Kind::PowerOfTwo
                      ? 0
                      : countSignificantBits(scale);
  return countSignificantBits(scheme.getElement()) + scaleBits <= 8;
}

/// Returns nothing if the blocks do not line up with instructions of `depth`.
static std::optional<Scaling>
chooseScaling(const Scheme &scheme, const Element &operand, int64_t depth) {
  int64_t block = scheme.getRowBlockSize();
  if (!scheme.getScale())
    return Scaling::None;
  if (block == Scheme::kWholeDim)
    return Scaling::Result;
  if ((block % kStep != 0 && (kStep % block != 0 || block % depth != 0)) ||
      scheme.getSuperBlockSize() % kStep != 0)
    return std::nullopt;
  // A sum has no place for an offset, so such weights are rounded once decoded.
  return scheme.hasOffsets() || scalesExactly(scheme, operand)
             ? Scaling::Operand
             : Scaling::Sums;
}

static std::optional<MmaConfig> configureBlockScaled(const Scheme &weights,
                                                     const Scheme &activations,
                                                     const Chip &chip) {
  auto hasScales = [](const Scheme &scheme, int64_t block, StringRef scale) {
    return scheme.getScale() && scheme.getScale()->getName() == scale &&
           scheme.getRowBlockSize() == block;
  };
  auto isMx = [&](const Scheme &scheme) {
    return chip.converts(scheme.getElement()) &&
           hasScales(scheme, 32, "f8E8M0FNU");
  };
  auto isNv = [&](const Scheme &scheme) {
    return scheme.getElement().getName() == "f4E2M1FN" &&
           hasScales(scheme, 16, "f8E4M3FN");
  };
  if (!chip.has(Chip::BlockScaled) || activations.getRank() > 1 ||
      !((isMx(weights) && isMx(activations)) ||
        (isNv(weights) && isNv(activations))))
    return std::nullopt;
  MmaConfig mma{chip,
                Arithmetic::BlockScaled,
                weights,
                activations,
                weights.getElement(),
                activations.getElement(),
                Scaling::TensorCore,
                Scaling::TensorCore,
                {}};
  // A step of either operand is one atom.
  mma.layout = {kPanelColumns, mma.getContainerBits(), 4 * mma.getDepth(),
                Order::Fragments};
  if (chip.has(Chip::Tcgen05))
    mma.layout = mma.getSwizzledLayout();
  return mma;
}

static std::optional<MmaConfig> configureFP8(const Scheme &weights,
                                             const Scheme &activations,
                                             const Chip &chip) {
  auto choose = [&](const Scheme &scheme) -> std::optional<Scaling> {
    const Element &element = scheme.getElement();
    if (element.getBitWidth() != 8 || !chip.converts(element))
      return std::nullopt;
    return chooseScaling(scheme, element, /*depth=*/32);
  };
  if (!choose(weights) || !choose(activations))
    return std::nullopt;
  return MmaConfig{chip,
                   Arithmetic::FP8,
                   weights,
                   activations,
                   weights.getElement(),
                   activations.getElement(),
                   *choose(weights),
                   *choose(activations),
                   {kPanelColumns, 8, kStep, Order::Fragments}};
}

static llvm::Expected<std::optional<MmaConfig>>
configureFloat16(StringRef engine, const Scheme &weights,
                 const Scheme &activations, const Chip &chip) {
  if (activations.getElement().getBitWidth() > 16)
    return createStringError("its activations are f32; tensor cores take bf16 "
                             "or f16, as with activations=bf16");
  Element operand = Element::get("bf16");
  for (const Scheme *scheme : {&weights, &activations})
    if (scheme->getElement().getBitWidth() == 16)
      operand = scheme->getElement();
  if (operand.getName() != engine)
    return std::nullopt;

  if (activations.hasOffsets() || activations.getSuperBlockSize())
    return createStringError("tensor cores take no activations in " +
                             stringifyScheme(activations));
  if (weights.hasOffsets() && operand.getName() == "f16")
    return createStringError("f16 lacks the range for weights with offsets, "
                             "which activations=bf16 has");

  SmallVector<Scaling> scalings;
  for (const Scheme *scheme : {&weights, &activations}) {
    // Only the codebook of a weight may be rounded.
    float tolerance =
        scheme == &weights ? std::ldexp(0.5F, -operand.getPrecision()) : 0;
    if (!holds(operand, scheme->getElement(), tolerance))
      return createStringError(operand.getName() +
                               " does not hold the elements of " +
                               stringifyScheme(*scheme));
    std::optional<Scaling> scaling =
        chooseScaling(*scheme, operand, /*depth=*/16);
    if (!scaling)
      return createStringError("no kernel reads blocks of " +
                               Twine(scheme->getRowBlockSize()));
    scalings.push_back(*scaling);
  }
  if (scalings[1] == Scaling::Operand && activations.hasGlobalPerMatrix())
    scalings[1] = Scaling::Sums;
  // Unscaled activations times fully scaled weights could overflow.
  if (scalings[0] == Scaling::Operand &&
      weights.getScale()->getKind() == Element::Kind::PowerOfTwo &&
      (scalings[1] == Scaling::Sums || scalings[1] == Scaling::Result))
    scalings[0] = Scaling::Sums;
  return MmaConfig{chip,
                   Arithmetic::Float16,
                   weights,
                   activations,
                   operand,
                   operand,
                   scalings[0],
                   scalings[1],
                   {kPanelColumns, 16, kStep, Order::Fragments}};
}

llvm::Expected<std::optional<MmaConfig>>
MmaConfig::get(StringRef engine, const Scheme &weights,
               const Scheme &activations, const Chip &chip) {
  if (!chip.has(Chip::MmaSync))
    return createStringError("fpq has no tensor-core kernel for " +
                             chip.target);
  for (const Scheme *scheme : {&weights, &activations})
    if (scheme->hasGlobalScale() &&
        scheme->getScale()->getKind() == Element::Kind::PowerOfTwo)
      return createStringError("a sum under powers of two could leave f32's "
                               "range before their global scale is applied");
  Scheme packed = weights.withoutNesting();
  if (engine == "block_scaled")
    return configureBlockScaled(packed, activations, chip);
  if (engine == "fp8")
    return configureFP8(packed, activations, chip);
  return configureFloat16(engine, packed, activations, chip);
}
