//===- Weight.cpp - The weight of a contraction ---------------------------===//

#include "Weight.h"

#include "Globals.h"
#include "fpq/Builder/Tensors.h"
#include "fpq/Format/Hadamard.h"
#include "fpq/Format/LowRank.h"
#include "fpq/Support/Text.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>
#include <numeric>

using namespace mlir;
using namespace mlir::fpq;

DequantizeOp fpq::findDequantize(Value value) {
  while (isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value.getDefiningOp<DequantizeOp>();
}

llvm::Expected<WeightedContraction>
WeightedContraction::match(linalg::LinalgOp op) {
  SmallVector<OpOperand *> inputs = op.getDpsInputOperands();
  for (OpOperand *operand : llvm::reverse(inputs)) {
    std::optional<ConstantView> view = ConstantView::trace(operand->get());
    if (!view)
      continue;
    llvm::Expected<Contraction> contraction = Contraction::match(op, operand);
    if (!contraction)
      return contraction.takeError();
    contraction->shareWeight(
        [&](int64_t dim) { return view->isBroadcast(dim); });
    ConstantView weight = view->regroup(contraction->getWeightGroups());
    if (ShapedType::isDynamicShape(weight.getShape()))
      continue;
    if (isTooLargeToExpand(weight.getSource(),
                           computeProduct(weight.getShape())))
      return llvm::createStringError(
          "its weight is a splat or a broadcast of more than 2^31 elements");
    return WeightedContraction{*contraction, weight};
  }
  bool isOnLeft =
      findDequantize(op->getOperand(0)) && !findDequantize(op->getOperand(1));
  llvm::Expected<Contraction> contraction =
      Contraction::match(op, op.getDpsInputOperand(isOnLeft ? 0 : 1));
  if (!contraction)
    return contraction.takeError();
  return WeightedContraction{*contraction, std::nullopt};
}

StringRef fpq::getWeightName(const ConstantView &weight) {
  if (auto global = dyn_cast_if_present<FlatSymbolRefAttr>(
          getAttrOrProperty(weight.getConstantOp(), "global")))
    return global.getValue();
  StringRef key = getBlobName(weight.getSource());
  auto named = weight.getConstantOp()->getLoc()->findInstanceOf<NameLoc>();
  return key.empty() && named ? named.getName().getValue() : key;
}

int64_t fpq::getFloatBytes(const ConstantView &weight) {
  // A broadcast has more elements than its constant does.
  return std::min(llvm::product_of(weight.getShape()),
                  weight.getSource().getNumElements()) *
         (weight.getSource().getElementType().getIntOrFloatBitWidth() / 8);
}

int64_t WeightEncoder::getHadamardSize(const ConstantView &weight) const {
  return std::gcd(hadamard, weight.getShape().back());
}

WeightEncoder::Branch WeightEncoder::prepare(const ConstantView &weight,
                                             MutableArrayRef<float> values) {
  Branch branch;
  SmallVector<int64_t> shape = weight.getShape();
  auto addFactor = [&](ArrayRef<float> factor, ArrayRef<int64_t> sizes) {
    auto type = QuantizedTensorType::get(
        RankedTensorType::get(
            sizes, BFloat16Type::get(weight.getSource().getContext())),
        Scheme::getBare(Element::get("bf16")));
    branch.emplace_back(
        type, quantizeConstant(factor, type, {}, getWeightName(weight)));
    encodedBytes += type.getByteSize();
  };
  if (lowRank > 0 && shape.size() == 2 &&
      lowRank < std::min(shape[0], shape[1])) {
    LowRank factors = extractLowRank(values, shape[1], lowRank);
    addFactor(factors.down, {lowRank, shape[1]});
    addFactor(factors.up, {shape[0], lowRank});
  }
  transformHadamard(values, getHadamardSize(weight), {});
  return branch;
}

void WeightEncoder::addBranch(MatmulOp product, Value input) const {
  auto weight = product.getRhs().getDefiningOp<ConstantOp>();
  Branch branch = weight ? branches.lookup(weight.getParts()) : Branch();
  if (branch.empty())
    return;
  ImplicitLocOpBuilder b(product.getLoc(), product);
  auto getFactor = [&](int index) -> Value {
    return ConstantOp::create(b, branch[index].first, branch[index].second);
  };
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(b, b.getLoc(), input);
  sizes.back() = b.getIndexAttr(lowRank);
  Value zeros = emitZeros(b, sizes, getLogicalType(input).getElementType());
  Value narrow = MatmulOp::create(b, input, getFactor(0), zeros);
  product.getInitMutable().set(
      MatmulOp::create(b, narrow, getFactor(1), product.getInit()));
}

WeightEncoder::Key WeightEncoder::getKey(const ConstantView &weight, Type type,
                                         const QuantizeOptions &options) {
  return {weight.getKey(), type, options.rule, options.rounding, options.seed};
}

ArrayAttr WeightEncoder::createParts(const ConstantView &weight,
                                     QuantizedTensorType type,
                                     const QuantizeOptions &options,
                                     NonFiniteHandler refuse) {
  FailureOr<FloatReader> reader = FloatReader::get(weight.getSource());
  if (failed(reader)) {
    emitError(weight.getConstantOp()->getLoc())
        << "the blob of weight '" << escapeText(getWeightName(weight))
        << "' is missing, or is not the size of "
        << weight.getSource().getType();
    return {};
  }
  std::vector<float> storage;
  ArrayRef<float> values = weight.read(*reader, storage);
  Branch branch;
  if ((hadamard > 1 || lowRank > 0) &&
      llvm::all_of(values, [](float v) { return std::isfinite(v); })) {
    storage = values.vec();
    branch = prepare(weight, storage);
    values = storage;
  }
  bool allFinite = true;
  ArrayAttr encoded = quantizeConstant(values, type, options,
                                       getWeightName(weight), &allFinite);
  if (!allFinite && refuse) {
    refuse(values);
    return {};
  }
  branches[encoded] = std::move(branch);
  elements += static_cast<int64_t>(values.size());
  floatBytes += getFloatBytes(weight);
  encodedBytes += type.getByteSize();
  return encoded;
}

Value WeightEncoder::encode(const ConstantView &weight, const Scheme &scheme,
                            const QuantizeOptions &options,
                            NonFiniteHandler refuse) {
  Operation *source = weight.getConstantOp();
  auto type = QuantizedTensorType::getChecked(
      source->getLoc(),
      RankedTensorType::get(weight.getShape(), weight.getNarrowestType()),
      scheme);
  if (!type)
    return {};

  ArrayAttr &encoded = parts[getKey(weight, type, options)];
  try {
    if (!encoded)
      encoded = createParts(weight, type, options, refuse);
  } catch (const std::bad_alloc &) {
    emitError(source->getLoc()) << "out of memory for a weight of " << type;
  }
  if (!encoded)
    return {};

  // At the top of the source's block, it dominates all that the source does.
  Value &constant = constants[{source->getBlock(), encoded, type}];
  if (!constant) {
    auto builder = OpBuilder::atBlockBegin(source->getBlock());
    constant = ConstantOp::create(builder, source->getLoc(), type, encoded);
  }
  return constant;
}

Value WeightEncoder::lookup(const ConstantView &weight, const Scheme &scheme,
                            const QuantizeOptions &options) const {
  if (ShapedType::isDynamicShape(weight.getShape()) ||
      static_cast<int64_t>(weight.getShape().size()) < scheme.getRank())
    return {};
  Type type = QuantizedTensorType::get(
      RankedTensorType::get(weight.getShape(), weight.getNarrowestType()),
      scheme);
  return constants.lookup({weight.getConstantOp()->getBlock(),
                           parts.lookup(getKey(weight, type, options)), type});
}
