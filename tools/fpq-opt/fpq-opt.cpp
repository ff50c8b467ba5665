//===- fpq-opt.cpp - mlir-opt with fpq ------------------------------------===//

#include "fpq/Execution/OutputFile.h"
#include "fpq/Pipelines/Pipelines.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;

/// As upstream's main, which empties its output file before it has read a line.
static llvm::Expected<bool> optimize(StringRef inputPath, StringRef outputPath,
                                     DialectRegistry &registry,
                                     const MlirOptMainConfig &config) {
  auto input = llvm::MemoryBuffer::getFileOrSTDIN(
      inputPath, /*IsText=*/false, /*RequiresNullTerminator=*/true,
      llvm::Align(64));
  if (!input)
    return llvm::createFileError(inputPath, input.getError());
  auto output = fpq::OutputFile::open(outputPath);
  if (!output)
    return output.takeError();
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

  auto [input, output] =
      registerAndParseCLIOptions(argc, argv, "fpq optimizer\n", registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(MlirOptMain(argc, argv, input, output, registry));

  llvm::InitLLVM init(argc, argv);
  llvm::ExitOnError exitOnError("fpq-opt: error: ");
  return exitOnError(optimize(input, output, registry, config)) ? 0 : 1;
}
