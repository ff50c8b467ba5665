//===- QuantizeKernel.cpp - Quantization on the GPU -----------------------===//

#include "Parts/Instructions.h"
#include "Parts/RowKernel.h"
#include "fpq/Builder/Codec.h"
#include "fpq/Builder/ScaleTensors.h"
#include "fpq/Builder/Sizes.h"
#include "fpq/Builder/StoredTensor.h"
#include "fpq/Builder/Tensors.h"
#include "fpq/Target/NVVM/Target.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

/// Returns whether each scale is for whole rows, so that a warp cannot choose
/// it.
static bool spansRows(const Scheme &scheme) {
  return scheme.getScale() && llvm::all_of(scheme.getBlock(), [](int64_t size) {
           return size == Scheme::kWholeDim;
         });
}

static bool hasKernel(QuantizeOp op) {
  const Scheme &scheme = op.getType().getScheme();
  // Floats that stay as they are can fuse with what packs them.
  if (!scheme.getScale())
    return scheme != getSchemeOf(op.getInput()) ||
           RowKernel::getRotation(op.getInput()) ||
           !llvm::all_of(op->getUsers(), llvm::IsaPred<PackOp>);
  if (!scheme.hasPlainScales() || isSearch(op.getOptions().rule))
    return false;
  if (spansRows(scheme))
    return !scheme.hasGlobalScale() &&
           scheme.getElement().getKind() != Element::Kind::Codebook;
  int64_t block = scheme.getRowBlockSize();
  return scheme.getBlock().size() == 1 && llvm::isPowerOf2_64(block) &&
         block >= kPieceLength && block <= kWarpLength &&
         !op.hasGivenBlockScales();
}

/// Returns the quantization that can write the result of `op` itself, or null.
static QuantizeOp getSwizzledSource(PackOp op) {
  Value input = op.getInput();
  if (auto flattening = input.getDefiningOp<ReshapeOp>()) {
    int64_t length = flattening.getType().getShape().back();
    if (ShapedType::isStatic(length) &&
        length == flattening.getInput().getType().getShape().back())
      input = flattening.getInput();
  }
  auto source = input.getDefiningOp<QuantizeOp>();
  bool fits =
      op.getType().getPacking()->order == PackedLayout::Order::Swizzled &&
      op.getType().getRank() == 2 &&
      kWarpLength % op.getType().getPacking()->step == 0 &&
      op.getType().getScheme().getRank() == 1;
  return fits && source && hasKernel(source) ? source : nullptr;
}

static Expr getMaxOfPiece(const Piece &piece, int64_t lanes,
                          function_ref<Expr(Expr)> measure) {
  Expr largest = measure(piece.values[0]);
  for (Expr value : llvm::drop_begin(piece.values))
    largest = max(largest, measure(value));
  return combineLanes(largest, lanes, max);
}

/// As `emitEncode` on each value, by the chip's conversion if it has one.
static Exprs encode(const Element &element, ArrayRef<Expr> values,
                    const Chip &chip) {
  if (!chip.converts(element))
    return llvm::map_to_vector(
        values, [&](Expr value) { return emitEncode(element, value); });
  Exprs codes;
  for (size_t i = 0; i < values.size(); i += 2)
    codes.append(convertPair(element, values[i], values[i + 1]));
  // The chip's conversion gives another code for a NaN than the codec does.
  uint32_t nan = element.getNanCode();
  for (auto [code, value] : llvm::zip_equal(codes, values))
    code = select(isNan(value),
                  nan == 0 ? code.like(0) : (value.asInt(32) >> 31 << 7) | nan,
                  code);
  return codes;
}

namespace {
class QuantizeKernel {
public:
  /// The result has `type`, which is `op`'s or is swizzled. It goes before
  /// `user`.
  QuantizeKernel(QuantizeOp op, Operation *user, const Chip &chip,
                 KernelLibrary &library)
      : builder(op.getLoc(), user), op(op),
        type(cast<QuantizedTensorType>(user->getResult(0).getType())),
        scheme(type.getScheme()), options(op.getOptions()), chip(chip),
        library(library),
        sizes(getLogicalSizes(builder, op.getLoc(), op.getInput())) {}

  Value launch() {
    Parts<Value> parts;
    if (scheme.hasGlobalScale())
      parts.global = chooseGlobalScales();
    if (spansRows(scheme))
      parts.scales = chooseRowScales();

    std::optional<PackedLayout> packing = type.getPacking();
    SmallVector<OpFoldResult> resultSizes = sizes;
    if (packing)
      resultSizes = {toSize(emitProduct(builder, ArrayRef(sizes).drop_back())),
                     sizes.back()};
    auto createPart = [&](const PartLayout &layout,
                          RankedTensorType partType) -> Value {
      return tensor::EmptyOp::create(
          builder, getPartSizes(builder, op.getLoc(), layout, resultSizes),
          partType.getElementType());
    };
    RowKernel kernel(builder, op.getInput(), packing ? packing->columns : 1);
    parts.data =
        createPart(type.getPartLayouts().data, type.getNamedPartTypes().data);
    data = kernel.addOutput(parts.data);
    rowBytes = kernel.addScalar(emitSize(builder, parts.data, -1));
    bool choosesScales = scheme.getScale() && !parts.scales;
    if (choosesScales)
      scales = kernel.addOutput(createPart(type.getPartLayouts().scales,
                                           type.getNamedPartTypes().scales));
    if (Value outer = parts.global ? parts.global : parts.scales) {
      outerScales = kernel.addInput(outer);
      rowsPerOuterScale = kernel.addScalar(max(
          emitProduct(builder,
                      ArrayRef(sizes).drop_front(getOuterRank()).drop_back()),
          1));
    }
    if (op.getOffset())
      offset = kernel.addScalar(op.getOffset());
    kernel.forOwnPiece([&](const Piece &piece) { quantize(kernel, piece); });

    ValueRange results = kernel.launchWarps(library);
    parts.data = results[0];
    parts.scales = choosesScales ? results[1] : parts.scales;
    return emitAssemble(builder, type, parts, resultSizes);
  }

private:
  /// Returns how many leading dimensions index the scales that span rows.
  size_t getOuterRank() const {
    return spansRows(scheme) || scheme.hasGlobalPerMatrix()
               ? sizes.size() - scheme.getRank()
               : 0;
  }

  /// Returns the largest `measure` under each such scale.
  Value findOuterMaxima(function_ref<Expr(Expr)> measure) {
    SmallVector<OpFoldResult> outer(ArrayRef(sizes).take_front(getOuterRank())),
        perWarp = outer;
    perWarp.push_back(toSize(
        emitProduct(builder,
                    ArrayRef(sizes).drop_front(outer.size()).drop_back()) *
        ceilDiv(Expr::getIndex(builder, sizes.back()), kWarpLength)));
    RowKernel kernel(builder, op.getInput());
    Pointer maxima = kernel.addResult(perWarp, builder.getI32Type());
    kernel.forOwnPiece([&](const Piece &piece) {
      Expr largest = getMaxOfPiece(piece, kLanes, measure);
      emitIf(isEqual(kernel.lane, 0),
             [&] { (maxima + piece.warp * 4).store(largest); });
    });
    return emitReduce(
        builder, atSameIndex(kernel.launchWarps(library)[0]),
        atLeadingIndices(emitZeros(builder, outer, builder.getI32Type()),
                         perWarp.size()),
        [](ArrayRef<Expr> x) { return max(x[0], x[1]); });
  }

  Value chooseGlobalScales() {
    return emitGlobalScales(
        builder, op, ArrayRef(sizes).take_front(getOuterRank()),
        [&] { return findOuterMaxima(emitFiniteMagnitudeBits); });
  }

  Value chooseRowScales() {
    SmallVector<OpFoldResult> scaleSizes =
        getPartSizes(builder, op.getLoc(), type.getPartLayouts().scales, sizes);
    return emitBlockScales(
        builder, op, scaleSizes,
        atLeadingIndices(findOuterMaxima(emitMagnitudeBits), sizes.size()));
  }

  void storeScale(RowKernel &kernel, const Piece &piece, Expr code) {
    int64_t length = scheme.getRowBlockSize();
    Expr block = piece.first / length, blocks = ceilDiv(kernel.length, length);
    Expr entry = piece.row * blocks + block;
    if (std::optional<PackedLayout> packing = type.getPacking()) {
      code = select((piece.row < kernel.rows) & (block < blocks), code, 0);
      blocks = ceilDiv(kernel.length, packing->step) *
               packing->getBlocksPerStep(scheme);
      auto place = packing->getScaleMap(scheme).apply(
          {piece.row % packing->columns, block});
      entry = (piece.row / packing->columns * blocks + place[0] * 4) *
                  packing->columns +
              place[1];
    }
    emitIf(isEqual(piece.first % length, 0) & (block < blocks),
           [&] { (scales + entry * (code.getBitWidth() / 8)).store(code); });
  }

  /// Returns the piece's decoded scale. A block's is chosen and stored here.
  Expr getScale(RowKernel &kernel, const Piece &piece) {
    int width = scheme.getScale()->getBitWidth();
    auto loadOuter = [&](Type entry) {
      Expr index = getOuterRank() > 0 ? piece.row / rowsPerOuterScale
                                      : piece.row.like(0);
      return (outerScales + index * (entry.getIntOrFloatBitWidth() / 8))
          .load(entry);
    };
    if (spansRows(scheme))
      return emitDecodeScale(scheme, loadOuter(builder.getIntegerType(width)),
                             {});
    Expr global =
        scheme.hasGlobalScale() ? loadOuter(builder.getF32Type()) : Expr();
    Expr amax = getMaxOfPiece(piece, scheme.getRowBlockSize() / kPieceLength,
                              emitMagnitudeBits);
    Expr code =
        emitChooseScale(scheme, options.rule, amax, global).toInt(width);
    storeScale(kernel, piece, code);
    return emitDecodeScale(scheme, code, global);
  }

  void quantize(RowKernel &kernel, const Piece &piece) {
    const Element &element = scheme.getElement();
    int64_t block = scheme.getRowBlockSize();
    bool hasBlocks = scheme.getScale() && !spansRows(scheme);
    Exprs values = piece.values;
    if (scheme.getScale()) {
      Expr scale = getScale(kernel, piece);
      for (Expr &value : values)
        value = emitDivideByScale(
            scheme, value, scale,
            hasBlocks ? kernel.length / block <= piece.first / block : Expr());
    }
    if (options.rounding == Rounding::Stochastic) {
      Expr index = (piece.row * kernel.length + piece.first).toInt(64);
      for (auto [i, value] : llvm::enumerate(values))
        value = emitRoundStochastically(element, value, options.seed,
                                        (offset ? index + offset : index) + i);
    }
    Exprs codes = encode(element, values, chip);
    for (auto [i, code] : llvm::enumerate(codes))
      code =
          select((piece.row < kernel.rows) & (piece.first + i < kernel.length),
                 code, 0);
    bool isWhole =
        hasBlocks ||
        getConstantIntValue(sizes.back()).value_or(1) % kPieceLength == 0;
    kernel.storeCodes(piece, data, rowBytes, codes, element.getBitWidth(),
                      isWhole);
  }

  ImplicitLocOpBuilder builder;
  QuantizeOp op;
  QuantizedTensorType type;
  const Scheme &scheme;
  QuantizeOptions options;
  const Chip &chip;
  KernelLibrary &library;
  SmallVector<OpFoldResult> sizes;

  /// The kernel's parameters. The outer scales are those that span rows.
  Pointer data, scales, outerScales;
  Expr rowBytes, rowsPerOuterScale, offset;
};
} // namespace

static Value launchHadamard(HadamardOp op, KernelLibrary &library) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Type type = op.getType().getElementType();
  int width = type.getIntOrFloatBitWidth();
  RowKernel kernel(builder, op);
  Pointer result = kernel.addResult(
      getLogicalSizes(builder, op.getLoc(), op.getInput()), type);
  kernel.forOwnPiece([&](const Piece &piece) {
    Exprs codes = llvm::map_to_vector(piece.values, [&](Expr value) {
      return value.to(type).asInt(width).toInt(32);
    });
    kernel.storeCodes(piece, result, kernel.length * (width / 8), codes, width,
                      op.getSize() >= kPieceLength);
  });
  return kernel.launchWarps(library)[0];
}

Value NVVMTarget::emitQuantization(Operation *op,
                                   KernelLibrary &library) const {
  if (auto rotation = dyn_cast<HadamardOp>(op))
    return RowKernel::getRotation(rotation) ? launchHadamard(rotation, library)
                                            : nullptr;
  auto source = dyn_cast<QuantizeOp>(op);
  if (auto pack = dyn_cast<PackOp>(op))
    source = getSwizzledSource(pack);
  return source && hasKernel(source)
             ? QuantizeKernel(source, op, chip, library).launch()
             : nullptr;
}
