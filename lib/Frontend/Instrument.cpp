//===- Instrument.cpp - Measures each matmul as it runs -------------------===//

#include "Candidates.h"
#include "Globals.h"
#include "Weight.h"
#include "fpq/Builder/Tensors.h"
#include "fpq/Frontend/Passes.h"
#include "fpq/Support/Text.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_INSTRUMENTPASS
#include "fpq/Frontend/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// Reduces `inputs` to one f32. `step` takes their elements, then the total.
static Value reduceAll(ImplicitLocOpBuilder &b, ArrayRef<Value> inputs,
                       function_ref<Expr(ArrayRef<Expr>)> step) {
  IndexedTensor init = atLeadingIndices(emitZeros(b, {}, b.getF32Type()),
                                        getLogicalType(inputs[0]).getRank());
  Value total =
      emitReduce(b, llvm::map_to_vector(inputs, atSameIndex), init, step);
  return tensor::ExtractOp::create(b, total, ValueRange());
}

/// Appends the input's amax, the product's sum of squares, and that of its
/// error under each scheme.
static LogicalResult measure(const WeightedContraction &match,
                             ArrayRef<Scheme> schemes, WeightEncoder &encoder,
                             SmallVectorImpl<Value> &figures) {
  const std::optional<ConstantView> &weight = match.constant;
  ImplicitLocOpBuilder b(match.op.getLoc(), match.op);
  Value x = match.contraction.arrangeActivation(b);
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, b.getLoc(), x);
  sizes.back() = b.getIndexAttr(weight->getShape().rbegin()[1]);
  SmallVector<Value> products;
  for (const Scheme &scheme : schemes) {
    Value w = encoder.encode(*weight, scheme);
    if (!w)
      return failure();
    products.push_back(
        MatmulOp::create(b, x, w, emitZeros(b, sizes, b.getF32Type())));
  }

  figures.push_back(reduceAll(b, x, [](ArrayRef<Expr> v) {
    return v[1].make<arith::MaximumFOp>(v[1],
                                        v[0].make<math::AbsFOp>(v[0].toF32()));
  }));
  figures.push_back(reduceAll(
      b, products[0], [](ArrayRef<Expr> v) { return v[1] + v[0] * v[0]; }));
  for (Value product : llvm::drop_begin(products))
    figures.push_back(
        reduceAll(b, {products[0], product}, [](ArrayRef<Expr> v) {
          Expr error = v[0] - v[1];
          return v[2] + error * error;
        }));
  return success();
}

/// Returns the entry of `fpq.layers` for a matmul by a constant.
static Attribute describeLayer(const Candidate &candidate) {
  Builder b(candidate.op->getContext());
  SmallVector<int64_t> shape =
      cantFail(WeightedContraction::match(candidate.op)).constant->getShape();
  return b.getDictionaryAttr(
      {{"name", b.getStringAttr(candidate.names.back())},
       {"shape", b.getI64ArrayAttr(ArrayRef(shape).take_back(2))}});
}

/// Loads the weight, or says why it has no error to measure.
static std::string explainUnmeasured(const Candidate &candidate,
                                     WeightedContraction &match) {
  if (isIntegerContraction(match.op) || isPrequantized(*match.constant))
    return "it is quantized already";
  if (match.selectedDims)
    return "its rows select their weights";
  if (candidate.isRouter)
    return "it routes rows to experts";
  return toString(loadFloats(*match.constant));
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
    SmallVector<Attribute> layers;
    for (Candidate &candidate :
         findCandidates(module, /*runtimeWeights=*/false)) {
      if (candidate.kind == Candidate::Kind::Lookup)
        continue;
      if (candidate.reason.empty() && candidate.op->getParentOp() != function)
        candidate.reason = "it is not in the entry's own block";
      std::optional<WeightedContraction> match;
      if (candidate.reason.empty()) {
        match = cantFail(WeightedContraction::match(candidate.op));
        candidate.reason = explainUnmeasured(candidate, *match);
      }
      if (candidate.reason.empty()) {
        layers.push_back(describeLayer(candidate));
        if (failed(measure(*match, parsed, encoder, figures)))
          return failure();
      }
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
    auto type = RankedTensorType::get({static_cast<int64_t>(layers.size()),
                                       static_cast<int64_t>(parsed.size()) + 1},
                                      b.getF32Type());
    exit->insertOperands(exit->getNumOperands(),
                         {tensor::FromElementsOp::create(b, type, figures)});
    return function.insertResult(
        function.getNumResults(), type,
        b.getDictionaryAttr({{kLayersAttr, b.getArrayAttr(layers)}}));
  }
};
} // namespace
