//===- SymbolicSize.cpp - Sizes that can be compared ----------------------===//

#include "SymbolicSize.h"

#include "fpq/Builder/ScalarOps.h"
#include "fpq/Builder/Tensors.h"

#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::fpq;

/// Looks at each size once: a model's layers compute theirs from the last
/// one's.
class SymbolicSize::Finder {
public:
  /// Takes a dimension of a tensor, or with -1, an integer.
  SymbolicSize get(Value value, int64_t dim) {
    if (auto found = known.find({value, dim}); found != known.end())
      return found->second;
    // Past this many ops a size is an unknown, which only loses a match.
    constexpr int kMaxDepth = 1024;
    if (depth == kMaxDepth)
      return {value, dim};
    llvm::SaveAndRestore nested(depth, depth + 1);
    SymbolicSize size = dim < 0 ? findInteger(value) : findDim(value, dim);
    return known[{value, dim}] = size;
  }

  SymbolicSize get(OpFoldResult integer) {
    if (std::optional<int64_t> constant = getConstantIntValue(integer))
      return SymbolicSize(*constant);
    return get(cast<Value>(integer), -1);
  }

private:
  SymbolicSize findDim(Value tensor, int64_t dim);
  SymbolicSize findInteger(Value value);
  std::optional<bool> decide(Value condition);

  DenseMap<Unknown, SymbolicSize> known;
  int depth = 0;
};

SymbolicSize SymbolicSize::get(Value tensor, int64_t dim) {
  return Finder().get(tensor, dim);
}

SymbolicSize SymbolicSize::get(OpFoldResult integer) {
  return Finder().get(integer);
}

SymbolicSize SymbolicSize::Finder::findDim(Value tensor, int64_t dim) {
  if (int64_t size = getLogicalType(tensor).getDimSize(dim);
      ShapedType::isStatic(size))
    return SymbolicSize(size);
  Operation *op = tensor.getDefiningOp();
  if (!op)
    return {tensor, dim};

  if (auto empty = dyn_cast<tensor::EmptyOp>(op))
    return get(empty.getMixedSizes()[dim]);
  if (auto writer = dyn_cast<DestinationStyleOpInterface>(op))
    return get(writer.getTiedOpOperand(cast<OpResult>(tensor))->get(), dim);
  if ((isa<DequantizeOp, HadamardOp, QuantizeOp, tensor::CastOp>(op) ||
       isElementwiseOnTensors(op)) &&
      !isa<UnrankedTensorType>(op->getOperand(0).getType()))
    return get(op->getOperand(0), dim);
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
    return get(expand.getMixedOutputShape()[dim]);
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
      slice && slice.getDroppedDims().none())
    return get(slice.getMixedSizes()[dim]);
  if (auto reshape = dyn_cast<tensor::ReshapeOp>(op))
    if (auto shape = reshape.getShape().getDefiningOp<tensor::FromElementsOp>())
      return get(OpFoldResult(shape.getElements()[dim]));
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op)) {
    SymbolicSize product;
    SmallVector<ReassociationIndices> groups =
        collapse.getReassociationIndices();
    for (int64_t part : groups[dim])
      product = product * get(collapse.getSrc(), part);
    return product;
  }
  return {tensor, dim};
}

/// torch-mlir asks of each size whether it is the -1 of a reshape.
std::optional<bool> SymbolicSize::Finder::decide(Value condition) {
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare)
    return std::nullopt;
  std::optional<int64_t> limit = getConstantIntValue(compare.getRhs());
  if (!(compare.getPredicate() == arith::CmpIPredicate::slt && limit == 0) &&
      !(compare.getPredicate() == arith::CmpIPredicate::eq && limit == -1))
    return std::nullopt;
  SymbolicSize size = get(OpFoldResult(compare.getLhs()));
  bool isSize = size.factor >= 0 &&
                llvm::all_of(size.unknowns,
                             [](Unknown each) { return each.second >= 0; });
  return isSize ? std::optional(false) : std::nullopt;
}

SymbolicSize SymbolicSize::Finder::findInteger(Value value) {
  Operation *op = value.getDefiningOp();
  bool isWide = value.getType().isIndex() || value.getType().isInteger(64);
  if (!op || !isWide)
    return {value, -1};
  auto getOperand = [&](unsigned index) {
    return get(OpFoldResult(op->getOperand(index)));
  };

  if (isa<arith::IndexCastOp>(op))
    return getOperand(0);
  if (auto dim = dyn_cast<tensor::DimOp>(op))
    if (std::optional<int64_t> index = dim.getConstantIndex();
        index && dim.getSource().getType().hasRank() &&
        static_cast<uint64_t>(*index) <
            dim.getSource().getType().getShape().size())
      return get(dim.getSource(), *index);
  if (isa<arith::MulIOp>(op))
    return getOperand(0) * getOperand(1);
  if (isa<arith::DivSIOp, arith::DivUIOp>(op))
    if (std::optional<SymbolicSize> quotient = getOperand(0) / getOperand(1))
      return *quotient;
  if (isa<arith::SelectOp>(op))
    if (std::optional<bool> holds = decide(op->getOperand(0)))
      return getOperand(*holds ? 1 : 2);
  if (isa<arith::MaxSIOp, arith::MaxUIOp, arith::SelectOp>(op))
    if (SymbolicSize last = getOperand(op->getNumOperands() - 1);
        last == getOperand(op->getNumOperands() - 2))
      return last;
  return {value, -1};
}

OpFoldResult SymbolicSize::emit(ImplicitLocOpBuilder &builder) const {
  Expr product = Expr::getIndex(builder, factor);
  for (auto [value, dim] : unknowns)
    product = product * (dim < 0 ? emitIndexCast({builder, value})
                                 : emitSize(builder, value, dim));
  // A type that was built from `getStatic` has this size as dynamic.
  return unknowns.empty() ? toSize(product) : OpFoldResult(Value(product));
}

SymbolicSize SymbolicSize::operator*(const SymbolicSize &other) const {
  SymbolicSize product = *this;
  // The program's own product wraps too.
  (void)llvm::MulOverflow(factor, other.factor, product.factor);
  product.unknowns.append(other.unknowns);
  return product;
}

std::optional<SymbolicSize>
SymbolicSize::operator/(const SymbolicSize &other) const {
  if (other.factor <= 0 || factor % other.factor != 0)
    return std::nullopt;
  SymbolicSize quotient = *this;
  quotient.factor /= other.factor;
  for (Unknown each : other.unknowns) {
    auto *found = llvm::find(quotient.unknowns, each);
    if (found == quotient.unknowns.end())
      return std::nullopt;
    quotient.unknowns.erase(found);
  }
  return quotient;
}

bool SymbolicSize::operator==(const SymbolicSize &other) const {
  return factor == other.factor &&
         std::is_permutation(unknowns.begin(), unknowns.end(),
                             other.unknowns.begin(), other.unknowns.end());
}
