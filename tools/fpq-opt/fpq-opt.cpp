//===- fpq-opt.cpp - mlir-opt with fpq ------------------------------------===//

#include "fpq/Dialect/IR/FPQ.h"
#include "fpq/Execution/OutputFile.h"
#include "fpq/Execution/ToolMain.h"
#include "fpq/Pipelines/Pipelines.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

/// Upstream's main prints diagnostics raw. This has the passes report to a
/// handler that escapes them, and that quotes the lines of `input`.
static void escapeDiagnostics(MlirOptMainConfig &config,
                              llvm::MemoryBufferRef input) {
  if (config.shouldVerifyDiagnostics())
    return;
  struct Reporter : PassInstrumentation {
    Reporter(MLIRContext *context, llvm::MemoryBufferRef input)
        : handler(sources, context, fpq::getTerminal()) {
      sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(input), {});
    }
    llvm::SourceMgr sources;
    SourceMgrDiagnosticHandler handler;
  };
  config.setPassPipelineSetupFn([original = config, input](PassManager &pm) {
    // The pass manager owns it, so it ends before its context does.
    pm.addInstrumentation(std::make_unique<Reporter>(pm.getContext(), input));
    return original.setupPassPipeline(pm);
  });
}

/// As upstream's main, which empties its output file before it has read a line.
static llvm::Expected<bool> optimize(StringRef inputPath, StringRef outputPath,
                                     DialectRegistry &registry,
                                     MlirOptMainConfig &config) {
  auto input = llvm::MemoryBuffer::getFileOrSTDIN(
      inputPath, /*IsText=*/false, /*RequiresNullTerminator=*/true,
      llvm::Align(64));
  if (!input)
    return llvm::createFileError(inputPath, input.getError());
  auto output = fpq::OutputFile::open(outputPath);
  if (!output)
    return output.takeError();
  escapeDiagnostics(config, **input);
  if (failed(MlirOptMain((*output)->os(), std::move(*input), registry, config)))
    return false;
  if (llvm::Error error = (*output)->commit())
    return error;
  return true;
}

int main(int argc, char **argv) {
  registerAllPasses();
  fpq::registerPassesAndPipelines();
  DialectRegistry registry;
  fpq::registerDialects(registry);
  fpq::registerSingleModuleExtension(registry);

  auto [input, output] =
      registerAndParseCLIOptions(argc, argv, "fpq optimizer\n", registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(MlirOptMain(argc, argv, input, output, registry));

  fpq::ToolMain tool("fpq-opt", argc, argv);
  return tool.finish(optimize(input, output, registry, config));
}
