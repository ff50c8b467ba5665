//===- fpq-compile.cpp - Compiles a module ahead of time ------------------===//

#include "fpq/Execution/AheadOfTime.h"
#include "fpq/Execution/ModuleFile.h"
#include "fpq/Support/Outputs.h"
#include "fpq/Target/IREE/IREE.h"

#include "mlir/Pass/PassRegistry.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::fpq;
namespace cl = llvm::cl;
namespace path = llvm::sys::path;
using llvm::createStringError;

namespace {
struct Options : ModuleFlags {
  Text output{"o", cl::init("-"), cl::value_desc("file"),
              Help("By default, standard output"), own};
  Text format{"emit",
              Help("so, obj, llvm, asm, ptx, cubin or vmfb. By default, what "
                   "the output's name says"),
              own};
  Text quantize{"quantize", cl::value_desc("options"),
                Help("First runs --fpq-quantize with these"), own};
  Text sideFile{"side-file", cl::value_desc("file"),
                Help("A side file for the weights, which the library maps"),
                own};
  cl::list<std::string> ireeFlags{"iree-flag",
                                  Help("A further flag for iree-compile"), own};
};

struct Format {
  StringRef name;
  FileFormat file;
  /// IREE's has none.
  std::optional<CodeFormat> code;
};
} // namespace

static llvm::Expected<Format> getFormat(const Options &options) {
  static constexpr Format kFormats[] = {
      {"so", {"a shared library", ".so"}, CodeFormat::SharedLibrary},
      {"obj", {"an object", ".o"}, CodeFormat::Object},
      {"llvm", {"LLVM IR", ".ll .txt"}, CodeFormat::LLVM},
      {"asm", {"assembly", ".s .txt"}, CodeFormat::Assembly},
      {"ptx", {"PTX", ".ptx .s .txt"}, CodeFormat::PTX},
      {"cubin", {"a cubin", ".cubin"}, CodeFormat::Cubin},
      {"vmfb", {"a module for IREE", ".vmfb"}, std::nullopt}};
  for (const Format &format : kFormats)
    if (options.format.empty() ? format.file.extensions.split(' ').first ==
                                     path::extension(options.output)
                               : format.name == options.format)
      return format;
  return createStringError("expected --emit=so, obj, llvm, asm, ptx, cubin or "
                           "vmfb, or an output that ends in "
                           ".so, .o, .ll, .s, .ptx, .cubin or .vmfb");
}

/// The user does not name the header, so it replaces only one of fpq's own.
static llvm::Expected<OutputFile &> openHeader(StringRef library,
                                               Outputs &outputs) {
  SmallString<128> header = library;
  path::replace_extension(header, "h");
  llvm::Expected<OutputFile &> file = outputs.open(header, {"a header", ".h"});
  if (!file || !llvm::sys::fs::is_regular_file(header))
    return file;
  auto old = llvm::MemoryBuffer::getFile(header);
  if (!old || !isGeneratedHeader((*old)->getBuffer()))
    return createStringError("the header would replace " + header +
                             ", which fpq did not write, or which was edited");
  return file;
}

static llvm::Expected<CompiledFiles>
openOutputs(const Options &options, const Format &format, Outputs &outputs) {
  if (!options.sideFile.empty() &&
      (!format.code || *format.code >= CodeFormat::PTX))
    return createStringError("--side-file does not go with --emit=" +
                             format.name);
  if (llvm::Error error = options.addInputs(outputs))
    return error;

  auto code = outputs.open(options.output, format.file);
  if (!code)
    return code.takeError();
  StringRef name = options.output == "-" ? "" : path::stem(options.output);
  name.consume_front("lib");
  CompiledFiles files{name, code->os(), /*header=*/nullptr,
                      /*weights=*/nullptr};
  if (!code->isStream() && (format.code == CodeFormat::SharedLibrary ||
                            format.code == CodeFormat::Object)) {
    auto header = openHeader(options.output, outputs);
    if (!header)
      return header.takeError();
    files.header = &header->os();
  }
  if (!options.sideFile.empty()) {
    auto weights = outputs.open(options.sideFile,
                                {"a library's weights", ".weights .bin"});
    if (!weights)
      return weights.takeError();
    files.weights = &weights->os();
  }
  return files;
}

static LogicalResult quantize(ModuleOp module, const TargetOptions &target,
                              const Options &options, Outputs &outputs) {
  if (options.quantize.getNumOccurrences() == 0)
    return success();
  OpPassManager pm(ModuleOp::getOperationName());
  if (failed(parsePassPipeline("fpq-quantize{" + options.quantize + "}", pm)))
    return failure();
  if (llvm::Error error = outputs.addFilesOf(pm))
    return emitError(UnknownLoc::get(module.getContext()))
           << toString(std::move(error));
  return target.run(module, [&](OpPassManager &passes, const TargetOptions &) {
    passes = std::move(pm);
  });
}

/// Returns false after a diagnostic.
static llvm::Expected<bool> compile(const Options &options) {
  llvm::Expected<Format> format = getFormat(options);
  if (!format)
    return format.takeError();
  TargetOptions target{options.cpu, options.triple};
  target.takesPassFlags = true;
  if (llvm::Error error = selectTarget(target, options.target, !format->code))
    return error;

  Outputs outputs;
  llvm::Expected<CompiledFiles> files = openOutputs(options, *format, outputs);
  if (!files)
    return files.takeError();

  ModuleFile module(options, /*allowsUnregistered=*/!format->code);
  if (!module.get() ||
      failed(quantize(module.get(), target, options, outputs)) ||
      failed(
          format->code
              ? compileAheadOfTime(module.get(), target, *format->code, *files)
              : compileForIREE(module.get(), target, buildLowerForIREEPipeline,
                               options.ireeFlags, files->code)))
    return false;
  if (llvm::Error error = outputs.commit())
    return error;
  return true;
}

int main(int argc, char **argv) {
  ToolMain tool("fpq-compile", argc, argv);
  Options options;
  cl::HideUnrelatedOptions(options.category);
  cl::ParseCommandLineOptions(argc, argv, "Compiles a module ahead of time\n");
  return tool.finish(compile(options));
}
