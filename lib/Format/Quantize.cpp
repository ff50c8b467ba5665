//===- Quantize.cpp - The host encoder ------------------------------------===//

#include "FitScales.h"
#include "NarrowScaleSearch.h"
#include "Rows.h"
#include "ScaleReader.h"
#include "fpq/Format/Codec.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/Allocator.h"

#include <atomic>
#include <cmath>

using namespace llvm;
using namespace mlir::fpq;

namespace {
/// The inputs and outputs of one call of `quantize`.
struct Job {
  const Scheme &scheme;
  const QuantizeOptions &options;
  const BlockGrid &grid;
  Floats values;
  Parts<char *> parts;
  /// Null if the scheme has no scales.
  const ScaleReader *reader;
  std::atomic<bool> &allFinite;

  /// Each block's largest magnitude, if a pass for the global scale found them.
  const float *knownMaxima = nullptr;

  /// Writes the largest magnitude of each block in a row of scales.
  void findMaxima(int64_t scaleRow, float *amax) const {
    int64_t count = grid.getBlocksPerRow();
    if (knownMaxima) {
      std::copy_n(knownMaxima + scaleRow * count, count, amax);
      return;
    }
    std::fill_n(amax, count, 0);
    for (int64_t row : grid.getRows(scaleRow))
      raiseToMaxMagnitudes(getRow(row), grid.getBlockLength(), amax);
  }

  void noteNonFinite(ArrayRef<float> numbers) const {
    if (getMaxMagnitude(numbers, UINT32_MAX) >= f32::kInfinity)
      allFinite = false;
  }

  /// The result lasts until this thread's next call.
  ArrayRef<float> getRow(int64_t row) const {
    static thread_local std::vector<float> storage;
    return values.read(row * grid.getRowLength(), grid.getRowLength(), storage);
  }

  /// Returns the `index`-th given scale, or the only one.
  uint32_t getGivenScale(int width, int64_t index) const {
    bool isOnly = static_cast<int>(options.givenScales.size()) == width / 8;
    return readCode(options.givenScales.data(), width, isOnly ? 0 : index);
  }
};

/// Encodes rows, with buffers for one thread.
class RowQuantizer : Job {
public:
  explicit RowQuantizer(const Job &job)
      : Job(job), element(scheme.getElement()), scaled(allocateRow<float>()),
        codes(allocateRow<uint32_t>()),
        amax(reader ? grid.getBlocksPerRow() : 0), scales(amax.size()),
        offsets(scheme.hasOffsets() ? amax.size() : 0),
        scaleCodes(amax.size()) {}

  void storeScales(int64_t scaleRow) {
    SmallVector<int64_t> rows = grid.getRows(scaleRow);
    findMaxima(scaleRow, amax.data());
    noteNonFinite(amax);
    if (scheme.hasFittedScales() && options.givenScales.empty())
      return fitScales(scheme, getRow(scaleRow), scaleRow, parts);
    std::vector<float> lows;
    if (scheme.hasZeroPoints())
      lows = findRanges(rows);

    float global = reader->getGlobal(scaleRow);
    int64_t first = scaleRow * grid.getBlocksPerRow();
    if (!options.givenScales.empty() && !scheme.hasGlobalScale())
      takeGivenScales(first);
    else if (options.rule == ScaleRule::MSE &&
             NarrowScaleSearch::fits(scheme, global))
      searchNarrowScales(rows, global);
    else if (isSearch(options.rule))
      searchScales(rows, global);
    else
      chooseScales(scheme, options.rule, 0, amax, global, scaleCodes);
    int width = scheme.getScale()->getBitWidth();
    writeCodes(scaleCodes, width, parts.scales + first * (width / 8));

    for (auto [block, low] : enumerate(lows)) {
      float scale = reader->decode(scaleCodes[block], global);
      parts.zeroPoints[first + block] =
          static_cast<char>(element.encode(-low / (scale == 0 ? 1 : scale)));
    }
  }

  void storeElements(int64_t row) {
    // Pieces of whole blocks and bytes, whose buffers stay in L1.
    int64_t piece = alignTo(1024, std::lcm(grid.getBlockLength(), 8));
    int width = element.getBitWidth();
    char *stream = parts.data + row * grid.getRowBytes();
    int64_t used = grid.getRowLength() * width / 8;
    std::memset(stream + used, 0, grid.getRowBytes() - used);
    if (reader)
      reader->read(grid.getScaleRow(row), scales.data());
    ArrayRef<float> input = getRow(row);
    std::vector<float> shifted;
    if (!offsets.empty()) {
      reader->readOffsets(row, offsets.data());
      shifted = input;
      for (auto [i, value] : enumerate(shifted))
        value -= offsets[i / grid.getBlockLength()];
      input = shifted;
    }
    for (int64_t first = 0; first < grid.getRowLength(); first += piece)
      writeCodes(encode(row, first, input.drop_front(first).take_front(piece)),
                 width, stream + first * width / 8);
  }

private:
  template <typename T>
  MutableArrayRef<T> allocateRow() {
    size_t length = grid.getRowLength();
    return {static_cast<T *>(buffers.Allocate(length * sizeof(T), Align(64))),
            length};
  }

  /// Returns the codes of `input`, which starts at element `first` of `row`.
  ArrayRef<uint32_t> encode(int64_t row, int64_t first, ArrayRef<float> input) {
    MutableArrayRef<float> units = scaled.take_front(input.size());
    int64_t length = grid.getBlockLength();
    if (reader) {
      divideByScales(element, input, length, &scales[first / length],
                     units.data(), input.data() + grid.getRowLength());
      input = units;
    } else {
      noteNonFinite(input);
    }
    if (scheme.hasZeroPoints()) {
      const char *zeroPoints =
          parts.zeroPoints + grid.getScaleRow(row) * scales.size();
      for (auto [i, value] : enumerate(units))
        value += static_cast<uint8_t>(zeroPoints[(first + i) / length]);
    }
    if (options.rounding == Rounding::Stochastic) {
      uint64_t index = options.offset + row * grid.getRowLength() + first;
      for (auto [i, value] : enumerate(input))
        units[i] = roundStochastically(
            element, value,
            getNoise(options.seed, index + i, [](uint64_t n) { return n; }));
      input = units;
    }
    element.encode(input, codes);
    return codes.take_front(input.size());
  }

  /// Replaces each finite `amax` with its block's range, extended to include 0.
  /// Returns the ranges' lower ends.
  std::vector<float> findRanges(ArrayRef<int64_t> rows) {
    std::vector<float> lows(amax.size());
    std::vector<float> highs(amax.size());
    for (int64_t row : rows) {
      for (auto [i, value] : enumerate(getRow(row))) {
        size_t block = i / grid.getBlockLength();
        lows[block] = std::min(lows[block], value);
        highs[block] = std::max(highs[block], value);
      }
    }
    for (auto [span, low, high] : zip_equal(amax, lows, highs))
      if (std::isfinite(span))
        span = std::min(high - low, std::numeric_limits<float>::max());
    return lows;
  }

  void takeGivenScales(int64_t first) {
    const Element &scale = *scheme.getScale();
    for (auto [block, code] : enumerate(scaleCodes))
      code = std::isfinite(amax[block])
                 ? getGivenScale(scale.getBitWidth(), first + block)
                 : scale.getNanCode();
  }

  void searchNarrowScales(ArrayRef<int64_t> rows, float global) {
    std::vector<float> tiles;
    for (int64_t row : rows)
      append_range(tiles, getRow(row));
    NarrowScaleSearch search(scheme, *reader, global);
    int64_t length = grid.getBlockLength(), rowLength = grid.getRowLength();
    SmallVector<float, 256> block;
    for (auto [index, code] : enumerate(scaleCodes)) {
      block.clear();
      for (size_t first = 0; first < tiles.size(); first += rowLength)
        append_range(block, ArrayRef(tiles)
                                .slice(first, rowLength)
                                .drop_front(index * length)
                                .take_front(length));
      code = search.find(block, amax[index]);
    }
  }

  /// Errors are summed in f64 and in order, as generated code sums them.
  void searchScales(ArrayRef<int64_t> rows, float global) {
    std::vector<float> table = element.getValueTable();
    std::vector<uint32_t> trials(amax.size());
    std::vector<double> errors(amax.size());
    std::vector<double> leastErrors(amax.size());
    for (int candidate : seq(countCandidates(scheme, options.rule))) {
      chooseScales(scheme, options.rule, candidate, amax, global, trials);
      transform(trials, scales.begin(),
                [&](uint32_t code) { return reader->decode(code, global); });
      fill(errors, 0);
      for (int64_t row : rows)
        addErrors(getRow(row), table, errors);
      for (auto [error, least, trial, best] :
           zip_equal(errors, leastErrors, trials, scaleCodes))
        if (candidate == 0 || error < least)
          std::tie(least, best) = std::pair(error, trial);
    }
  }

  void addErrors(ArrayRef<float> row, ArrayRef<float> table,
                 MutableArrayRef<double> errors) {
    size_t length = grid.getBlockLength();
    divideByScales(element, row, length, scales.data(), scaled.data(),
                   row.data());
    element.encode(scaled, codes);
    for (auto [block, error] : enumerate(errors)) {
      double sum = error;
      for (size_t i = block * length, e = std::min(i + length, row.size());
           i < e; ++i) {
        double difference = double{row[i]} - table[codes[i]] * scales[block];
        sum += difference * difference;
      }
      error = sum;
    }
  }

  const Element &element;
  BumpPtrAllocator buffers;
  /// One for each element of a row.
  MutableArrayRef<float> scaled;
  MutableArrayRef<uint32_t> codes;
  /// One for each block of a row.
  std::vector<float> amax, scales, offsets;
  std::vector<uint32_t> scaleCodes;
};
} // namespace

/// This loop is bound by memory, so it also saves each block's maximum.
static void storeGlobalScales(const Job &job, int64_t count,
                              MutableArrayRef<float> maxima) {
  const BlockGrid &grid = job.grid;
  forEachRange(grid.getScaleRowCount(), grid.getRowLength(),
               [&](int64_t begin, int64_t end) {
                 for (int64_t row = begin; row < end; ++row)
                   job.findMaxima(row,
                                  maxima.data() + row * grid.getBlocksPerRow());
               });
  for (int64_t i = 0; i < count; ++i) {
    size_t blocks = maxima.size() / count;
    uint32_t amax =
        getMaxMagnitude(maxima.slice(blocks * i, blocks), UINT32_MAX);
    if (amax >= f32::kInfinity) {
      amax = 0;
      int64_t rows = grid.getRowCount() / count;
      for (int64_t row : seq(rows * i, rows * (i + 1)))
        amax = std::max(amax, getMaxMagnitude(job.getRow(row), f32::kInfinity));
    }
    uint32_t code =
        job.options.givenScales.empty()
            ? f32::toBits(chooseGlobalScale(job.scheme, job.options.rule,
                                            f32::fromBits(amax)))
            : job.getGivenScale(32, i);
    writeCodes(code, 32, job.parts.global + 4 * i);
  }
}

static void storeBlocks(const Job &job) {
  const BlockGrid &grid = job.grid;
  // A row with scales of its own is encoded while it is still in the cache.
  bool sharesScales =
      job.reader && grid.getScaleRowCount() != grid.getRowCount();
  if (sharesScales)
    forEachRange(grid.getScaleRowCount(), grid.getRowLength(),
                 [&](int64_t begin, int64_t end) {
                   RowQuantizer quantizer(job);
                   for (int64_t scaleRow = begin; scaleRow < end; ++scaleRow)
                     quantizer.storeScales(scaleRow);
                 });
  forEachRange(grid.getRowCount(), grid.getRowLength(),
               [&](int64_t begin, int64_t end) {
                 RowQuantizer quantizer(job);
                 for (int64_t row = begin; row < end; ++row) {
                   if (job.reader && !sharesScales)
                     quantizer.storeScales(row);
                   quantizer.storeElements(row);
                 }
               });
}

/// Stores `scales` as bitsandbytes' double quantization does.
static void storeNestedScales(const Scheme &scheme, ArrayRef<float> scales,
                              Parts<char *> parts) {
  double sum = 0;
  size_t count = 0;
  for (float scale :
       make_filter_range(scales, [](float s) { return !std::isnan(s); })) {
    sum += scale;
    ++count;
  }
  auto offset =
      static_cast<float>(sum / static_cast<double>(std::max<size_t>(count, 1)));
  std::memcpy(parts.nestedOffset, &offset, sizeof(offset));

  Scheme inner = scheme.getSchemeOfNestedScales();
  auto centered = map_to_vector(
      scales, [&](float s) { return std::isnan(s) ? 0 : s - offset; });
  std::vector<char> codes(alignTo(scales.size(), scheme.getNestedRun()));
  quantize(inner, {}, static_cast<int64_t>(scales.size()),
           ArrayRef<float>(centered), {codes.data(), parts.nestedScales});

  std::vector<float> map = inner.getElement().getValueTable();
  bool needsNan = count < scales.size();
  if (needsNan)
    map[kNestedNanCode] = f32::fromBits(f32::kQuietNan);
  std::memcpy(parts.nestedMap, map.data(), map.size() * sizeof(float));
  for (auto [i, scale] : enumerate(scales)) {
    int code = static_cast<uint8_t>(codes[i]);
    code -= needsNan && code == kNestedNanCode ? 1 : 0;
    parts.scales[i] =
        static_cast<char>(std::isnan(scale) ? kNestedNanCode : code);
  }
}

bool mlir::fpq::quantize(const Scheme &scheme, const QuantizeOptions &options,
                         ArrayRef<int64_t> shape, Floats values,
                         Parts<char *> parts) {
  BlockGrid grid(scheme, shape);
  if (scheme.getNestedRun()) {
    std::vector<float> scales(grid.getScaleRowCount() * grid.getBlocksPerRow());
    bool allFinite =
        quantize(scheme.withoutNesting(), options, shape, values,
                 {parts.data, reinterpret_cast<char *>(scales.data())});
    storeNestedScales(scheme, scales, parts);
    return allFinite;
  }

  std::optional<ScaleReader> reader;
  if (scheme.getScale())
    reader.emplace(scheme, grid,
                   Parts<const char *>::fromList(scheme, parts.toList(scheme)));
  std::atomic<bool> allFinite = true;
  Job job{scheme,   options, grid, values, parts, reader ? &*reader : nullptr,
          allFinite};
  std::unique_ptr<float, void (*)(void *)> maxima(nullptr, fpqFree);
  if (scheme.hasGlobalScale()) {
    size_t blocks = grid.getScaleRowCount() * grid.getBlocksPerRow();
    maxima.reset(static_cast<float *>(fpqAlloc(blocks * sizeof(float))));
    storeGlobalScales(
        job, scheme.hasGlobalPerMatrix() ? product_of(shape.drop_back(2)) : 1,
        {maxima.get(), blocks});
    job.knownMaxima = maxima.get();
  }
  storeBlocks(job);
  return allFinite;
}
