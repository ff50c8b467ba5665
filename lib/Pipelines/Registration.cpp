//===- Registration.cpp - Dialects, passes and targets by name ------------===//

#include "fpq/Dialect/FPQ.h"
#include "fpq/Frontend/Passes.h"
#include "fpq/Pipelines/Pipelines.h"
#include "fpq/Target/CPU/Passes.h"
#include "fpq/Target/Host/Passes.h"
#include "fpq/Target/Linalg/Passes.h"
#include "fpq/Target/NVVM/Chip.h"
#include "fpq/Target/NVVM/Passes.h"
#include "fpq/Transforms/Passes.h"
#include "fpq/Transforms/Tiling.h"

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"

using namespace mlir;
using namespace mlir::fpq;

namespace {
template <typename Derived>
struct HostOptions : PassPipelineOptions<Derived> {
  template <typename T>
  using Option = mlir::detail::PassOptions::Option<T>;
  using Text = Option<std::string>;

  Text cpu{*this, "cpu",
           llvm::cl::desc("A processor's LLVM name, or host (the default)")};
  Text triple{*this, "triple",
              llvm::cl::desc("The target triple. By default the host's")};

private:
  HostOptions() = default;
  friend Derived;
};

struct CPUOptions : HostOptions<CPUOptions> {
  Option<bool> reference{
      *this, "reference",
      llvm::cl::desc("Compile the linalg lowering as scalar loops")};
  Option<bool> kernelsOnly{
      *this, "kernels-only",
      llvm::cl::desc("Turn fpq's ops into calls, and leave all others")};
};

struct LinalgOptions : PassPipelineOptions<LinalgOptions> {
  Option<bool> scalingExtF{
      *this, "scaling-extf",
      llvm::cl::desc("Decode MX schemes with arith.scaling_extf")};
};

struct NVVMOptions : HostOptions<NVVMOptions> {
  Text chip{*this, "chip", llvm::cl::desc("A name such as sm_90a"),
            llvm::cl::init("sm_89")};
  Option<int> schedule{*this, "schedule",
                       llvm::cl::desc("For tuning: the schedule to take"),
                       llvm::cl::init(-1)};
  Option<int> splits{*this, "splits",
                     llvm::cl::desc("For tuning: how many blocks share K")};
};
} // namespace

static void buildCPUPipeline(OpPassManager &pm, const CPUOptions &options) {
  Target target{options.cpu, options.triple, options.reference};
  if (!options.kernelsOnly)
    return buildLowerToLLVMPipeline(pm, target);
  if (options.reference)
    return buildLowerToLinalgPipeline(pm);
  buildLowerToLaunchesPipeline(pm, target, /*fuses=*/false);
  pm.addPass(createConvertLaunchToCallsPass());
}

void fpq::registerPassesAndPipelines() {
  if (PassPipelineInfo::lookup("fpq-lower-to-linalg"))
    return;
  registerFrontendPasses();
  registerTransformsPasses();
  registerLinalgPasses();
  registerHostPasses();
  registerCPUPasses();
  registerNVVMPasses();
  PassPipelineRegistration<>(
      "fpq-import-scaled", "Turns other dialects' block-scaled ops into fpq's",
      buildImportScaledPipeline);
  PassPipelineRegistration<LinalgOptions>(
      "fpq-lower-to-linalg", "Lowers fpq to upstream dialects on tensors",
      [](OpPassManager &pm, const LinalgOptions &options) {
        buildLowerToLinalgPipeline(pm, options.scalingExtF);
      });
  PassPipelineRegistration<CPUOptions>(
      "fpq-lower-to-cpu",
      "Lowers a whole module to the LLVM dialect, for a CPU", buildCPUPipeline);
  PassPipelineRegistration<NVVMOptions>(
      "fpq-lower-to-nvvm",
      "Lowers a whole module to host code and a gpu.module, for an NVIDIA GPU",
      [](OpPassManager &pm, const NVVMOptions &options) {
        buildLowerToLLVMPipeline(
            pm, {options.cpu, options.triple, /*reference=*/false,
                 options.chip.empty() ? "none" : options.chip.getValue(),
                 options.schedule, options.splits});
      });
}

void fpq::registerDialects(DialectRegistry &registry) {
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registry.insert<FPQDialect>();
  registerBufferizableOpInterfaceExternalModels(registry);
  registerTilingInterfaceExternalModels(registry);
}

llvm::Error fpq::selectTarget(Target &target, StringRef name) {
  target.reference = name == "reference";
  bool isHost = target.reference || name == "cpu";
  target.chip = isHost ? "" : name;
  if (isHost)
    return llvm::Error::success();
  if (!name.starts_with("sm"))
    return llvm::createStringError(
        "unknown target '" + name +
        "'; expected cpu, reference, or a chip such as sm_90a");
  return Chip::get(name).takeError();
}
