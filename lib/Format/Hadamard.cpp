//===- Hadamard.cpp - The Hadamard transform on the host ------------------===//

#include "fpq/Format/Hadamard.h"

#include "BlockGrid.h"

using namespace llvm;

void mlir::fpq::transformHadamard(MutableArrayRef<float> values, int64_t size,
                                  ArrayRef<int8_t> signs) {
  forEachRange(
      static_cast<int64_t>(values.size()) / size, size,
      [&](int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index) {
          MutableArrayRef<float> run = values.slice(index * size, size);
          for (auto [value, sign] : zip(run, signs))
            value *= sign;
          for (int64_t half = 1; half < size; half *= 2)
            for (int64_t first = 0; first < size; first += 2 * half)
              for (int64_t i = first; i < first + half; ++i)
                std::tie(run[i], run[i + half]) =
                    std::pair(run[i] + run[i + half], run[i] - run[i + half]);
          // The sign of a NaN would depend on the instructions chosen.
          for (float &value : run)
            value = std::isnan(value) ? f32::fromBits(f32::kQuietNan)
                                      : value * getHadamardFactor(size);
        }
      });
}
