//===- Evaluator.cpp - Computes a tensor from constants -------------------===//
//
// Each tensor is stored whole, in its own type. A scalar op runs on a row of
// elements at a time, which spreads the cost of interpreting it.
//
//===----------------------------------------------------------------------===//

#include "Expression.h"
#include "ScalarOps.h"
#include "fpq/Builder/Dialects.h"
#include "fpq/Dialect/Constants.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <deque>
#include <numeric>

using namespace mlir;
using namespace mlir::fpq;

static constexpr int64_t kEvaluatedRun = 4096;

namespace {
/// The elements of a tensor, or a scalar.
struct HostTensor {
  Numbers load(ArrayRef<int64_t> positions) const {
    int64_t width = getNumberBytes(type);
    const char *data = constant.empty() ? owned.data() : constant.data();
    Numbers numbers(positions.size());
    for (auto [number, position] : llvm::zip_equal(numbers, positions))
      std::memcpy(&number, data + (isSplat ? 0 : position * width), width);
    decodeNumbers(type, numbers);
    return numbers;
  }

  void store(ArrayRef<int64_t> positions, Numbers numbers) {
    int64_t width = getNumberBytes(type);
    encodeNumbers(type, numbers);
    for (auto [number, position] : llvm::zip_equal(numbers, positions))
      std::memcpy(owned.data() + position * width, &number, width);
  }

  Type type;
  bool isSplat = false;
  ArrayRef<char> constant = {};
  std::vector<char> owned = {};
};

/// A strided part of a tensor.
struct HostBox {
  ArrayRef<int64_t> sizes;
  int64_t offset;
  SmallVector<int64_t> strides;

  static HostBox get(ArrayRef<int64_t> shape, ArrayRef<int64_t> offsets,
                     ArrayRef<int64_t> sizes, ArrayRef<int64_t> steps = {}) {
    HostBox box{sizes, linearize(offsets, computeStrides(shape)),
                computeStrides(shape)};
    for (auto [stride, step] : llvm::zip(box.strides, steps))
      stride *= step;
    return box;
  }

  /// Turns positions within the box into those in its tensor.
  Numbers locate(Numbers positions) const {
    for (int64_t &position : positions) {
      int64_t rest = std::exchange(position, offset);
      for (auto [size, stride] :
           llvm::reverse(llvm::zip_equal(sizes, strides))) {
        position += rest % size * stride;
        rest /= size;
      }
    }
    return positions;
  }
};
} // namespace

static ArrayRef<int64_t> getHostShape(Value value) {
  auto type = dyn_cast<ShapedType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

/// Passes the positions of `value`'s elements to `body`, a run at a time.
static void forEachRun(Value value, function_ref<void(const Numbers &)> body) {
  int64_t count = llvm::product_of(getHostShape(value));
  for (int64_t first = 0; first < count; first += kEvaluatedRun) {
    Numbers positions(std::min(kEvaluatedRun, count - first));
    std::iota(positions.begin(), positions.end(), first);
    body(positions);
  }
}

namespace {
class TensorEvaluator {
public:
  explicit TensorEvaluator(const ConstantExpression::Overrides &overrides)
      : overrides(overrides) {}

  const HostTensor &get(Value value) {
    if (const HostTensor *known = tensors.lookup(value))
      return *known;
    const HostTensor &tensor = compute(value);
    tensors[value] = &tensor;
    return tensor;
  }

  /// Once this is false, the elements are arbitrary.
  bool isDefined = true;

private:
  /// The indices of a linalg op's loops, for a row along one of them.
  struct Row {
    SmallVector<int64_t> indices;
    unsigned loop;
    int64_t length;
  };

  const HostTensor &compute(Value value) {
    Operation *op = value.getDefiningOp();
    if (isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
            tensor::ReshapeOp>(op) &&
        isSameCount(op->getOperand(0), value))
      return get(op->getOperand(0));
    HostTensor &result =
        storage.emplace_back(HostTensor{getElementTypeOrSelf(value)});
    if (ElementsAttr attr = getDenseValue(value)) {
      FailureOr<ArrayRef<char>> bytes = getRawBytes(attr);
      // An inline i1 takes a bit.
      if (succeeded(bytes) &&
          !(isa<DenseElementsAttr>(attr) && result.type.isInteger(1))) {
        result.constant = *bytes;
        result.isSplat = isa<SplatElementsAttr>(attr);
        return result;
      }
    }
    result.owned.resize(llvm::product_of(getHostShape(value)) *
                        getNumberBytes(result.type));
    llvm::TypeSwitch<Operation *>(op)
        .Case([](tensor::EmptyOp) {})
        .Case([&](tensor::SplatOp splat) {
          fill(result, value, splat.getInput());
        })
        .Case([&](tensor::FromElementsOp list) {
          for (auto [position, element] : llvm::enumerate(list.getElements()))
            result.store(static_cast<int64_t>(position), get(element).load(0));
        })
        .Case<linalg::LinalgOp, tensor::ConcatOp, tensor::ExtractSliceOp,
              tensor::InsertSliceOp, tensor::PadOp>(
            [&](auto known) { write(result, known); })
        .Default([&](Operation *) {
          forEachRun(value, [&](const Numbers &positions) {
            result.store(
                positions, runOp(op, positions.size(), [&](Value operand) {
                  return get(operand).load(getHostShape(operand).empty()
                                               ? Numbers(positions.size())
                                               : positions);
                }));
          });
        });
    return result;
  }

  static bool isSameCount(Value a, Value b) {
    return llvm::product_of(getHostShape(a)) ==
           llvm::product_of(getHostShape(b));
  }

  void fill(HostTensor &result, Value whole, Value scalar) {
    forEachRun(whole, [&](const Numbers &positions) {
      result.store(positions, get(scalar).load(Numbers(positions.size())));
    });
  }

  void copy(HostTensor &result, Value source, const HostBox *box = nullptr) {
    forEachRun(source, [&](const Numbers &positions) {
      result.store(box ? box->locate(positions) : positions,
                   get(source).load(positions));
    });
  }

  void write(HostTensor &result, tensor::ConcatOp op) {
    SmallVector<int64_t> offsets(op.getRank());
    for (Value input : op.getInputs()) {
      HostBox box =
          HostBox::get(getHostShape(op), offsets, getHostShape(input));
      copy(result, input, &box);
      offsets[op.getDim()] += box.sizes[op.getDim()];
    }
  }

  void write(HostTensor &result, tensor::PadOp op) {
    fill(result, op, op.getBody()->back().getOperand(0));
    HostBox box = HostBox::get(getHostShape(op), op.getStaticLow(),
                               getHostShape(op.getSource()));
    copy(result, op.getSource(), &box);
  }

  static HostBox getBox(OffsetSizeAndStrideOpInterface slice, Value whole) {
    return HostBox::get(getHostShape(whole), slice.getStaticOffsets(),
                        slice.getStaticSizes(), slice.getStaticStrides());
  }

  void write(HostTensor &result, tensor::InsertSliceOp op) {
    copy(result, op.getDest());
    HostBox box = getBox(op, op.getDest());
    copy(result, op.getSource(), &box);
  }

  void write(HostTensor &result, tensor::ExtractSliceOp op) {
    HostBox box = getBox(op, op.getSource());
    forEachRun(op, [&](const Numbers &positions) {
      result.store(positions, get(op.getSource()).load(box.locate(positions)));
    });
  }

  void write(HostTensor &result, linalg::LinalgOp op) {
    OpOperand *init = op.getDpsInitOperand(0);
    if (!init->get().getDefiningOp<tensor::EmptyOp>())
      copy(result, init->get());
    // A row runs along the longest loop that indexes the result, so each result
    // sees its terms in order. An added loop of one iteration stands in for
    // none.
    SmallVector<int64_t> sizes = op.getStaticLoopRanges();
    Row row{{}, static_cast<unsigned>(sizes.size()), 1};
    for (auto [loop, size] : llvm::enumerate(sizes))
      if (op.getMatchingIndexingMap(init).isFunctionOfDim(loop) &&
          size >= std::min<int64_t>(row.length, 64))
        row = {{}, static_cast<unsigned>(loop), size};
    sizes.push_back(1);
    sizes[row.loop] = 1;
    SmallVector<int64_t> strides = computeStrides(sizes);
    for (int64_t i = 0, count = llvm::product_of(sizes); i < count && isDefined;
         ++i) {
      row.indices = delinearize(i, strides);
      runBody(result, op, row);
    }
  }

  /// Returns an index of `row`: one number if it is the same all along.
  Numbers evaluateIndex(AffineExpr index, const Row &row) {
    if (auto constant = dyn_cast<AffineConstantExpr>(index))
      return {constant.getValue()};
    if (auto loop = dyn_cast<AffineDimExpr>(index)) {
      Numbers indices(loop.getPosition() == row.loop ? row.length : 1);
      std::iota(indices.begin(), indices.end(),
                row.indices[loop.getPosition()]);
      return indices;
    }
    auto binary = cast<AffineBinaryOpExpr>(index);
    Numbers a = evaluateIndex(binary.getLHS(), row),
            b = evaluateIndex(binary.getRHS(), row);
    Numbers indices(std::max(a.size(), b.size()));
    for (auto [i, result] : llvm::enumerate(indices)) {
      int64_t left = a[i % a.size()], right = b[i % b.size()];
      AffineExprKind kind = index.getKind();
      if (kind == AffineExprKind::Add || kind == AffineExprKind::Mul)
        result = kind == AffineExprKind::Add ? left + right : left * right;
      else if (right < 1)
        isDefined = false;
      else if (kind == AffineExprKind::Mod)
        result = llvm::mod(left, right);
      else
        result = kind == AffineExprKind::FloorDiv
                     ? llvm::divideFloorSigned(left, right)
                     : llvm::divideCeilSigned(left, right);
    }
    return indices;
  }

  /// Returns `length` positions in `tensor`, or none if one is outside it.
  Numbers locate(Value tensor, ArrayRef<Numbers> indices, int64_t length) {
    Numbers positions(length);
    for (auto [run, size] : llvm::zip_equal(indices, getHostShape(tensor)))
      for (int64_t i = 0; i < length; ++i) {
        int64_t index = run[run.size() == 1 ? 0 : i];
        isDefined &= index >= 0 && index < size;
        positions[i] = isDefined ? positions[i] * size + index : 0;
      }
    return isDefined ? positions : Numbers();
  }

  void runBody(HostTensor &result, linalg::LinalgOp op, const Row &row) {
    auto locateOperand = [&](OpOperand *operand) {
      return locate(
          operand->get(),
          llvm::map_to_vector(
              op.getMatchingIndexingMap(operand).getResults(),
              [&](AffineExpr index) { return evaluateIndex(index, row); }),
          row.length);
    };
    DenseMap<Value, Numbers> values;
    auto read = [&](Value value) {
      auto found = values.find(value);
      return found != values.end() ? found->second
                                   : get(value).load(Numbers(row.length));
    };
    for (OpOperand *operand : op.getOpOperandsMatchingBBargs())
      if (Value argument = op.getMatchingBlockArgument(operand);
          !argument.use_empty())
        values[argument] =
            (op.isDpsInit(operand) ? result : get(operand->get()))
                .load(locateOperand(operand));
    for (Operation &inner : op.getBlock()->without_terminator()) {
      if (!isDefined)
        return;
      if (auto check = dyn_cast<cf::AssertOp>(inner)) {
        isDefined = !llvm::is_contained(read(check.getArg()), 0);
        continue;
      }
      Numbers numbers;
      if (auto index = dyn_cast<linalg::IndexOp>(inner)) {
        numbers = evaluateIndex(
            getAffineDimExpr(index.getDim(), op.getContext()), row);
        numbers.resize(row.length, numbers.front());
      } else {
        numbers = runOp(&inner, row.length, read);
      }
      values[inner.getResult(0)] = std::move(numbers);
    }
    Numbers positions = locateOperand(op.getDpsInitOperand(0));
    if (isDefined)
      result.store(positions, read(op.getBlock()->back().getOperand(0)));
  }

  /// Returns `length` results of a scalar op.
  Numbers runOp(Operation *op, size_t length,
                function_ref<Numbers(Value)> read) {
    Numbers results(length);
    Attribute constant;
    matchPattern(op, m_Constant(&constant));
    if (auto splat = dyn_cast_if_present<SplatElementsAttr>(constant))
      constant = splat.getSplatValue<Attribute>();
    if (auto integer = dyn_cast_if_present<IntegerAttr>(constant))
      return Numbers(length, integer.getValue().getSExtValue());
    if (auto real = dyn_cast_if_present<FloatAttr>(constant))
      return Numbers(length, toNumber(real.getType(), real.getValueAsDouble()));

    if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
      Numbers positions =
          locate(extract.getTensor(),
                 llvm::map_to_vector(extract.getIndices(), read), length);
      return isDefined ? get(extract.getTensor()).load(positions) : results;
    }
    isDefined &= canEvaluateScalarOp(op);
    if (!isDefined)
      return results;
    auto operands =
        llvm::map_to_vector(op->getOpOperands(), [&](OpOperand &operand) {
          auto found = overrides.find(&operand);
          return found == overrides.end()
                     ? read(operand.get())
                     : Numbers(length,
                               toNumber(getElementTypeOrSelf(operand.get()),
                                        found->second));
        });
    isDefined &= succeeded(evaluateScalarOp(
        op,
        llvm::to_vector_of<const Numbers *>(llvm::make_pointer_range(operands)),
        results));
    return results;
  }

  const ConstantExpression::Overrides &overrides;
  std::deque<HostTensor> storage;
  DenseMap<Value, const HostTensor *> tensors;
};
} // namespace

FailureOr<std::vector<float>>
ConstantExpression::evaluate(const Overrides &overrides) const {
  TensorEvaluator evaluator(overrides);
  const HostTensor &tensor = evaluator.get(root);
  if (!evaluator.isDefined)
    return failure();
  std::vector<float> values;
  values.reserve(llvm::product_of(getHostShape(root)));
  forEachRun(root, [&](const Numbers &positions) {
    for (int64_t number : tensor.load(positions))
      values.push_back(static_cast<float>(fromNumber(tensor.type, number)));
  });
  return values;
}
