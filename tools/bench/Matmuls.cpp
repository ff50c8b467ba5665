//===- Matmuls.cpp - fpq for the benchmark --------------------------------===//
//
// python/bench loads this beside ggml, so that both are timed in one process.
//
//===----------------------------------------------------------------------===//

#include "fpq/Dialect/Transforms/Passes.h"
#include "fpq/Execution/Executable.h"
#include "fpq/Runtime/Runtime.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace mlir::fpq;

namespace {
struct Matmuls {
  MLIRContext context;
  std::unique_ptr<Executable> executable;
};
} // namespace

/// Points the i-th resource of `module` at `weights`, from its i-th row on.
static void bindWeights(ModuleOp module, const float *weights) {
  module.walk([&](arith::ConstantOp op) {
    auto attr = dyn_cast<DenseResourceElementsAttr>(op.getValue());
    if (!attr)
      return;
    attr.getRawHandle().getResource()->setBlob(
        UnmanagedAsmResourceBlob::allocateInferAlign(
            ArrayRef(weights, attr.getNumElements())));
    weights += attr.getType().getShape().back();
  });
}

extern "C" {

/// Quantizes and compiles the float module `text`. Returns null on an error.
void *fpqBenchCompile(const char *text, const float *weights,
                      const char *weightScheme, const char *activationScheme,
                      const char *cpu, int threads) {
  fpqSetThreads(threads);
  auto matmuls = std::make_unique<Matmuls>();
  DialectRegistry registry;
  registerExecutionDialects(registry);
  matmuls->context.appendDialectRegistry(registry);
  OwningOpRef<ModuleOp> module =
      parseSourceString<ModuleOp>(text, &matmuls->context);
  if (!module)
    return nullptr;
  bindWeights(*module, weights);

  QuantizePassOptions quantization;
  quantization.weights = weightScheme;
  quantization.activations = activationScheme;
  quantization.remarks = false;
  PassManager pm(&matmuls->context);
  pm.addPass(createQuantizePass(quantization));
  LowerToCPUOptions lowering;
  lowering.cpu = cpu;
  if (succeeded(pm.run(*module)))
    matmuls->executable = Executable::compile(*module, lowering);
  return matmuls->executable ? matmuls.release() : nullptr;
}

/// Calls `function` on the matrix `input`. Copies its result to `output`,
/// unless that is null.
void fpqBenchCall(void *handle, const char *function, float *input,
                  int64_t rows, int64_t columns, float *output) {
  auto &matmuls = *static_cast<Matmuls *>(handle);
  Array argument{RankedTensorType::get({rows, columns},
                                       Float32Type::get(&matmuls.context)),
                 {std::shared_ptr<char>(), reinterpret_cast<char *>(input)}};
  Array result =
      llvm::ExitOnError()(matmuls.executable->invoke(function, argument))[0];
  if (output)
    std::memcpy(output, result.data.get(),
                result.type.getNumElements() * sizeof(float));
}

void fpqBenchFree(void *handle) { delete static_cast<Matmuls *>(handle); }
}
