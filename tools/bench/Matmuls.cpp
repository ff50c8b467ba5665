//===- Matmuls.cpp - fpq for the benchmark --------------------------------===//
//
// fpq.py loads this beside ggml, so that both are timed in one process.
//
//===----------------------------------------------------------------------===//

#include "fpq/Execution/Executable.h"
#include "fpq/Format/Codec.h"
#include "fpq/Runtime/Runtime.h"
#include "fpq/Target/CPU/Target.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassRegistry.h"

using namespace mlir;
using namespace mlir::fpq;

namespace {
struct Matmuls {
  MLIRContext context;
  std::unique_ptr<Executable> executable;
};
} // namespace

/// Points the i-th resource of `module` at `data`, from its i-th row on.
static void bindResources(ModuleOp module, const char *data) {
  AttrTypeWalker walker;
  walker.addWalk([&](DenseResourceElementsAttr attr) {
    int64_t bytes = attr.getElementType().getIntOrFloatBitWidth() / 8;
    attr.getRawHandle().getResource()->setBlob(
        UnmanagedAsmResourceBlob::allocateWithAlign(
            ArrayRef(data, attr.getNumElements() * bytes), bytes));
    data += attr.getType().getShape().back() * bytes;
  });
  module.walk([&](Operation *op) { walker.walk(op->getAttrDictionary()); });
}

static Scheme getScheme(StringRef name) {
  static MLIRContext context;
  context.loadDialect<FPQDialect>();
  FailureOr<Scheme> scheme =
      parseScheme(name == "none" ? "<f32>" : name, UnknownLoc::get(&context));
  if (failed(scheme))
    std::exit(1);
  return *scheme;
}

extern "C" {

void fpqBenchSetThreads(int threads) { fpqSetThreads(threads); }

const char *fpqBenchEngine(const char *weights, const char *activations,
                           const char *cpu) {
  CPUTarget target(llvm::ExitOnError()(Processor::get(cpu, "")));
  static MLIRContext context;
  return PlannedProduct::get(target, getScheme(weights), getScheme(activations),
                             &context)
      .plan.getEngine()
      .data();
}

int64_t fpqBenchStoredBytes(const char *name, int64_t rows, int64_t columns) {
  return getStoredBytes(getScheme(name), {rows, columns});
}

/// Does with a weight what --fpq-quantize does: encodes it into fresh memory.
void fpqBenchQuantize(const char *name, const float *values, int64_t rows,
                      int64_t columns) {
  Scheme scheme = getScheme(name);
  SmallVector<char *> parts;
  for (const PartLayout &part : getPartLayouts(scheme, 2).toList(scheme))
    parts.push_back(
        static_cast<char *>(allocatePages(part.getByteSize({rows, columns}))));
  quantize(scheme, {}, {rows, columns}, ArrayRef(values, rows * columns),
           Parts<char *>::fromList(scheme, parts));
  llvm::for_each(parts, std::free);
}

/// Runs `passes` on the module `text`, and compiles it. Returns null on an
/// error.
void *fpqBenchCompile(const char *text, const char *data, const char *passes,
                      const char *cpu) {
  static std::once_flag registered;
  std::call_once(registered, registerPassesAndPipelines);
  auto matmuls = std::make_unique<Matmuls>();
  DialectRegistry registry;
  registerExecutionDialects(registry);
  matmuls->context.appendDialectRegistry(registry);
  OwningOpRef<ModuleOp> module =
      parseSourceString<ModuleOp>(text, &matmuls->context);
  if (!module)
    return nullptr;
  bindResources(*module, data);

  PassManager pm(&matmuls->context);
  TargetOptions target{cpu};
  llvm::ExitOnError()(selectTarget(target, "cpu"));
  if (succeeded(parsePassPipeline(passes, pm)) && succeeded(pm.run(*module)))
    matmuls->executable = Executable::compile(*module, target);
  return matmuls->executable ? matmuls.release() : nullptr;
}

/// Calls `function` on the matrix `input`. Copies its first result to `output`,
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
