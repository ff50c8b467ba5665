//===- MatmulToKernels.cpp - Matmuls to GPU launches ----------------------===//

#include "Kernel/MatmulKernel.h"
#include "fpq/Builder/Sizes.h"
#include "fpq/Kernel/Products.h"
#include "fpq/Target/NVVM/Passes.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_CONVERTMATMULTODEVICEKERNELSPASS
#include "fpq/Target/NVVM/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

/// Returns whether the schedule for more than `fewest` rows, up to `most`, is
/// the one. Groups are taken to be twice their mean size at most.
static Expr isInRange(const MatmulOperands &operands, int64_t fewest,
                      int64_t most) {
  Expr rows = operands.matrixRows;
  if (operands.grouped)
    rows = min(ceilDiv(rows * 2, max(operands.matrices, 1)), rows);
  rows = min(max(rows, 1), INT32_MAX);
  auto clamp = [](int64_t limit) {
    return std::min<int64_t>(limit, INT32_MAX);
  };
  return (clamp(fewest) < rows) & (rows <= clamp(most));
}

namespace {
struct ConvertMatmulToDeviceKernelsPass
    : fpq::impl::ConvertMatmulToDeviceKernelsPassBase<
          ConvertMatmulToDeviceKernelsPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Chip> chip = Chip::get(getOperation());
    if (failed(chip))
      return signalPassFailure();
    SmallVector<ProductOpInterface> ops;
    getOperation().walk([&](ProductOpInterface op) { ops.push_back(op); });
    // From the end, so that an op that reads two products joins the later one.
    KernelLibrary library(getOperation());
    for (ProductOpInterface op : llvm::reverse(ops)) {
      llvm::Expected<MatmulPlan> plan = MatmulPlan::get(op, *chip);
      if (!plan)
        lowerPlainly(op, plan.takeError());
      else if (failed(lower(op, *plan, library)))
        return signalPassFailure();
    }
  }

  static void lowerPlainly(ProductOpInterface op, llvm::Error reason) {
    emitRemark(op.getLoc())
        << "slow path: the matmul takes the plain kernel, since "
        << toString(std::move(reason));
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    Value result = op.getResult();
    result.replaceAllUsesWith(builder.createOrFold<tensor::CastOp>(
        result.getType(), emitPlainProduct(builder, op)));
    op.erase();
  }

  LogicalResult lower(ProductOpInterface op, const MatmulPlan &plan,
                      KernelLibrary &library) {
    auto type = dyn_cast<QuantizedTensorType>(op.getRhs().getType());
    if (!type || !type.getPacking())
      return op.emitOpError(
          "expected a weight that --fpq-pack-device-weights has packed");
    std::vector<Tiling> tilings = Tiling::getAll(plan);
    if (schedule >= static_cast<int>(tilings.size()))
      return emitError(op.getLoc())
             << "the matmul has only " << tilings.size() << " schedules";
    if (plan.activations.getElement() != plan.activationOperand)
      emitRemark(op.getLoc())
          << "both operands are decoded to " << plan.activationOperand.getName()
          << ", since no kernel for " << plan.chip.target << " multiplies "
          << stringifyScheme(plan.activations) << " by "
          << stringifyScheme(plan.weights);

    Epilogue epilogue(op, /*fuses=*/true);
    ImplicitLocOpBuilder builder(op.getLoc(), epilogue.getLastOp());
    assertSharedSizes(builder, op);
    MatmulOperands operands(builder, op, plan);
    epilogue.getLastOp()->replaceAllUsesWith(
        ValueRange{launch(builder, library, operands, tilings, epilogue)});
    eraseWithUsers(op);
    return success();
  }

  /// Launches every schedule that M may choose. All but one have no tiles.
  Value launch(ImplicitLocOpBuilder &builder, KernelLibrary &library,
               const MatmulOperands &operands, ArrayRef<Tiling> tilings,
               const Epilogue &epilogue) {
    SmallVector<std::pair<const Tiling *, Division>> choices;
    Expr chosenSplits = Expr::getIndex(builder, 1);
    int64_t fewest = 0;
    for (auto [index, tiling] : llvm::enumerate(tilings)) {
      Expr isChosen =
          schedule < 0 ? isInRange(operands, fewest, tiling.maxRows)
                       : Expr::getConstant(builder, builder.getI1Type(),
                                           schedule == static_cast<int>(index));
      fewest = std::max(fewest, tiling.maxRows);
      if (isZeroInteger(Value(isChosen)) ||
          (schedule < 0 && tiling.maxRows == 0))
        continue;
      choices.emplace_back(&tiling,
                           Division(operands, tiling, isChosen, splits));
      chosenSplits =
          select(isChosen, choices.back().second.splits, chosenSplits);
    }

    MatmulResults results{epilogue.createResult(builder), nullptr};
    if (!isOneInteger(Value(chosenSplits))) {
      Expr count = select(1 < chosenSplits,
                          chosenSplits * operands.rows * operands.columns, 0);
      results.partialSums = tensor::EmptyOp::create(
          builder, ArrayRef(toSize(count)), builder.getF32Type());
    }
    for (const auto &[tiling, division] : choices) {
      auto *launchKernel = tiling->pipeline == Pipeline::TensorMemory
                               ? launchTensorMemoryKernel
                               : launchRegisterKernel;
      results = launchKernel(builder, library,
                             {operands, *tiling, division, epilogue, results});
    }
    if (!results.partialSums)
      return results.result;
    return launchSumOfSplits(builder, library, operands, epilogue, results,
                             chosenSplits);
  }
};
} // namespace
