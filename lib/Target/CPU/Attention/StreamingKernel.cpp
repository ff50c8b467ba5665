//===- StreamingKernel.cpp - Attention for a few queries ------------------===//
//
// A tile is one *split* of the keys that one token sees. All query heads of a
// key head take it together, straight from the cache, and leave a partial
// softmax. A second kernel joins those. While a tile multiplies its keys it
// prefetches their values, and while it adds those, the next keys, so memory is
// never idle.
//
//===----------------------------------------------------------------------===//

#include "../Parts/Shuffles.h"
#include "AttentionKernel.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

/// A split has at least the keys that are worth a tile, and at most those whose
/// scores fit in L1. Between the two, a token has about `kSplits`.
static constexpr int64_t kMinSplitKeys = 64, kMaxSplitKeys = 256, kSplits = 8;

std::pair<int64_t, int64_t> cpu::getStreamingTile(const InstructionSet &isa,
                                                  int64_t group) {
  int64_t passes = llvm::divideCeilSigned(group, isa.attentionRows);
  return {llvm::divideCeilSigned(group, passes), kMaxSplitKeys};
}

static Expr add(Expr a, Expr b) { return a + b; }

namespace {
/// One query's softmax over one split, in memory: the weighted sum of values in
/// whole vectors, the largest score, and the sum of the weights.
struct Partial {
  /// The padding keeps two threads off one cache line.
  static int64_t getBytes(const RowReader &values, int64_t lanes) {
    return llvm::alignTo((values.countVectors() * lanes + 2) * 4,
                         Pointer::kCacheLine);
  }

  Partial(Pointer all, Expr index, const RowReader &values, int64_t lanes)
      : mixed(all + index * getBytes(values, lanes)),
        maximum(mixed + values.countVectors() * lanes * 4), sum(maximum + 4) {}

  Pointer mixed, maximum, sum;
};

/// How each token's keys are cut.
struct Splits {
  explicit Splits(const AttentionShape &shape) {
    Expr most = shape.getVisibleKeys({shape.tokens.like(0), shape.tokens}).end;
    if (shape.window)
      most = min(most, *shape.window);
    constexpr int64_t kUnit = 16;
    Expr wanted = min(max(most / kSplits, kMinSplitKeys), kMaxSplitKeys);
    count = max(ceilDiv(most, wanted / kUnit * kUnit), 1);
    length = ceilDiv(ceilDiv(most, count), kUnit) * kUnit;
  }

  Expr count, length;
};

class SplitKernel : public AttentionKernel {
public:
  explicit SplitKernel(const AttentionCall &call)
      : AttentionKernel(call, "fpq_attention_streaming"),
        group(*getConstantIntValue(Value(shape.group))),
        passHeads(getStreamingTile(call.isa, group).first) {}

  /// Returns the partials, as [matrix, token, split, member].
  Value launch(Expr runs, const Splits &splits) {
    Expr tiles = select(
        runs, call.shape.countMatrices() * call.shape.tokens * splits.count, 0);
    Expr count = addSize(splits.count), length = addSize(splits.length);
    Expr total = addSize(tiles);
    partials = addResult(
        toSize(tiles * (group * Partial::getBytes(values, lanes) / 4)), f32);

    stagedQueries = allocate(group * keys.countVectors() * lanes * 4);
    products = allocate(passHeads * lanes * lanes * 4);
    scores = allocate(group * kMaxSplitKeys * 4);
    scales = allocate(std::max(keys.getScratchBytes(kMaxSplitKeys),
                               values.getScratchBytes(kMaxSplitKeys)));
    return launchTiles(tiles, [&] {
      // This thread most likely takes the next tile too.
      selectSplit(min(tile + 1, total - 1), count, length);
      nextKeys = getKeyIndices(firstKey);
      selectSplit(tile, count, length);
      emitTile();
    });
  }

private:
  void selectSplit(Expr index, Expr count, Expr length) {
    Expr tokens = max(shape.tokens, 1);
    selectMatrix(index / count / tokens);
    token = index / count % tokens;
    IndexRange seen = shape.getVisibleKeys({token, token + 1});
    firstKey = min(seen.begin + index % count * length, seen.end);
    keyCount = min(seen.end - firstKey, length);
  }

  /// Returns the row to prefetch beside `key`. A core reads several streams
  /// faster than one, so the rows take turns among parts of the split.
  Expr getRowToPrefetch(Expr key) const {
    constexpr int64_t kStreams = 4;
    return key % kStreams * (keyCount / kStreams) + key / kStreams;
  }

  void emitTile() {
    Exprs indices = getKeyIndices(firstKey);
    emitLoop(0, token.like(group), 1,
             [&](Expr member) { stageQuery(member, token, getQuery(member)); });
    RowReader::Rows keyRows =
        keys.locate(indices, keyCount, scales, kMaxSplitKeys);
    forEachPass([&](Expr first, int64_t heads) {
      multiplyKeys(keyRows, first, heads);
    });
    emitLoop(0, token.like(group), 1, [&](Expr member) { weigh(member); });
    RowReader::Rows valueRows =
        values.locate(indices, keyCount, scales, kMaxSplitKeys);
    forEachPass(
        [&](Expr first, int64_t heads) { addValues(valueRows, first, heads); });
  }

  /// Builds `body(first, heads)` for as many heads at once as the registers
  /// hold. A later pass finds the split in the processor's cache.
  void forEachPass(function_ref<void(Expr, int64_t)> body) {
    int64_t rest = group % passHeads;
    Expr whole = token.like(group - rest);
    emitLoop(0, whole, passHeads, [&](Expr first) { body(first, passHeads); });
    if (rest > 0)
      body(whole, rest);
  }

  Pointer getQuery(Expr member) const {
    return stagedQueries + member * (keys.countVectors() * lanes * 4);
  }
  Pointer getScore(Expr member, Expr key) const {
    return scores + (member * kMaxSplitKeys + key) * 4;
  }
  Partial getPartial(Expr member) const {
    return {partials, tile * group + member, values, lanes};
  }

  /// Each key leaves a vector of products for each head. Those of a vector's
  /// worth of keys are then summed together.
  void multiplyKeys(const RowReader::Rows &rows, Expr first, int64_t heads) {
    auto queryVectors = llvm::map_to_vector(llvm::seq(heads), [&](int64_t i) {
      return loadVectors(getQuery(first + i), f32, lanes, keys.countVectors());
    });
    int64_t headBytes = lanes * lanes * 4;
    emitLoop(0, keyCount, lanes, [&](Expr run) {
      emitLoop(run, min(run + lanes, keyCount), 1, [&](Expr key) {
        values.prefetch(getKeyIndices(firstKey), getRowToPrefetch(key));
        Exprs sums(heads);
        for (int64_t vector : llvm::seq(keys.countVectors())) {
          Expr elements = keys.read(rows, key, vector);
          for (auto [sum, query] : llvm::zip_equal(sums, queryVectors))
            sum = sum ? multiplyAdd(elements, query[vector], sum)
                      : elements * query[vector];
        }
        for (auto [head, sum] : llvm::enumerate(sums))
          (products + (key - run) * (lanes * 4) + head * headBytes).store(sum);
      });
      emitLoop(0, run.like(heads), 1, [&](Expr head) {
        getScore(first + head, run)
            .store(reduceEach(
                loadVectors(products + head * headBytes, f32, lanes, lanes),
                add));
      });
    });
  }

  /// Turns one head's scores into weights.
  void weigh(Expr member) {
    Expr maxima = emitLoop(
        0, keyCount, lanes, getSplat(kMinusInfinity),
        [&](Expr key, const Exprs &maxima) {
          Expr score = emitSoftCap(op, loadVector(getScore(member, key)));
          if (op.getMask())
            score =
                score + loadMask(member, token, firstKey + key, keyCount - key);
          score = select(Expr::getLaneIndices(builder, lanes) <
                             (keyCount - key).toInt(32),
                         score, kMinusInfinity);
          getScore(member, key).store(score);
          return Exprs{max(maxima[0], score)};
        })[0];
    Expr maximum =
        reduceLanes(maxima, [](Expr a, Expr b) { return max(a, b); });
    Expr shift = emitSoftmaxShift(maximum);
    Expr sums = emitLoop(
        0, keyCount, lanes, getSplat(0), [&](Expr key, const Exprs &sums) {
          Expr weights =
              emitSoftmaxWeights(loadVector(getScore(member, key)) - shift);
          getScore(member, key).store(weights);
          return Exprs{sums[0] + weights};
        })[0];
    getPartial(member).maximum.store(maximum);
    getPartial(member).sum.store(reduceLanes(sums, add));
  }

  void addValues(const RowReader::Rows &rows, Expr first, int64_t heads) {
    int64_t registers = call.isa.attentionRows * call.isa.f32Blocking.vectors;
    int64_t perRun = llvm::bit_floor<uint64_t>(registers / heads);
    for (int64_t run = 0; run < values.countVectors(); run += perRun) {
      int64_t count = std::min(perRun, values.countVectors() - run);
      Exprs mixed =
          emitLoop(0, keyCount, 1, Exprs(heads * count, getSplat(0)),
                   [&](Expr key, Exprs sums) {
                     if (run == 0)
                       keys.prefetch(nextKeys, getRowToPrefetch(key));
                     Exprs weights =
                         llvm::map_to_vector(llvm::seq(heads), [&](int64_t i) {
                           return getScore(first + i, key).load(f32);
                         });
                     for (int64_t vector : llvm::seq(count)) {
                       Expr elements = values.read(rows, key, run + vector);
                       for (auto [head, weight] : llvm::enumerate(weights)) {
                         Expr &sum = sums[head * count + vector];
                         sum = multiplyAdd(elements, weight, sum);
                       }
                     }
                     return sums;
                   });
      for (int64_t head : llvm::seq(heads))
        storeVectors(getPartial(first + head).mixed + run * lanes * 4,
                     ArrayRef(mixed).slice(head * count, count));
    }
  }

  const int64_t group, passHeads;
  Expr token, firstKey, keyCount;
  Exprs nextKeys;
  Pointer partials, stagedQueries, products, scores, scales;
};

/// Joins the splits of each query, in order.
class MergeKernel : public AttentionKernel {
public:
  explicit MergeKernel(const AttentionCall &call)
      : AttentionKernel(call, "fpq_attention_merge") {}

  Value launch(Expr runs, Expr splitCount, Value partialTensor,
               Value resultTensor) {
    Expr allTokens = call.shape.countMatrices() * call.shape.tokens;
    Expr tileTokens = ceilDiv(kElementsPerTile,
                              splitCount * call.shape.group * values.length);
    partials = addInput(partialTensor);
    splits = addSize(splitCount);
    Expr total = addSize(allTokens), perTile = addSize(tileTokens);
    result = addOutput(resultTensor);
    return launchTiles(select(runs, ceilDiv(allTokens, tileTokens), 0), [&] {
      Expr begin = tile * perTile, tokens = max(shape.tokens, 1);
      emitLoop(begin, min(begin + perTile, total), 1, [&](Expr index) {
        selectMatrix(index / tokens);
        emitLoop(0, shape.group, 1, [&](Expr member) {
          merge(index * splits * shape.group + member, member, index % tokens);
        });
      });
    });
  }

private:
  void merge(Expr firstPartial, Expr member, Expr token) {
    auto getPartial = [&](Expr split) {
      return Partial(partials, firstPartial + split * shape.group, values,
                     lanes);
    };
    Expr sink = loadSink(member);
    Expr shift = emitSoftmaxShift(
        emitLoop(0, splits, 1, sink, [&](Expr split, const Exprs &maximum) {
          return Exprs{max(maximum[0], getPartial(split).maximum.load(f32))};
        })[0]);
    auto getWeight = [&](Expr score) {
      return emitSoftmaxWeights((score - shift).splat(lanes));
    };

    // The sums of values, and then that of the weights.
    Exprs sums(values.countVectors(), getSplat(0));
    sums.push_back(getWeight(sink));
    sums = emitLoop(0, splits, 1, sums, [&](Expr split, Exprs sums) {
      Partial partial = getPartial(split);
      Expr weight = getWeight(partial.maximum.load(f32));
      Exprs terms =
          loadVectors(partial.mixed, f32, lanes, values.countVectors());
      terms.push_back(partial.sum.load(f32));
      for (auto [sum, term] : llvm::zip_equal(sums, terms))
        sum = multiplyAdd(term, weight, sum);
      return sums;
    });
    Expr factor = 1 / emitSoftmaxDivisor(op, sums.pop_back_val());
    for (auto [vector, sum] : llvm::enumerate(sums))
      storeResult(result, member, token, vector, sum * factor);
  }

  Expr splits;
  Pointer partials, result;
};
} // namespace

Value cpu::launchStreamingAttention(const AttentionCall &call, Expr runs,
                                    Value result) {
  Splits splits(call.shape);
  Value partials = SplitKernel(call).launch(runs, splits);
  return MergeKernel(call).launch(runs, splits.count, partials, result);
}
