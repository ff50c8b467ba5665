//===- Expr.h - A small typed builder ---------------------------*- C++ -*-===//
//
// Lets generated code be written as the arithmetic that it is:
//
//   Expr magnitude = value.bitcast(i32) & 0x7FFFFFFF;
//   Expr code = select(magnitude < minNormal, subnormal, normal);
//
// Each operator picks its `arith` op by type. A literal takes the type of the
// other operand, and a scalar is broadcast to meet a vector, so the same code
// serves a linalg body and a vector kernel. Integers compare and divide as
// unsigned, and `>>` is a logical shift.
//
// C++ leaves the order of operands open. It does not change what is computed,
// and is fixed for one build.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_BUILDER_EXPR_H
#define FPQ_BUILDER_EXPR_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fpq {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

/// An SSA value, and the builder that the ops which use it are made with.
class Expr {
public:
  Expr() = default;
  Expr(ImplicitLocOpBuilder &builder, Value value)
      : builder(&builder), value(value) {}

  static Expr getIndex(ImplicitLocOpBuilder &builder, int64_t value);
  static Expr getIndex(ImplicitLocOpBuilder &builder, OpFoldResult value);
  /// Returns `value` as a scalar or a splat of `type`.
  static Expr getConstant(ImplicitLocOpBuilder &builder, Type type,
                          double value);
  /// Returns the vector of `values`, whose elements of `type` have their size.
  template <typename T>
  static Expr getVector(ImplicitLocOpBuilder &builder, Type type,
                        ArrayRef<T> values) {
    return {builder,
            arith::ConstantOp::create(
                builder, DenseElementsAttr::get(
                             VectorType::get(values.size(), type), values))};
  }
  /// Returns 0, 1, 2 and so on.
  static Expr getLaneIndices(ImplicitLocOpBuilder &builder, int64_t lanes);

  operator Value() const { return value; }
  explicit operator bool() const { return static_cast<bool>(value); }
  ImplicitLocOpBuilder &getBuilder() const { return *builder; }
  Type getType() const { return value.getType(); }
  Type getElementType() const { return getElementTypeOrSelf(value); }
  int getBitWidth() const { return getElementType().getIntOrFloatBitWidth(); }
  /// Returns the scalar or vector type of this shape and of `elementType`.
  Type withElementType(Type elementType) const;
  /// Returns the length of a vector, or 1.
  int64_t getLanes() const;

  /// Returns the literal `number` in this value's type.
  Expr like(double number) const {
    return getConstant(*builder, getType(), number);
  }
  /// The same for a 64-bit integer, which a double may not hold.
  Expr likeBits(uint64_t bits) const;

  /// Builds `Op` with the same builder.
  template <typename Op, typename... Args>
  Expr make(Args &&...args) const {
    return {*builder, builder->createOrFold<Op>(std::forward<Args>(args)...)};
  }

  /// Converts each element's value. `to` reads an integer as unsigned, and
  /// `toSigned` as signed.
  Expr to(Type elementType) const;
  Expr toSigned(Type elementType) const;
  Expr toInt(int width) const { return to(builder->getIntegerType(width)); }
  Expr toIndex() const { return to(builder->getIndexType()); }
  Expr toF32() const { return to(builder->getF32Type()); }
  /// Reads the same bits as other elements. A vector changes length to fit.
  Expr bitcast(Type elementType) const;
  Expr asInt(int width) const {
    return bitcast(builder->getIntegerType(width));
  }
  Expr asF32() const { return bitcast(builder->getF32Type()); }

  Expr splat(int64_t lanes) const;
  /// Returns the vector of this one's elements at `indices`.
  Expr shuffle(ArrayRef<int64_t> indices) const;
  /// Returns the `lanes` elements of this vector from `first` on.
  Expr slice(int64_t first, int64_t lanes) const;
  Expr getLane(int64_t index) const;
  /// Returns the largest element of a vector of unsigned integers.
  Expr getMaxLane() const;

  Expr shiftRightSigned(int bits) const;

private:
  ImplicitLocOpBuilder *builder = nullptr;
  Value value;
};

/// An `Expr`, or a literal that takes its type from the other operand.
class Operand {
public:
  Operand(Expr expr) : expr(expr) {}
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Operand(T literal) : literal(static_cast<double>(literal)) {}

  /// Returns both operands in one type. At most one may be a literal.
  static std::pair<Expr, Expr> unify(const Operand &a, const Operand &b);

private:
  Expr expr;
  double literal = 0;
};

Expr operator+(const Operand &a, const Operand &b);
Expr operator-(const Operand &a, const Operand &b);
Expr operator*(const Operand &a, const Operand &b);
Expr operator/(const Operand &a, const Operand &b);
Expr operator%(const Operand &a, const Operand &b);
Expr operator&(const Operand &a, const Operand &b);
Expr operator|(const Operand &a, const Operand &b);
Expr operator^(const Operand &a, const Operand &b);
Expr operator<<(const Operand &a, const Operand &b);
Expr operator>>(const Operand &a, const Operand &b);
/// False if a float is NaN.
Expr operator<(const Operand &a, const Operand &b);
Expr operator<=(const Operand &a, const Operand &b);
Expr isEqual(const Operand &a, const Operand &b);
Expr isNan(Expr value);
/// The result is `a` if a float is NaN.
Expr min(const Operand &a, const Operand &b);
Expr max(const Operand &a, const Operand &b);
/// Limits the signed integer `value` to [0, `limit`].
Expr clampSigned(Expr value, const Operand &limit);
Expr ceilDiv(const Operand &a, const Operand &b);
Expr select(Expr condition, const Operand &ifTrue, const Operand &ifFalse);
/// Picks one of `values`, whose count is a power of two, by the bits of `code`
/// from the mask `firstBit` up.
Expr selectByBits(Expr code, SmallVector<Expr> values, int firstBit = 1);
/// Returns the elements at `indices` of `a` followed by `b`.
Expr shuffleTwo(Expr a, Expr b, ArrayRef<int64_t> indices);

/// Returns `a * b + c`, rounded once where the processor can.
Expr multiplyAdd(Expr a, Expr b, Expr c);

/// Reads a signed integer as an index. A negative one compares above any size.
Expr emitIndexCast(Expr integer);

/// Fails at run time unless `condition` holds, in every lane. The error adds
/// `detail` to `message`, with one of the indices `values` in place of each
/// `{}`.
void emitAssert(Expr condition, const Twine &message, const Twine &detail = "",
                ArrayRef<Expr> values = {});

using Exprs = SmallVector<Expr>;

Exprs toExprs(ImplicitLocOpBuilder &builder, ValueRange values);

/// The indices [begin, end).
struct IndexRange {
  Expr begin, end;
};

/// Builds `for (i = begin; i < end; i += step) state = body(i, state)`.
Exprs emitLoop(const Operand &begin, Expr end, int64_t step,
               ArrayRef<Expr> state, function_ref<Exprs(Expr, Exprs)> body);
void emitLoop(const Operand &begin, Expr end, int64_t step,
              function_ref<void(Expr)> body);

/// Builds `while (condition(state)) state = body(state)`.
Exprs emitWhile(ArrayRef<Expr> state, function_ref<Expr(Exprs)> condition,
                function_ref<Exprs(Exprs)> body);

/// Builds `condition ? ifTrue() : ifFalse()`, running only one of them.
Exprs emitIf(Expr condition, function_ref<Exprs()> ifTrue,
             function_ref<Exprs()> ifFalse);
void emitIf(Expr condition, function_ref<void()> body);

} // namespace mlir::fpq

#endif // FPQ_BUILDER_EXPR_H
