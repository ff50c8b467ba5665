//===- QuantizeKernel.cpp - Quantization on the GPU -----------------------===//

#include "QuantizeKernel.h"

#include "Parts/Instructions.h"
#include "Parts/RowKernel.h"
#include "fpq/Builder/Codec.h"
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

bool nvvm::hasQuantizeKernel(QuantizeOp op) {
  const Scheme &scheme = op.getType().getScheme();
  // Floats that stay as they are can fuse with what packs them.
  if (!scheme.getScale())
    return scheme != getSchemeOf(op.getInput()) ||
           RowKernel::getRotation(op.getInput()) ||
           !llvm::all_of(op->getUsers(), llvm::IsaPred<PackOp>);
  if (!scheme.hasPlainScales() || scheme.hasFittedScales() ||
      isSearch(op.getOptions().rule))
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
  return fits && source && hasQuantizeKernel(source) ? source : nullptr;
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
  /// The result has `type`, which is `op`'s or is swizzled. If there is a
  /// `reader`, it takes that matmul's form instead.
  QuantizeKernel(ImplicitLocOpBuilder &builder, QuantizeOp op,
                 QuantizedTensorType type, const Chip &chip,
                 KernelLibrary &library, const MmaConfig *reader = nullptr)
      : builder(builder), op(op), type(type), scheme(type.getScheme()),
        options(op.getOptions()), chip(chip), library(library), reader(reader),
        sizes(getLogicalSizes(builder, op.getLoc(), op.getInput())),
        resultSizes(sizes),
        isByRow(spansRows(scheme) && scheme.getRank() == 1) {
    if (type.getPacking())
      resultSizes = {toSize(countRows(0)), sizes.back()};
  }

  Parts<Value> launch() {
    Parts<Value> parts;
    Value outer;
    if (scheme.hasGlobalScale())
      outer = parts.global = chooseGlobalScales();
    else if (spansRows(scheme) && !isByRow)
      outer = parts.scales = chooseOuterScales(createPart(
          type.getPartLayouts().scales, type.getNamedPartTypes().scales));

    std::optional<PackedLayout> packing = type.getPacking();
    RowKernel kernel(builder, op.getInput(), isByRow ? countRowThreads() : 128,
                     packing ? packing->columns : 1);
    parts.data = createData();
    data = kernel.addOutput(parts.data);
    rowBytes = kernel.addScalar(
        emitSize(builder, parts.data, -1) *
        (getLogicalType(parts.data).getElementTypeBitWidth() / 8));
    Value newScales = createScales();
    if (newScales)
      scales = kernel.addOutput(newScales);
    if (outer) {
      outerScales = kernel.addInput(outer);
      rowsPerOuterScale = kernel.addScalar(max(countRows(getOuterRank()), 1));
    }
    if (op.getOffset())
      offset = kernel.addScalar(op.getOffset());

    ValueRange results = isByRow ? launchRows(kernel) : launchPieces(kernel);
    parts.data = results[0];
    if (newScales)
      parts.scales = results[1];
    if (newScales && reader)
      parts.global = nullptr;
    return parts;
  }

  Value assemble(const Parts<Value> &parts) {
    return emitAssemble(builder, type, parts, resultSizes);
  }

private:
  /// Returns how many leading dimensions index the scales that span rows.
  size_t getOuterRank() const {
    return spansRows(scheme) || scheme.hasGlobalPerMatrix()
               ? sizes.size() - scheme.getRank()
               : 0;
  }
  /// Returns the rows under each index of the first `rank` dimensions.
  Expr countRows(size_t rank) {
    return emitProduct(builder, ArrayRef(sizes).drop_front(rank).drop_back());
  }
  int64_t countRowThreads() const {
    int64_t length =
        getConstantIntValue(sizes.back()).value_or(4 * kWarpLength);
    return kLanes * std::clamp<int64_t>(llvm::PowerOf2Ceil(llvm::divideCeil(
                                            length, kWarpLength)),
                                        1, 16);
  }

  Value createPart(const PartLayout &layout, RankedTensorType partType) {
    return tensor::EmptyOp::create(
        builder, getPartSizes(builder, op.getLoc(), layout, resultSizes),
        partType.getElementType());
  }
  Value createRows(Expr length, Type elementType) {
    SmallVector<OpFoldResult> shape = sizes;
    shape.back() = toSize(length);
    return tensor::EmptyOp::create(builder, shape, elementType);
  }
  Value createData() {
    if (!reader)
      return createPart(type.getPartLayouts().data,
                        type.getNamedPartTypes().data);
    return createRows(
        ceilDiv(Expr::getIndex(builder, sizes.back()), kAlignment) * kAlignment,
        builder.getIntegerType(reader->activationOperand.getBitWidth()));
  }
  /// Returns null if the kernel writes no scales.
  Value createScales() {
    if (!scheme.getScale() ||
        (reader ? reader->activationScaling == Scaling::Operand
                : spansRows(scheme) && !isByRow))
      return nullptr;
    if (!reader)
      return createPart(type.getPartLayouts().scales,
                        type.getNamedPartTypes().scales);
    Expr length = Expr::getIndex(builder, sizes.back());
    return createRows(spansRows(scheme)
                          ? length.like(1)
                          : ceilDiv(length, scheme.getRowBlockSize()),
                      builder.getF32Type());
  }

  /// Returns the largest `measure` of the pieces [begin, end), for all threads.
  static Expr findMaximum(RowKernel &kernel, Expr begin, Expr end,
                          function_ref<Expr(Expr)> measure) {
    Exprs largest = kernel.forEachPiece(
        begin, end, kernel.getInt(0),
        [&](const Piece &piece, const Exprs &largest) {
          return Exprs{
              max(largest[0], getMaxOfPiece(piece, /*lanes=*/1, measure))};
        });
    return kernel.combineThreads(largest[0], kernel.scratch, max);
  }

  /// Returns the code of the `index`-th scale of whole rows, whose largest
  /// magnitude has the bits `amax`.
  Expr chooseWideScale(RowKernel &kernel, Expr index, Expr amax) {
    const Element &scale = *scheme.getScale();
    int width = scale.getBitWidth();
    if (!op.getScale())
      return emitChooseScale(scheme, options.rule, amax, {}).toInt(width);
    for (auto [actual, expected] :
         llvm::zip(getLogicalSizes(builder, op.getLoc(), op.getScale()),
                   getPartSizes(builder, op.getLoc(),
                                type.getPartLayouts().scales, sizes)))
      assertSameSize(builder, op.getLoc(), actual, expected,
                     "the given scales do not fit the tensor's shape");
    int64_t stride =
        getLogicalType(op.getScale()).getRank() > 0 ? width / 8 : 0;
    Expr given = (kernel.addInput(op.getScale()) + index * stride)
                     .load(builder.getIntegerType(width));
    return select(amax < f32::kInfinity, given, scale.getNanCode());
  }

  /// Fills `result` with the scales that span several rows. Some blocks share
  /// each one's rows, and the last of them to finish chooses it.
  Value chooseOuterScales(Value result) {
    constexpr int64_t kThreads = 256, kPiecesPerBlock = 16;
    Expr count =
        emitProduct(builder, ArrayRef(sizes).take_front(getOuterRank()));
    Expr allPieces =
        countRows(getOuterRank()) *
        ceilDiv(Expr::getIndex(builder, sizes.back()), kWarpLength);
    Expr allBlocks = min(max(ceilDiv(allPieces, kPiecesPerBlock), 1), kThreads);
    RowKernel kernel(builder, op.getInput(), kThreads);
    Pointer target = kernel.addOutput(result);
    Pointer maxima =
        kernel.addResult(toSize(count * allBlocks), builder.getI32Type());
    Pointer counters = kernel.addCounters(count);
    Expr pieces = kernel.addScalar(allPieces),
         blocks = kernel.addScalar(allBlocks);

    Expr index = kernel.tile / blocks, share = ceilDiv(pieces, blocks);
    Expr first = index * pieces + kernel.tile % blocks * share;
    Expr own = findMaximum(
        kernel, first, min(first + share, (index + 1) * pieces),
        scheme.hasGlobalScale() ? emitFiniteMagnitudeBits : emitMagnitudeBits);
    Expr isFirstThread = isEqual(kernel.thread, 0);
    emitIf(isFirstThread, [&] { (maxima + kernel.tile * 4).store(own); });
    Pointer flag = kernel.scratch + kLanes * 4;
    emitIf(kernel.arriveLast(counters + index * 4, blocks.toInt(32), flag,
                             kThreads),
           [&] {
             Expr block =
                 index * blocks + min(kernel.thread.toIndex(), blocks - 1);
             Expr amax = kernel.combineThreads(
                 (maxima + block * 4).load(own.getType()), kernel.scratch, max);
             Expr scale =
                 scheme.hasGlobalScale()
                     ? emitChooseGlobalScale(scheme, options.rule, amax)
                     : chooseWideScale(kernel, index, amax);
             emitIf(isFirstThread, [&] {
               (target + index * (scale.getBitWidth() / 8)).store(scale);
             });
           });
    return kernel.launchBlocks(library, count * allBlocks, kLanes * 4 + 4)[0];
  }

  Value chooseGlobalScales() {
    ArrayRef<OpFoldResult> shape = ArrayRef(sizes).take_front(getOuterRank());
    if (Value given = op.getScale())
      return shape.empty() ? given : emitGivenScales(builder, given, shape);
    return chooseOuterScales(
        tensor::EmptyOp::create(builder, shape, builder.getF32Type()));
  }

  /// A block reads its row twice, the second time from the cache.
  ValueRange launchRows(RowKernel &kernel) {
    Expr row = kernel.tile, begin = row * kernel.piecesPerRow,
         end = begin + kernel.piecesPerRow;
    Expr code = chooseWideScale(
        kernel, row, findMaximum(kernel, begin, end, emitMagnitudeBits));
    Expr scale = emitDecodeScale(scheme, code, {}),
         entry = reader ? scale : code;
    emitIf(isEqual(kernel.thread, 0),
           [&] { (scales + row * (entry.getBitWidth() / 8)).store(entry); });
    kernel.forEachPiece(begin, end, {}, [&](const Piece &piece, const Exprs &) {
      quantize(kernel, piece, code, scale);
      return Exprs();
    });
    return kernel.launchBlocks(library, countRows(0), kLanes * 4);
  }

  ValueRange launchPieces(RowKernel &kernel) {
    kernel.forOwnPiece([&](const Piece &piece) {
      if (!scheme.getScale())
        return quantize(kernel, piece, {}, {});
      int width = scheme.getScale()->getBitWidth();
      auto loadOuter = [&](Type entry) {
        Expr index = getOuterRank() > 0 ? piece.row / rowsPerOuterScale
                                        : piece.row.like(0);
        return (outerScales + index * (entry.getIntOrFloatBitWidth() / 8))
            .load(entry);
      };
      Expr global =
          scheme.hasGlobalScale() ? loadOuter(builder.getF32Type()) : Expr();
      Expr code = spansRows(scheme)
                      ? loadOuter(builder.getIntegerType(width))
                      : emitChooseScale(scheme, options.rule,
                                        getMaxOfPiece(piece,
                                                      scheme.getRowBlockSize() /
                                                          kPieceLength,
                                                      emitMagnitudeBits),
                                        global)
                            .toInt(width);
      Expr scale = emitDecodeScale(scheme, code, global);
      if (scales.getAddress())
        storeScale(kernel, piece, reader ? scale : code);
      quantize(kernel, piece, code, scale);
    });
    return kernel.launchWarps(library);
  }

  void storeScale(RowKernel &kernel, const Piece &piece, Expr scale) {
    Expr length = spansRows(scheme) ? max(kernel.length, 1)
                                    : kernel.getIndex(scheme.getRowBlockSize());
    Expr block = piece.first / length, blocks = ceilDiv(kernel.length, length);
    Expr entry = piece.row * blocks + block;
    if (std::optional<PackedLayout> packing = type.getPacking()) {
      scale = select((piece.row < kernel.rows) & (block < blocks), scale, 0);
      blocks = ceilDiv(kernel.length, packing->step) *
               packing->getBlocksPerStep(scheme);
      auto place = packing->getScaleMap(scheme).apply(
          {piece.row % packing->columns, block});
      entry = (piece.row / packing->columns * blocks + place[0] * 4) *
                  packing->columns +
              place[1];
    }
    emitIf(isEqual(piece.first % length, 0) & (block < blocks),
           [&] { (scales + entry * (scale.getBitWidth() / 8)).store(scale); });
  }

  /// Returns the bits of the reader's operand for an element's `code`.
  Expr toOperand(Expr code, Expr scaleCode) {
    const Element &operand = reader->activationOperand;
    if (scheme.getElement() == operand)
      return code;
    Expr value = emitDecode(scheme.getElement(), code);
    if (reader->activationScaling == Scaling::Operand)
      value = value * emitDecode(*scheme.getScale(), scaleCode);
    return value.to(getTypeOf(operand, op.getContext()))
        .asInt(operand.getBitWidth())
        .toInt(32);
  }

  /// The scale is given as it is stored, and decoded. There may be none.
  void quantize(RowKernel &kernel, const Piece &piece, Expr scaleCode,
                Expr scale) {
    const Element &element = scheme.getElement();
    int64_t block = scheme.getRowBlockSize();
    bool hasBlocks = scale && !spansRows(scheme);
    Exprs values = piece.values;
    if (scale)
      for (Expr &value : values)
        value = emitDivideByScale(
            scheme, value, scale,
            hasBlocks ? kernel.length / block <= piece.first / block : Expr());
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
                 reader ? toOperand(code, scaleCode) : code, 0);
    bool isWhole =
        hasBlocks || reader ||
        getConstantIntValue(sizes.back()).value_or(1) % kPieceLength == 0;
    kernel.storeCodes(
        piece, data, rowBytes, codes,
        (reader ? reader->activationOperand : element).getBitWidth(), isWhole);
  }

  ImplicitLocOpBuilder &builder;
  QuantizeOp op;
  QuantizedTensorType type;
  const Scheme &scheme;
  QuantizeOptions options;
  const Chip &chip;
  KernelLibrary &library;
  const MmaConfig *reader;
  SmallVector<OpFoldResult> sizes, resultSizes;
  /// Whether each row has one scale of its own.
  bool isByRow;

  /// The kernel's parameters. The outer scales are those that span rows.
  Pointer data, scales, outerScales;
  Expr rowBytes, rowsPerOuterScale, offset;
};
} // namespace

Parts<Value> nvvm::launchOperandKernel(ImplicitLocOpBuilder &builder,
                                       QuantizeOp op, const MmaConfig &mma,
                                       KernelLibrary &library) {
  // Matmuls that share `op` get equal launches, which CSE merges.
  ImplicitLocOpBuilder atSource(op.getLoc(), builder);
  return QuantizeKernel(atSource, op, op.getType(), mma.chip, library, &mma)
      .launch();
}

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
  if (!source || !hasQuantizeKernel(source))
    return nullptr;
  ImplicitLocOpBuilder builder(source.getLoc(), op);
  QuantizeKernel kernel(builder, source,
                        cast<QuantizedTensorType>(op->getResult(0).getType()),
                        chip, library);
  return kernel.assemble(kernel.launch());
}
