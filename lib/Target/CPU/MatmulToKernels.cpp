//===- MatmulToKernels.cpp - Matmuls to kernel launches -------------------===//

#include "Kernel/Activations.h"
#include "Kernel/MatmulKernel.h"
#include "fpq/Builder/Sizes.h"
#include "fpq/Builder/Tensors.h"
#include "fpq/Kernel/Products.h"
#include "fpq/Target/CPU/Passes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <map>

namespace mlir::fpq {
#define GEN_PASS_DEF_CONVERTMATMULTOKERNELSPASS
#include "fpq/Target/CPU/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

namespace {
class MatmulLowering {
public:
  explicit MatmulLowering(ModuleOp module) : library(module) {}

  void lower(ProductOpInterface op, const KernelPlan &plan, bool fuses) {
    Epilogue epilogue(op, fuses);
    Operation *last = epilogue.getLastOp();
    ImplicitLocOpBuilder builder(op.getLoc(), last);
    assertSharedSizes(builder, op);

    ProductSizes whole(builder, op);
    MatmulSizes sizes{whole.matrixRows, whole.columns, whole.depth};
    Expr tiles = whole.matrices * countTiles(plan, sizes);
    MatmulSignature signature{
        false,
        getConstantIntValue(Value(sizes.rows)).value_or(ShapedType::kDynamic)};

    std::optional<SegmentTable> segments;
    if (auto grouped = dyn_cast<GroupedMatmulOp>(*op)) {
      segments = SegmentTable::build(builder, grouped,
                                     getMaxBlockRows(plan, sizes.depth));
      tiles = segments->count * ceilDiv(sizes.columns, plan.getColumns());
      signature = {true, ShapedType::kDynamic};
    }

    SmallVector<Value> inputs = {
        launchActivationLayout(builder, library, plan, op.getLhs(), sizes.rows,
                               segments ? &*segments : nullptr)};
    llvm::append_range(inputs,
                       DisassembleOp::create(builder, op.getRhs()).getParts());
    if (segments)
      inputs.push_back(segments->entries);
    llvm::append_values(inputs, sizes.rows, sizes.columns, sizes.depth);
    Value result = epilogue.createResult(builder);
    StringRef kernel = library.add(buildMatmulKernel(
        op.getLoc(), plan, getTileSums(op, plan, signature), epilogue, inputs));
    last->replaceAllUsesWith(LaunchOp::create(builder, result.getType(), kernel,
                                              tiles, getScratchBytes(plan),
                                              inputs, result));
    eraseWithUsers(op);
  }

private:
  /// Generating these takes a while, and most of a model's are the same.
  func::FuncOp getTileSums(ProductOpInterface op, const KernelPlan &plan,
                           MatmulSignature signature) {
    func::FuncOp &function = tileSums[{
        stringifyScheme(getSchemeOf(op.getLhs())),
        stringifyScheme(plan.weights), signature.isGrouped, signature.rows}];
    if (!function)
      function = library.lookup(
          library.add(buildTileSums(op.getLoc(), plan, signature)));
    return function;
  }

  KernelLibrary library;
  std::map<std::tuple<std::string, std::string, bool, int64_t>, func::FuncOp>
      tileSums;
};

struct ConvertMatmulToKernelsPass
    : fpq::impl::ConvertMatmulToKernelsPassBase<ConvertMatmulToKernelsPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Processor> processor = Processor::get(getOperation());
    if (failed(processor))
      return signalPassFailure();
    SmallVector<ProductOpInterface> ops;
    getOperation().walk([&](ProductOpInterface op) { ops.push_back(op); });

    // From the end, so that an op that reads two products joins the later one.
    MatmulLowering lowering(getOperation());
    for (ProductOpInterface op : llvm::reverse(ops)) {
      std::optional<KernelPlan> plan =
          KernelPlan::get(op, InstructionSet::get(*processor));
      if (!plan ||
          !(cast<QuantizedTensorType>(op.getRhs().getType()).getPacking() ==
            plan->getLayout())) {
        op.emitOpError("expected a weight that --fpq-pack-weights has packed "
                       "for this processor");
        return signalPassFailure();
      }
      lowering.lower(op, *plan, fuse);
    }
  }
};
} // namespace
