//===- SpecializeCalls.cpp - Constants to the callees that use them -------===//

#include "Constants/Expression.h"
#include "Contraction.h"
#include "ExposeWeights.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fpq;

namespace {
class CallSpecializer {
public:
  explicit CallSpecializer(ModuleOp module) : module(module), symbols(module) {}

  void run() {
    SmallVector<func::CallOp> calls;
    for (auto function : module.getOps<func::FuncOp>())
      function.walk([&](func::CallOp call) { calls.push_back(call); });
    // A copy's own calls may pass the constants on.
    constexpr int kMaxDepth = 8;
    for (int depth = 0; depth < kMaxDepth; ++depth)
      for (func::CallOp call : std::exchange(calls, {}))
        if (func::FuncOp copy = specialize(call))
          copy.walk([&](func::CallOp inner) { calls.push_back(inner); });
    for (func::FuncOp callee : copied)
      if (callee.isPrivate() &&
          SymbolTable::symbolKnownUseEmpty(callee, module))
        symbols.erase(callee);
  }

private:
  /// Returns whether `value` reaches a product or a lookup, through ops that
  /// may be steps of a weight.
  bool isMultiplied(Value value) {
    auto [entry, isNew] = multiplied.try_emplace(value, false);
    if (!isNew)
      return entry->second;
    bool reaches = llvm::any_of(value.getUses(), [&](OpOperand &use) {
      Operation *user = use.getOwner();
      auto op = dyn_cast<linalg::LinalgOp>(user);
      if (isa<tensor::ExtractOp>(user) || (op && op.getNumReductionLoops() > 0))
        return !op || op.isDpsInput(&use);
      if (auto call = dyn_cast<func::CallOp>(user)) {
        auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
        return callee && !callee.isExternal() &&
               isMultiplied(callee.getArgument(use.getOperandNumber()));
      }
      return llvm::any_of(user->getResults(), [&](Value result) {
        return isa<RankedTensorType>(result.getType()) && isMultiplied(result);
      });
    });
    return multiplied[value] = reaches;
  }

  static std::optional<ConstantExpression> matchConstant(Value value) {
    if (isa<RankedTensorType>(value.getType()) && getDenseValue(value))
      return ConstantExpression{value, value};
    return ConstantExpression::match(value);
  }

  /// Returns a copy of `value`, and of all that it is computed from.
  static Value copyExpression(OpBuilder &builder, Value value,
                              IRMapping &mapping) {
    if (!mapping.contains(value)) {
      Operation *op = value.getDefiningOp();
      SetVector<Value> operands(llvm::from_range, op->getOperands());
      getUsedValuesDefinedAbove(op->getRegions(), operands);
      for (Value operand : operands)
        copyExpression(builder, operand, mapping);
      builder.clone(*op, mapping);
    }
    return mapping.lookup(value);
  }

  /// Replaces a call that only returns constants with them.
  void inlineConstants(func::CallOp call, func::FuncOp callee) {
    auto exit = dyn_cast<func::ReturnOp>(callee.front().back());
    if (!exit || !isMemoryEffectFreeBody(callee) ||
        !llvm::all_of(exit.getOperands(), matchConstant) ||
        llvm::none_of(call.getResults(),
                      [&](Value result) { return isMultiplied(result); }))
      return;
    IRRewriter rewriter(call);
    IRMapping mapping;
    rewriter.replaceOp(
        call, llvm::map_to_vector(exit.getOperands(), [&](Value result) {
          return copyExpression(rewriter, result, mapping);
        }));
    multiplied.clear();
    copied.insert(callee);
  }

  static bool isMemoryEffectFreeBody(func::FuncOp function) {
    return llvm::all_of(function.front(),
                        [](Operation &op) { return isMemoryEffectFree(&op); });
  }

  /// Returns the callee's copy, if it made one.
  func::FuncOp specialize(func::CallOp call) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    SmallVector<Operation *> chain =
        originals.lookup(call->getParentOfType<func::FuncOp>());
    // A recursion would never end.
    if (!callee || callee.isExternal() || llvm::is_contained(chain, callee))
      return {};
    BitVector constants(call.getNumOperands());
    for (auto [index, operand] : llvm::enumerate(call.getOperands()))
      constants[index] =
          matchConstant(operand) && isMultiplied(callee.getArgument(index));
    // Such a result names an argument by its position.
    bool updates =
        llvm::any_of(llvm::seq(callee.getNumResults()), [&](unsigned result) {
          return callee.getResultAttr(result, kUpdatesAttr);
        });
    if (constants.none() || updates) {
      inlineConstants(call, callee);
      return {};
    }

    func::FuncOp copy = callee.clone();
    chain.push_back(callee);
    originals[copy] = chain;
    copy.setPrivate();
    symbols.insert(copy, std::next(callee->getIterator()));
    copied.insert(callee);
    IRRewriter rewriter(call.getContext());
    rewriter.setInsertionPointToStart(&copy.front());
    IRMapping mapping;
    SetVector<Operation *> passed;
    for (unsigned index : constants.set_bits()) {
      copy.getArgument(index).replaceAllUsesWith(
          copyExpression(rewriter, call.getOperand(index), mapping));
      passed.insert(call.getOperand(index).getDefiningOp());
    }
    (void)copy.eraseArguments(constants);
    call->eraseOperands(constants);
    call.removeArgAttrsAttr();
    call.setCallee(copy.getName());
    eraseWithProducers(rewriter, passed.getArrayRef());
    multiplied.clear();
    return copy;
  }

  ModuleOp module;
  SymbolTable symbols;
  SetVector<func::FuncOp> copied;
  /// For each copy, the functions that were copied on the way to it.
  DenseMap<Operation *, SmallVector<Operation *>> originals;
  DenseMap<Value, bool> multiplied;
};
} // namespace

void fpq::specializeCalls(ModuleOp module) { CallSpecializer(module).run(); }
