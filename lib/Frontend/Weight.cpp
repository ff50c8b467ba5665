//===- Weight.cpp - The weight of a contraction ---------------------------===//

#include "Weight.h"

#include "Arrangement.h"
#include "Experts.h"
#include "Globals.h"
#include "fpq/Builder/Sizes.h"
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

/// Returns the operands that may be the weight, the likeliest first.
static std::vector<std::pair<OpOperand *, ConstantView>>
findConstants(linalg::LinalgOp op) {
  std::vector<std::pair<OpOperand *, ConstantView>> found;
  for (OpOperand *operand :
       {op.getDpsInputOperand(1), op.getDpsInputOperand(0)})
    if (std::optional<ConstantView> view = ConstantView::trace(operand->get()))
      found.emplace_back(operand, *view);
  // A lookup is as likely to be the rows.
  auto rank = [](const auto &entry) {
    return std::tuple(entry.second.getSelection().has_value(),
                      !isPrequantized(entry.second), entry.second.isComputed());
  };
  if (found.size() == 2 && rank(found[1]) < rank(found[0]))
    std::swap(found[0], found[1]);
  return found;
}

llvm::Expected<WeightedContraction>
WeightedContraction::match(linalg::LinalgOp op) {
  for (auto &[operand, view] : findConstants(op)) {
    llvm::Expected<Contraction> contraction = Contraction::match(op, operand);
    if (!contraction)
      return contraction.takeError();
    contraction->shareWeight(
        [&view = view](int64_t dim) { return view.isBroadcast(dim); });
    WeightedContraction match{op, *contraction,
                              view.regroup(contraction->getWeightGroups())};
    if (view.getSelection()) {
      match.selectedDims = match.constant->getSelectedDims();
      match.constant = match.constant->getStack();
    }
    if (!match.constant ||
        ShapedType::isDynamicShape(match.constant->getShape()) ||
        (match.selectedDims &&
         (match.constant->getShape().front() == 0 || contraction->getN() == 1)))
      continue;
    if (isTooLargeToExpand(view.getSource(),
                           computeProduct(match.constant->getShape())))
      return llvm::createStringError(
          "its weight is a splat or a broadcast of more than 2^31 elements");
    return match;
  }
  // Gathered matrices are experts, whatever their rows are.
  auto rank = [&](unsigned index) {
    Value operand = op->getOperand(index);
    auto gather = operand.getDefiningOp<GatherOp>();
    return std::pair(gather && getLogicalType(gather.getTable()).getRank() == 3,
                     findDequantize(operand) != nullptr);
  };
  bool isOnLeft =
      rank(0) > rank(1) || !op.getIndexingMapsArray()[1].isProjectedPermutation(
                               /*allowZeroInResults=*/true);
  llvm::Expected<Contraction> contraction =
      Contraction::match(op, op.getDpsInputOperand(isOnLeft ? 0 : 1));
  if (!contraction)
    return contraction.takeError();
  return WeightedContraction{op, *contraction, std::nullopt};
}

Value WeightedContraction::selectGatheredExperts() {
  auto gather = contraction.getWeight().getDefiningOp<GatherOp>();
  if (!gather || constant || !gather.getType().getElementType().isF32())
    return {};
  RankedTensorType stack = getLogicalType(gather.getTable());
  SmallVector<ReassociationIndices> inOrder = {{0}, {1}, {2}};
  if (stack.getRank() != 3 || gather.getType().getRank() != 3 ||
      !stack.hasStaticShape() || gather.getTable().getType().getPacking() ||
      stack.getDimSize(0) == 0 || !stack.getElementType().isF32() ||
      !llvm::equal(contraction.getWeightGroups(), inOrder))
    return {};
  selectedDims = {0};
  return gather.getTable();
}

ProductOpInterface
WeightedContraction::replace(RewriterBase &rewriter, Value rhs,
                             function_ref<Value(Value)> prepare) const {
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  Value rows = contraction.arrangeActivation(builder);
  if (!selectedDims) {
    MatmulOp product;
    Value lhs = prepare(rows);
    contraction.replace(rewriter, [&](Value init) {
      return product = MatmulOp::create(builder, lhs, rhs, init);
    });
    return product;
  }

  Value indices =
      constant ? constant->getSelection()->emitIndices(builder, *selectedDims)
               : contraction.getWeight().getDefiningOp<GatherOp>().getIndices();
  Value matrix = Arrangement::asMatrix(builder, rows).getResult();
  Expr count =
      emitProduct(builder, getLogicalSizes(builder, op.getLoc(), indices));
  Expr rowsPerIndex =
      emitSize(builder, selectedDims->empty() ? matrix : rows, -2);
  assertSameSize(builder, op.getLoc(), toSize(count * rowsPerIndex),
                 toSize(emitSize(builder, matrix, 0)),
                 "the rows and their weights' indices disagree on a size");
  Routing routing(builder, indices, getLogicalType(rhs).getDimSize(0),
                  rowsPerIndex);
  Value lhs = prepare(routing.sort(matrix));
  contraction.replace(rewriter, [&](Value init) {
    Arrangement sums = Arrangement::asMatrix(builder, init);
    return sums.undo(routing.multiply(lhs, rhs, sums.getResult()));
  });
  return cast<ProductOpInterface>(
      *llvm::find_if(lhs.getUsers(), [&](Operation *user) {
        auto product = dyn_cast<GroupedMatmulOp>(user);
        return product && product.getRhs() == rhs;
      }));
}

bool fpq::isPrequantized(const ConstantView &weight) {
  return weight.isComputed() && isDequantization(weight.getExpression().root);
}

llvm::Error fpq::loadFloats(ConstantView &weight) {
  if (!weight.isComputed())
    return llvm::Error::success();
  // Rounding them again would change them, and floats would take more room.
  Type type = weight.getSource().getElementType();
  if (!isa<FloatType>(type) || type.getIntOrFloatBitWidth() <= 8)
    return llvm::createStringError(
        "its weight is decoded from codes in a way that no scheme is");
  if (!isExpressedType(weight.getNarrowestType()) || failed(weight.evaluate()))
    return llvm::createStringError(
        "its weight cannot be computed at compile time");
  return llvm::Error::success();
}

StringRef fpq::getConstantName(Operation *constant) {
  if (auto global = dyn_cast_if_present<FlatSymbolRefAttr>(
          getAttrOrProperty(constant, "global")))
    return global.getValue();
  StringRef key = getBlobName(getDenseValue(constant->getResult(0)));
  auto named = constant->getLoc()->findInstanceOf<NameLoc>();
  return key.empty() && named ? named.getName().getValue() : key;
}

int64_t fpq::getFloatBytes(const ConstantView &weight) {
  // A broadcast has more elements than its constant does.
  RankedTensorType whole = getLogicalType(weight.getExpression().root);
  return std::min(llvm::product_of(weight.getShape()), whole.getNumElements()) *
         (whole.getElementTypeBitWidth() / 8);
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
  std::vector<float> storage;
  FailureOr<ArrayRef<float>> elements = weight.read(storage);
  if (failed(elements)) {
    emitError(weight.getConstantOp()->getLoc())
        << "the blob of weight '" << escapeText(getWeightName(weight))
        << "' is missing, or is not the size of "
        << weight.getSource().getType();
    return {};
  }
  ArrayRef<float> values = *elements;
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
  return encoded ? getConstant(weight, type, encoded) : nullptr;
}

llvm::Expected<Value> WeightEncoder::import(const ConstantView &weight) {
  Builder builder(weight.getSource().getContext());
  EncodedWeight &encoded = imports[{
      weight.getKey(), builder.getDenseI64ArrayAttr(weight.getShape())}];
  if (!encoded.parts)
    if (llvm::Error error = importDequantization(weight, getWeightName(weight))
                                .moveInto(encoded))
      return error;
  return getConstant(weight, encoded.type, encoded.parts);
}

Value WeightEncoder::getConstant(const ConstantView &weight,
                                 QuantizedTensorType type, ArrayAttr encoded) {
  Block *block = weight.getExpression().root.getDefiningOp()->getBlock();
  Value &constant = constants[{block, encoded, type}];
  if (!constant) {
    auto builder = OpBuilder::atBlockBegin(block);
    constant = ConstantOp::create(builder, weight.getConstantOp()->getLoc(),
                                  type, encoded);
  }
  return constant;
}

Value WeightEncoder::findTwin(Value constant) {
  auto op = constant.getDefiningOp<ConstantOp>();
  auto hasSameBytes = [](Attribute a, Attribute b) {
    return *getRawBytes(a) == *getRawBytes(b);
  };
  for (auto [key, other] : constants) {
    auto [block, encoded, type] = key;
    if (other == constant || !constant.use_empty() || block != op->getBlock() ||
        type != op.getType() ||
        !llvm::all_of_zip(cast<ArrayAttr>(encoded), op.getParts(),
                          hasSameBytes))
      continue;
    constants[{block, op.getParts(), type}] = other;
    op.erase();
    return other;
  }
  return constant;
}

Value WeightEncoder::lookup(const ConstantView &weight, const Scheme &scheme,
                            const QuantizeOptions &options) const {
  if (ShapedType::isDynamicShape(weight.getShape()) ||
      !isExpressedType(weight.getNarrowestType()) ||
      static_cast<int64_t>(weight.getShape().size()) < scheme.getRank())
    return {};
  Type type = QuantizedTensorType::get(
      RankedTensorType::get(weight.getShape(), weight.getNarrowestType()),
      scheme);
  return constants.lookup(
      {weight.getExpression().root.getDefiningOp()->getBlock(),
       parts.lookup(getKey(weight, type, options)), type});
}
