//===- LinalgKernel.cpp - A linalg op's threads ---------------------------===//
//
// Upstream's mapping to threads leaves each reduction to one of them, which for
// a norm or a softmax of one token is most of the time.
//
//===----------------------------------------------------------------------===//

#include "LinalgKernel.h"

#include "Parts/DeviceKernel.h"
#include "Parts/Instructions.h"
#include "fpq/Builder/ScalarOps.h"
#include "fpq/Builder/Tensors.h"
#include "fpq/Target/NVVM/Target.h"

#include "mlir/Dialect/Affine/Utils.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

static constexpr int64_t kThreads = 256;

bool nvvm::hasOwnResults(linalg::LinalgOp op) {
  return llvm::all_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
    AffineMap map = op.getMatchingIndexingMap(&init);
    return map.isProjectedPermutation(/*allowZeroInResults=*/true) &&
           llvm::all_of(llvm::seq(op.getNumLoops()), [&](unsigned loop) {
             return map.isFunctionOfDim(loop) == isShareable(op, loop);
           });
  });
}

/// Returns the one op that updates the result, if several threads can apply it.
static Operation *getCombiner(linalg::LinalgOp op) {
  Operation *combiner =
      op.getNumDpsInits() == 1 ? matchCombiner(op, 0) : nullptr;
  if (!combiner)
    return nullptr;
  Type type = combiner->getResult(0).getType();
  return type.isIntOrFloat() && type.getIntOrFloatBitWidth() <= 32 ? combiner
                                                                   : nullptr;
}

namespace {
/// An op's loops, as those that threads share and those that they reduce.
struct Loops {
  Loops(ImplicitLocOpBuilder &builder, linalg::LinalgOp op)
      : sizes(emitLoopSizes(builder, op)), results(Expr::getIndex(builder, 1)),
        terms(results) {
    for (auto [loop, size] : llvm::enumerate(sizes)) {
      parallel.push_back(isShareable(op, loop));
      Expr &count = parallel.back() ? results : terms;
      count = count * size;
    }
  }

  /// Returns how many threads compute one result.
  int64_t chooseGroupSize(linalg::LinalgOp op) const {
    std::optional<int64_t> length = getConstantIntValue(Value(terms));
    if (length.value_or(kLanes) < kLanes || !getCombiner(op))
      return 1;
    // Too few warps would leave the chip idle.
    return length.value_or(0) >= 4 * kThreads &&
                   getConstantIntValue(Value(results)).value_or(0) < 1024
               ? kThreads
               : kLanes;
  }

  Exprs getIndices(Expr result, Expr term) const {
    Exprs indices(sizes.size());
    for (size_t loop = sizes.size(); loop-- > 0;) {
      Expr &rest = parallel[loop] ? result : term;
      bool isOutermost = !llvm::is_contained(
          ArrayRef(parallel).take_front(loop), parallel[loop]);
      indices[loop] = isOutermost ? rest : rest % max(sizes[loop], 1);
      rest = rest / max(sizes[loop], 1);
    }
    return indices;
  }

  Exprs sizes;
  SmallVector<bool> parallel;
  Expr results, terms;
};

/// In a kernel, an op whose results are each computed by a group of threads.
class LinalgBody {
public:
  LinalgBody(DeviceKernel &kernel, linalg::LinalgOp op, int64_t groupSize)
      : kernel(kernel), builder(kernel.builder), op(op), loops(builder, op),
        groupSize(groupSize) {}

  Expr countResults() const { return loops.results; }
  void compute(Expr result);

private:
  SmallVector<Value> locate(OpOperand &operand, const Exprs &indices) {
    return *affine::expandAffineMap(builder, builder.getLoc(),
                                    op.getMatchingIndexingMap(&operand),
                                    llvm::to_vector_of<Value>(indices));
  }

  Expr load(OpOperand &operand, const Exprs &indices) {
    if (op.isScalar(&operand))
      return {builder, operand.get()};
    return {builder, memref::LoadOp::create(builder, operand.get(),
                                            locate(operand, indices))};
  }

  Exprs runBody(const Exprs &indices, const Exprs &results) {
    IRMapping mapping;
    for (OpOperand *input : op.getDpsInputOperands())
      mapping.map(op.getMatchingBlockArgument(input),
                  Value(load(*input, indices)));
    mapping.map(op.getRegionOutputArgs(), llvm::to_vector_of<Value>(results));
    for (Operation &inner : op.getBlock()->without_terminator())
      builder.clone(inner, mapping)->walk([&](linalg::IndexOp index) {
        index.replaceAllUsesWith(Value(indices[index.getDim()]));
        if (index->getBlock() == builder.getInsertionBlock())
          mapping.map(inner.getResult(0), Value(indices[index.getDim()]));
        index.erase();
      });
    return llvm::map_to_vector(
        op.getBlock()->getTerminator()->getOperands(), [&](Value value) {
          return Expr(builder, mapping.lookupOrDefault(value));
        });
  }

  Expr combine(Expr a, Expr b) { return emitCombine(getCombiner(op), a, b); }

  /// Gives the group's first thread what all have reduced.
  Expr combineGroup(Expr value) {
    auto combineTwo = [&](Expr a, Expr b) { return combine(a, b); };
    return groupSize == kLanes
               ? combineLanes(value, kLanes, combineTwo)
               : kernel.combineThreads(value, kernel.scratch, combineTwo);
  }

  DeviceKernel &kernel;
  ImplicitLocOpBuilder &builder;
  linalg::LinalgOp op;
  Loops loops;
  int64_t groupSize;
};
} // namespace

void LinalgBody::compute(Expr result) {
  Exprs first = loops.getIndices(result, kernel.getIndex(0));
  auto loadResults = [&] {
    return llvm::map_to_vector(op.getDpsInitsMutable(), [&](OpOperand &init) {
      return load(init, first);
    });
  };
  Exprs values =
      groupSize == 1
          ? loadResults()
          : Exprs{result.make<arith::ConstantOp>(getIdentity(getCombiner(op)))};
  values = emitLoop((kernel.thread % groupSize).toIndex(), loops.terms,
                    groupSize, values, [&](Expr term, const Exprs &values) {
                      return runBody(loops.getIndices(result, term), values);
                    });
  if (groupSize > 1)
    values[0] = combineGroup(values[0]);
  emitIf(isEqual(kernel.thread % groupSize, 0), [&] {
    if (groupSize > 1)
      values[0] = combine(loadResults()[0], values[0]);
    for (auto [init, value] : llvm::zip_equal(op.getDpsInitsMutable(), values))
      memref::StoreOp::create(builder, value, init.get(), locate(init, first));
  });
}

void nvvm::launchChain(ArrayRef<linalg::LinalgOp> ops, unsigned rowLoops,
                       KernelLibrary &library) {
  // A thread has about this many points of the longest op.
  constexpr int64_t kPointsPerThread = 4, kMaxThreads = 512;
  int64_t threads = kLanes;
  for (linalg::LinalgOp op : ops) {
    SmallVector<int64_t> sizes = op.getStaticLoopRanges();
    ArrayRef<int64_t> inner = ArrayRef(sizes).drop_front(rowLoops);
    int64_t wanted = ShapedType::isStaticShape(inner)
                         ? ShapedType::getNumElements(inner) / kPointsPerThread
                         : kThreads;
    threads =
        std::clamp<int64_t>(llvm::PowerOf2Ceil(wanted), threads, kMaxThreads);
  }

  ImplicitLocOpBuilder caller(ops.back()->getLoc(), ops.back());
  DeviceKernel kernel(caller, "fpq_chain", threads);
  for (linalg::LinalgOp op : kernel.cloneInto(ops)) {
    Loops loops(kernel.builder, op);
    Expr perRow = kernel.getIndex(1);
    for (unsigned loop = rowLoops; loop < op.getNumLoops(); ++loop)
      perRow = loops.parallel[loop] ? perRow * loops.sizes[loop] : perRow;
    int64_t groupSize = std::min(loops.chooseGroupSize(op), kLanes);
    if (groupSize > 1 && isOneInteger(Value(perRow)))
      groupSize = threads;
    LinalgBody body(kernel, op, groupSize);
    emitLoop((kernel.thread / groupSize).toIndex(), perRow, threads / groupSize,
             [&](Expr result) { body.compute(kernel.tile * perRow + result); });
    kernel.syncThreads();
    op.erase();
  }
  Exprs sizes = emitLoopSizes(caller, ops.front());
  kernel.launch(
      library,
      emitProduct(caller, llvm::map_to_vector(
                              ArrayRef(sizes).take_front(rowLoops), toSize)),
      threads / kLanes * 4);
}

void NVVMTarget::emitLinalg(linalg::LinalgOp op, KernelLibrary &library) const {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  if (hasOwnResults(op)) {
    Loops loops(builder, op);
    int64_t groupSize = loops.chooseGroupSize(op);
    DeviceKernel kernel(builder, "fpq_linalg", kThreads);
    linalg::LinalgOp copy = kernel.cloneInto(op);
    LinalgBody body(kernel, copy, groupSize);
    Expr result =
        (kernel.tile * kThreads + kernel.thread.toIndex()) / groupSize;
    emitIf(result < body.countResults(), [&] { body.compute(result); });
    copy.erase();
    kernel.launch(library, ceilDiv(loops.results * groupSize, kThreads),
                  groupSize > kLanes ? groupSize / kLanes * 4 : 0);
  } else {
    DeviceKernel kernel(builder, "fpq_serial", /*threads=*/1);
    kernel.cloneInto(op);
    kernel.launch(library, Expr::getIndex(builder, 1));
  }
}
