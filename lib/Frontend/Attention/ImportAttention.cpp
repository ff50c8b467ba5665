//===- ImportAttention.cpp - Other projects' attention ops ----------------===//
//
// torch-mlir's and IREE's ops arrive in generic form. They become plain linalg,
// which every target runs, and from which one matcher raises `fpq.attention`.
//
//===----------------------------------------------------------------------===//

#include "../Globals.h"
#include "fpq/Builder/Tensors.h"
#include "fpq/Frontend/Passes.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_IMPORTATTENTIONPASS
#include "fpq/Frontend/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

namespace {
/// The operands of a foreign op, indexed by the loops of the whole attention.
struct ForeignAttention {
  IndexedTensor query, key, value, mask, output;
  /// Null for `1 / sqrt(D)`.
  Value scale;
  /// Changes each score, if it is there.
  Block *body = nullptr;
};
} // namespace

/// Takes query, key, value, perhaps a mask, and the output.
static std::optional<ForeignAttention> readTorchOp(Operation *op) {
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!type || type.getRank() < 2 || op->getNumOperands() < 4 ||
      op->getNumOperands() > 5)
    return std::nullopt;
  unsigned batch = type.getRank() - 2;
  unsigned token = batch, column = batch + 1, key = batch + 2,
           depth = batch + 3;
  auto index = [&](Value tensor, unsigned rows, unsigned columns) {
    auto loops = llvm::to_vector(llvm::seq(batch));
    loops.append({rows, columns});
    return IndexedTensor{tensor, AffineMap::getMultiDimMapWithTargets(
                                     batch + 4, loops, op->getContext())};
  };
  return ForeignAttention{index(op->getOperand(0), token, depth),
                          index(op->getOperand(1), key, depth),
                          index(op->getOperand(2), key, column),
                          op->getNumOperands() == 5
                              ? index(op->getOperand(3), token, key)
                              : IndexedTensor(),
                          index(op->getOperands().back(), token, column),
                          nullptr};
}

/// Takes query, key, value, the scale, perhaps a mask, and the output.
static std::optional<ForeignAttention> readIREEOp(Operation *op) {
  auto maps =
      dyn_cast_if_present<ArrayAttr>(getAttrOrProperty(op, "indexing_maps"));
  if (!maps || maps.size() != op->getNumOperands() || maps.size() < 5 ||
      maps.size() > 6 || !llvm::all_of(maps, llvm::IsaPred<AffineMapAttr>) ||
      !isa<FloatType>(op->getOperand(3).getType()) ||
      op->getNumRegions() != 1 || !op->getRegion(0).hasOneBlock() ||
      getAttrOrProperty(op, "is_causal"))
    return std::nullopt;
  Block &body = op->getRegion(0).front();
  if (body.getNumArguments() != 1 || body.empty() ||
      body.back().getNumOperands() != 1 ||
      !isa<FloatType>(body.getArgument(0).getType()) ||
      !isa<FloatType>(body.back().getOperand(0).getType()) ||
      !llvm::all_of(llvm::drop_end(body),
                    [](Operation &inner) { return inner.isRegistered(); }))
    return std::nullopt;
  auto index = [&](size_t operand) {
    return IndexedTensor{op->getOperand(operand),
                         cast<AffineMapAttr>(maps[operand]).getValue()};
  };
  return ForeignAttention{index(0),
                          index(1),
                          index(2),
                          maps.size() == 6 ? index(4) : IndexedTensor(),
                          index(maps.size() - 1),
                          op->getOperand(3),
                          &body};
}

namespace {
/// Spells a foreign op out in linalg.
class Expansion {
public:
  Expansion(Operation *op, const ForeignAttention &parts)
      : builder(op->getLoc(), op), parts(parts), f32(builder.getF32Type()) {}

  /// Nothing has verified the op, since its dialect is not loaded.
  bool isValid(Type resultType) const {
    SmallVector<int64_t> sizes(parts.query.map.getNumDims(),
                               ShapedType::kDynamic);
    for (auto [tensor, map] : getOperands()) {
      auto type = dyn_cast<RankedTensorType>(tensor.getType());
      if (!type || !map.isProjectedPermutation() ||
          map.getNumDims() != sizes.size() ||
          map.getNumResults() != type.getRank() ||
          !(isa<FloatType>(type.getElementType()) ||
            (tensor == parts.mask.tensor && type.getElementType().isInteger())))
        return false;
      for (auto [dim, size] : llvm::enumerate(type.getShape())) {
        int64_t &known = sizes[map.getDimPosition(dim)];
        if (failed(verifyCompatibleDims({known, size})))
          return false;
        known = std::max(known, size);
      }
    }
    return resultType == parts.output.tensor.getType() &&
           llvm::all_of(
               llvm::seq<unsigned>(sizes.size()),
               [&](unsigned loop) {
                 return uses(parts.query, loop) || uses(parts.key, loop) ||
                        (uses(parts.value, loop) && uses(parts.output, loop));
               }) &&
           (!parts.mask.tensor ||
            llvm::all_of(parts.mask.map.getResults(), [&](AffineExpr loop) {
              return isScoreLoop(cast<AffineDimExpr>(loop).getPosition());
            }));
  }

  Value emit() {
    AffineMap scoreMap =
        selectLoops([&](unsigned loop) { return isScoreLoop(loop); });
    AffineMap rowMap = selectLoops([&](unsigned loop) {
      return isScoreLoop(loop) && uses(parts.output, loop);
    });
    IndexedTensor scores = adjust(multiply(parts.query, parts.key, scoreMap));
    IndexedTensor maxima =
        reduce(scores, rowMap, kMinusInfinity, [](ArrayRef<Expr> x) {
          return x[0].make<arith::MaximumFOp>(x[0], x[1]);
        });
    IndexedTensor powers =
        reduce({scores, maxima}, scoreMap, 0, [](ArrayRef<Expr> x) {
          return x[0].make<math::ExpOp>(
              x[0] - select(isEqual(x[1], kMinusInfinity), 0, x[1]));
        });
    IndexedTensor sums =
        reduce(powers, rowMap, 0, [](ArrayRef<Expr> x) { return x[0] + x[1]; });
    IndexedTensor weights =
        reduce({powers, sums}, scoreMap, 0, [](ArrayRef<Expr> x) {
          return x[0] / select(isEqual(x[1], 0), 1, x[1]);
        });
    return emitConvert(builder,
                       multiply(weights, parts.value, parts.output.map).tensor,
                       getElementTypeOrSelf(parts.output.tensor));
  }

private:
  SmallVector<IndexedTensor> getOperands() const {
    SmallVector<IndexedTensor> all = {parts.query, parts.key, parts.value,
                                      parts.output};
    if (parts.mask.tensor)
      all.push_back(parts.mask);
    return all;
  }

  static bool uses(const IndexedTensor &operand, unsigned loop) {
    return operand.map.isFunctionOfDim(loop);
  }
  bool isScoreLoop(unsigned loop) const {
    return (uses(parts.query, loop) || uses(parts.key, loop)) &&
           (uses(parts.value, loop) || uses(parts.output, loop));
  }

  AffineMap selectLoops(function_ref<bool(unsigned)> test) {
    unsigned loops = parts.query.map.getNumDims();
    return AffineMap::getMultiDimMapWithTargets(
        loops, llvm::filter_to_vector(llvm::seq(loops), test),
        builder.getContext());
  }

  SmallVector<OpFoldResult> getSizes(AffineMap map) {
    return llvm::map_to_vector(map.getResults(), [&](AffineExpr loop) {
      for (auto [tensor, own] : getOperands())
        if (std::optional<unsigned> dim = own.getResultPosition(loop))
          return tensor::getMixedSize(builder, builder.getLoc(), tensor, *dim);
      llvm_unreachable("each loop indexes an operand");
    });
  }

  /// Builds an op over only the loops that its tensors use.
  IndexedTensor reduce(ArrayRef<IndexedTensor> inputs, AffineMap map,
                       double start, function_ref<Expr(ArrayRef<Expr>)> body) {
    Value initial = Expr::getConstant(builder, f32, start);
    Value empty = tensor::EmptyOp::create(builder, getSizes(map), f32);
    SmallVector<IndexedTensor> all(inputs);
    all.push_back(
        {linalg::FillOp::create(builder, initial, empty).getResult(0), map});
    SmallVector<AffineMap> maps = compressUnusedDims(llvm::map_to_vector(
        all, [](const IndexedTensor &each) { return each.map; }));
    for (auto [each, own] : llvm::zip_equal(all, maps))
      each.map = own;
    return {emitReduce(builder, ArrayRef(all).drop_back(), all.back(), body),
            map};
  }

  IndexedTensor multiply(IndexedTensor left, IndexedTensor right,
                         AffineMap map) {
    return reduce({left, right}, map, 0, [](ArrayRef<Expr> x) {
      Expr factor = x[0].toF32();
      return x[2] + factor * x[1].toF32();
    });
  }

  IndexedTensor adjust(IndexedTensor products) {
    Expr scale(builder, parts.scale);
    if (!scale) {
      Expr depth = emitSize(builder, parts.query.tensor, -1).toInt(64).toF32();
      scale = 1 / depth.make<math::SqrtOp>(depth);
    }
    SmallVector<IndexedTensor> inputs = {products};
    if (parts.mask.tensor)
      inputs.push_back(parts.mask);
    return reduce(inputs, products.map, 0, [&](ArrayRef<Expr> x) {
      Expr score = x[0] * scale.toF32();
      if (parts.body) {
        IRMapping mapping;
        Value argument = parts.body->getArgument(0);
        mapping.map(argument, Value(score.to(argument.getType())));
        for (Operation &inner : llvm::drop_end(*parts.body))
          builder.clone(inner, mapping);
        score = Expr(builder,
                     mapping.lookupOrDefault(parts.body->back().getOperand(0)))
                    .toF32();
      }
      if (!parts.mask.tensor)
        return score;
      if (x[1].getElementType().isInteger())
        return select(isEqual(x[1], 0), kMinusInfinity, score);
      return score + x[1].toF32();
    });
  }

  ImplicitLocOpBuilder builder;
  const ForeignAttention &parts;
  Type f32;
};

struct ImportAttentionPass
    : fpq::impl::ImportAttentionPassBase<ImportAttentionPass> {
  void runOnOperation() override {
    getOperation()->walk([&](Operation *op) {
      StringRef name = op->getName().getStringRef();
      bool isTorch = name == "tm_tensor.attention";
      if (!isTorch && name != "iree_linalg_ext.attention")
        return;
      std::optional<ForeignAttention> parts;
      if (op->getNumResults() == 1)
        parts = isTorch ? readTorchOp(op) : readIREEOp(op);
      if (!parts ||
          !Expansion(op, *parts).isValid(op->getResult(0).getType())) {
        emitError(op->getLoc())
            << "cannot read this '" << name << "': expected float tensors of "
            << "agreeing sizes, and a body of upstream ops on one score";
        return signalPassFailure();
      }
      IRRewriter rewriter(op);
      Value result = Expansion(op, *parts).emit();
      rewriter.replaceOp(op,
                         rewriter.createOrFold<tensor::CastOp>(
                             op->getLoc(), op->getResult(0).getType(), result));
    });
  }
};
} // namespace
