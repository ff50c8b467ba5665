//===- UpdateArguments.cpp - Results that replace arguments ---------------===//

#include "fpq/Conversion/Common/Passes.h"
#include "fpq/Dialect/IR/FPQ.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_UPDATEARGUMENTSPASS
#define GEN_PASS_DEF_DROPUPDATEDRESULTSPASS
#include "fpq/Conversion/Common/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

static LogicalResult updateArgument(func::FuncOp function, unsigned result,
                                    BitVector &updated) {
  auto fail = [&] {
    return emitError(function.getLoc()) << "'" << kUpdatesAttr << "' ";
  };
  if (updated.none() &&
      (!function.isPublic() || !function.getBody().hasOneBlock() ||
       !SymbolTable::symbolKnownUseEmpty(function, function->getParentOp()) ||
       llvm::any_of(llvm::concat<const Type>(function.getArgumentTypes(),
                                             function.getResultTypes()),
                    llvm::IsaPred<QuantizedTensorType>)))
    return fail() << "needs a public function of one block and of builtin "
                     "types, which no other calls";
  auto index = function.getResultAttrOfType<IntegerAttr>(result, kUpdatesAttr);
  uint64_t argument = index ? index.getValue().getLimitedValue() : -1;
  Type type = function.getResultTypes()[result];
  if (argument >= updated.size() || updated[argument] ||
      !isa<RankedTensorType>(type) ||
      function.getArgumentTypes()[argument] != type)
    return fail() << "of result " << result
                  << " must be the index of a tensor of its type, which no "
                     "other updates";
  updated.set(argument);

  function.setArgAttr(argument,
                      bufferization::BufferizationDialect::kWritableAttrName,
                      BoolAttr::get(function.getContext(), true));
  OpOperand &value = function.front().getTerminator()->getOpOperand(result);
  OpBuilder builder(value.getOwner());
  value.set(bufferization::MaterializeInDestinationOp::create(
                builder, value.getOwner()->getLoc(), value.get(),
                function.getArgument(argument))
                .getResult());
  return success();
}

namespace {
struct UpdateArgumentsPass
    : fpq::impl::UpdateArgumentsPassBase<UpdateArgumentsPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      BitVector updated(function.getNumArguments());
      for (unsigned result : llvm::seq(function.getNumResults()))
        if (function.getResultAttr(result, kUpdatesAttr) &&
            failed(updateArgument(function, result, updated)))
          return signalPassFailure();
    }
  }
};

struct DropUpdatedResultsPass
    : fpq::impl::DropUpdatedResultsPassBase<DropUpdatedResultsPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      BitVector updates;
      for (unsigned result : llvm::seq(function.getNumResults()))
        updates.push_back(function.getResultAttr(result, kUpdatesAttr) !=
                          nullptr);
      if (updates.none())
        continue;
      function.front().getTerminator()->eraseOperands(updates);
      (void)function.eraseResults(updates);
    }
  }
};
} // namespace
