//===- fpq-run.cpp - Runs a function on NumPy files -----------------------===//

#include "fpq/Execution/Executable.h"
#include "fpq/Execution/ModuleFile.h"
#include "fpq/Execution/Profile.h"
#include "fpq/Runtime/Runtime.h"
#include "fpq/Support/Npy.h"
#include "fpq/Support/Outputs.h"

#include "mlir/IR/AsmState.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <chrono>

using namespace mlir;
using namespace mlir::fpq;
namespace cl = llvm::cl;
using llvm::createStringError;

namespace {
struct Options : ModuleFlags {
  Text entry{"entry", cl::init("main"), Help("The function to call"), own};
  cl::list<std::string> inputs{"input", cl::value_desc("file.npy"),
                               Help("One for each argument, in order"), own};
  cl::list<std::string> outputs{"output", cl::value_desc("file.npy"),
                                Help("One for each result, in order, or none"),
                                own};
  cl::opt<int> threads{"threads", Help("By default, one for each processor"),
                       own};
  cl::opt<int> schedule{"schedule", cl::init(-1),
                        Help("For tuning: the schedule to take"), own};
  cl::opt<int> splits{"splits",
                      Help("For tuning a GPU: how many blocks share K"), own};
  cl::opt<bool> benchmark{"benchmark", Help("Print timings as a line of JSON"),
                          own};
  cl::opt<bool> profile{"profile",
                        Help("Print each kernel's time, share and plan"), own};
  cl::opt<bool> json{"json", Help("Print the profile as JSON"), own};
};

class Stopwatch {
public:
  double getMilliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start)
        .count();
  }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
};
} // namespace

/// Makes the entry the only public function, so that no other is compiled in
/// vain.
static llvm::Expected<func::FuncOp> selectEntry(ModuleOp module,
                                                const Options &options) {
  func::FuncOp entry;
  SmallVector<StringRef> names;
  for (auto function : module.getOps<func::FuncOp>()) {
    function.setPrivate();
    if (function.isExternal())
      continue;
    names.push_back(function.getName());
    if (function.getName() == options.entry)
      entry = function;
  }
  if (!entry)
    return createStringError(
        options.path + " has no function '" + options.entry + "'; it has " +
        (names.empty() ? "none" : llvm::join(names, ", ")));
  entry.setPublic();
  return entry;
}

static llvm::Expected<SmallVector<Array>> readInputs(const Signature &signature,
                                                     const Options &options) {
  auto miscount = [&](StringRef flag, size_t given, ArrayRef<Type> types) {
    std::string list;
    llvm::raw_string_ostream stream(list);
    llvm::interleaveComma(types, stream);
    return createStringError(llvm::formatv(
        "function '{0}' needs {1} --{2} ({3}), but got {4}",
        options.entry.getValue(), types.size(), flag, list, given));
  };
  if (options.inputs.size() != signature.arguments.size())
    return miscount("input", options.inputs.size(), signature.arguments);
  if (!options.outputs.empty() &&
      options.outputs.size() != signature.results.size())
    return miscount("output", options.outputs.size(), signature.results);

  SmallVector<Array> arrays;
  for (auto [path, type] : llvm::zip_equal(options.inputs, signature.arguments))
    if (llvm::Error error = readNpy(path, Signature::getArrayType(type))
                                .moveInto(arrays.emplace_back()))
      return error;
  return arrays;
}

static llvm::Expected<SmallVector<raw_ostream *>>
openOutputs(const Options &options, Outputs &outputs) {
  if (llvm::Error error = outputs.addInputs(options.inputs))
    return error;
  if (llvm::Error error = options.addInputs(outputs))
    return error;
  SmallVector<raw_ostream *> streams;
  for (const std::string &path : options.outputs) {
    auto file = outputs.open(path, {"a NumPy array", ".npy"});
    if (!file)
      return file.takeError();
    streams.push_back(&file->os());
  }
  return streams;
}

/// Times at least five calls, and at least half a second of them.
static llvm::Expected<std::vector<double>>
timeCalls(const Executable &executable, StringRef entry,
          ArrayRef<Array> inputs) {
  std::vector<double> times;
  for (Stopwatch total; times.size() < 5 || total.getMilliseconds() < 500;) {
    Stopwatch call;
    if (llvm::Error error = executable.invoke(entry, inputs).takeError())
      return error;
    if (llvm::Error error = executable.synchronize())
      return error;
    times.push_back(call.getMilliseconds());
  }
  return times;
}

/// Prints a benchmark, a profile or both.
static llvm::Error measure(const Executable &executable, ModuleOp module,
                           const Options &options, ArrayRef<Array> inputs,
                           double compileTime) {
  std::optional<Profile> profile;
  if (options.profile)
    profile.emplace(module, executable.isOnDevice());
  std::vector<double> times;
  if (llvm::Error error =
          timeCalls(executable, options.entry, inputs).moveInto(times))
    return error;
  auto runs = static_cast<int64_t>(times.size());
  if (profile && options.json)
    profile->printJSON(llvm::outs(), runs, llvm::sum_of(times));
  else if (profile)
    profile->printTable(llvm::outs(), runs, llvm::sum_of(times));
  llvm::sort(times);
  if (options.benchmark)
    llvm::outs()
        << llvm::formatv(
               R"({{"compile_ms": {0:F1}, "best_ms": {1:F6}, "median_ms": {2:F6}, "runs": {3}})",
               compileTime, times.front(), times[runs / 2], runs)
        << "\n";
  return llvm::Error::success();
}

/// Returns false after a diagnostic.
static llvm::Expected<bool> run(ModuleOp module, const TargetOptions &target,
                                const Options &options) {
  llvm::Expected<func::FuncOp> entry = selectEntry(module, options);
  if (!entry)
    return entry.takeError();
  FailureOr<Signature> signature = Signature::get(*entry);
  if (failed(signature))
    return false;
  llvm::Expected<SmallVector<Array>> inputs = readInputs(*signature, options);
  if (!inputs)
    return inputs.takeError();
  Outputs outputs;
  auto streams = openOutputs(options, outputs);
  if (!streams)
    return streams.takeError();

  Stopwatch compiling;
  std::unique_ptr<Executable> executable = Executable::compile(module, target);
  double compileTime = compiling.getMilliseconds();
  if (!executable)
    return false;

  if (llvm::Error error = executable->place(options.entry, *inputs))
    return error;
  auto results = executable->invoke(options.entry, *inputs);
  if (llvm::Error error =
          results ? executable->synchronize() : results.takeError())
    return error;
  for (Array &result : *results)
    if (llvm::Error error = result.download().moveInto(result))
      return error;
  if (options.benchmark || options.profile)
    if (llvm::Error error =
            measure(*executable, module, options, *inputs, compileTime))
      return error;
  for (auto [stream, result] : llvm::zip(*streams, *results))
    writeNpy(result, *stream);
  if (llvm::Error error = outputs.commit())
    return error;
  return true;
}

static llvm::Expected<bool> parseAndRun(const Options &options) {
  if (options.threads.getNumOccurrences() > 0 &&
      (options.threads < 1 || options.threads > kMaxThreads))
    return createStringError("expected 1 to " + Twine(kMaxThreads) +
                             " threads, but got " +
                             Twine(options.threads.getValue()));
  TargetOptions target{options.cpu, options.triple, options.schedule,
                       options.splits};
  if (llvm::Error error = selectTarget(target, options.target))
    return error;
  if (options.json && !options.profile)
    return createStringError("--json needs --profile");
  if (options.profile && !target.backend->hasKernels)
    return createStringError("the target '" + options.target +
                             "' has no kernels to profile");
  target.profiles = options.profile;
  target.takesPassFlags = true;
  fpqSetThreads(options.threads);

  ModuleFile module(options);
  if (!module.get())
    return false;
  return run(module.get(), target, options);
}

int main(int argc, char **argv) {
  ToolMain tool("fpq-run", argc, argv);
  // libLLVM has an option of this name, and two would abort.
  if (cl::Option *other = cl::getRegisteredOptions().lookup("threads"))
    other->removeArgument();
  Options options;
  cl::HideUnrelatedOptions(options.category);
  cl::ParseCommandLineOptions(argc, argv, "Runs a function on NumPy files\n");
  return tool.finish(parseAndRun(options));
}
