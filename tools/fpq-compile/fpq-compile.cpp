//===- fpq-compile.cpp - Compiles a module ahead of time ------------------===//

#include "fpq/Execution/AheadOfTime.h"
#include "fpq/Execution/ModuleFile.h"
#include "fpq/Execution/OutputFile.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::fpq;
namespace cl = llvm::cl;

namespace {

struct Options {
  cl::OptionCategory category{"fpq-compile options"};
  cl::opt<std::string> path{cl::Positional, cl::Required, cl::desc("<module>"),
                            cl::cat(category)};
  cl::opt<std::string> output{"o", cl::init("-"), cl::value_desc("file"),
                              cl::desc("By default, standard output"),
                              cl::cat(category)};
  cl::opt<CodeFormat> format{
      "emit",
      cl::desc("What to write. By default, what the output's name says"),
      cl::cat(category),
      cl::values(
          clEnumValN(CodeFormat::LLVM, "llvm", "optimized LLVM IR (.ll)"),
          clEnumValN(CodeFormat::Assembly, "asm", "assembly (.s)"),
          clEnumValN(CodeFormat::Object, "obj", "an object file (.o)"),
          clEnumValN(CodeFormat::PTX, "ptx", "a GPU's kernels as PTX (.ptx)"),
          clEnumValN(CodeFormat::Cubin, "cubin",
                     "the same, assembled (.cubin)"))};
  cl::opt<std::string> target{"target", cl::init("cpu"),
                              cl::desc("cpu, or an NVIDIA chip such as sm_90a"),
                              cl::cat(category)};
  cl::opt<std::string> cpu{"cpu", cl::desc("A processor's LLVM name, or host"),
                           cl::cat(category)};
  cl::opt<std::string> triple{"triple", cl::desc("The target triple"),
                              cl::cat(category)};
};
} // namespace

static llvm::Expected<CodeFormat> getFormat(const Options &options) {
  if (options.format.getNumOccurrences() > 0)
    return options.format.getValue();
  if (auto format = llvm::StringSwitch<std::optional<CodeFormat>>(
                        llvm::sys::path::extension(options.output))
                        .Case(".ll", CodeFormat::LLVM)
                        .Case(".s", CodeFormat::Assembly)
                        .Case(".o", CodeFormat::Object)
                        .Case(".ptx", CodeFormat::PTX)
                        .Case(".cubin", CodeFormat::Cubin)
                        .Default(std::nullopt))
    return *format;
  return llvm::createStringError(
      "expected --emit=llvm, asm, obj, ptx or cubin, or an output that ends in "
      ".ll, .s, .o, .ptx or .cubin");
}

static llvm::Expected<bool> compile(const Options &options) {
  llvm::Expected<CodeFormat> format = getFormat(options);
  if (!format)
    return format.takeError();
  auto output = OutputFile::open(options.output);
  if (!output)
    return output.takeError();
  Target target{options.cpu, options.triple};
  if (llvm::Error error = target.select(options.target))
    return error;
  ModuleFile module(options.path);
  if (!module.get() || failed(compileAheadOfTime(module.get(), target, *format,
                                                 (*output)->os())))
    return false;
  if (llvm::Error error = (*output)->commit())
    return error;
  return true;
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  Options options;
  cl::HideUnrelatedOptions(options.category);
  cl::ParseCommandLineOptions(argc, argv, "Compiles a module ahead of time\n");
  llvm::ExitOnError exitOnError("fpq-compile: error: ");
  return exitOnError(compile(options)) ? 0 : 1;
}
