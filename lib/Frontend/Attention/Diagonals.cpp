//===- Diagonals.cpp - Terms that are constant along diagonals ------------===//

#include "Diagonals.h"

#include "fpq/Dialect/Constants.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fpq;

/// A band has three.
static constexpr size_t kMaxPieces = 8;

namespace {
/// The elements of a dense constant, inline or in a blob.
class ConstantElements {
public:
  explicit ConstantElements(Value tensor) {
    ElementsAttr attr;
    if (!matchPattern(tensor, m_Constant(&attr)) ||
        !attr.getElementType().isIntOrFloat())
      return;
    type = attr.getElementType();
    width = llvm::divideCeil(type.getIntOrFloatBitWidth(), 8);
    if (auto dense = dyn_cast<DenseElementsAttr>(attr);
        dense && type.isInteger(1)) {
      llvm::append_range(storage, dense.getValues<bool>());
      bytes = storage;
    } else if (width <= sizeof(uint64_t)) {
      bytes = readBytes(attr, storage).value_or(ArrayRef<char>());
    }
  }

  explicit operator bool() const { return !bytes.empty(); }

  uint64_t getBits(int64_t index) const {
    uint64_t bits = 0;
    std::memcpy(&bits, &bytes[index * width], width);
    return bits;
  }

  TypedAttr get(int64_t index) const {
    APInt bits(type.getIntOrFloatBitWidth(), getBits(index), /*isSigned=*/false,
               /*implicitTrunc=*/true);
    if (auto real = dyn_cast<FloatType>(type))
      return FloatAttr::get(real, APFloat(real.getFloatSemantics(), bits));
    return IntegerAttr::get(type, bits);
  }

private:
  Type type;
  size_t width = 0;
  std::vector<char> storage;
  ArrayRef<char> bytes;
};
} // namespace

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

void DiagonalAnalysis::Linear::add(const Linear &other, int64_t times) {
  key += other.key * times;
  token += other.token * times;
  constant += other.constant * times;
  for (const auto &[term, count] : other.unknowns) {
    auto *own = llvm::find_if(unknowns, [&, value = term.value](auto &each) {
      return each.first.value == value;
    });
    if (own == unknowns.end())
      own = &unknowns.emplace_back(term, 0);
    own->second += count * times;
    if (own->second == 0)
      unknowns.erase(own);
  }
}

std::optional<DiagonalAnalysis::Linear>
DiagonalAnalysis::getIndex(const Dimension &dimension) {
  if (dimension.empty())
    return Linear();
  if (tracer->axes.isSame(dimension, keys))
    return Linear{1, 0};
  if (!tokens)
    tokens = dimension;
  return tracer->axes.isSame(dimension, *tokens) ? std::optional(Linear{0, 1})
                                                 : std::nullopt;
}

/// Larger constants might wrap in the program's own arithmetic.
static std::optional<int64_t> getSmallInteger(Attribute attr) {
  auto integer = dyn_cast_if_present<IntegerAttr>(attr);
  return integer && integer.getValue().isSignedIntN(30)
             ? std::optional(integer.getValue().getSExtValue())
             : std::nullopt;
}

/// Matches a constant such as [3, 4, 5].
std::optional<DiagonalAnalysis::Linear>
DiagonalAnalysis::getProgression(const Term &constant) {
  ConstantElements elements(constant.value);
  std::optional<int64_t> first =
      elements ? getSmallInteger(elements.get(0)) : std::nullopt;
  if (!first)
    return std::nullopt;
  for (int64_t i : llvm::seq(getLogicalType(constant.value).getNumElements()))
    if (getSmallInteger(elements.get(i)) != *first + i)
      return std::nullopt;
  std::optional<Linear> index = getIndex(tracer->axes.flatten(constant.layout));
  if (index)
    index->constant = *first;
  return index;
}

std::optional<DiagonalAnalysis::Linear>
DiagonalAnalysis::getLinear(const Term &term) {
  Term source = tracer->resolve(term);
  Type type = getElementTypeOrSelf(source.value);
  if (--budget < 0 ||
      !(type.isIndex() || type.isInteger(32) || type.isInteger(64)))
    return std::nullopt;
  if (Attribute constant = tracer->getConstant(source)) {
    std::optional<int64_t> small = getSmallInteger(constant);
    return small ? std::optional(Linear{0, 0, *small}) : std::nullopt;
  }
  if (auto index = source.value.getDefiningOp<linalg::IndexOp>())
    return getIndex(source.layout[index.getDim()]);
  if (source.is<arith::ExtSIOp, arith::IndexCastOp>())
    return getLinear(source.getOperand(0));
  if (source.is<arith::AddIOp, arith::SubIOp>()) {
    std::optional<Linear> sum = getLinear(source.getOperand(0));
    std::optional<Linear> other = getLinear(source.getOperand(1));
    if (!sum || !other)
      return std::nullopt;
    sum->add(*other, source.is<arith::AddIOp>() ? 1 : -1);
    return sum;
  }
  if (source.is<arith::MulIOp>())
    for (unsigned side : {0, 1})
      if (getSmallInteger(tracer->getConstant(source.getOperand(side))) == 1)
        return getLinear(source.getOperand(1 - side));
  if (tracer->findAxes(source).empty())
    return Linear{0, 0, 0, {{source, 1}}};
  return getProgression(source);
}

bool DiagonalAnalysis::isDiagonal(const Linear &difference) {
  if (difference.token == 0 && !tokens)
    tokens.emplace();
  Linear offset;
  offset.add(difference, -1);
  if (!offsetTerms)
    offsetTerms = offset.unknowns;
  offset.add({0, 0, 0, *offsetTerms}, -1);
  return difference.key == 1 && offset.unknowns.empty() &&
         difference.token == (getTokens().empty() ? 0 : -1);
}

std::optional<Diagonals> DiagonalAnalysis::compare(const Term &comparison) {
  auto op = cast<arith::CmpIOp>(comparison.getOp());
  std::optional<Linear> left = getLinear(comparison.getOperand(0));
  std::optional<Linear> right = getLinear(comparison.getOperand(1));
  if (!left || !right)
    return std::nullopt;
  auto mayBeNegative = [](const Linear &side) {
    return std::min({side.key, side.token, side.constant}) < 0 ||
           !side.unknowns.empty();
  };
  bool isUnsigned = op.getPredicate() >= arith::CmpIPredicate::ult;
  if (isUnsigned && (mayBeNegative(*left) || mayBeNegative(*right)))
    return std::nullopt;

  int64_t sign = left->key >= right->key ? 1 : -1;
  Linear difference;
  difference.add(*left, sign);
  difference.add(*right, -sign);
  if (!isDiagonal(difference))
    return std::nullopt;
  // Only the order of the two sides counts, so 0, 1 and 2 stand for the left.
  auto evaluate = [&](int64_t order) {
    return BoolAttr::get(op.getContext(),
                         arith::applyCmpPredicate(op.getPredicate(),
                                                  APInt(8, 1 + order * sign),
                                                  APInt(8, 1)));
  };
  return Diagonals{{{-difference.constant - 1, evaluate(-1)},
                    {-difference.constant, evaluate(0)},
                    {INT64_MAX, evaluate(1)}}};
}

//===----------------------------------------------------------------------===//
// Diagonals
//===----------------------------------------------------------------------===//

static void append(Diagonals &diagonals, int64_t end, Attribute value) {
  if (!diagonals.pieces.empty() && diagonals.pieces.back().second == value)
    diagonals.pieces.pop_back();
  diagonals.pieces.emplace_back(end, value);
}

/// Takes a constant matrix of tokens by keys, or a slice of one.
std::optional<Diagonals> DiagonalAnalysis::readMatrix(const Term &matrix) {
  Value whole = matrix.value;
  while (auto slice = whole.getDefiningOp<tensor::ExtractSliceOp>()) {
    if (!slice.hasZeroOffset() || !slice.hasUnitStride() ||
        slice.getDroppedDims().any())
      return std::nullopt;
    whole = slice.getSource();
  }
  ConstantElements elements(whole);
  if (!elements || matrix.layout.size() < 2)
    return std::nullopt;
  ArrayRef<int64_t> shape = getLogicalType(whole).getShape();
  int64_t rows = shape.end()[-2], columns = shape.back();
  std::optional<Linear> difference = getIndex(matrix.layout.back());
  std::optional<Linear> row = getIndex(matrix.layout.end()[-2]);
  if (!difference || !row)
    return std::nullopt;
  difference->add(*row, -1);
  if (!isDiagonal(*difference))
    return std::nullopt;

  // Each element must equal the one where its diagonal starts, in any matrix.
  auto getStart = [&](int64_t diagonal) {
    return diagonal < 0 ? -diagonal * columns : diagonal;
  };
  for (int64_t line : llvm::seq(llvm::product_of(shape.drop_back())))
    for (int64_t column : llvm::seq(columns))
      if (elements.getBits(line * columns + column) !=
          elements.getBits(getStart(column - line % rows)))
        return std::nullopt;
  Diagonals diagonals;
  for (int64_t diagonal = 1 - rows; diagonal < columns; ++diagonal) {
    append(diagonals, diagonal, elements.get(getStart(diagonal)));
    if (diagonals.pieces.size() > kMaxPieces)
      return std::nullopt;
  }
  diagonals.pieces.back().first = INT64_MAX;
  return diagonals;
}

std::optional<Diagonals> DiagonalAnalysis::analyze(const Term &term) {
  Term source = tracer->resolve(term);
  if (--budget < 0)
    return std::nullopt;
  if (std::optional<double> number = tracer->getNumber(source))
    return Diagonals{
        {{INT64_MAX,
          FloatAttr::get(getElementTypeOrSelf(source.value), *number)}}};
  if (Attribute constant = tracer->getConstant(source))
    return Diagonals{{{INT64_MAX, constant}}};
  if (!source.getOp())
    return source.isTensor() ? readMatrix(source) : std::nullopt;
  if (source.is<arith::CmpIOp>()) {
    DiagonalAnalysis attempt = *this;
    std::optional<Diagonals> diagonals = attempt.compare(source);
    budget = attempt.budget;
    if (diagonals) {
      *this = attempt;
      return diagonals;
    }
  }

  SmallVector<Diagonals> operands;
  SmallVector<int64_t> ends;
  for (unsigned index : llvm::seq(source.getOp()->getNumOperands())) {
    std::optional<Diagonals> operand = analyze(source.getOperand(index));
    if (!operand)
      return std::nullopt;
    llvm::append_range(ends, llvm::make_first_range(operand->pieces));
    operands.push_back(*operand);
  }
  llvm::sort(ends);
  Diagonals result;
  for (int64_t end : ends) {
    Attribute value = foldScalarOp(
        source.getOp(),
        llvm::map_to_vector(operands, [&](const Diagonals &each) {
          return llvm::find_if(each.pieces,
                               [&](auto piece) { return piece.first >= end; })
              ->second;
        }));
    if (!isa_and_present<FloatAttr, IntegerAttr>(value))
      return std::nullopt;
    append(result, end, value);
  }
  return result;
}
