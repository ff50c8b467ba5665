//===- AttentionKernel.cpp - Attention on tensor cores --------------------===//

#include "AttentionKernel.h"

#include "../Parts/Instructions.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

static constexpr int64_t kMaxKeySplits = 32, kMinKeysPerSplit = 128;
/// Products of later terms than these are below f32's precision.
static constexpr int64_t kTerms = 3;

/// Returns the type in which queries and keys are multiplied.
static Element getScoreOperand(AttentionOp op) {
  auto isHalf = [](Value operand) {
    Scheme scheme = getSchemeOf(operand);
    return !scheme.getScale() && scheme.getElement().getName() == "f16";
  };
  return Element::get(isHalf(op.getQuery()) && isHalf(op.getKey()) ? "f16"
                                                                   : "bf16");
}

AttentionTiling::AttentionTiling(const AttentionTile &tile, AttentionOp op)
    : AttentionTile(tile), queries(op.getQuery(), getScoreOperand(op)),
      keys(op.getKey(), getScoreOperand(op)),
      values(op.getValue(), Element::get("bf16")) {}

int64_t AttentionTiling::getSharedBytes() const {
  return std::max(queries.getBytes(getRows()) + keys.getBytes(getKeys()) +
                      values.getBytes(getKeys()),
                  keyWarps * getRows() * getPartBytes()) +
         kAlignment;
}

static Expr getLarger(Expr a, Expr b) { return a.make<arith::MaxNumFOp>(a, b); }

/// Adds a product of 16 x 16 x 16 to two fragments of `sums`. Each operand has
/// four registers for each term.
static void addProducts(const Element &operand, ArrayRef<Exprs> left,
                        ArrayRef<Exprs> right, MutableArrayRef<Expr> sums) {
  for (size_t i : llvm::reverse(llvm::seq(left.size())))
    for (const Exprs &rightTerm : llvm::reverse(right.take_front(kTerms - i)))
      for (int64_t half : {0, 1}) {
        MutableArrayRef<Expr> own = sums.slice(4 * half, 4);
        llvm::copy(multiplyHalves(operand, left[i],
                                  ArrayRef(rightTerm).slice(2 * half, 2), own),
                   own.begin());
      }
}

namespace {
/// A thread's scores and sums are in fragments of 8 columns. Each has two
/// adjacent columns of the row `lane / 4`, and then of the row 8 below.
class AttentionKernel : public DeviceKernel, AttentionParameters {
public:
  AttentionKernel(AttentionOp op, const AttentionShape &sizes,
                  const AttentionTiling &tiling)
      : DeviceKernel(sizes.tokens.getBuilder(), "fpq_attention",
                     tiling.rowWarps * tiling.keyWarps *
                         tiling.getValueWarps() * kLanes),
        AttentionParameters(*this, op, sizes), tiling(tiling),
        queries(*this, op.getQuery(), tiling.queries, scratch,
                tiling.getRows()),
        keys(*this, op.getKey(), tiling.keys,
             scratch + tiling.queries.getBytes(tiling.getRows()),
             tiling.getKeys()),
        values(*this, op.getValue(), tiling.values,
               scratch + (tiling.queries.getBytes(tiling.getRows()) +
                          tiling.keys.getBytes(tiling.getKeys())),
               tiling.getKeys()),
        ownRows(warp % tiling.rowWarps * 16),
        ownKeys(warp / tiling.rowWarps % tiling.keyWarps * tiling.keysPerWarp),
        valueWarp(tiling.getValueWarps() > 1
                      ? warp / (tiling.rowWarps * tiling.keyWarps)
                      : getInt(0)),
        ownColumns(valueWarp *
                   (tiling.values.paddedLength - tiling.getColumnsPerWarp())) {}

  /// Has `splits` blocks for each of the caller's `tiles`.
  Value launchTiles(KernelLibrary &library, Expr tiles, Expr splits,
                    Value resultTensor) {
    result = addOutput(resultTensor);
    if (!isOneInteger(Value(splits))) {
      Expr shared = select(1 < splits, tiles, 0);
      parts = addResult(toSize(shared * splits *
                               (tiling.getRows() * tiling.getPartBytes() / 4)),
                        builder.getF32Type());
      counters = addCounters(shared);
    }
    computeTile(addInt(splits));
    return launchBlocks(library, tiles * splits, tiling.getSharedBytes())[0];
  }

private:
  /// The weighted values of a thread, and for each of its two rows the largest
  /// score and the sum of its weights.
  struct Softmax {
    explicit Softmax(ArrayRef<Expr> all)
        : sums(all.drop_back(4)), maxima(all.take_back(4).take_front(2)),
          totals(all.take_back(2)) {}
    Exprs flatten() const {
      return llvm::to_vector(llvm::concat<const Expr>(sums, maxima, totals));
    }

    Exprs sums, maxima, totals;
  };

  /// These take a row of the tile. One past the last stands for the last.
  Expr getMember(Expr row) {
    return ((firstRow + min(row, rowCount - 1)) % group).toIndex();
  }
  Expr getToken(Expr row) {
    return ((firstRow + min(row, rowCount - 1)) / group).toIndex();
  }
  Expr getOwnRow(int64_t half) { return ownRows + lane / 4 + 8 * half; }

  void computeTile(Expr splits) {
    Expr block = tile.toInt(32), split = block % splits,
         number = block / splits;
    group = max(shape.group.toInt(32), 1);
    Expr rows = group * shape.tokens.toInt(32);
    Expr rowTiles = max(ceilDiv(rows, tiling.getRows()), 1);
    selectMatrix((number / rowTiles).toIndex());
    // Under a causal mask the last rows take longest, so they start first.
    firstRow = (rowTiles - 1 - number % rowTiles) * tiling.getRows();
    rowCount = min(rows - firstRow, tiling.getRows());

    IndexRange seen =
        shape.getVisibleKeys({getToken(getInt(0)), getToken(rowCount) + 1});
    Expr begin = seen.begin.toInt(32), end = max(seen.end.toInt(32), begin);
    Expr length = ceilDiv(max(ceilDiv(end - begin, splits), kMinKeysPerSplit),
                          tiling.getKeys()) *
                  tiling.getKeys();
    Expr usedSplits =
        parts.getAddress() ? max(ceilDiv(end - begin, length), 1) : splits;
    emitIf(split < usedSplits, [&] {
      Expr first = begin + split * length;
      stageParts(attend(first, min(first + length, end)));
      auto inBlock = [&](Expr part, Expr row) {
        return scratch +
               (part * tiling.getRows() + row) * tiling.getPartBytes();
      };
      Expr sets = getInt(tiling.keyWarps);
      emitIf(isEqual(usedSplits, 1), [&] { mergeParts(sets, inBlock); });
      if (!parts.getAddress())
        return;

      auto inGrid = [&](Expr part, Expr row) {
        return parts +
               ((number * splits + part) * tiling.getRows() + row).toIndex() *
                   tiling.getPartBytes();
      };
      emitIf(1 < usedSplits, [&] {
        mergeParts(sets, inBlock, [&](Expr row) { return inGrid(split, row); });
        Expr isLast =
            arriveLast(counters + number * 4, usedSplits,
                       scratch + (tiling.getSharedBytes() - 4), threads);
        emitIf(isLast, [&] { mergeParts(usedSplits, inGrid); });
      });
    });
  }

  /// Returns the warp's softmax over its share of the keys [begin, end).
  Softmax attend(Expr begin, Expr end) {
    queries.stage(rowCount, [&](Expr row) {
      return getQueryIndices(getMember(row), getToken(row));
    });
    Softmax start(Exprs(tiling.getColumnsPerWarp() / 2 + 4, getFloat(0)));
    start.maxima.assign(2, getFloat(kMinusInfinity));
    return Softmax(emitLoop(begin, end, tiling.getKeys(), start.flatten(),
                            [&](Expr first, const Exprs &state) {
                              auto getIndices = [&](Expr row) {
                                return getKeyIndices((first + row).toIndex());
                              };
                              syncThreads();
                              keys.stage(end - first, getIndices);
                              values.stage(end - first, getIndices);
                              syncThreads();

                              Softmax softmax(state);
                              Exprs scores = multiplyKeys();
                              adjustScores(scores, first + ownKeys, end);
                              addValues(toWeights(scores, softmax),
                                        softmax.sums);
                              return softmax.flatten();
                            }));
  }

  /// Returns each term's 16 x 16 entries from a `row` and a `column` on. Their
  /// four 8 x 8 matrices come by columns, unless the order `isByRows`.
  SmallVector<Exprs> loadTerms(const StagedRows &operand, Expr row, Expr column,
                               bool isByRows, bool transposes = false) {
    Expr minor = lane / 8 % 2 * 8, major = lane / 16 * 8;
    SmallVector<Exprs> terms;
    for (int64_t term = 0; term < operand.format.terms; ++term)
      terms.push_back(loadMatrices(
          operand.locate(term, row + lane % 8 + (isByRows ? major : minor),
                         isByRows ? minor : major) +
              column * 2,
          transposes));
    return terms;
  }

  Exprs multiplyKeys() {
    Exprs scores(tiling.keysPerWarp / 2, getFloat(0));
    for (int64_t column = 0; column < tiling.keys.paddedLength; column += 16) {
      SmallVector<Exprs> left =
          loadTerms(queries, ownRows, getInt(column), /*isByRows=*/false);
      for (int64_t key = 0; key < tiling.keysPerWarp; key += 16)
        addProducts(
            tiling.keys.operand, left,
            loadTerms(keys, ownKeys + key, getInt(column), /*isByRows=*/true),
            MutableArrayRef(scores).slice(key / 2, 8));
    }
    return scores;
  }

  /// Scales, caps and masks the scores of the keys from `first` on.
  void adjustScores(Exprs &scores, Expr first, Expr end) {
    for (int64_t half : {0, 1}) {
      Expr member = getMember(getOwnRow(half)),
           token = getToken(getOwnRow(half));
      IndexRange seen = shape.getVisibleKeys({token, token + 1});
      Expr from = seen.begin.toInt(32), to = min(seen.end.toInt(32), end);
      for (int64_t i = 0; i < tiling.keysPerWarp / 4; ++i) {
        Expr &score = scores[i / 2 * 4 + half * 2 + i % 2];
        Expr key = first + lane % 4 * 2 + (i / 2 * 8 + i % 2);
        score = emitSoftCap(op, score * scale);
        if (op.getMask())
          score = score + locateMask(member, token, min(key, end - 1).toIndex())
                              .load(op.getMask().getType().getElementType())
                              .toF32();
        score = select((from <= key) & (key < to), score, kMinusInfinity);
      }
    }
  }

  /// Raises the maxima of `softmax` to the `scores`, and returns their weights.
  Exprs toWeights(Exprs scores, Softmax &softmax) {
    for (size_t half : {0, 1}) {
      auto forOwn = [&](Exprs &fragments, function_ref<void(Expr &)> body) {
        for (auto [i, entry] : llvm::enumerate(fragments))
          if (i / 2 % 2 == half)
            body(entry);
      };
      Expr &maximum = softmax.maxima[half], &total = softmax.totals[half];
      Expr old = maximum;
      forOwn(scores, [&](Expr &score) { maximum = getLarger(maximum, score); });
      maximum = combineLanes(maximum, 4, getLarger);
      Expr shift = emitSoftmaxShift(maximum),
           decay = approximateExp(old - shift);
      total = total * decay;
      forOwn(softmax.sums, [&](Expr &sum) { sum = sum * decay; });
      forOwn(scores, [&](Expr &score) {
        score = approximateExp(score - shift);
        total = total + score;
      });
    }
    return scores;
  }

  /// Two fragments of weights are the left operand just as they lie.
  void addValues(ArrayRef<Expr> weights, Exprs &sums) {
    for (int64_t key = 0; key < tiling.keysPerWarp; key += 16) {
      SmallVector<Exprs> left(kTerms);
      for (int64_t i = key / 2; i < key / 2 + 8; i += 2)
        for (auto [term, word] : llvm::zip_equal(
                 left, splitIntoTerms(weights[i], weights[i + 1], kTerms)))
          term.push_back(word);
      for (int64_t column = 0; column < tiling.getColumnsPerWarp();
           column += 16)
        addProducts(tiling.values.operand, left,
                    loadTerms(values, ownKeys + key, ownColumns + column,
                              /*isByRows=*/false,
                              /*transposes=*/true),
                    MutableArrayRef(sums).slice(column / 2, 8));
    }
  }

  void stageParts(const Softmax &softmax) {
    syncThreads();
    for (int64_t half : {0, 1}) {
      Pointer part =
          scratch +
          (ownKeys / tiling.keysPerWarp * tiling.getRows() + getOwnRow(half)) *
              tiling.getPartBytes();
      // Two warps' columns may overlap, and then the first stores those.
      for (int64_t column = 0; column < tiling.getColumnsPerWarp(); column += 8)
        emitIf(
            valueWarp * tiling.getColumnsPerWarp() <= ownColumns + column, [&] {
              (part + (ownColumns + lane % 4 * 2) * 4 + column * 4)
                  .storeRun(
                      ArrayRef(softmax.sums).slice(column / 2 + half * 2, 2));
            });
      Expr total = combineLanes(softmax.totals[half], 4,
                                [](Expr a, Expr b) { return a + b; });
      emitIf(isEqual(lane % 4, 0) & isEqual(valueWarp, 0), [&] {
        (part + tiling.values.paddedLength * 4)
            .storeRun({softmax.maxima[half], total});
      });
    }
    syncThreads();
  }

  /// Merges `count` parts of each row into the result, or if there is a
  /// `target`, into one part.
  void mergeParts(Expr count, function_ref<Pointer(Expr part, Expr row)> locate,
                  function_ref<Pointer(Expr row)> target = nullptr) {
    Type f32 = builder.getF32Type(), type = op.getType().getElementType();
    int64_t length = getHeadSize(op.getValue()),
            run = std::gcd(length, kAlignment / 2);
    int64_t summary = tiling.values.paddedLength * 4;
    emitLoop(thread, rowCount * (length / run), threads, [&](Expr item) {
      Expr row = item / (length / run), column = item % (length / run) * run;
      Expr sink = target ? getFloat(kMinusInfinity) : loadSink(getMember(row));
      Expr maximum =
          emitLoop(0, count, 1, sink, [&](Expr part, const Exprs &largest) {
            return Exprs{
                getLarger(largest[0], (locate(part, row) + summary).load(f32))};
          })[0];
      Expr shift = emitSoftmaxShift(maximum);
      Exprs sums(run, getFloat(0));
      sums.push_back(approximateExp(sink - shift));
      sums = emitLoop(0, count, 1, sums, [&](Expr part, Exprs sums) {
        Exprs entries = (locate(part, row) + column * 4).loadRun(f32, run);
        Exprs own = (locate(part, row) + summary).loadRun(f32, 2);
        entries.push_back(own[1]);
        Expr weight = approximateExp(own[0] - shift);
        for (auto [sum, entry] : llvm::zip_equal(sums, entries))
          sum = multiplyAdd(entry, weight, sum);
        return sums;
      });

      Expr total = sums.pop_back_val();
      if (target) {
        (target(row) + column * 4).storeRun(sums);
        return emitIf(isEqual(column, 0), [&] {
          (target(row) + summary).storeRun({maximum, total});
        });
      }
      Expr divisor = emitSoftmaxDivisor(op, total);
      locateResult(result, getMember(row), getToken(row), column.toIndex())
          .storeRun(llvm::map_to_vector(
              sums, [&](Expr sum) { return (sum / divisor).to(type); }));
    });
  }

  const AttentionTiling &tiling;
  StagedRows queries, keys, values;
  /// The warp's first row of the tile, and its first of the staged keys.
  Expr ownRows, ownKeys;
  /// Its place among those that share the values, and its first column.
  Expr valueWarp, ownColumns;
  Expr group, firstRow, rowCount;
  Pointer result, parts, counters;
};
} // namespace

Value nvvm::launchAttention(KernelLibrary &library, AttentionOp op,
                            const AttentionShape &shape,
                            const AttentionTiling &tiling, Expr isChosen,
                            Value result) {
  Expr rows = shape.group * shape.tokens;
  Expr tiles = select(
      isChosen, shape.countMatrices() * ceilDiv(rows, tiling.getRows()), 0);
  assertFitsInt({rows, tiles, shape.keys}, "the attention");
  Expr splits =
      tiling.splitsKeys
          ? min(ceilDiv(kMaxMultiprocessors, max(tiles, 1)), kMaxKeySplits)
          : tiles.like(1);
  return AttentionKernel(op, shape, tiling)
      .launchTiles(library, tiles, splits, result);
}
