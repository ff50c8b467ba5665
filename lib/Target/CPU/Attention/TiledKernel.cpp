//===- TiledKernel.cpp - Attention for many queries -----------------------===//
//
// A *column* is one query: the group's heads for a token, and then the next
// token's. A *strip* is as many columns as a register tile is wide, and a tile
// is a few strips. It decodes a *block* of keys and values at a time, which
// each strip adds to an online softmax. Scores are kept as [key, column], so
// both products broadcast scalars from a row of the cache, and neither they nor
// the softmax sum across a vector.
//
//===----------------------------------------------------------------------===//

#include "../Parts/Shuffles.h"
#include "AttentionKernel.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

/// A tile's strips share the decoding of each block.
static constexpr int64_t kMaxStrips = 4;
/// A matrix keeps this many tiles, for the threads to share, before they grow.
static constexpr int64_t kMinTiles = 8;

std::pair<int64_t, int64_t> cpu::getTiledTile(const InstructionSet &isa) {
  // A block of keys, their values and a strip's scores then fit in L1.
  constexpr int64_t kMinBlockKeys = 48;
  return {isa.lanes * isa.f32Blocking.vectors,
          llvm::alignTo(kMinBlockKeys, std::lcm(isa.attentionRows, isa.lanes))};
}

namespace {
/// A strip of the tile, and its state in scratch memory. Each array has a row
/// of the strip's width for each of its entries.
struct Strip {
  /// Its columns, of which the last strip of a matrix may have fewer.
  Expr first, count;
  IndexRange tokens;
  /// For each element of a query.
  Pointer queries;
  /// For each element of a value, the weighted sum so far.
  Pointer mixed;
  /// One row each: the largest score so far, and the sum of the weights.
  Pointer maxima, sums;
};

class TiledKernel : public AttentionKernel {
public:
  explicit TiledKernel(const AttentionCall &call)
      : AttentionKernel(call, "fpq_attention_tiled"), engine(makeFloatEngine()),
        tileRows(call.isa.attentionRows), vectors(call.isa.f32Blocking.vectors),
        width(getTiledTile(call.isa).first),
        blockKeys(getTiledTile(call.isa).second),
        keyLength(keys.countVectors() * lanes),
        valueLength(values.countVectors() * lanes) {}

  Value launch(Expr runs, Value resultTensor) {
    Expr allColumns = call.shape.tokens * call.shape.group;
    Expr strips = min(max(allColumns / (kMinTiles * width), 1), kMaxStrips);
    Expr matrixTiles = ceilDiv(allColumns, strips * width);
    Expr tileColumns = addSize(strips * width);
    Expr tilesPerMatrix = addSize(max(matrixTiles, 1));
    result = addOutput(resultTensor);

    stripStates = allocate(kMaxStrips * getStripBytes());
    keyBlock = allocate(blockKeys * keyLength * 4);
    valueBlock = allocate(blockKeys * valueLength * 4);
    scores = allocate(blockKeys * width * 4);
    bias = allocate(op.getMask() ? blockKeys * width * 4 : 0);
    staging =
        allocate(std::max({keyLength, valueLength, blockKeys}) * width * 4);
    scales = allocate(std::max(keys.getScratchBytes(blockKeys),
                               values.getScratchBytes(blockKeys)));
    return launchTiles(
        select(runs, call.shape.countMatrices() * matrixTiles, 0), [&] {
          selectMatrix(tile / tilesPerMatrix);
          // Later queries see more keys, so they go first, and the threads end
          // together.
          columns.begin =
              (tilesPerMatrix - 1 - tile % tilesPerMatrix) * tileColumns;
          columns.end =
              min(columns.begin + tileColumns, shape.tokens * shape.group);
          emitTile();
        });
  }

private:
  void emitTile() {
    forEachStrip([&](const Strip &strip) { begin(strip); });
    IndexRange seen = shape.getVisibleKeys(getTokens(columns));
    emitLoop(seen.begin, seen.end, blockKeys, [&](Expr first) {
      IndexRange block{first, min(first + blockKeys, seen.end)};
      decodeBlock(keys, block, keyBlock);
      decodeBlock(values, block, valueBlock);
      forEachStrip([&](const Strip &strip) { addBlock(strip, block); });
    });
    forEachStrip([&](const Strip &strip) { finish(strip); });
  }

  //===--------------------------------------------------------------------===//
  // Strips
  //===--------------------------------------------------------------------===//

  int64_t getStripBytes() const {
    return (keyLength + valueLength + 2) * width * 4;
  }

  Expr getGroup() const { return max(shape.group, 1); }

  IndexRange getTokens(IndexRange range) const {
    return {range.begin / getGroup(), ceilDiv(range.end, getGroup())};
  }

  void forEachStrip(function_ref<void(const Strip &)> body) {
    emitLoop(columns.begin, columns.end, width, [&](Expr first) {
      Expr count = min(columns.end - first, width);
      Pointer state =
          stripStates + (first - columns.begin) * (getStripBytes() / width);
      Pointer mixed = state + keyLength * width * 4;
      Pointer maxima = mixed + valueLength * width * 4;
      body({first, count, getTokens({first, first + count}), state, mixed,
            maxima, maxima + width * 4});
    });
  }

  /// Builds `body(column, member, token)`. A short strip repeats its last query
  /// if `count` is more than it has.
  void forEachColumn(const Strip &strip, Expr count,
                     function_ref<void(Expr, Expr, Expr)> body) {
    emitLoop(0, count, 1, [&](Expr column) {
      Expr query = strip.first + min(column, strip.count - 1);
      body(column, query % getGroup(), query / getGroup());
    });
  }

  Exprs loadRow(Pointer row) const {
    return loadVectors(row, f32, lanes, vectors);
  }
  Pointer getRow(Pointer array, Expr index) const {
    return array + index * (width * 4);
  }

  void begin(const Strip &strip) {
    forEachColumn(strip, strip.count.like(width),
                  [&](Expr column, Expr member, Expr token) {
                    stageQuery(member, token,
                               staging + column * (keyLength * 4));
                    (strip.maxima + column * 4).store(loadSink(member));
                  });
    transposeMatrix(staging, strip.queries, width, keyLength, lanes);
    // A sink is the first score.
    storeVectors(strip.sums,
                 llvm::map_to_vector(loadRow(strip.maxima), [](Expr sink) {
                   return emitSoftmaxWeights(sink - emitSoftmaxShift(sink));
                 }));
    emitLoop(0, strip.count.like(valueLength), 1, [&](Expr element) {
      storeVectors(getRow(strip.mixed, element), Exprs(vectors, getSplat(0)));
    });
  }

  void finish(const Strip &strip) {
    transposeMatrix(strip.mixed, staging, valueLength, width, lanes);
    forEachColumn(
        strip, strip.count, [&](Expr column, Expr member, Expr token) {
          Expr sum = (strip.sums + column * 4).load(f32);
          Expr factor = 1 / emitSoftmaxDivisor(op, sum);
          Pointer row = staging + column * (valueLength * 4);
          for (int64_t vector : llvm::seq(values.countVectors()))
            storeResult(result, member, token, vector,
                        loadVector(row + vector * lanes * 4) * factor);
        });
  }

  //===--------------------------------------------------------------------===//
  // Blocks
  //===--------------------------------------------------------------------===//

  void decodeBlock(const RowReader &reader, IndexRange block, Pointer target) {
    Exprs indices = getKeyIndices(block.begin);
    Expr count = block.end - block.begin;
    RowReader::Rows rows = reader.locate(indices, count, scales, blockKeys);
    emitLoop(0, count, 1, [&](Expr row) {
      reader.prefetch(indices, row + blockKeys);
      Pointer start = target + row * (reader.countVectors() * lanes * 4);
      for (int64_t vector : llvm::seq(reader.countVectors()))
        (start + vector * lanes * 4).store(reader.read(rows, row, vector));
    });
  }

  void addBlock(const Strip &strip, IndexRange block) {
    IndexRange seen = shape.getVisibleKeys(strip.tokens);
    block.end = min(block.end, seen.end);
    emitIf(max(block.begin, seen.begin) < block.end, [&] {
      auto add = [&] {
        Expr count = block.end - block.begin;
        multiplyKeys(strip, count);
        adjustScores(strip, block);
        addValues(strip, count, updateSoftmax(strip, count));
      };
      if (op.getMask())
        emitIf(stageMask(strip, block), add);
      else
        add();
    });
  }

  /// Returns whether all queries have the same row of the mask, as with
  /// padding.
  bool sharesMaskRow() {
    return llvm::all_of(
        op.getMask().getType().getShape().take_back(3).drop_back(),
        [](int64_t size) { return size == 1; });
  }

  /// Stages the mask's rows. Returns whether any key may have a weight: none
  /// does if the mask is so far below every maximum so far that no score of a
  /// sane size could make up for it.
  Expr stageMask(const Strip &strip, IndexRange block) {
    constexpr double kMasked = -0x1p100, kUnmasked = -0x1p99;
    Expr count = block.end - block.begin;
    Expr lane = Expr::getLaneIndices(builder, lanes);
    // Each lane notes whether any of its entries matters.
    Pointer flags = scores;
    flags.store(lane.like(0));
    auto stageRow = [&](Expr column, Expr member, Expr token, Expr isUnseen) {
      Expr limit = select(isUnseen, kMinusInfinity,
                          Expr::getConstant(builder, f32, kMasked));
      Exprs noted = emitLoop(
          0, count, lanes, lane.like(0), [&](Expr key, const Exprs &soFar) {
            Expr entries =
                loadMask(member, token, block.begin + key, count - key);
            (staging + (column * blockKeys + key) * 4).store(entries);
            Expr matters =
                ((entries <= limit) ^ 1) & (lane < (count - key).toInt(32));
            return Exprs{select(matters, 1, soFar[0])};
          });
      flags.store(flags.load(lane.getType()) | noted[0]);
    };
    if (sharesMaskRow()) {
      Expr unseen = lane.like(0), zero = count.like(0);
      for (Expr maxima : loadRow(strip.maxima))
        unseen = select(maxima <= kUnmasked, 1, unseen);
      stageRow(zero, zero, zero, 0 < unseen.getMaxLane());
    } else {
      forEachColumn(
          strip, count.like(width), [&](Expr column, Expr member, Expr token) {
            stageRow(column, member, token,
                     (strip.maxima + column * 4).load(f32) <= kUnmasked);
          });
    }
    return 0 < flags.load(lane.getType()).getMaxLane();
  }

  /// Adds `count` steps to the register tile `sums`. In each, a row of `panel`
  /// meets one scalar from each of the tile's `rows`.
  Exprs accumulate(ArrayRef<Expr> sums, Pointer panel, Expr count,
                   ArrayRef<Pointer> rows, int64_t stepBytes) {
    return emitLoop(0, count, 1, sums, [&](Expr step, Exprs sums) {
      engine->accumulateTile(sums, loadRow(getRow(panel, step)),
                             llvm::map_to_vector(rows, [&](Pointer row) {
                               return row + step * stepBytes;
                             }));
      return sums;
    });
  }

  /// The last register tile may run past `count`, into rows that nothing reads.
  void multiplyKeys(const Strip &strip, Expr count) {
    emitLoop(0, count, tileRows, [&](Expr first) {
      auto rows = llvm::map_to_vector(llvm::seq(tileRows), [&](int64_t i) {
        return keyBlock + first * (keyLength * 4) + i * keyLength * 4;
      });
      storeVectors(getRow(scores, first),
                   accumulate(Exprs(tileRows * vectors, getSplat(0)),
                              strip.queries, count.like(keys.length), rows, 4));
    });
  }

  void updateScores(Expr count, function_ref<void(Expr, Exprs &)> update) {
    emitLoop(0, count, 1, [&](Expr key) {
      Exprs row = loadRow(getRow(scores, key));
      update(key, row);
      storeVectors(getRow(scores, key), row);
    });
  }

  void adjustScores(const Strip &strip, IndexRange block) {
    Expr count = block.end - block.begin;
    if (op.getSoftCap())
      updateScores(count, [&](Expr, Exprs &row) {
        for (Expr &score : row)
          score = emitSoftCap(op, score);
      });
    if (op.getMask() && sharesMaskRow()) {
      updateScores(count, [&](Expr key, Exprs &row) {
        for (Expr &score : row)
          score = score + (staging + key * 4).load(f32);
      });
    } else if (op.getMask()) {
      transposeMatrix(staging, bias, width, blockKeys, lanes);
      updateScores(count, [&](Expr key, Exprs &row) {
        for (auto [score, entry] :
             llvm::zip_equal(row, loadRow(getRow(bias, key))))
          score = score + entry;
      });
    }
    if (!shape.offset)
      return;
    IndexRange common = shape.getCommonKeys(strip.tokens);
    emitIf((block.begin < common.begin) | (common.end < block.end), [&] {
      updateScores(count, [&](Expr key, Exprs &row) {
        maskUnseen(strip, block.begin + key, row);
      });
    });
  }

  /// The columns that see a key are consecutive.
  void maskUnseen(const Strip &strip, Expr key, Exprs &row) {
    auto toColumn = [&](Expr token) {
      return clampSigned(token * shape.group - strip.first, width).toInt(32);
    };
    IndexRange seeing = shape.getSeeingTokens(key);
    Expr begin = toColumn(seeing.begin), end = toColumn(seeing.end);
    for (auto [vector, score] : llvm::enumerate(row)) {
      Expr column = Expr::getLaneIndices(builder, lanes) + vector * lanes;
      score = select(column - begin < end - begin, score, kMinusInfinity);
    }
  }

  /// Turns the scores into weights, under the new maxima. Returns the factors
  /// that bring the earlier sums under those too.
  Exprs updateSoftmax(const Strip &strip, Expr count) {
    Exprs factors = loadRow(strip.maxima), sums = loadRow(strip.sums);
    Exprs shifts = emitLoop(0, count, 1, factors, [&](Expr key, Exprs maxima) {
      for (auto [maximum, score] :
           llvm::zip_equal(maxima, loadRow(getRow(scores, key))))
        maximum = max(maximum, score);
      return maxima;
    });
    storeVectors(strip.maxima, shifts);
    for (auto [factor, shift, sum] : llvm::zip_equal(factors, shifts, sums)) {
      shift = emitSoftmaxShift(shift);
      factor = emitSoftmaxWeights(factor - shift);
      sum = sum * factor;
    }
    sums = emitLoop(0, count, 1, sums, [&](Expr key, Exprs sums) {
      Exprs row = loadRow(getRow(scores, key));
      for (auto [score, shift, sum] : llvm::zip_equal(row, shifts, sums)) {
        score = emitSoftmaxWeights(score - shift);
        sum = sum + score;
      }
      storeVectors(getRow(scores, key), row);
      return sums;
    });
    storeVectors(strip.sums, sums);
    return factors;
  }

  void addValues(const Strip &strip, Expr count, ArrayRef<Expr> factors) {
    // The register tile leaves no room for the factors.
    storeVectors(staging, factors);
    auto addRows = [&](Expr first, int64_t rowCount) {
      Pointer mixed = getRow(strip.mixed, first);
      Exprs sums = loadVectors(mixed, f32, lanes, rowCount * vectors);
      Exprs stored = loadRow(staging);
      for (auto [i, sum] : llvm::enumerate(sums))
        sum = sum * stored[i % vectors];
      auto rows = llvm::map_to_vector(llvm::seq(rowCount), [&](int64_t i) {
        return valueBlock + first * 4 + i * 4;
      });
      storeVectors(mixed,
                   accumulate(sums, scores, count, rows, valueLength * 4));
    };
    int64_t rest = values.length % tileRows;
    Expr whole = count.like(values.length - rest);
    emitLoop(0, whole, tileRows, [&](Expr first) { addRows(first, tileRows); });
    if (rest > 0)
      addRows(whole, rest);
  }

  std::unique_ptr<DotEngine> engine;
  const int64_t tileRows, vectors, width, blockKeys;
  /// The lengths of a key and of a value, padded to whole vectors.
  const int64_t keyLength, valueLength;

  IndexRange columns;
  Pointer result;
  Pointer stripStates, keyBlock, valueBlock, scores, bias, staging, scales;
};
} // namespace

Value cpu::launchTiledAttention(const AttentionCall &call, Expr runs,
                                Value result) {
  return TiledKernel(call).launch(runs, result);
}
