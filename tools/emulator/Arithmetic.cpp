//===- Arithmetic.cpp - Instructions on registers -------------------------===//
//
// Floats are computed in f64 and then rounded, which for these operations is
// the same as rounding once.
//
//===----------------------------------------------------------------------===//

#include "Block.h"

#include <cmath>

using namespace ptx;
using Bits = uint64_t;

/// Applies `function` to up to three operands, in each lane.
template <typename Function>
static Action map(const Instruction &in, Function function) {
  auto source = [&](size_t i) {
    return in[std::min(i, in.operands.size() - 1)];
  };
  return [function, d = in[0], a = source(1), b = source(2),
          c = source(3)](Warp &warp) {
    Bits *results = warp[d];
    const Bits *x = warp[a], *y = warp[b], *z = warp[c];
    warp.forEachLane([&](int i) { results[i] = function(x[i], y[i], z[i]); });
  };
}

//===----------------------------------------------------------------------===//
// Moves, comparisons and conversions
//===----------------------------------------------------------------------===//

static Action buildMove(Instruction &in) {
  Type type = in.takeType();
  bool unpacks = in.operands[0].registers.size() > 1;
  return [unpacks, bits = type.bits, whole = in[unpacks ? 1 : 0],
          pieces = in.operands[unpacks ? 0 : 1].registers](Warp &warp) {
    int width = bits / pieces.size();
    warp.forEachLane([&](int lane) {
      Bits value = unpacks ? warp[whole][lane] : 0;
      for (size_t i = 0; i < pieces.size(); ++i)
        if (Bits &piece = warp[pieces[i]][lane]; unpacks)
          piece = getField(value, i * width, width);
        else
          value |= getField(piece, 0, width) << (i * width);
      if (!unpacks)
        warp[whole][lane] = value;
    });
  };
}

static Action buildComparison(Instruction &in) {
  // Each test accepts some of four outcomes.
  enum : uint8_t { Less = 1, Equal = 2, More = 4, Unordered = 8 };
  static const std::map<std::string, int> tests = {
      {"lt", Less},       {"le", Less | Equal},
      {"eq", Equal},      {"ge", More | Equal},
      {"gt", More},       {"ne", Less | More},
      {"nan", Unordered}, {"num", Less | Equal | More}};
  std::string name = in.modifiers.at(0);
  in.take(name);
  int accepted = name.back() == 'u' ? tests.at(name.substr(0, 2)) | Unordered
                                    : tests.at(name);
  Type type = in.takeType();
  auto order = [](auto a, auto b) {
    return a < b ? Less : a == b ? Equal : a > b ? More : Unordered;
  };
  return [=, results = in.operands[0].registers, x = in[1],
          y = in[2]](Warp &warp) {
    warp.forEachLane([&](int lane) {
      Bits a = warp[x][lane], b = warp[y][lane];
      for (int i = 0; i < type.count; ++i) {
        int outcome =
            type.isFloat()
                ? order(type.decode(a >> 16 * i), type.decode(b >> 16 * i))
            : type.kind == 's'
                ? order(int64_t(type.extend(a)), int64_t(type.extend(b)))
                : order(type.extend(a), type.extend(b));
        warp[results.at(i)][lane] = (outcome & accepted) != 0;
      }
    });
  };
}

static Action buildConversion(Instruction &in) {
  static const std::map<std::string, double (*)(double)> roundings = {
      {"rni", std::nearbyint},
      {"rzi", std::trunc},
      {"rmi", std::floor},
      {"rpi", std::ceil},
      {"", [](double x) { return x; }}};
  auto *toIntegral = roundings.at(in.takeAny({"rni", "rzi", "rmi", "rpi"}));
  in.take("rn");
  bool saturates = in.take("satfinite");
  Type to = in.takeType(), from = in.takeType();
  if (!to.isFloat() && !from.isFloat())
    return map(in,
               [=](Bits a, Bits, Bits) { return to.extend(from.extend(a)); });

  auto convert = [=](Bits a) -> Bits {
    long double value = from.isFloat() ? toIntegral(from.decode(a))
                        : from.kind == 's'
                            ? (long double)int64_t(from.extend(a))
                            : (long double)from.extend(a);
    if (to.isFloat())
      return to.encode(to.bits == 32 ? float(value) : double(value), saturates);
    long double end = std::ldexp(1.0, to.bits - (to.kind == 's' ? 1 : 0));
    value = std::isnan(value)
                ? 0
                : std::clamp(value, to.kind == 's' ? -end : 0, end - 1);
    return value < 0 ? int64_t(value) : Bits(value);
  };
  // Six bits take a byte. Of two sources, the first gives the upper half.
  int toWidth = to.bits == 6 ? 8 : to.bits;
  int fromWidth = from.bits == 6 ? 8 : from.bits;
  return map(in, [=](Bits a, Bits b, Bits) {
    if (to.count == 1)
      return convert(a);
    return from.count == 1 ? convert(a) << toWidth | convert(b)
                           : convert(a >> fromWidth) << toWidth | convert(a);
  });
}

//===----------------------------------------------------------------------===//
// Floats
//===----------------------------------------------------------------------===//

static Action buildFloatOp(Instruction &in, Type type) {
  const std::string &op = in.opcode;
  Bits signs = Bits{type.count == 2 ? 0x10001U : 1} << (type.bits - 1);
  if (op == "neg")
    return map(in, [=](Bits a, Bits, Bits) { return a ^ signs; });
  if (op == "abs")
    return map(in, [=](Bits a, Bits, Bits) { return a & ~signs; });
  if (op == "copysign")
    return map(
        in, [=](Bits a, Bits b, Bits) { return (a & signs) | (b & ~signs); });

  using D = double;
  static const std::map<std::string, D (*)(D, D, D)> functions = {
      {"add", [](D a, D b, D) { return a + b; }},
      {"sub", [](D a, D b, D) { return a - b; }},
      {"mul", [](D a, D b, D) { return a * b; }},
      {"div", [](D a, D b, D) { return a / b; }},
      {"rcp", [](D a, D, D) { return 1 / a; }},
      {"sqrt", [](D a, D, D) { return std::sqrt(a); }},
      {"ex2", [](D a, D, D) { return std::exp2(a); }},
      {"fma", [](D a, D b, D c) { return std::fma(a, b, c); }},
      {"fma32", [](D a, D b, D c) -> D { return std::fmaf(a, b, c); }},
      {"min",
       [](D a, D b, D) {
         return a == b && std::signbit(a) ? a : a == b ? b : std::fmin(a, b);
       }},
      {"max", [](D a, D b, D) {
         return a == b && std::signbit(a) ? b : a == b ? a : std::fmax(a, b);
       }}};
  auto found = functions.find(op == "fma" && type.bits == 32 ? "fma32" : op);
  if (found == functions.end())
    return {};
  in.take("rn");
  bool flushes = op == "ex2" && in.take("approx") && in.take("ftz");
  // From sm_100 on, all operands but the addend may be halves.
  std::string half = in.takeAny({"f16", "bf16"});
  Type first = half.empty() ? type : *Type::parse(half);
  return map(in, [type, flushes, first, second = op == "fma" ? first : type,
                  function = found->second, keepsNan = in.take("NaN"),
                  hasThird = (op == "min" || op == "max") &&
                             in.operands.size() > 3](Bits a, Bits b, Bits c) {
    Bits result = 0;
    for (int shift = 0; shift < type.count * type.bits; shift += type.bits) {
      D x = first.decode(a >> shift), y = second.decode(b >> shift);
      D z = type.decode(c >> shift);
      auto apply = [&](D left, D right) {
        return keepsNan && std::isunordered(left, right)
                   ? NAN
                   : function(left, right, z);
      };
      D value = hasThird ? apply(apply(x, y), z) : apply(x, y);
      result |= type.encode(flushes && value < 0x1p-126 ? 0 : value) << shift;
    }
    return result;
  });
}

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

static Action buildProduct(Instruction &in, Type type) {
  std::string part = in.takeAny({"lo", "hi", "wide"});
  return map(in, [type, adds = in.opcode == "mad",
                  shift = part == "hi" ? type.bits : 0,
                  bits = type.bits * (part == "wide" ? 2 : 1)](Bits a, Bits b,
                                                               Bits c) {
    auto widen = [&](Bits x) -> unsigned __int128 {
      return type.kind == 's' ? __int128{int64_t(type.extend(x))}
                              : type.extend(x);
    };
    return getField((widen(a) * widen(b) >> shift) + (adds ? c : 0), 0, bits);
  });
}

static Bits permuteBytes(Bits a, Bits b, Bits selectors) {
  Bits result = 0;
  for (int i = 0; i < 4; ++i) {
    int selector = getField(selectors, 4 * i, 4);
    int8_t byte = (b << 32 | uint32_t(a)) >> selector % 8 * 8;
    result |= Bits{uint8_t(selector & 8 ? byte >> 7 : byte)} << 8 * i;
  }
  return result;
}

static Action buildBitOp(Instruction &in, Type type) {
  const std::string &op = in.opcode;
  if (op == "prmt")
    return map(in, permuteBytes);
  if (op == "dp4a" && type.kind == 'u' && in.take("u32"))
    return map(in, [](Bits a, Bits b, Bits c) {
      for (int shift = 0; shift < 32; shift += 8)
        c += getField(a, shift, 8) * getField(b, shift, 8);
      return getField(c, 0, 32);
    });
  if (op == "lop3")
    return [d = in[0], a = in[1], b = in[2], c = in[3],
            table = in[4]](Warp &warp) {
      warp.forEachLane([&](int i) {
        Bits result = 0;
        for (int row = 0; row < 8; ++row)
          if (warp[table][i] >> row & 1)
            result |= (row & 4 ? warp[a][i] : ~warp[a][i]) &
                      (row & 2 ? warp[b][i] : ~warp[b][i]) &
                      (row & 1 ? warp[c][i] : ~warp[c][i]);
        warp[d][i] = getField(result, 0, 32);
      });
    };
  if (op == "popc")
    return map(in, [=](Bits a, Bits, Bits) -> Bits {
      return __builtin_popcountll(type.extend(a));
    });
  if (op == "clz")
    return map(in, [=](Bits a, Bits, Bits) -> Bits {
      Bits value = type.extend(a);
      return value == 0 ? type.bits : __builtin_clzll(value) - (64 - type.bits);
    });
  if (op == "shf") {
    bool left = in.takeAny({"l", "r"}) == "l";
    bool wraps = in.takeAny({"wrap", "clamp"}) == "wrap";
    return map(in, [=](Bits a, Bits b, Bits c) {
      uint32_t count = wraps ? c % 32 : std::min<uint32_t>(c, 32);
      return getField(b << 32 | uint32_t(a), left ? 32 - count : count, 32);
    });
  }
  if (op == "bfi")
    return [d = in[0], field = in[1], base = in[2], first = in[3],
            length = in[4], bits = type.bits](Warp &warp) {
      warp.forEachLane([&](int i) {
        uint8_t start = warp[first][i], count = warp[length][i];
        require(count > 0 && start + count <= bits, "a bit field does not fit");
        Bits mask = getField(-1, 0, count) << start;
        warp[d][i] = (warp[base][i] & ~mask) | (warp[field][i] << start & mask);
      });
    };
  if (op == "bfe")
    return map(in, [=](Bits a, Bits first, Bits length) {
      Type field{type.kind,
                 std::min<int>(uint8_t(length), type.bits - uint8_t(first))};
      require(field.bits > 0, "an empty bit field");
      return getField(field.extend(a >> uint8_t(first)), 0, type.bits);
    });
  return {};
}

static Action buildIntegerOp(Instruction &in, Type type) {
  const std::string &op = in.opcode;
  auto apply = [&](auto function) {
    return map(in, [=](Bits a, Bits b, Bits) {
      Bits result = 0;
      for (int shift = 0; shift < type.count * type.bits; shift += type.bits)
        result |= getField(function(type.extend(a >> shift),
                                    type.extend(b >> shift), uint32_t(b)),
                           0, type.bits)
                  << shift;
      return result;
    });
  };
  bool isSigned = type.kind == 's';
  auto less = [=](Bits a, Bits b) {
    return isSigned ? int64_t(a) < int64_t(b) : a < b;
  };
  auto divide = [=](Bits a, Bits b) -> Bits {
    // The chip gives some value for a division by zero, and goes on.
    return b == 0     ? -1
           : isSigned ? Bits(__int128{int64_t(a)} / int64_t(b))
                      : a / b;
  };

#define OPERATION(name, value)                                                 \
  if (op == (name))                                                            \
  return apply([=](Bits a, Bits b, uint32_t count) -> Bits { return (value); })
  OPERATION("add", a + b);
  OPERATION("sub", a - b);
  OPERATION("neg", -a);
  OPERATION("abs", less(a, 0) ? -a : a);
  OPERATION("min", less(a, b) ? a : b);
  OPERATION("max", less(a, b) ? b : a);
  OPERATION("div", divide(a, b));
  OPERATION("rem", a - divide(a, b) * b);
  OPERATION("and", a & b);
  OPERATION("or", a | b);
  OPERATION("xor", a ^ b);
  OPERATION("not", ~a);
  OPERATION("shl", count < 64 ? a << count : 0);
  OPERATION("shr", isSigned     ? int64_t(a) >> std::min(count, 63U)
                   : count < 64 ? a >> count
                                : 0);
#undef OPERATION
  return op == "mul" || op == "mad" ? buildProduct(in, type)
                                    : buildBitOp(in, type);
}

Action ptx::buildArithmetic(Instruction &in) {
  const std::string &op = in.opcode;
  if (op == "mov")
    return buildMove(in);
  if (op == "setp")
    return buildComparison(in);
  if (op == "cvt")
    return buildConversion(in);
  Type type = in.takeType();
  if (op == "selp")
    return map(in, [=](Bits a, Bits b, Bits c) {
      return getField(c & 1 ? a : b, 0, type.bits);
    });
  return type.isFloat() ? buildFloatOp(in, type) : buildIntegerOp(in, type);
}
