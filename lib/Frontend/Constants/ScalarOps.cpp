//===- ScalarOps.cpp - Scalar ops, run on the host ------------------------===//
//
// MLIR's folders would intern an attribute for each element, for good.
//
//===----------------------------------------------------------------------===//

#include "ScalarOps.h"

#include "fpq/Builder/Dialects.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fpq;

static int getNumberBits(Type type) {
  return type.isIndex() ? 64 : static_cast<int>(type.getIntOrFloatBitWidth());
}
static double asDouble(int64_t number) {
  return llvm::bit_cast<double>(number);
}
static int64_t asNumber(double value) { return llvm::bit_cast<int64_t>(value); }

bool fpq::isNumberType(Type type) {
  if (isa<FloatType>(type))
    return type.isF64() || getElementOf(type);
  return type.isIntOrIndex() && getNumberBits(type) > 0 &&
         getNumberBits(type) <= 64;
}

int64_t fpq::getNumberBytes(Type type) {
  return llvm::divideCeil(getNumberBits(type), 8);
}

void fpq::decodeNumbers(Type type, MutableArrayRef<int64_t> bits) {
  int width = getNumberBits(type);
  if (!isa<FloatType>(type) || type.isF64()) {
    for (int64_t &each : bits)
      each = llvm::SignExtend64(each, width);
    return;
  }
  Element element = *getElementOf(type);
  for (int64_t &each : bits)
    each = asNumber(width == 32 ? f32::fromBits(each)
                                : element.decode(each & llvm::maxUIntN(width)));
}

void fpq::encodeNumbers(Type type, MutableArrayRef<int64_t> numbers) {
  if (!isa<FloatType>(type) || type.isF64())
    return;
  Element element = *getElementOf(type);
  for (int64_t &each : numbers) {
    auto value = static_cast<float>(asDouble(each));
    if (element.getKind() == Element::Kind::PowerOfTwo)
      each = f32::toBits(value) >> f32::kMantissaBits;
    else
      each = element.getBitWidth() == 32 ? f32::toBits(value)
                                         : element.encode(value);
  }
}

int64_t fpq::toNumber(Type type, double value) {
  return isa<FloatType>(type) ? asNumber(value) : static_cast<int64_t>(value);
}

double fpq::fromNumber(Type type, int64_t number) {
  return isa<FloatType>(type) ? asDouble(number) : static_cast<double>(number);
}

namespace {
/// Runs one op on its operands. With no numbers, it only tells whether it can.
class ScalarEvaluator {
public:
  ScalarEvaluator(Operation *op, ArrayRef<const Numbers *> operands,
                  Numbers &results)
      : op(op), operands(operands), results(results),
        from(getElementTypeOrSelf(op->getOperand(0))),
        to(getElementTypeOrSelf(op->getResult(0))), width(getNumberBits(from)) {
  }

  /// The results are not yet rounded to their type.
  bool run() { return runOnFloats() || runOnIntegers() || runCast(); }

  bool isDefined = true;

private:
  /// Maps the first and the last operand.
  template <typename Function>
  bool map(Function function) {
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = function((*operands.front())[i], (*operands.back())[i]);
    return true;
  }
  template <typename Function>
  bool mapFloats(Function function) {
    return map([&](int64_t a, int64_t b) {
      return asNumber(function(asDouble(a), asDouble(b)));
    });
  }
  bool mapFloat(double (*function)(double)) {
    return mapFloats([&](double a, double) { return function(a); });
  }

  uint64_t toUnsigned(int64_t number) const {
    return number & llvm::maxUIntN(width);
  }
  APInt toAPInt(int64_t number) const {
    return APInt(width, toUnsigned(number));
  }
  /// Returns a `value` that the op is defined for only if it `holds`.
  template <typename T>
  T require(bool holds, T value) {
    isDefined &= holds;
    return holds ? value : 1;
  }

  bool runOnFloats() {
    return llvm::TypeSwitch<Operation *, bool>(op)
        .Case([&](arith::AddFOp) { return mapFloats(std::plus()); })
        .Case([&](arith::SubFOp) { return mapFloats(std::minus()); })
        .Case([&](arith::MulFOp) { return mapFloats(std::multiplies()); })
        .Case([&](arith::DivFOp) { return mapFloats(std::divides()); })
        .Case([&](arith::NegFOp) {
          return mapFloat([](double a) { return -a; });
        })
        .Case([&](arith::MaximumFOp) {
          return mapFloats([](double a, double b) {
            return llvm::maximum(APFloat(a), APFloat(b)).convertToDouble();
          });
        })
        .Case([&](arith::MinimumFOp) {
          return mapFloats([](double a, double b) {
            return llvm::minimum(APFloat(a), APFloat(b)).convertToDouble();
          });
        })
        .Case([&](arith::CmpFOp compare) {
          return map([&](int64_t a, int64_t b) {
            return arith::applyCmpPredicate(compare.getPredicate(),
                                            APFloat(asDouble(a)),
                                            APFloat(asDouble(b)));
          });
        })
        .Case([&](math::AbsFOp) { return mapFloat(std::fabs); })
        .Case([&](math::ExpOp) { return mapFloat(std::exp); })
        .Case([&](math::FloorOp) { return mapFloat(std::floor); })
        .Case([&](math::RoundEvenOp) { return mapFloat(std::nearbyint); })
        .Case([&](math::SqrtOp) { return mapFloat(std::sqrt); })
        .Case([&](math::TanhOp) { return mapFloat(std::tanh); })
        .Case([&](math::RsqrtOp) {
          return mapFloat([](double a) { return 1 / std::sqrt(a); });
        })
        .Case([&](math::PowFOp) {
          return mapFloats([](double a, double b) { return std::pow(a, b); });
        })
        .Case([&](math::FPowIOp) {
          return map([](int64_t a, int64_t b) {
            return asNumber(std::pow(asDouble(a), b));
          });
        })
        .Default(false);
  }

  bool runOnIntegers() {
    auto shift = [&](uint64_t bits) {
      return require(bits < static_cast<uint64_t>(width), bits);
    };
    // A negative divisor could overflow.
    auto divisor = [&](int64_t b) { return require(b > 0, b); };
    return llvm::TypeSwitch<Operation *, bool>(op)
        .Case([&](arith::AddIOp) { return map(std::plus<uint64_t>()); })
        .Case([&](arith::SubIOp) { return map(std::minus<uint64_t>()); })
        .Case([&](arith::MulIOp) { return map(std::multiplies<uint64_t>()); })
        .Case([&](arith::AndIOp) { return map(std::bit_and()); })
        .Case([&](arith::OrIOp) { return map(std::bit_or()); })
        .Case([&](arith::XOrIOp) { return map(std::bit_xor()); })
        .Case([&](arith::ShLIOp) {
          return map([&](uint64_t a, int64_t b) { return a << shift(b); });
        })
        .Case([&](arith::ShRSIOp) {
          return map([&](int64_t a, int64_t b) { return a >> shift(b); });
        })
        .Case([&](arith::ShRUIOp) {
          return map(
              [&](int64_t a, int64_t b) { return toUnsigned(a) >> shift(b); });
        })
        .Case([&](arith::DivSIOp) {
          return map([&](int64_t a, int64_t b) { return a / divisor(b); });
        })
        .Case([&](arith::DivUIOp) {
          return map(
              [&](int64_t a, int64_t b) { return toUnsigned(a) / divisor(b); });
        })
        .Case([&](arith::RemSIOp) {
          return map([&](int64_t a, int64_t b) { return a % divisor(b); });
        })
        .Case([&](arith::RemUIOp) {
          return map(
              [&](int64_t a, int64_t b) { return toUnsigned(a) % divisor(b); });
        })
        .Case([&](arith::MaxSIOp) {
          return map([](int64_t a, int64_t b) { return std::max(a, b); });
        })
        .Case([&](arith::MinSIOp) {
          return map([](int64_t a, int64_t b) { return std::min(a, b); });
        })
        .Case([&](arith::CmpIOp compare) {
          return map([&](int64_t a, int64_t b) {
            return arith::applyCmpPredicate(compare.getPredicate(), toAPInt(a),
                                            toAPInt(b));
          });
        })
        .Case([&](arith::SelectOp) {
          for (size_t i = 0; i < results.size(); ++i)
            results[i] = (*operands[(*operands[0])[i] ? 1 : 2])[i];
          return true;
        })
        .Default(false);
  }

  bool runCast() {
    auto copy = [&] { return map([](int64_t a, int64_t) { return a; }); };
    // A double would round a long integer before its type does.
    auto toFloat = [&](auto integer) {
      return asNumber(to.isF64() ? static_cast<double>(integer)
                                 : static_cast<float>(integer));
    };
    return llvm::TypeSwitch<Operation *, bool>(op)
        .Case<arith::ExtFOp, arith::ExtSIOp, arith::IndexCastOp,
              arith::TruncIOp>([&](auto) { return copy(); })
        .Case([&](arith::TruncFOp narrowing) {
          return getNumberBits(to) >= 16 && !narrowing.getRoundingmode() &&
                 copy();
        })
        .Case<arith::ExtUIOp, arith::IndexCastUIOp>([&](auto) {
          return map([&](int64_t a, int64_t) { return toUnsigned(a); });
        })
        .Case([&](arith::SIToFPOp) {
          return map([&](int64_t a, int64_t) { return toFloat(a); });
        })
        .Case([&](arith::UIToFPOp) {
          return map(
              [&](int64_t a, int64_t) { return toFloat(toUnsigned(a)); });
        })
        .Case<arith::FPToSIOp, arith::FPToUIOp>([&](auto) {
          return map([&](int64_t a, int64_t) {
            return static_cast<int64_t>(
                require(std::abs(asDouble(a)) < 0x1p63, asDouble(a)));
          });
        })
        .Case([&](arith::BitcastOp) {
          copy();
          encodeNumbers(from, results);
          decodeNumbers(to, results);
          return true;
        })
        .Default(false);
  }

  Operation *op;
  ArrayRef<const Numbers *> operands;
  Numbers &results;
  Type from, to;
  int width;
};
} // namespace

bool fpq::canEvaluateScalarOp(Operation *op) {
  auto holdsNumbers = [](Type type) {
    return !isa<VectorType>(type) && isNumberType(getElementTypeOrSelf(type));
  };
  Numbers none;
  return op->getNumOperands() > 0 && op->getNumResults() == 1 &&
         llvm::all_of(op->getOperandTypes(), holdsNumbers) &&
         holdsNumbers(op->getResult(0).getType()) &&
         ScalarEvaluator(op, {}, none).run();
}

LogicalResult fpq::evaluateScalarOp(Operation *op,
                                    ArrayRef<const Numbers *> operands,
                                    Numbers &results) {
  results.resize(operands.front()->size());
  ScalarEvaluator evaluator(op, operands, results);
  evaluator.run();
  Type type = getElementTypeOrSelf(op->getResult(0));
  encodeNumbers(type, results);
  decodeNumbers(type, results);
  return success(evaluator.isDefined);
}
