//===- Numbers.cpp - PTX's types ------------------------------------------===//

#include "Numbers.h"

#include <cmath>
#include <cstring>
#include <map>

using namespace ptx;

std::optional<Type> Type::parse(std::string name) {
  static const std::map<std::string, Type> types = [] {
    std::map<std::string, Type> types = {{"pred", {'p', 1}},
                                         {"f64", {'f', 64, 52}},
                                         {"f32", kF32},
                                         {"f16", {'f', 16, 10}},
                                         {"bf16", {'f', 16, 7}},
                                         {"e5m2", {'f', 8, 2}},
                                         {"e4m3", {'f', 8, 3, OneNan}},
                                         {"ue4m3", {'f', 8, 3, OneNan}},
                                         {"e3m2", {'f', 6, 2, Numbers}},
                                         {"e2m3", {'f', 6, 3, Numbers}},
                                         {"e2m1", {'f', 4, 1, Numbers}},
                                         {"ue8m0", {'e', 8}}};
    for (char kind : {'b', 'u', 's'})
      for (int bits : {8, 16, 32, 64})
        types[kind + std::to_string(bits)] = {kind, bits};
    return types;
  }();
  bool isPair = name.size() > 2 && name.substr(name.size() - 2) == "x2";
  name.resize(name.size() - (isPair ? 2 : 0));
  auto found = types.find(name);
  if (found == types.end())
    return std::nullopt;
  Type type = found->second;
  type.count = isPair ? 2 : 1;
  return type;
}

template <typename To, typename From>
static To reinterpret(From from) {
  To to;
  std::memcpy(&to, &from, sizeof(to));
  return to;
}

static int getBias(const Type &type) {
  return (1 << (type.bits - type.mantissaBits - 2)) - 1;
}

static uint64_t getLargestCode(const Type &type) {
  uint64_t ones = getField(-1, 0, type.bits - 1);
  if (type.top == Type::Infinities)
    return ones - (uint64_t{1} << type.mantissaBits);
  return ones - (type.top == Type::OneNan ? 1 : 0);
}

double Type::decode(uint64_t code) const {
  if (bits == 32)
    return reinterpret<float>(uint32_t(code));
  if (bits == 64)
    return reinterpret<double>(code);
  if (kind == 'e')
    return uint8_t(code) == 255 ? NAN : std::ldexp(1.0, uint8_t(code) - 127);

  uint64_t magnitude = getField(code, 0, bits - 1);
  uint64_t fraction = getField(code, 0, mantissaBits);
  int exponent = magnitude >> mantissaBits;
  auto unit = reinterpret<double>(
      uint64_t(std::max(exponent, 1) - getBias(*this) - mantissaBits + 1023)
      << 52);
  double value = unit * (fraction + (exponent > 0 ? 1 << mantissaBits : 0));
  if (magnitude > getLargestCode(*this))
    value = fraction == 0 ? INFINITY : NAN;
  return getField(code, bits - 1, 1) ? -value : value;
}

uint64_t Type::encode(double value, bool saturate) const {
  if (std::isnan(value))
    return getField(-1, 0, bits - 1);
  if (bits == 32)
    return reinterpret<uint32_t>(float(value));
  if (bits == 64)
    return reinterpret<uint64_t>(value);

  // Codes count units in the last place, so a carry needs no care.
  double magnitude = std::min(std::abs(value), 0x1p200);
  int least = 1 - getBias(*this);
  int exponent = std::max(std::ilogb(magnitude), least);
  uint64_t code =
      (uint64_t(exponent - least) << mantissaBits) +
      uint64_t(std::nearbyint(std::ldexp(magnitude, mantissaBits - exponent)));
  code = std::min(code, getLargestCode(*this) + (saturate ? 0 : 1));
  return code | uint64_t{std::signbit(value)} << (bits - 1);
}
