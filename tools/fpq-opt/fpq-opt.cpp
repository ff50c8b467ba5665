//===- fpq-opt.cpp - mlir-opt with fpq ------------------------------------===//

#include "fpq/Frontend/Passes.h"
#include "fpq/Pipelines/Pipelines.h"
#include "fpq/Support/Outputs.h"
#include "fpq/Support/Remarks.h"
#include "fpq/Support/ToolMain.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace {
/// Upstream's main prints diagnostics raw, from a handler that it adds to each
/// context. One that is added after it goes first, and escapes them.
class EscapingPrinter {
public:
  explicit EscapingPrinter(llvm::MemoryBufferRef input) {
    sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(input), {});
  }

  void attach(MLIRContext *context) {
    context->getDiagEngine().registerHandler(
        [this](Diagnostic &diagnostic) { handler.print(diagnostic); });
  }

private:
  llvm::SourceMgr sources;
  MLIRContext unused{MLIRContext::Threading::DISABLED};
  fpq::DiagnosticPrinter handler{sources, &unused};
};

/// Attaches the printer while the input is parsed, at its first function.
struct AttachWhenParsing
    : DialectExtension<AttachWhenParsing, func::FuncDialect> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(AttachWhenParsing)

  explicit AttachWhenParsing(EscapingPrinter &printer) : printer(&printer) {}

  void apply(MLIRContext *context, func::FuncDialect *) const override {
    printer->attach(context);
  }

  EscapingPrinter *printer;
};
} // namespace

static fpq::FileFormat getFormat(const MlirOptMainConfig &config) {
  if (config.shouldEmitBytecode())
    return {"MLIR bytecode", ".mlirbc .mlir"};
  return {"MLIR text, without --emit-bytecode", ".mlir .txt"};
}

/// Reserves the files that upstream's own flags write.
static llvm::Error reserveFilesOfFlags(const MlirOptMainConfig &config,
                                       fpq::Outputs &outputs) {
  std::string remarks = config.getRemarksOutputFile();
  const tracing::DebugConfig &debug = config.getDebugConfig();
  for (StringRef path :
       {config.getReproducerFilename(), StringRef(remarks),
        debug.getLogActionsTo(), debug.getProfileActionsTo(),
        fpq::getPathFlag("mlir-pass-pipeline-crash-reproducer")})
    if (llvm::Error error = outputs.reserve(path))
      return error;
  return llvm::Error::success();
}

/// As upstream's main, which empties its output file before it has read a line.
static llvm::Expected<bool> optimize(StringRef inputPath, StringRef outputPath,
                                     DialectRegistry &registry,
                                     const MlirOptMainConfig &config) {
  auto input = llvm::MemoryBuffer::getFileOrSTDIN(
      inputPath, /*IsText=*/false, /*RequiresNullTerminator=*/true,
      llvm::Align(64));
  if (!input)
    return llvm::createFileError(inputPath, input.getError());
  fpq::Outputs outputs;
  if (llvm::Error error =
          outputs.addInputs({inputPath.str(), config.getIrdlFile().str()}))
    return error;
  auto output = outputs.open(outputPath, getFormat(config));
  if (!output)
    return output.takeError();
  if (llvm::Error error = reserveFilesOfFlags(config, outputs))
    return error;

  EscapingPrinter printer(**input);
  if (!config.shouldVerifyDiagnostics())
    registry.addExtension(TypeID::get<AttachWhenParsing>(),
                          std::make_unique<AttachWhenParsing>(printer));
  MlirOptMainConfig checked = config;
  checked.setPassPipelineSetupFn([&](PassManager &pm) -> LogicalResult {
    if (!config.shouldVerifyDiagnostics())
      printer.attach(pm.getContext());
    if (failed(config.setupPassPipeline(pm)))
      return failure();
    llvm::Error error = outputs.addFilesOf(pm);
    if (!error)
      error =
          outputs.reservePrintTree(fpq::getPathFlag("mlir-print-ir-tree-dir"));
    if (error)
      return emitError(UnknownLoc::get(pm.getContext()))
             << toString(std::move(error));
    return success();
  });
  if (failed(MlirOptMain(output->os(), std::move(*input), registry, checked)))
    return false;
  if (llvm::Error error = outputs.commit())
    return error;
  return true;
}

int main(int argc, char **argv) {
  registerAllPasses();
  fpq::registerPassesAndPipelines();
  DialectRegistry registry;
  fpq::registerDialects(registry);
  fpq::registerForeignDialects(registry);
  fpq::registerSingleModuleExtension(registry);

  fpq::setVersionPrinter();
  std::string overview =
      "fpq optimizer\n\nSchemes: " + llvm::join(fpq::Scheme::getNames(), ", ") +
      "\n";
  auto [input, output] =
      registerAndParseCLIOptions(argc, argv, overview, registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(MlirOptMain(argc, argv, input, output, registry));

  fpq::ToolMain tool("fpq-opt", argc, argv);
  return tool.finish(optimize(input, output, registry, config));
}
