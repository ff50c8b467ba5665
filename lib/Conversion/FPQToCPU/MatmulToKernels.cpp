//===- MatmulToKernels.cpp - Launches matmul kernels ----------------------===//

#include "fpq/Conversion/FPQToCPU/Passes.h"

#include "Kernel/Activations.h"
#include "Kernel/MatmulKernel.h"
#include "fpq/Dialect/Transforms/Sizes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_CONVERTMATMULTOKERNELSPASS
#include "fpq/Conversion/FPQToCPU/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

static bool isZero(Value tensor) {
  if (auto fill = tensor.getDefiningOp<linalg::FillOp>())
    tensor = fill.value();
  return matchPattern(tensor, m_PosZeroFloat());
}

namespace {
class MatmulLowering {
public:
  explicit MatmulLowering(ModuleOp module) : library(module) {}

  void lower(MatmulOp op, const KernelPlan &plan) {
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    assertSharedSizes(builder, op);
    auto getSizes = [&](Value value) {
      return llvm::map_to_vector(
          getLogicalSizes(builder, op.getLoc(), value),
          [&](OpFoldResult size) { return Expr::getIndex(builder, size); });
    };
    // Under a single weight, the leading dimensions are more rows.
    Exprs leading = getSizes(op.getInit());
    MatmulSizes sizes;
    sizes.columns = leading.pop_back_val();
    sizes.rows = leading.pop_back_val();
    sizes.depth = getSizes(op.getLhs()).back();
    Expr matrices = sizes.rows.like(1);
    Expr &count = op.isBatched() ? matrices : sizes.rows;
    for (Expr size : leading)
      count = count * size;

    SmallVector<Value> inputs = {launchActivationLayout(
        builder, library, plan, op.getLhs(), matrices, sizes.rows)};
    llvm::append_range(inputs,
                       DisassembleOp::create(builder, op.getRhs()).getParts());
    llvm::append_values(inputs, sizes.rows, sizes.columns, sizes.depth);

    MatmulSignature signature{
        op.getType().getElementType(), !isZero(op.getInit()),
        getConstantIntValue(Value(sizes.rows)).value_or(ShapedType::kDynamic)};
    Value result = op.getInit();
    if (!signature.accumulates)
      result = tensor::EmptyOp::create(
          builder, getLogicalSizes(builder, op.getLoc(), result),
          signature.resultType);
    op.replaceAllUsesWith(
        LaunchOp::create(builder, op.getType(), getKernel(op, plan, signature),
                         matrices * countTiles(plan, sizes),
                         getScratchBytes(plan), inputs, result));
    op.erase();
  }

private:
  /// Generating a kernel takes a while, and most of a model's are the same.
  StringRef getKernel(MatmulOp op, const KernelPlan &plan,
                      MatmulSignature signature) {
    auto describe = [](Value value) {
      const Scheme *scheme = getScheme(value);
      return scheme ? stringifyScheme(*scheme) : "";
    };
    StringRef &name = kernels[{describe(op.getLhs()), describe(op.getRhs()),
                               signature.resultType.getAsOpaquePointer(),
                               signature.accumulates, signature.rows}];
    if (name.empty())
      name = library.add(buildMatmulKernel(op.getLoc(), plan, signature));
    return name;
  }

  KernelLibrary library;
  std::map<std::tuple<std::string, std::string, const void *, bool, int64_t>,
           StringRef>
      kernels;
};

struct ConvertMatmulToKernelsPass
    : fpq::impl::ConvertMatmulToKernelsPassBase<ConvertMatmulToKernelsPass> {
  void runOnOperation() override {
    FailureOr<Processor> processor = Processor::get(getOperation());
    if (failed(processor))
      return signalPassFailure();
    SmallVector<MatmulOp> ops;
    getOperation().walk([&](MatmulOp op) { ops.push_back(op); });

    MatmulLowering lowering(getOperation());
    for (MatmulOp op : ops) {
      std::optional<KernelPlan> plan =
          KernelPlan::get(op, InstructionSet::get(*processor));
      if (!plan ||
          !(cast<QuantizedTensorType>(op.getRhs().getType()).getPacking() ==
            plan->getLayout())) {
        op.emitOpError("expected a weight that --fpq-pack-weights has packed "
                       "for this processor");
        return signalPassFailure();
      }
      lowering.lower(op, *plan);
    }
  }
};
} // namespace
