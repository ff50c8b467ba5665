//===- RaiseAttention.cpp - Two contractions around a softmax -------------===//

#include "../Contraction.h"
#include "Masks.h"
#include "Softmax.h"
#include "fpq/Builder/Tensors.h"
#include "fpq/Builder/Windows.h"
#include "fpq/Frontend/Passes.h"

#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_RAISEATTENTIONPASS
#include "fpq/Frontend/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// No frontend has more ops between the product and the softmax.
static constexpr int kMaxScoreOps = 10;
/// Queries along so short an axis are taken for the heads of a group.
static constexpr int64_t kMaxImpliedGroup = 8;

namespace {
/// What a program does to the products of queries and keys.
struct Scores {
  /// The operands of the product, and the axes that it sums over.
  Term query, key;
  Dimension depth;
  /// The scale is this constant, times or over each uniform term.
  double scale = 1;
  SmallVector<std::pair<Term, bool>> factors = {};
  std::optional<double> softCap = std::nullopt;
  SmallVector<MaskStep> mask = {};
};

/// A contraction of weights and values that may end an attention.
class AttentionMatcher {
public:
  explicit AttentionMatcher(linalg::LinalgOp op) : op(op) {}

  /// Takes the contraction's operand `side` for the weights.
  bool match(unsigned side);
  void replace(RewriterBase &rewriter);

private:
  bool contains(const Term &term, Axis axis) const {
    return llvm::is_contained(axes.flatten(term.layout), axis);
  }
  std::optional<Reduction> matchContraction(const Term &term,
                                            Dimension &summed);
  Term getFactor(Reduction &contraction, unsigned side);
  bool isOnlyUsedHere(Term term);

  std::optional<Scores> matchScores(const Term &term, int depth);
  std::optional<Scores> matchProduct(const Term &term);
  bool applyOp(Scores &inner, const Term &term, unsigned side);
  bool applyFactor(Scores &inner, const Term &term, unsigned side);
  Term findOperand(const Term &term, Scores *scaled);

  Dimension chooseTokens(const Dimension &queryAxes);
  Value emitScale(ImplicitLocOpBuilder &builder);

  linalg::LinalgOp op;
  Tracer tracer;
  Axes &axes = tracer.axes;
  Term result, weights, value;
  Dimension keys;
  Scores scores;
  bool isSafe = false;
};
} // namespace

//===----------------------------------------------------------------------===//
// Matching
//===----------------------------------------------------------------------===//

/// Matches a sum of products from zero, and makes the axes that it is `summed`
/// over.
std::optional<Reduction> AttentionMatcher::matchContraction(const Term &term,
                                                            Dimension &summed) {
  auto product = term.value.getDefiningOp<linalg::LinalgOp>();
  if (!product || !isContraction(product) || hasWindow(product) ||
      isIntegerContraction(product) ||
      !llvm::expectedToOptional(
          Contraction::match(product, product.getDpsInputOperand(1))) ||
      llvm::is_contained(product.getStaticLoopRanges(), 0))
    return std::nullopt;
  std::optional<Reduction> sum =
      tracer.matchReduction(term, [&](const SymbolicSize &size) {
        Dimension loop = axes.create(size);
        summed.append(loop);
        return loop;
      });
  return sum && tracer.getNumber(sum->init) == 0 ? sum : std::nullopt;
}

Term AttentionMatcher::getFactor(Reduction &contraction, unsigned side) {
  return tracer.getOperand(contraction.op,
                           *contraction.op.getDpsInputOperand(side),
                           contraction.loops);
}

/// A program that also returns the weights needs them all stored anyway.
bool AttentionMatcher::isOnlyUsedHere(Term term) {
  for (; term; term = term.is<arith::ExtFOp, arith::TruncFOp>()
                          ? term.getOperand(0)
                          : tracer.stepBack(term))
    if (term.isTensor() &&
        llvm::count_if(term.value.getUsers(), [](Operation *user) {
          return !isa<tensor::DimOp>(user);
        }) > 1)
      return false;
  return true;
}

/// Returns the first tensor that holds an operand, before any repeat, transpose
/// or widening. A uniform factor on the way moves to the `scaled` scores.
Term AttentionMatcher::findOperand(const Term &term, Scores *scaled) {
  auto findFloats = [&](const Term &each) {
    Term tensor = tracer.findTensor(each);
    return tensor && isExpressedType(getElementTypeOrSelf(tensor.value))
               ? tensor
               : Term();
  };
  Term source = tracer.resolve(term);
  if (source.is<arith::ExtFOp>() && findFloats(source.getOperand(0)))
    return findOperand(source.getOperand(0), scaled);
  if (scaled && source.is<arith::DivFOp, arith::MulFOp>())
    for (unsigned side : {0, 1})
      if (findFloats(source.getOperand(side)) &&
          applyFactor(*scaled, source, side))
        return findOperand(source.getOperand(side), scaled);
  return findFloats(term);
}

std::optional<Scores> AttentionMatcher::matchProduct(const Term &term) {
  Scores product;
  std::optional<Reduction> sum = matchContraction(term, product.depth);
  if (!sum)
    return std::nullopt;
  Term query = getFactor(*sum, 0), key = getFactor(*sum, 1);
  if (contains(query, axes.refine(keys).front()))
    std::swap(query, key);
  for (Axis axis : axes.refine(keys))
    if (contains(query, axis) || !contains(key, axis))
      return std::nullopt;
  product.query = findOperand(query, &product);
  product.key = findOperand(key, &product);
  return product;
}

/// Takes in `term`, a product or a quotient whose operand `side` is `inner`.
bool AttentionMatcher::applyFactor(Scores &inner, const Term &term,
                                   unsigned side) {
  bool divides = term.is<arith::DivFOp>();
  Term factor = term.getOperand(1 - side);
  if (divides && side == 1)
    return false;
  std::optional<double> number = tracer.getNumber(factor);
  bool isPlain = !inner.softCap && inner.mask.empty();
  if (!number) {
    if (!isPlain || !tracer.findAxes(factor).empty())
      return false;
    inner.factors.emplace_back(factor, divides);
    return true;
  }
  double times = divides ? 1 / *number : *number;
  if (!std::isnormal(static_cast<float>(times)) || (times < 0 && !isPlain))
    return false;
  inner.scale *= times;
  if (inner.softCap)
    *inner.softCap *= times;
  for (MaskStep &step : inner.mask) {
    step.factor *= times;
    if (step.fill)
      *step.fill *= times;
  }
  return true;
}

/// Takes in the op of `term`, whose operand `side` is `inner`.
bool AttentionMatcher::applyOp(Scores &inner, const Term &term, unsigned side) {
  if (term.is<arith::DivFOp, arith::MulFOp>())
    return applyFactor(inner, term, side);
  if (term.is<math::TanhOp>())
    return inner.mask.empty() && !std::exchange(inner.softCap, 1);
  if (term.is<arith::AddFOp>() || (term.is<arith::SubFOp>() && side == 0)) {
    inner.mask.push_back(
        {term.getOperand(1 - side), term.is<arith::AddFOp>() ? 1.0 : -1.0});
    return true;
  }
  if (!term.is<arith::SelectOp>() || side == 0)
    return false;
  std::optional<double> fill = tracer.getNumber(term.getOperand(3 - side));
  inner.mask.push_back({term.getOperand(0), 1, fill, side == 2});
  return fill.has_value();
}

std::optional<Scores> AttentionMatcher::matchScores(const Term &term,
                                                    int depth) {
  Term source = tracer.resolveFloat(term);
  if (!source.getOp())
    return source.isTensor() ? matchProduct(source) : std::nullopt;
  if (depth == kMaxScoreOps ||
      !source.is<arith::AddFOp, arith::DivFOp, arith::MulFOp, arith::SelectOp,
                 arith::SubFOp, math::TanhOp>())
    return std::nullopt;
  for (unsigned side : llvm::seq(source.getOp()->getNumOperands()))
    if (std::optional<Scores> inner =
            matchScores(source.getOperand(side), depth + 1);
        inner && applyOp(*inner, source, side))
      return inner;
  return std::nullopt;
}

bool AttentionMatcher::match(unsigned side) {
  result.value = op->getResult(0);
  for (int64_t dim : llvm::seq(getLogicalType(result.value).getRank()))
    result.layout.push_back(axes.create(SymbolicSize::get(result.value, dim)));
  std::optional<Reduction> sum = matchContraction(result, keys);
  if (!sum || keys.empty())
    return false;
  weights = getFactor(*sum, side);
  std::optional<Softmax> softmax = Softmax::match(tracer, weights, keys);
  if (!softmax || !isOnlyUsedHere(weights))
    return false;
  std::optional<Scores> found = matchScores(softmax->scores, 0);
  if (!found)
    return false;
  scores = *found;
  isSafe = softmax->isSafe;
  value = findOperand(getFactor(*sum, 1 - side), nullptr);

  auto columns =
      llvm::filter_to_vector(axes.flatten(result.layout), [&](Axis axis) {
        return !contains(weights, axis);
      });
  return ShapedType::isStatic(axes.getSize(scores.depth).getStatic()) &&
         ShapedType::isStatic(axes.getSize(columns).getStatic()) &&
         std::isnormal(static_cast<float>(scores.softCap.value_or(1))) &&
         llvm::all_of(scores.mask, [](const MaskStep &step) {
           return step.fill.value_or(kMaskedScore) <= kMaskedScore;
         });
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

/// With no band to tell, any axis would do. The longest suits the kernels.
Dimension AttentionMatcher::chooseTokens(const Dimension &queryAxes) {
  Dimension tokens;
  uint64_t longest = kMaxImpliedGroup;
  for (Axis axis : queryAxes) {
    // A dynamic size reads as the largest.
    auto size = static_cast<uint64_t>(axes.getSize(axis).getStatic());
    if (size > longest) {
      tokens = {axis};
      longest = size;
    }
  }
  return tokens;
}

Value AttentionMatcher::emitScale(ImplicitLocOpBuilder &builder) {
  Expr scale = Expr::getConstant(builder, builder.getF32Type(), scores.scale);
  for (const auto &[term, divides] : scores.factors) {
    Expr factor = tracer.emit(builder, term).toF32();
    scale = divides ? scale / factor : scale * factor;
  }
  return scale;
}

void AttentionMatcher::replace(RewriterBase &rewriter) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  auto select = [&](function_ref<bool(Axis)> test) {
    return llvm::filter_to_vector<2>(axes.flatten(result.layout), test);
  };
  auto isQueryAxis = [&](Axis axis) {
    return !contains(scores.key, axis) && !contains(value, axis) &&
           contains(weights, axis);
  };
  // Both may still split axes, so the others are sorted afterwards.
  std::optional<Band> band =
      takeBand(tracer, scores.mask, keys, select(isQueryAxis));
  Term mask =
      scores.mask.empty() ? Term() : emitMask(builder, tracer, scores.mask);
  Value scale = emitScale(builder);

  Dimension tokens =
      band ? axes.refine(band->tokens) : chooseTokens(select(isQueryAxis));
  Dimension columns =
      select([&](Axis axis) { return !contains(weights, axis); });
  AxisLayout matrices = axes.separate(select([&](Axis axis) {
    return contains(weights, axis) && !isQueryAxis(axis);
  }));
  if (matrices.empty())
    matrices.emplace_back();
  AxisLayout heads = matrices;
  heads.back().append(select([&](Axis axis) {
    return isQueryAxis(axis) && !llvm::is_contained(tokens, axis);
  }));
  auto join = [](AxisLayout layout, const Dimension &rows,
                 const Dimension &last) {
    layout.append({rows, last});
    return layout;
  };
  auto arrange = [&](const Term &term, const AxisLayout &layout) {
    return axes.arrange(builder, term.value, term.layout, layout);
  };

  Value maskTensor;
  if (mask) {
    AxisLayout layout = join(heads, tokens, keys);
    for (Dimension &dimension : llvm::drop_end(layout))
      if (llvm::none_of(dimension,
                        [&](Axis axis) { return contains(mask, axis); }))
        dimension.clear();
    maskTensor = arrange(mask, layout);
  }
  Value query = arrange(scores.query, join(heads, tokens, scores.depth));
  Value key = arrange(scores.key, join(matrices, keys, scores.depth));
  Value values = arrange(value, join(matrices, keys, columns));
  AxisLayout layout = join(heads, tokens, columns);
  auto attention = AttentionOp::create(
      builder, axes.getType(layout, getElementTypeOrSelf(result.value)), query,
      key, values, scale, maskTensor, /*sinks=*/nullptr,
      band ? band->emitOffset(builder, tracer) : nullptr,
      band && band->window ? builder.getI64IntegerAttr(*band->window) : nullptr,
      scores.softCap ? builder.getF32FloatAttr(*scores.softCap) : nullptr,
      /*nan_if_all_masked=*/!isSafe);
  rewriter.replaceOp(op, builder.createOrFold<tensor::CastOp>(
                             result.value.getType(),
                             arrange({attention, layout}, result.layout)));
}

/// Erases the scores and the weights, which only questions about their sizes
/// may still use.
static void eraseDeadOps(RewriterBase &rewriter, Operation *root) {
  RewritePatternSet patterns(root->getContext());
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  tensor::DimOp::getCanonicalizationPatterns(patterns, root->getContext());
  FrozenRewritePatternSet frozen(std::move(patterns));
  root->walk([&](FunctionOpInterface function) {
    SmallVector<Operation *> dims;
    function.walk([&](tensor::DimOp dim) { dims.push_back(dim); });
    (void)applyOpPatternsGreedily(
        dims, frozen,
        GreedyRewriteConfig().setStrictness(
            GreedyRewriteStrictness::ExistingAndNewOps));
  });
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op->getNumResults() > 0 && isOpTriviallyDead(op))
      rewriter.eraseOp(op);
  });
}

namespace {
struct RaiseAttentionPass
    : fpq::impl::RaiseAttentionPassBase<RaiseAttentionPass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    bool changed = false;
    // From the end, so that sizes can be traced through the earlier layers.
    SmallVector<linalg::LinalgOp> ops = findContractions(getOperation());
    for (linalg::LinalgOp op : llvm::reverse(ops)) {
      if (op->getNumResults() == 0 || op->use_empty())
        continue;
      for (unsigned side : {0, 1}) {
        if (AttentionMatcher matcher(op); matcher.match(side)) {
          matcher.replace(rewriter);
          changed = true;
          break;
        }
      }
    }
    if (changed)
      eraseDeadOps(rewriter, getOperation());
  }
};
} // namespace
