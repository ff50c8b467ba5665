//===- fpq-compile.cpp - Compiles a module ahead of time ------------------===//

#include "fpq/Execution/AheadOfTime.h"
#include "fpq/Execution/Checkpoint.h"
#include "fpq/Execution/IREE.h"
#include "fpq/Execution/ModuleFile.h"
#include "fpq/Execution/OutputFile.h"

#include "mlir/Pass/PassRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::fpq;
namespace cl = llvm::cl;
namespace path = llvm::sys::path;
using llvm::createStringError;

namespace {
struct Options {
  cl::OptionCategory category{"fpq-compile options"};
  cl::opt<std::string> input{cl::Positional, cl::Required, cl::desc("<module>"),
                             cl::cat(category)};
  cl::opt<std::string> output{"o", cl::init("-"), cl::value_desc("file"),
                              cl::desc("By default, standard output"),
                              cl::cat(category)};
  cl::opt<std::string> format{
      "emit",
      cl::desc("so, obj, llvm, asm, ptx, cubin or vmfb. By default, what the "
               "output's name says"),
      cl::cat(category)};
  cl::opt<std::string> target{"target", cl::init("cpu"),
                              cl::desc("cpu, reference, an NVIDIA chip such as "
                                       "sm_90a, or for a vmfb gfx950"),
                              cl::cat(category)};
  cl::opt<std::string> cpu{"cpu", cl::desc("A processor's LLVM name, or host"),
                           cl::cat(category)};
  cl::opt<std::string> triple{"triple", cl::desc("The target triple"),
                              cl::cat(category)};
  cl::opt<std::string> quantize{
      "quantize", cl::value_desc("options"),
      cl::desc("First runs --fpq-quantize with these"), cl::cat(category)};
  cl::opt<std::string> weights{
      "weights", cl::value_desc("checkpoint"),
      cl::desc("Where the weights are that the module only names"),
      cl::cat(category)};
  cl::opt<std::string> sideFile{
      "side-file", cl::value_desc("file"),
      cl::desc("A side file for the weights, which the library maps"),
      cl::cat(category)};
  cl::list<std::string> ireeFlags{"iree-flag",
                                  cl::desc("A further flag for iree-compile"),
                                  cl::cat(category)};
};

struct Format {
  StringRef name, extension;
  /// IREE's has none.
  std::optional<CodeFormat> code;
};
} // namespace

static llvm::Expected<Format> getFormat(const Options &options) {
  static constexpr Format kFormats[] = {
      {"so", ".so", CodeFormat::SharedLibrary},
      {"obj", ".o", CodeFormat::Object},
      {"llvm", ".ll", CodeFormat::LLVM},
      {"asm", ".s", CodeFormat::Assembly},
      {"ptx", ".ptx", CodeFormat::PTX},
      {"cubin", ".cubin", CodeFormat::Cubin},
      {"vmfb", ".vmfb", std::nullopt}};
  for (const Format &format : kFormats)
    if (options.format.empty()
            ? format.extension == path::extension(options.output)
            : format.name == options.format)
      return format;
  return createStringError("expected --emit=so, obj, llvm, asm, ptx, cubin or "
                           "vmfb, or an output that ends in "
                           ".so, .o, .ll, .s, .ptx, .cubin or .vmfb");
}

/// Returns the paths of the code, the header and the weights. Some may be
/// empty.
static llvm::Expected<std::array<std::string, 3>>
listOutputs(const Options &options, const Format &format) {
  if (!options.sideFile.empty() &&
      (!format.code || *format.code >= CodeFormat::PTX))
    return createStringError("--side-file does not go with --emit=" +
                             format.name);
  SmallString<128> header;
  if ((format.code == CodeFormat::SharedLibrary ||
       format.code == CodeFormat::Object) &&
      options.output != "-" &&
      (!llvm::sys::fs::exists(options.output) ||
       llvm::sys::fs::is_regular_file(options.output))) {
    path::replace_extension(header = options.output, "h");
    if (auto old = llvm::MemoryBuffer::getFile(header);
        old && !(*old)->getBuffer().starts_with(kHeaderMark))
      return createStringError("the header would replace " + header +
                               ", which fpq did not write");
  }
  std::array<std::string, 3> paths = {options.output, header.str().str(),
                                      options.sideFile};
  for (const std::string &path : paths)
    if (!path.empty() && llvm::count(paths, path) > 1)
      return createStringError(path + " would be written twice");
  return paths;
}

static LogicalResult quantize(ModuleOp module, const Options &options) {
  registerPassesAndPipelines();
  PassManager pm(module.getContext());
  return success(options.quantize.getNumOccurrences() == 0 ||
                 (succeeded(parsePassPipeline(
                      "fpq-quantize{" + options.quantize + "}", pm)) &&
                  succeeded(pm.run(module))));
}

/// Returns false after a diagnostic.
static llvm::Expected<bool> compile(const Options &options) {
  llvm::Expected<Format> format = getFormat(options);
  auto paths = format ? listOutputs(options, *format) : format.takeError();
  if (!paths)
    return paths.takeError();
  Target target{options.cpu, options.triple, /*reference=*/false,
                options.target};
  if (format->code || !target.isAmd())
    if (llvm::Error error = target.select(options.target))
      return error;

  SmallVector<std::unique_ptr<OutputFile>> files;
  raw_ostream *streams[3] = {};
  for (auto [path, stream] : llvm::zip_equal(*paths, streams)) {
    if (path.empty() && &stream != streams)
      continue;
    if (llvm::Error error =
            OutputFile::open(path).moveInto(files.emplace_back()))
      return error;
    stream = &files.back()->os();
  }

  ModuleFile module(options.input, /*allowsUnregistered=*/!format->code);
  StringRef name = options.output == "-" ? "" : path::stem(options.output);
  name.consume_front("lib");
  if (!module.get() ||
      (!options.weights.empty() &&
       failed(bindWeights(module.get(), options.weights))) ||
      failed(quantize(module.get(), options)) ||
      failed(format->code ? compileAheadOfTime(
                                module.get(), target, *format->code,
                                {name, *streams[0], streams[1], streams[2]})
                          : compileForIREE(module.get(), target,
                                           options.ireeFlags, *streams[0])))
    return false;
  if (llvm::Error error = OutputFile::commitAll(files))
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
