//===- Codebooks.cpp - Tables of values that are computed -----------------===//

#include "Codebooks.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>

using namespace llvm;

/// Returns where the rising `f` crosses zero in [low, high], or the end nearest
/// to that. This is false position, with the Illinois rule.
static double findRoot(double low, double high,
                       function_ref<double(double)> f) {
  double a = low, b = high, fa = f(a), fb = f(b);
  if (fa >= 0 || fb <= 0)
    return fa >= 0 ? a : b;
  for (int step = 0; step < 100 && std::abs(fb) > 1e-14; ++step) {
    double c = b - fb * (b - a) / (fb - fa);
    double fc = f(c);
    if ((fc < 0) == (fb < 0))
      fa /= 2;
    else
      std::tie(a, fa) = std::pair(b, fb);
    std::tie(b, fb) = std::pair(c, fc);
  }
  return b;
}

namespace {
/// The distribution of a normal sample over its block's largest magnitude.
class ScaledNormal {
public:
  explicit ScaledNormal(double blockSize) {
    constexpr double kStep = 1.0 / 16;
    double total = 0;
    for (int i = 0; i < 160; ++i) {
      // A possible maximum, over the square root of two.
      double top = (i + 0.5) * kStep / numbers::sqrt2;
      double density =
          std::exp((blockSize - 1) * std::log1p(-std::erfc(top)) - top * top);
      maxima.emplace_back(top, density / std::erf(top));
      total += density;
    }
    for (auto &[top, weight] : maxima)
      weight /= total;
  }

  /// Returns the share of the other positive samples that lie below `x`.
  double getShareBelow(double x) const {
    double share = 0;
    for (auto [top, weight] : maxima)
      share += weight * std::erf(top * x);
    return share;
  }

private:
  std::vector<std::pair<double, double>> maxima;
};
} // namespace

/// Returns `count` values between 0 and 1, each the median of its cell. The
/// first decides the rest, so it is chosen to make the one after the last 1.
static std::vector<double> placeMedians(const ScaledNormal &samples,
                                        int count) {
  std::vector<double> values;
  auto overshoot = [&](double value) {
    values.clear();
    double shareBelowCell = 0;
    for (int i = 0; i < count; ++i) {
      values.push_back(value);
      shareBelowCell = 2 * samples.getShareBelow(value) - shareBelowCell;
      double edge = findRoot(value, value + 1, [&](double x) {
        return samples.getShareBelow(x) - shareBelowCell;
      });
      value = 2 * edge - value;
    }
    return value - 1;
  };
  overshoot(findRoot(0, 0.5 / count, overshoot));
  return values;
}

std::vector<float> mlir::fpq::deriveAbnormalFloat(double blockSize) {
  ScaledNormal samples(blockSize);
  std::vector<float> values = {-1, 0, 1};
  // Eight decimals, as published, leave no trace of the C library's errors.
  for (auto [sign, count] : {std::pair(-1, 6), std::pair(1, 7)})
    for (double value : placeMedians(samples, count))
      values.push_back(
          static_cast<float>(sign * std::round(value * 1e8) / 1e8));
  sort(values);
  return values;
}

std::vector<float> mlir::fpq::buildDynamicMap() {
  std::vector<float> values = {0, 1};
  // Each decade has the centres of twice as many parts of [0.1, 1] as the last.
  for (int decade = 0; decade < 7; ++decade) {
    int parts = 1 << decade;
    float step = (1 - 0.1F) / static_cast<float>(parts);
    // As torch.linspace, which counts from the nearer end.
    auto getEdge = [&](int i) {
      return i < (parts + 1) / 2
                 ? std::fma(step, static_cast<float>(i), 0.1F)
                 : std::fma(step, static_cast<float>(i - parts), 1.0F);
    };
    for (int i = 0; i < parts; ++i) {
      float value = (getEdge(i) + getEdge(i + 1)) / 2 *
                    static_cast<float>(std::pow(10.0, decade - 6));
      values.insert(values.end(), {-value, value});
    }
  }
  sort(values);
  return values;
}
