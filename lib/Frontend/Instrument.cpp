//===- Instrument.cpp - Measures each matmul as it runs -------------------===//

#include "Candidates.h"
#include "Globals.h"
#include "Weight.h"
#include "fpq/Frontend/Passes.h"
#include "fpq/Support/Text.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_INSTRUMENTPASS
#include "fpq/Frontend/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

static Value createZeros(ImplicitLocOpBuilder &b,
                         ArrayRef<OpFoldResult> sizes) {
  Value zero = arith::ConstantOp::create(b, b.getF32FloatAttr(0));
  Value empty = tensor::EmptyOp::create(b, sizes, b.getF32Type());
  return linalg::FillOp::create(b, zero, empty).getResult(0);
}

/// Folds `inputs` to one f32. `step` takes their elements, then the total.
static Value reduceAll(ImplicitLocOpBuilder &b, ValueRange inputs,
                       function_ref<Value(ArrayRef<Value>)> step) {
  int64_t rank = getLogicalType(inputs[0]).getRank();
  SmallVector<AffineMap> maps(inputs.size(), b.getMultiDimIdentityMap(rank));
  maps.push_back(AffineMap::get(rank, 0, b.getContext()));
  Value init = createZeros(b, {});
  auto op = linalg::GenericOp::create(
      b, init.getType(), inputs, init, maps,
      SmallVector(rank, utils::IteratorType::reduction),
      [&](OpBuilder &, Location, ValueRange elements) {
        auto widened = llvm::map_to_vector(elements, [&](Value x) -> Value {
          return x.getType().isF32()
                     ? x
                     : arith::ExtFOp::create(b, b.getF32Type(), x);
        });
        linalg::YieldOp::create(b, step(widened));
      });
  return tensor::ExtractOp::create(b, op.getResult(0), ValueRange());
}

/// Appends the input's amax, the product's sum of squares, and that of its
/// error under each scheme.
static LogicalResult measure(linalg::LinalgOp op, ArrayRef<Scheme> schemes,
                             WeightEncoder &encoder,
                             SmallVectorImpl<Value> &figures) {
  auto [contraction, weight] = cantFail(WeightedContraction::match(op));
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value x = contraction.arrangeActivation(b);
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, op.getLoc(), x);
  sizes.back() = b.getIndexAttr(weight->getShape().rbegin()[1]);
  SmallVector<Value> products;
  for (const Scheme &scheme : schemes) {
    Value w = encoder.encode(*weight, scheme);
    if (!w)
      return failure();
    products.push_back(MatmulOp::create(b, x, w, createZeros(b, sizes)));
  }

  auto addSquare = [&](Value total, Value value) -> Value {
    return arith::AddFOp::create(b, total,
                                 arith::MulFOp::create(b, value, value));
  };
  figures.push_back(reduceAll(b, x, [&](ArrayRef<Value> v) -> Value {
    return arith::MaximumFOp::create(b, v[1], math::AbsFOp::create(b, v[0]));
  }));
  figures.push_back(reduceAll(b, products[0], [&](ArrayRef<Value> v) {
    return addSquare(v[1], v[0]);
  }));
  for (Value product : llvm::drop_begin(products))
    figures.push_back(
        reduceAll(b, {products[0], product}, [&](ArrayRef<Value> v) {
          return addSquare(v[2], arith::SubFOp::create(b, v[0], v[1]));
        }));
  return success();
}

namespace {
struct InstrumentPass : fpq::impl::InstrumentPassBase<InstrumentPass> {
  using Base::Base;

  void runOnOperation() override {
    ResolvedGlobals globals(getOperation());
    if (failed(run()))
      signalPassFailure();
  }

  LogicalResult run() {
    ModuleOp module = getOperation();
    auto function = module.lookupSymbol<func::FuncOp>(entry);
    if (!function || !function.getBody().hasOneBlock() ||
        !SymbolTable::symbolKnownUseEmpty(function, module))
      return emitError(getFileLoc(module))
             << "expected a function '" << entry.getValue()
             << "' of one block, which no other calls";
    std::vector<Scheme> parsed = {Scheme::getBare(Element::get("f32"))};
    for (const std::string &name : schemes) {
      FailureOr<Scheme> scheme = parseScheme(name, getFileLoc(module));
      if (failed(scheme))
        return failure();
      parsed.push_back(*scheme);
    }

    WeightEncoder encoder;
    SmallVector<Value> figures;
    for (Candidate &candidate :
         findCandidates(module, /*runtimeWeights=*/false)) {
      if (candidate.reason.empty() && candidate.op->getParentOp() != function)
        candidate.reason = "it is not in the entry's own block";
      if (candidate.reason.empty() &&
          failed(measure(candidate.op, parsed, encoder, figures)))
        return failure();
      emitRemark(candidate.op.getLoc())
          << escapeText(candidate.label) << ": "
          << (candidate.reason.empty()
                  ? "measured"
                  : "left alone, since " + candidate.reason);
    }
    if (figures.empty())
      return emitError(function.getLoc(),
                       "found no matmul by a constant to measure");

    Operation *exit = function.front().getTerminator();
    ImplicitLocOpBuilder b(exit->getLoc(), exit);
    auto columns = static_cast<int64_t>(parsed.size()) + 1;
    auto type = RankedTensorType::get(
        {static_cast<int64_t>(figures.size()) / columns, columns},
        b.getF32Type());
    exit->insertOperands(exit->getNumOperands(),
                         {tensor::FromElementsOp::create(b, type, figures)});
    return function.insertResult(function.getNumResults(), type, {});
  }
};
} // namespace
