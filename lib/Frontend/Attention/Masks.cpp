//===- Masks.cpp - What is added to the scores ----------------------------===//

#include "Masks.h"

#include "Diagonals.h"
#include "fpq/Builder/Tensors.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fpq;

/// Adding this to a score gives this again, as if it replaced the score.
static constexpr double kAbsorbing = -1e30;

/// Returns what `step` adds where its term has `value`.
static double getAddend(const MaskStep &step, Attribute value) {
  if (!step.fill)
    return cast<FloatAttr>(value).getValueAsDouble() * step.factor;
  return matchPattern(value, m_Zero()) == step.fillsIfTrue ? 0 : *step.fill;
}

namespace {
/// The diagonals (first, last] that some steps leave as they are.
struct OpenDiagonals {
  /// Narrows them by one more step. Returns false if that is no band.
  bool intersect(const MaskStep &step, const Diagonals &diagonals) {
    OpenDiagonals own;
    int64_t previous = INT64_MIN;
    int runs = 0;
    for (auto [end, value] : diagonals.pieces) {
      double addend = getAddend(step, value);
      if (addend == 0) {
        if (runs == 0 || own.last != previous) {
          own.first = previous;
          ++runs;
        }
        own.last = end;
      } else if (!(addend <= kMaskedScore)) {
        return false;
      } else if (std::isfinite(addend)) {
        own.isFinite = true;
      }
      previous = end;
    }
    if (runs != 1)
      return false;
    first = std::max(first, own.first);
    last = std::min(last, own.last);
    isFinite |= own.isFinite;
    return true;
  }

  int64_t first = INT64_MIN, last = INT64_MAX;
  /// Whether the others are masked by a number, and not by minus infinity.
  bool isFinite = false;
};
} // namespace

/// Returns whether each query is sure to see a key.
static bool leavesAKey(const Band &band, const SymbolicSize &tokens,
                       const SymbolicSize &keys) {
  if (!band.offsetTerms.empty() || band.offset < 0)
    return false;
  if (!band.window)
    return true;
  int64_t reach = band.offset - *band.window + 1;
  if (ShapedType::isStatic(tokens.getStatic()) &&
      ShapedType::isStatic(keys.getStatic()))
    return tokens.getStatic() + reach <= keys.getStatic();
  return tokens == keys && reach <= 0;
}

std::optional<Band> fpq::takeBand(Tracer &tracer,
                                  SmallVectorImpl<MaskStep> &steps,
                                  const Dimension &keys,
                                  const Dimension &queryAxes) {
  DiagonalAnalysis analysis(tracer, keys);
  OpenDiagonals open;
  SmallVector<MaskStep> others;
  for (const MaskStep &step : steps) {
    DiagonalAnalysis attempt = analysis;
    std::optional<Diagonals> diagonals = attempt.analyze(step.term);
    if (diagonals && open.intersect(step, *diagonals))
      analysis = attempt;
    else
      others.push_back(step);
  }
  if (open.first == INT64_MIN && open.last == INT64_MAX) {
    steps = others;
    return std::nullopt;
  }
  if (open.last == INT64_MAX || open.first >= open.last)
    return std::nullopt;

  Band band{tracer.axes.refine(analysis.getTokens()), open.last,
            analysis.getOffsetTerms(), std::nullopt};
  if (open.first != INT64_MIN)
    band.window = open.last - open.first;
  Dimension allowed = tracer.axes.refine(queryAxes);
  if (!llvm::all_of(band.tokens, [&](Axis axis) {
        return llvm::is_contained(allowed, axis);
      }))
    return std::nullopt;
  // A finite mask still shares the weights out where it masks every key, and a
  // later select may put one in the place of minus infinity.
  bool mayHaveWeight =
      open.isFinite || llvm::any_of(others, [](const MaskStep &step) {
        return step.fill && std::isfinite(*step.fill);
      });
  if (mayHaveWeight &&
      !(others.empty() && leavesAKey(band, tracer.axes.getSize(band.tokens),
                                     tracer.axes.getSize(keys))))
    return std::nullopt;
  steps = others;
  return band;
}

Value Band::emitOffset(ImplicitLocOpBuilder &builder, Tracer &tracer) const {
  Expr sum = Expr::getIndex(builder, offset);
  for (const auto &[term, times] : offsetTerms)
    sum = sum + emitIndexCast(tracer.emit(builder, term)) * times;
  return sum;
}

Term fpq::emitMask(ImplicitLocOpBuilder &builder, Tracer &tracer,
                   ArrayRef<MaskStep> steps) {
  Dimension axes;
  for (const MaskStep &step : steps)
    axes.append(tracer.findAxes(step.term));
  axes = tracer.axes.refine(axes);
  llvm::sort(axes);
  axes.erase(llvm::unique(axes), axes.end());

  const MaskStep &first = steps.front();
  if (Term tensor = tracer.findTensor(first.term);
      tensor && steps.size() == 1 && !first.fill && first.factor == 1 &&
      isExpressedType(getElementTypeOrSelf(tensor.value)) &&
      tracer.axes.flatten(tensor.layout).size() == axes.size())
    return tensor;

  AxisLayout layout = tracer.axes.separate(axes);
  Type f32 = builder.getF32Type();
  auto compute = [&](const Exprs &indices) {
    Expr mask = Expr::getConstant(builder, f32, 0);
    for (const MaskStep &step : steps) {
      Expr value = tracer.emit(builder, step.term, axes, indices);
      if (!step.fill) {
        mask = mask + value.toF32() * step.factor;
        continue;
      }
      Expr fill = mask.like(std::min(*step.fill, kAbsorbing));
      mask = step.fillsIfTrue ? select(value, fill, mask)
                              : select(value, mask, fill);
    }
    return mask;
  };
  return {emitGenerate(builder, tracer.axes.emitSizes(builder, layout), f32,
                       compute),
          layout};
}
