//===- UpdateArguments.cpp - Results that replace arguments ---------------===//

#include "Results.h"
#include "fpq/Builder/Sizes.h"
#include "fpq/Builder/Tensors.h"
#include "fpq/Transforms/Passes.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Interfaces/DataLayoutInterfaces.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_UPDATEARGUMENTSPASS
#define GEN_PASS_DEF_DROPUPDATEDRESULTSPASS
#include "fpq/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// On an argument, the value of `fpq.updates` that names it. Its own index
/// moves when quantized arguments are split into their parts.
static constexpr StringLiteral kUpdatedAttr = "fpq.updated";

static BitVector getUpdatingResults(func::FuncOp function) {
  BitVector results;
  for (unsigned result : llvm::seq(function.getNumResults()))
    results.push_back(function.getResultAttr(result, kUpdatesAttr) != nullptr);
  return results;
}

//===----------------------------------------------------------------------===//
// On tensors
//===----------------------------------------------------------------------===//

static LogicalResult updateArgument(func::FuncOp function, unsigned result) {
  auto index = function.getResultAttrOfType<IntegerAttr>(result, kUpdatesAttr);
  uint64_t argument = index ? index.getValue().getLimitedValue() : -1;
  Type type = function.getResultTypes()[result];
  if (argument >= function.getNumArguments() ||
      function.getArgAttr(argument, kUpdatedAttr) ||
      !isa<RankedTensorType, QuantizedTensorType>(type) ||
      function.getArgumentTypes()[argument] != type)
    return emitError(function.getLoc())
           << "'" << kUpdatesAttr << "' of result " << result
           << " must be the index of a tensor of its type, which no "
              "other updates";

  function.setArgAttr(argument, kUpdatedAttr, index);
  function.setArgAttr(argument,
                      bufferization::BufferizationDialect::kWritableAttrName,
                      BoolAttr::get(function.getContext(), true));
  return success();
}

/// Within the module a call has the meaning that its types say, and changes no
/// argument. So callers get a copy of `function` that only returns its results.
static LogicalResult separateCallers(func::FuncOp function,
                                     SymbolTable &symbols) {
  func::FuncOp callee = function;
  if (function.isPublic() && !function.isExternal()) {
    if (SymbolTable::symbolKnownUseEmpty(function, symbols.getOp()))
      return success();
    callee = function.clone();
    callee.setPrivate();
    if (failed(SymbolTable::replaceAllSymbolUses(
            function, symbols.insert(callee), symbols.getOp())))
      return emitError(function.getLoc())
             << "cannot find the callers of a function with '" << kUpdatesAttr
             << "'";
  }
  for (unsigned result : llvm::seq(callee.getNumResults()))
    callee.removeResultAttr(result,
                            StringAttr::get(callee.getContext(), kUpdatesAttr));
  return success();
}

//===----------------------------------------------------------------------===//
// On buffers
//===----------------------------------------------------------------------===//

/// Fails at run time if the caller passes the same memory as an updated
/// argument and as another, which would then change while it is read.
static void assertNoOverlap(func::FuncOp function) {
  struct Span {
    unsigned argument;
    Expr begin, end;
  };
  auto builder =
      ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &function.front());
  SmallVector<Span> updated, others;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes())) {
    if (!isa<MemRefType>(type))
      continue;
    Expr buffer(builder, function.getArgument(index));
    Expr bytes = Expr::getIndex(
        builder, DataLayout().getTypeSize(buffer.getElementType()));
    for (Expr size : getBufferSizes(buffer))
      bytes = bytes * size;
    Expr begin = getStart(buffer);
    (function.getArgAttr(index, kUpdatedAttr) ? updated : others)
        .push_back({static_cast<unsigned>(index), begin, begin + bytes});
  }
  for (const Span &span : updated) {
    for (const Span &other : others)
      emitAssert(min(span.end, other.end) <= max(span.begin, other.begin),
                 "argument " + Twine(span.argument) +
                     " is updated in place, but overlaps argument " +
                     Twine(other.argument),
                 "they have {} and {} bytes, and share {}",
                 {span.end - span.begin, other.end - other.begin,
                  min(span.end, other.end) - max(span.begin, other.begin)});
    others.push_back(span);
  }
}

/// Copies each result that has a target into it. Others have a null one.
static void storeResults(func::ReturnOp op, ArrayRef<Value> targets,
                         BufferOriginAnalysis &origins) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  for (auto [result, target] : llvm::zip_equal(op->getOpOperands(), targets)) {
    Expr buffer(builder, result.get());
    // A quantized tensor may have a size among its parts.
    bool isBuffer = isa<MemRefType>(buffer.getType());
    auto getSizes = [&](Expr value) {
      return isBuffer ? getBufferSizes(value) : Exprs{value};
    };
    if (target)
      for (auto [size, room] :
           llvm::zip_equal(getSizes(buffer), getSizes({builder, target})))
        assertSameSize(builder, op.getLoc(), toSize(size), toSize(room),
                       "a result and the argument that it updates disagree on "
                       "a size");
    if (!isBuffer)
      continue;
    SmallVector<Value> overwritten;
    for (Value other : targets)
      if (other && isa<MemRefType>(other.getType()) && other != target &&
          result.get() != target &&
          origins.isSameAllocation(buffer, other).value_or(true))
        overwritten.push_back(other);
    if (!overwritten.empty())
      result.set(copyIfAliased(buffer, overwritten));
  }
  for (auto [result, target] : llvm::zip_equal(op.getOperands(), targets))
    if (target && isa<MemRefType>(target.getType()) && result != target)
      emitIf(isEqual(getStart({builder, result}), getStart({builder, target})) ^
                 1,
             [&, result = result, target = target] {
               memref::CopyOp::create(builder, result, target);
             });
}

/// Moves the checks of the arguments' sizes and of scalar arguments to the
/// front, so that a call which they refuse has written nothing.
static void hoistAssertions(func::FuncOp function) {
  Block &entry = function.front();
  DenseSet<Operation *> movable;
  SmallVector<Operation *> hoisted;
  auto isMovable = [&](Value value) {
    return !value.getDefiningOp() || movable.contains(value.getDefiningOp());
  };
  for (Operation &op : entry.without_terminator()) {
    // In their old order, a division stays behind the check of its divisor.
    bool isCheck = isa<AssertOp, cf::AssertOp>(op);
    if ((isCheck || (isMemoryEffectFree(&op) && op.getNumRegions() == 0)) &&
        llvm::none_of(op.getResultTypes(), llvm::IsaPred<ShapedType>) &&
        llvm::all_of(op.getOperands(), isMovable)) {
      movable.insert(&op);
      hoisted.push_back(&op);
    }
  }
  for (Operation *op : llvm::reverse(hoisted))
    op->moveBefore(&entry, entry.begin());
}

static void dropUpdatingResults(func::FuncOp function) {
  BitVector results = getUpdatingResults(function);
  if (results.none() || function.isExternal())
    return;
  assertNoOverlap(function);
  // The parts of a quantized tensor have one name, and are in the same order.
  DenseMap<Attribute, SmallVector<Value>> updated;
  for (BlockArgument argument : llvm::reverse(function.getArguments()))
    if (Attribute name =
            function.removeArgAttr(argument.getArgNumber(), kUpdatedAttr))
      updated[name].push_back(argument);
  SmallVector<Value> targets(results.size());
  for (unsigned result : results.set_bits())
    targets[result] =
        updated[function.getResultAttr(result, kUpdatesAttr)].pop_back_val();

  BufferOriginAnalysis origins(function);
  for (auto op : function.getOps<func::ReturnOp>()) {
    storeResults(op, targets, origins);
    op->eraseOperands(results);
  }
  (void)function.eraseResults(results);
  hoistAssertions(function);
}

namespace {
struct UpdateArgumentsPass
    : fpq::impl::UpdateArgumentsPassBase<UpdateArgumentsPass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    auto functions = llvm::to_vector(getOperation().getOps<func::FuncOp>());
    for (func::FuncOp function : functions)
      if (getUpdatingResults(function).any() &&
          failed(separateCallers(function, symbols)))
        return signalPassFailure();
    for (func::FuncOp function : functions) {
      BitVector results = getUpdatingResults(function);
      for (unsigned result : results.set_bits())
        if (failed(updateArgument(function, result)))
          return signalPassFailure();
    }
  }
};

struct DropUpdatedResultsPass
    : fpq::impl::DropUpdatedResultsPassBase<DropUpdatedResultsPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      dropUpdatingResults(function);
  }
};
} // namespace
