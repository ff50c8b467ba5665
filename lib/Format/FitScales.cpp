//===- FitScales.cpp - Fits the scales of a row ---------------------------===//

#include "FitScales.h"

#include "Rows.h"
#include "fpq/Format/ScaleFit.h"

#include <cstring>

using namespace llvm;
using namespace mlir::fpq;

namespace {
/// Consecutive blocks of a row, one in each lane.
class BlockLanes {
public:
  static constexpr size_t kLanes = 4;
  using Real [[gnu::vector_size(kLanes * sizeof(float))]] = float;

  BlockLanes(ArrayRef<float> row, size_t length) : values(length) {
    for (auto [i, value] : enumerate(row.take_front(kLanes * length)))
      values[i % length][i / length] = value;
  }

  static Real getConstant(float number) { return Real{} + number; }
  template <typename Condition>
  static Real select(Condition condition, Real a, Real b) {
    return condition ? a : b;
  }

  static Real round(const Element &element, Real x) {
    x = select(x == x, x, Real{});
    if (element.getKind() == Element::Kind::Integer) {
      Real low = getConstant(element.getMin());
      Real high = getConstant(element.getMax());
      x = select(x < low, low, x);
      return (select(high < x, high, x) + f32::kRoundingShift) -
             f32::kRoundingShift;
    }
    ArrayRef<uint8_t> codes = element.getAscendingCodes();
    ArrayRef<float> book = element.getCodebookValues();
    Real value = getConstant(book[codes.front()]);
    for (auto [i, midpoint] : enumerate(element.getMidpoints()))
      value = select(midpoint < x, getConstant(book[codes[i + 1]]), value);
    return value;
  }

  template <typename State, typename Body>
  State fold(State state, Body body) const {
    for (Real x : values)
      state = body(state, x);
    return state;
  }
  template <typename State, typename Body>
  static State repeat(int count, State state, Body body) {
    for (int i = 0; i < count; ++i)
      state = body(state, getConstant(static_cast<float>(i)));
    return state;
  }

private:
  SmallVector<Real, 32> values;
};
} // namespace

/// Returns the code of a scale or an offset in a wide float, which saturates.
static uint32_t encodeFactor(const Element &type, float value) {
  return std::isnan(value)
             ? type.getNanCode()
             : type.encode(std::clamp(value, -type.getMax(), type.getMax()));
}

void mlir::fpq::fitScales(const Scheme &scheme, ArrayRef<float> values,
                          int64_t row, Parts<char *> parts) {
  constexpr size_t kLanes = BlockLanes::kLanes;
  size_t length = scheme.getRowBlockSize();
  size_t count = divideCeil(values.size(), length);
  size_t run = std::max<size_t>(scheme.getSuperBlockSize() / length, 1);
  size_t runs = divideCeil(count, run);

  // Whatever comes in twos is for the scales, and then for the offsets.
  using Row = std::vector<float>;
  std::array<Row, 2> fitted;
  fitted.fill(Row(runs * run + kLanes));
  auto update = [&](auto body) {
    for (size_t first = 0; first < count; first += kLanes) {
      BlockLanes blocks(values.drop_front(first * length), length);
      auto results = body(ScaleFit(scheme, blocks), first);
      for (size_t which : {0, 1})
        for (size_t lane : seq(std::min(kLanes, count - first)))
          fitted[which][first + lane] = results[which][lane];
    }
  };
  auto store = [&](std::array<char *, 2> targets, size_t which,
                   ArrayRef<uint32_t> codes, int width) {
    if (which == 0 || scheme.hasOffsets())
      writeCodes(codes, width, targets[which] + row * codes.size() * width / 8);
  };
  update([](const auto &fit, size_t) { return fit.fit(); });

  const Element &type = *scheme.getScale();
  std::vector<uint32_t> codes(runs);
  if (!scheme.getSuperBlockSize()) {
    for (size_t which : {0, 1}) {
      for (auto [code, value] : zip_first(codes, fitted[which]))
        code = encodeFactor(type, value);
      store({parts.scales, parts.offsets}, which, codes, type.getBitWidth());
    }
    return;
  }

  const Element &outer = scheme.getLevels().back().type;
  std::array<Row, 2> factors;
  factors.fill(Row(fitted[0].size()));
  for (size_t which : {0, 1}) {
    for (auto [i, code] : enumerate(codes)) {
      float peak = f32::fromBits(getMaxMagnitude(
          ArrayRef(fitted[which]).slice(i * run, run), UINT32_MAX));
      float factor = peak / type.getMax() + kSuperScaleBias;
      code = encodeFactor(outer, which == 0 ? factor : -factor);
      std::fill_n(&factors[which][i * run], run, outer.decode(code));
    }
    store({parts.superScales, parts.superOffsets}, which, codes,
          outer.getBitWidth());
  }

  update([&](const auto &fit, size_t first) {
    auto load = [&](const std::array<Row, 2> &rows) {
      std::array<BlockLanes::Real, 2> lanes;
      for (size_t which : {0, 1})
        std::memcpy(&lanes[which], &rows[which][first], sizeof(lanes[which]));
      return lanes;
    };
    return fit.chooseIntegers(load(fitted), load(factors));
  });
  codes.resize(runs * run);
  for (size_t which : {0, 1}) {
    type.encode(ArrayRef(fitted[which]).take_front(codes.size()), codes);
    store({parts.scales, parts.offsets}, which, codes, type.getBitWidth());
  }
}
