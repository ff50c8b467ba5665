//===- Expr.cpp - A small typed builder -----------------------------------===//

#include "fpq/Builder/Expr.h"

#include "fpq/Builder/Sizes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::fpq;

//===----------------------------------------------------------------------===//
// Expr
//===----------------------------------------------------------------------===//

Expr Expr::getIndex(ImplicitLocOpBuilder &builder, int64_t value) {
  return {builder, arith::ConstantIndexOp::create(builder, value)};
}

Expr Expr::getIndex(ImplicitLocOpBuilder &builder, OpFoldResult value) {
  return {builder,
          getValueOrCreateConstantIndexOp(builder, builder.getLoc(), value)};
}

Expr Expr::getConstant(ImplicitLocOpBuilder &builder, Type type, double value) {
  Type element = getElementTypeOrSelf(type);
  TypedAttr attr;
  if (isa<FloatType>(element)) {
    attr = builder.getFloatAttr(element, value);
  } else {
    unsigned width = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
    attr = builder.getIntegerAttr(
        element, APInt(width, static_cast<int64_t>(value), /*isSigned=*/true,
                       /*implicitTrunc=*/true));
  }
  if (auto vector = dyn_cast<VectorType>(type))
    attr = DenseElementsAttr::get(vector, Attribute(attr));
  return {builder, arith::ConstantOp::create(builder, attr)};
}

Expr Expr::getLaneIndices(ImplicitLocOpBuilder &builder, int64_t lanes) {
  return getVector<int32_t>(builder, builder.getI32Type(),
                            llvm::to_vector(llvm::seq<int32_t>(lanes)));
}

Expr Expr::likeBits(uint64_t bits) const {
  Expr scalar = make<arith::ConstantOp>(
      builder->getI64IntegerAttr(static_cast<int64_t>(bits)));
  return Operand::unify(scalar, *this).first;
}

int64_t Expr::getLanes() const {
  auto vector = dyn_cast<VectorType>(getType());
  return vector ? vector.getNumElements() : 1;
}

Type Expr::withElementType(Type elementType) const {
  auto vector = dyn_cast<VectorType>(getType());
  return vector ? vector.clone(elementType) : elementType;
}

Expr Expr::to(Type elementType) const {
  Type from = getElementType();
  Type type = withElementType(elementType);
  if (from == elementType)
    return *this;
  if (from.isIndex() || elementType.isIndex())
    return make<arith::IndexCastUIOp>(type, value);
  bool widens =
      from.getIntOrFloatBitWidth() < elementType.getIntOrFloatBitWidth();
  if (from.isInteger() && elementType.isInteger())
    return widens ? make<arith::ExtUIOp>(type, value)
                  : make<arith::TruncIOp>(type, value);
  if (from.isInteger())
    return make<arith::UIToFPOp>(type, value);
  if (elementType.isInteger())
    return make<arith::FPToUIOp>(type, value);
  return widens ? make<arith::ExtFOp>(type, value)
                : make<arith::TruncFOp>(type, value);
}

Expr Expr::toSigned(Type elementType) const {
  Type type = withElementType(elementType);
  if (!getElementType().isInteger())
    return make<arith::FPToSIOp>(type, value);
  if (!elementType.isInteger())
    return make<arith::SIToFPOp>(type, value);
  if (getBitWidth() < static_cast<int>(elementType.getIntOrFloatBitWidth()))
    return make<arith::ExtSIOp>(type, value);
  return to(elementType);
}

Expr Expr::bitcast(Type elementType) const {
  int width = static_cast<int>(elementType.getIntOrFloatBitWidth());
  if (width == getBitWidth())
    return make<arith::BitcastOp>(withElementType(elementType), value);
  return make<vector::BitCastOp>(
      VectorType::get(getLanes() * getBitWidth() / width, elementType), value);
}

Expr Expr::splat(int64_t lanes) const {
  return make<vector::BroadcastOp>(VectorType::get(lanes, getElementType()),
                                   value);
}

Expr Expr::shuffle(ArrayRef<int64_t> indices) const {
  return make<vector::ShuffleOp>(value, value, indices);
}

Expr Expr::slice(int64_t first, int64_t lanes) const {
  return shuffle(llvm::to_vector(llvm::seq(first, first + lanes)));
}

Expr Expr::getLane(int64_t index) const {
  return make<vector::ExtractOp>(value, index);
}

Expr Expr::getMaxLane() const {
  return make<vector::ReductionOp>(vector::CombiningKind::MAXUI, value);
}

Expr Expr::shiftRightSigned(int bits) const {
  return make<arith::ShRSIOp>(value, like(bits));
}

//===----------------------------------------------------------------------===//
// Operators
//===----------------------------------------------------------------------===//

std::pair<Expr, Expr> Operand::unify(const Operand &a, const Operand &b) {
  if (!a.expr)
    return {b.expr.like(a.literal), b.expr};
  if (!b.expr)
    return {a.expr, a.expr.like(b.literal)};
  if (a.expr.getType() == b.expr.getType())
    return {a.expr, b.expr};
  int64_t lanes = std::max(a.expr.getLanes(), b.expr.getLanes());
  return {a.expr.splat(lanes), b.expr.splat(lanes)};
}

static bool isFloat(Expr value) {
  return isa<FloatType>(value.getElementType());
}

template <typename IntOp, typename FloatOp = IntOp>
static Expr binary(const Operand &a, const Operand &b) {
  auto [x, y] = Operand::unify(a, b);
  return isFloat(x) ? x.make<FloatOp>(Value(x), Value(y))
                    : x.make<IntOp>(Value(x), Value(y));
}

static Expr compare(const Operand &a, const Operand &b,
                    arith::CmpIPredicate ints, arith::CmpFPredicate floats) {
  auto [x, y] = Operand::unify(a, b);
  return isFloat(x) ? x.make<arith::CmpFOp>(floats, x, y)
                    : x.make<arith::CmpIOp>(ints, x, y);
}

Expr fpq::operator+(const Operand &a, const Operand &b) {
  return binary<arith::AddIOp, arith::AddFOp>(a, b);
}
Expr fpq::operator-(const Operand &a, const Operand &b) {
  return binary<arith::SubIOp, arith::SubFOp>(a, b);
}
Expr fpq::operator*(const Operand &a, const Operand &b) {
  return binary<arith::MulIOp, arith::MulFOp>(a, b);
}
Expr fpq::operator/(const Operand &a, const Operand &b) {
  return binary<arith::DivUIOp, arith::DivFOp>(a, b);
}
Expr fpq::operator%(const Operand &a, const Operand &b) {
  return binary<arith::RemUIOp>(a, b);
}
Expr fpq::operator&(const Operand &a, const Operand &b) {
  return binary<arith::AndIOp>(a, b);
}
Expr fpq::operator|(const Operand &a, const Operand &b) {
  return binary<arith::OrIOp>(a, b);
}
Expr fpq::operator^(const Operand &a, const Operand &b) {
  return binary<arith::XOrIOp>(a, b);
}
Expr fpq::operator<<(const Operand &a, const Operand &b) {
  return binary<arith::ShLIOp>(a, b);
}
Expr fpq::operator>>(const Operand &a, const Operand &b) {
  return binary<arith::ShRUIOp>(a, b);
}
Expr fpq::operator<(const Operand &a, const Operand &b) {
  return compare(a, b, arith::CmpIPredicate::ult, arith::CmpFPredicate::OLT);
}
Expr fpq::operator<=(const Operand &a, const Operand &b) {
  return compare(a, b, arith::CmpIPredicate::ule, arith::CmpFPredicate::OLE);
}
Expr fpq::isEqual(const Operand &a, const Operand &b) {
  return compare(a, b, arith::CmpIPredicate::eq, arith::CmpFPredicate::OEQ);
}

Expr fpq::isNan(Expr value) {
  return value.make<arith::CmpFOp>(arith::CmpFPredicate::UNO, value, value);
}

// A float compare and select is one instruction; `minimumf` takes several.
Expr fpq::min(const Operand &a, const Operand &b) {
  auto [x, y] = Operand::unify(a, b);
  return isFloat(x) ? select(y < x, y, x) : binary<arith::MinUIOp>(x, y);
}

Expr fpq::max(const Operand &a, const Operand &b) {
  auto [x, y] = Operand::unify(a, b);
  return isFloat(x) ? select(x < y, y, x) : binary<arith::MaxUIOp>(x, y);
}

Expr fpq::clampSigned(Expr value, const Operand &limit) {
  return min(binary<arith::MaxSIOp>(value, 0), limit);
}

Expr fpq::ceilDiv(const Operand &a, const Operand &b) {
  auto [x, y] = Operand::unify(a, b);
  return (x + (y - 1)) / y;
}

Expr fpq::select(Expr condition, const Operand &ifTrue,
                 const Operand &ifFalse) {
  auto [x, y] = Operand::unify(ifTrue, ifFalse);
  return x.make<arith::SelectOp>(condition, x, y);
}

Expr fpq::selectByBits(Expr code, SmallVector<Expr> values, int firstBit) {
  for (int bit = firstBit; values.size() > 1; bit *= 2) {
    Expr isClear = isEqual(code & bit, 0);
    for (size_t i = 0; i < values.size(); i += 2)
      values[i / 2] = select(isClear, values[i], values[i + 1]);
    values.truncate(values.size() / 2);
  }
  return values.front();
}

Expr fpq::shuffleTwo(Expr a, Expr b, ArrayRef<int64_t> indices) {
  return a.make<vector::ShuffleOp>(a, b, indices);
}

Expr fpq::emitIndexCast(Expr integer) {
  if (integer.getType().isIndex())
    return integer;
  return integer.make<arith::IndexCastOp>(integer.getBuilder().getIndexType(),
                                          integer);
}

Expr fpq::multiplyAdd(Expr a, Expr b, Expr c) {
  auto [x, y] = Operand::unify(a, b);
  if (!isa<VectorType>(x.getType()))
    return x.make<math::FmaOp>(Value(x), Value(y), Value(c));
  return x.make<vector::FMAOp>(Value(x), Value(y), Value(c));
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

void fpq::emitAssert(Expr condition, const Twine &message, const Twine &detail,
                     ArrayRef<Expr> values) {
  ImplicitLocOpBuilder &builder = condition.getBuilder();
  if (auto type = dyn_cast<VectorType>(condition.getType()))
    condition = condition.make<vector::ReductionOp>(
        vector::CombiningKind::AND,
        condition.make<vector::ShapeCastOp>(
            VectorType::get(type.getNumElements(), type.getElementType()),
            condition));
  createAssert(builder, builder.getLoc(), condition, message, detail,
               llvm::to_vector_of<Value>(values));
}

Exprs fpq::toExprs(ImplicitLocOpBuilder &builder, ValueRange values) {
  return llvm::map_to_vector(values, [&](Value v) { return Expr(builder, v); });
}

Exprs fpq::emitLoop(const Operand &begin, Expr end, int64_t step,
                    ArrayRef<Expr> state,
                    function_ref<Exprs(Expr, Exprs)> body) {
  ImplicitLocOpBuilder &builder = end.getBuilder();
  Expr first = Operand::unify(begin, end).first;
  auto loop = scf::ForOp::create(
      builder, first, end, end.like(step), llvm::to_vector_of<Value>(state),
      [&](OpBuilder &, Location, Value index, ValueRange values) {
        Exprs next = body(Expr(builder, index), toExprs(builder, values));
        scf::YieldOp::create(builder, llvm::to_vector_of<Value>(next));
      });
  return toExprs(builder, loop.getResults());
}

void fpq::emitLoop(const Operand &begin, Expr end, int64_t step,
                   function_ref<void(Expr)> body) {
  emitLoop(begin, end, step, {}, [&](Expr index, const Exprs &) {
    body(index);
    return Exprs();
  });
}

Exprs fpq::emitWhile(ArrayRef<Expr> state, function_ref<Expr(Exprs)> condition,
                     function_ref<Exprs(Exprs)> body) {
  ImplicitLocOpBuilder &builder = state.front().getBuilder();
  auto initial = llvm::to_vector_of<Value>(state);
  auto loop = scf::WhileOp::create(
      builder, ValueRange(initial).getTypes(), initial,
      [&](OpBuilder &, Location, ValueRange values) {
        scf::ConditionOp::create(builder, condition(toExprs(builder, values)),
                                 values);
      },
      [&](OpBuilder &, Location, ValueRange values) {
        scf::YieldOp::create(
            builder, llvm::to_vector_of<Value>(body(toExprs(builder, values))));
      });
  return toExprs(builder, loop.getResults());
}

Exprs fpq::emitIf(Expr condition, function_ref<Exprs()> ifTrue,
                  function_ref<Exprs()> ifFalse) {
  ImplicitLocOpBuilder &builder = condition.getBuilder();
  auto yield = [&](function_ref<Exprs()> branch) {
    return [&builder, branch](OpBuilder &, Location) {
      scf::YieldOp::create(builder, llvm::to_vector_of<Value>(branch()));
    };
  };
  auto op =
      scf::IfOp::create(builder, condition, yield(ifTrue), yield(ifFalse));
  return toExprs(builder, op.getResults());
}

void fpq::emitIf(Expr condition, function_ref<void()> body) {
  ImplicitLocOpBuilder &builder = condition.getBuilder();
  auto op = scf::IfOp::create(builder, condition, /*withElseRegion=*/false);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(op.thenBlock());
  body();
}
