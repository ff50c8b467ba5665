//===- NarrowScaleSearch.cpp - The best 8-bit scale -----------------------===//

#include "NarrowScaleSearch.h"

#include "Vectorized.h"

#include "llvm/ADT/Sequence.h"

#include <array>

using namespace llvm;
using namespace mlir::fpq;

/// So many scales are estimated at once, one in each lane.
static constexpr int kBatch = 16;

bool NarrowScaleSearch::fits(const Scheme &scheme, float global) {
  // Past these bounds, doubling a scaled element may not be exact.
  return scheme.getScale()->getKind() == Element::Kind::Float &&
         scheme.getScale()->getBitWidth() == 8 &&
         scheme.getElement().getKind() != Element::Kind::Codebook &&
         global > 0x1p-60F && global < 0x1p60F;
}

NarrowScaleSearch::NarrowScaleSearch(const Scheme &scheme,
                                     const ScaleReader &reader, float global)
    : scheme(scheme), scales(kBatch, reader.decode(1, global)) {
  for (uint32_t code :
       seq_inclusive(1U, scheme.getScale()->getFloatFormat().getMaxCode()))
    scales.push_back(reader.decode(code, global));
  errors.resize(scales.size());
}

/// Writes the squared error of the `magnitudes` under a batch of `scales`, each
/// times `unit`.
FPQ_VECTORIZED static void estimateErrors(const Element &element,
                                          ArrayRef<float> magnitudes,
                                          const float *scales, float unit,
                                          float *__restrict errors) {
  // Adding a power of two times `shift` rounds a value of that binade.
  const float max = element.getMax();
  const float shift =
      static_cast<float>(1 << (f32::kMantissaBits - element.getPrecision()));
  const uint32_t leastBinade = element.getKind() == Element::Kind::Float
                                   ? element.getFloatFormat().getMinNormalBits()
                                   : f32::toBits(max) & f32::kInfinity;
  std::array<float, kBatch> factors, reciprocals, sums = {};
  for (int lane = 0; lane < kBatch; ++lane) {
    // So far below the peak, all scales tie.
    factors[lane] = std::max(scales[lane] * unit, 0x1p-60F);
    reciprocals[lane] = 1 / factors[lane];
  }
  for (float magnitude : magnitudes)
    for (int lane = 0; lane < kBatch; ++lane) {
      float units = std::min(magnitude * reciprocals[lane], max);
      float rounder = f32::fromBits(std::max(
                          f32::toBits(units) & f32::kInfinity, leastBinade)) *
                      shift;
      float error = (units + rounder - rounder) * factors[lane] - magnitude;
      sums[lane] += error * error;
    }
  copy(sums, errors);
}

double NarrowScaleSearch::measureExactly(ArrayRef<float> block,
                                         float scale) const {
  const Element &element = scheme.getElement();
  double sum = 0;
  for (float value : block) {
    double error =
        double{value} - element.decode(element.encode(value / scale)) * scale;
    sum += error * error;
  }
  return sum;
}

uint32_t NarrowScaleSearch::find(ArrayRef<float> block, float amax) {
  const FloatFormat &format = scheme.getScale()->getFloatFormat();
  const Element &element = scheme.getElement();
  if (!std::isfinite(amax))
    return format.getNanCode();
  // Under so small a peak every scale gives zeros, and the least wins the tie.
  if (amax < scales.front() * 0x1p-20F)
    return 1;

  // The candidates end where half of each scale would be one that clips
  // nothing.
  auto unclipped = std::partition_point(
      scales.begin() + kBatch, scales.end(),
      [&](float scale) { return scale * element.getMax() < amax; });
  ptrdiff_t perBinade = 1 << format.mantissaBits;
  size_t end = std::min<size_t>(
      std::max(unclipped - scales.begin(), kBatch - 1 + perBinade) + perBinade,
      scales.size());

  // In units of the peak, no square leaves f32's range.
  float unit = 1 / amax;
  magnitudes.resize(block.size());
  transform(block, magnitudes.begin(),
            [&](float value) { return std::abs(value) * unit; });
  auto count = static_cast<float>(block.size());
  float limit = std::numeric_limits<float>::infinity();
  size_t begin = end;
  for (float clipped = 0; begin > kBatch && clipped * clipped <= limit;) {
    begin -= kBatch;
    estimateErrors(element, magnitudes, &scales[begin], unit, &errors[begin]);
    float least = *std::min_element(&errors[begin], &errors[begin] + kBatch);
    // This is more than the estimates can be off by.
    limit = std::min(limit, least * (1 + 0x1p-12F + count * 0x1p-22F) +
                                count * 0x1p-28F);
    clipped = std::max(1 - scales[begin] * unit * element.getMax(), 0.0F);
  }

  SmallVector<size_t, kBatch> finalists;
  for (size_t i : seq(std::max<size_t>(begin, kBatch), end))
    if (errors[i] <= limit)
      finalists.push_back(i);
  size_t best = finalists.front();
  if (finalists.size() > 1) {
    double least = std::numeric_limits<double>::infinity();
    for (size_t i : finalists)
      if (double error = measureExactly(block, scales[i]); error < least)
        std::tie(least, best) = std::pair(error, i);
  }
  return best - kBatch + 1;
}
