//===- IntegerProducts.cpp - Exact products of small integers -------------===//
//
// `fpq.matmul` sums in f32, which is exact while the products' magnitudes add
// up to at most 2^24. So K is cut into pieces that do, and their sums are added
// as integers.
//
//===----------------------------------------------------------------------===//

#include "IntegerProducts.h"

#include "BodyTerm.h"
#include "Prequantized.h"
#include "fpq/Builder/Sizes.h"
#include "fpq/Builder/Slices.h"
#include "fpq/Builder/StoredTensor.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

static constexpr int64_t kMaxExactSum = int64_t{1} << 24;

namespace {
/// Bounds on a signed integer.
struct IntegerRange {
  int64_t least, greatest;

  static IntegerRange get(Value value, int depth = 0);
  int64_t getMagnitude() const { return std::max(-least, greatest); }
  bool isByteWide() const { return greatest - least <= UINT8_MAX; }
  /// Such an integer is exact in each type that a kernel may multiply in.
  bool isSmall() const { return getMagnitude() <= UINT8_MAX; }
};

/// Activations as `codes + offset`.
struct ShiftedCodes {
  /// In i8, or else in f32.
  Value codes;
  int64_t magnitude;
  /// A tensor of rank 0, or null.
  Value offset = {};
};
} // namespace

IntegerRange IntegerRange::get(Value value, int depth) {
  constexpr int kMaxDepth = 6;
  // Wider integers are as good as unbounded, and these bounds cannot overflow.
  auto getWidth = [](Value of) {
    return std::min(getElementTypeOrSelf(of).getIntOrFloatBitWidth(), 48U);
  };
  IntegerRange whole{llvm::minIntN(getWidth(value)),
                     llvm::maxIntN(getWidth(value))};
  value = skipMoves(value);
  Operation *op = value.getDefiningOp();
  IntegerRange range = whole;
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant)) &&
                      constant.isSignedIntN(48)) {
    range = {constant.getSExtValue(), constant.getSExtValue()};
  } else if (isa_and_present<arith::ExtSIOp, arith::ExtUIOp>(op)) {
    range = get(op->getOperand(0), depth);
    if (isa<arith::ExtUIOp>(op) && range.least < 0)
      range = {
          0, static_cast<int64_t>(llvm::maxUIntN(getWidth(op->getOperand(0))))};
  } else if (isa_and_present<arith::SubIOp>(op) && depth < kMaxDepth) {
    IntegerRange a = get(op->getOperand(0), depth + 1),
                 b = get(op->getOperand(1), depth + 1);
    range = {a.least - b.greatest, a.greatest - b.least};
  }
  return range.least < whole.least || range.greatest > whole.greatest ? whole
                                                                      : range;
}

bool fpq::isSmallInteger(Value value) {
  auto difference = value.getDefiningOp<arith::SubIOp>();
  return value.getType().isSignlessInteger() &&
         IntegerRange::get(difference ? difference.getLhs() : value).isSmall();
}

/// Returns `tensor - shift` in i8.
static Value emitCodes(ImplicitLocOpBuilder &builder, Value tensor,
                       int64_t shift) {
  Type i8 = builder.getI8Type();
  return emitMap(
      builder, getLogicalSizes(builder, builder.getLoc(), tensor), i8,
      atSameIndex(tensor), [&](ArrayRef<Expr> x) {
        return (x[0].toSigned(builder.getI32Type()) - shift).toSigned(i8);
      });
}

static Value emitSignedCast(ImplicitLocOpBuilder &builder, Value tensor,
                            Type type) {
  return emitMap(builder, getLogicalSizes(builder, builder.getLoc(), tensor),
                 type, atSameIndex(tensor),
                 [&](ArrayRef<Expr> x) { return x[0].toSigned(type); });
}

/// Matches bytes less one zero point, which is then no part of the product. The
/// difference must not wrap, unless the `sums` wrap with it.
static std::optional<ShiftedCodes> splitZeroPoint(ImplicitLocOpBuilder &builder,
                                                  Value tensor, Type sums) {
  auto op = tensor.getDefiningOp<linalg::LinalgOp>();
  if (!op || op->getNumResults() != 1 ||
      !op.getIndexingMapsArray().back().isIdentity())
    return std::nullopt;
  auto difference =
      op.getBlock()->back().getOperand(0).getDefiningOp<arith::SubIOp>();
  if (!difference ||
      (difference.getType() != sums && !IntegerRange::get(tensor).isSmall()))
    return std::nullopt;
  BodyTerm codes(op, difference.getLhs()), zeroPoint(op, difference.getRhs());
  IntegerRange range = IntegerRange::get(codes.value);
  if (!codes.isSimple || !zeroPoint.isSimple || !zeroPoint.loops.empty() ||
      !range.isSmall() || !range.isByteWide() ||
      difference.getType().getIntOrFloatBitWidth() <= 8)
    return std::nullopt;
  int64_t shift = range.least - INT8_MIN;
  Value offset =
      emitMap(builder, {}, sums, atSameIndex(zeroPoint.emit(builder, {})),
              [&](ArrayRef<Expr> x) { return shift - x[0].toSigned(sums); });
  Value all = codes.emit(builder, llvm::to_vector(llvm::seq(op.getNumLoops())));
  return ShiftedCodes{emitCodes(builder, all, shift), -INT8_MIN, offset};
}

static std::optional<ShiftedCodes>
readActivations(ImplicitLocOpBuilder &builder, const WeightedContraction &match,
                Type sums) {
  Value tensor = match.contraction.getActivation();
  IntegerRange range = IntegerRange::get(tensor);
  // Patches are floats.
  if (!match.contraction.isConvolution()) {
    if (llvm::isInt<8>(range.least) && llvm::isInt<8>(range.greatest))
      return ShiftedCodes{emitCodes(builder, tensor, 0), range.getMagnitude()};
    if (match.constant && match.constant->getShape().size() == 2)
      if (std::optional<ShiftedCodes> split =
              splitZeroPoint(builder, tensor, sums))
        return split;
  }
  if (!range.isSmall())
    return std::nullopt;
  return ShiftedCodes{emitSignedCast(builder, tensor, builder.getF32Type()),
                      range.getMagnitude()};
}

/// Returns the run of K from `first` on, as an operand of `fpq.matmul`.
static Value emitPiece(ImplicitLocOpBuilder &builder, Value whole,
                       int64_t first, int64_t length) {
  Box box{{}, getLogicalSizes(builder, builder.getLoc(), whole)};
  box.offsets.assign(box.sizes.size(), builder.getIndexAttr(0));
  bool isWhole = length == getLogicalType(whole).getShape().back();
  box.offsets.back() = builder.getIndexAttr(first);
  box.sizes.back() = builder.getIndexAttr(length);
  auto shape = RankedTensorType::get(decomposeMixedValues(box.sizes).first,
                                     builder.getF32Type());
  if (auto type = dyn_cast<QuantizedTensorType>(whole.getType()))
    return builder.createOrFold<SliceOp>(
        QuantizedTensorType::get(shape, type.getScheme()), whole, ValueRange(),
        ValueRange(), decomposeMixedValues(box.offsets).first,
        shape.getShape());
  Value piece = isWhole ? whole : box.extract(builder, whole);
  if (getElementTypeOrSelf(piece).isF32())
    return piece;
  return emitAssemble(
      builder,
      QuantizedTensorType::get(shape, Scheme::getBare(Element::get("i8"))),
      {piece}, box.sizes);
}

namespace {
/// The right-hand operand of an integer product.
struct IntegerWeight {
  Value tensor;
  /// Bounds on an element's magnitude, and on the sum of those of a row.
  int64_t magnitude = 0, rowMagnitude = 0;
  /// Of a constant's rows.
  SmallVector<int64_t> rowSums = {};
};
} // namespace

static llvm::Expected<IntegerWeight> readWeight(ImplicitLocOpBuilder &builder,
                                                WeightedContraction &match) {
  int64_t depth = match.contraction.getK();
  if (!match.constant) {
    IntegerRange range = IntegerRange::get(match.contraction.getWeight());
    if (!range.isSmall())
      return createStringError("its integers may have more than 8 bits");
    return IntegerWeight{
        emitSignedCast(builder, match.contraction.arrangeWeight(builder),
                       builder.getF32Type()),
        range.getMagnitude(), range.getMagnitude() * depth};
  }
  if (failed(match.constant->evaluate()))
    return createStringError("its weight cannot be computed at compile time");
  std::vector<float> storage;
  ArrayRef<float> values = *match.constant->read(storage);
  llvm::Expected<EncodedWeight> encoded =
      importIntegers(values, match.constant->getShape(),
                     getWeightName(*match.constant), builder.getContext());
  if (!encoded)
    return encoded.takeError();
  IntegerWeight weight{
      ConstantOp::create(builder, encoded->type, encoded->parts)};
  for (; !values.empty(); values = values.drop_front(depth)) {
    int64_t &sum = weight.rowSums.emplace_back(), magnitudes = 0;
    for (float each : values.take_front(depth)) {
      auto value = static_cast<int64_t>(each);
      sum += value;
      magnitudes += std::abs(value);
      weight.magnitude = std::max(weight.magnitude, std::abs(value));
    }
    weight.rowMagnitude = std::max(weight.rowMagnitude, magnitudes);
  }
  return weight;
}

/// Returns `init` plus the float `sums`, and plus `offset` times `rowSums`.
static Value emitTotal(ImplicitLocOpBuilder &builder, Value init,
                       ArrayRef<Value> sums, Value offset,
                       ArrayRef<int64_t> rowSums, Type exact) {
  SmallVector<IndexedTensor> inputs = {atSameIndex(init)};
  llvm::append_range(inputs, llvm::map_range(sums, atSameIndex));
  if (offset) {
    AffineMap all = inputs.front().map;
    Value table = emitTable<int64_t>(builder, builder.getI64Type(), rowSums);
    if (exact.isInteger(32))
      table = emitTable<int32_t>(builder, exact,
                                 llvm::to_vector_of<int32_t>(rowSums));
    inputs.append({atLeadingIndices(offset, all.getNumDims()),
                   {table, all.getMinorSubMap(1)}});
  }
  Type type = getElementTypeOrSelf(init);
  return emitMap(builder, getLogicalSizes(builder, builder.getLoc(), init),
                 type, inputs, [&](ArrayRef<Expr> x) {
                   Expr total = Expr::getConstant(builder, exact, 0);
                   for (Expr sum : x.slice(1, sums.size()))
                     total = total +
                             sum.toSigned(builder.getI32Type()).toSigned(exact);
                   if (offset)
                     total = total + x.end()[-2].toSigned(exact) * x.back();
                   return x[0] + total.toSigned(type);
                 });
}

llvm::Error fpq::raiseIntegerProduct(RewriterBase &rewriter,
                                     WeightedContraction &match,
                                     SmallVectorImpl<Operation *> *products) {
  const Contraction &contraction = match.contraction;
  ImplicitLocOpBuilder builder(match.op.getLoc(), rewriter);
  Type type = getElementTypeOrSelf(match.op->getResult(0));
  int64_t depth = contraction.getK();
  // Each piece of K is an op of its own.
  constexpr int64_t kMaxDepth = 1 << 16;
  if (depth < 1 || depth > kMaxDepth || type.getIntOrFloatBitWidth() > 64 ||
      type.getIntOrFloatBitWidth() < 8 || match.selectedDims)
    return createStringError("it sums integers in a way that no kernel does");

  // What is built for an operand goes again if the other one does not fit.
  std::optional<ShiftedCodes> input = readActivations(builder, match, type);
  if (!input)
    return createStringError("its integers may have more than 8 bits");
  llvm::Expected<IntegerWeight> weight = readWeight(builder, match);
  if (!weight) {
    for (Value unused : {input->codes, input->offset})
      if (unused)
        eraseWithProducers(rewriter, unused.getDefiningOp());
    return weight.takeError();
  }

  int64_t length = depth;
  if (input->magnitude * weight->rowMagnitude > kMaxExactSum)
    length = static_cast<int64_t>(llvm::alignDown(
        kMaxExactSum / (input->magnitude * weight->magnitude), 32));
  // The total needs 64 bits only if the result has them, and may use them.
  IntegerRange range = IntegerRange::get(contraction.getActivation());
  bool isWide = type.getIntOrFloatBitWidth() > 32 &&
                !(range.isSmall() &&
                  llvm::isInt<32>(range.getMagnitude() * weight->rowMagnitude));

  Value rows = contraction.arrangeActivation(builder, input->codes);
  assertSameSize(builder, builder.getLoc(), toSize(emitSize(builder, rows, -1)),
                 builder.getIndexAttr(depth),
                 "the operands of a matmul disagree on K");
  contraction.replace(rewriter, [&](Value init) {
    Value zeros =
        emitZeros(builder, getLogicalSizes(builder, builder.getLoc(), init),
                  builder.getF32Type());
    SmallVector<Value> sums;
    for (int64_t first = 0; first < depth; first += length) {
      int64_t count = std::min(length, depth - first);
      Value lhs = emitPiece(builder, rows, first, count);
      sums.push_back(MatmulOp::create(
          builder, lhs, emitPiece(builder, weight->tensor, first, count),
          zeros));
      if (products)
        products->push_back(sums.back().getDefiningOp());
    }
    return emitTotal(builder, init, sums, input->offset, weight->rowSums,
                     builder.getIntegerType(isWide ? 64 : 32));
  });
  if (Operation *whole = weight->tensor.getDefiningOp())
    eraseWithProducers(rewriter, whole);
  return llvm::Error::success();
}
