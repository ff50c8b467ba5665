//===- Registration.cpp - Dialects, passes and targets by name ------------===//

#include "fpq/Frontend/Passes.h"
#include "fpq/Kernel/Passes.h"
#include "fpq/Pipelines/Pipelines.h"
#include "fpq/Target/CPU/Passes.h"
#include "fpq/Target/CPU/Target.h"
#include "fpq/Target/Host/Passes.h"
#include "fpq/Target/Linalg/Passes.h"
#include "fpq/Target/NVVM/Passes.h"
#include "fpq/Target/NVVM/Target.h"
#include "fpq/Transforms/Passes.h"
#include "fpq/Transforms/Tiling.h"

#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"

using namespace mlir;
using namespace mlir::fpq;

// clang-format off
// name, has kernels, is on a device, loops, device code, IREE's device and compiler
static constexpr Backend
    kCPU       {"cpu",       true,  false, addCPULoops},
    kReference {"reference", false, false, addScalarLoops},
    kNVVM      {"sm",        true,  true,  addDeviceLoops, addDeviceCode, "cuda", "cuda"},
    kAMD       {"gfx",       false, true,  nullptr,        nullptr,       "hip",  "rocm"};
// clang-format on

namespace {
struct KnownTargets : TargetFactory {
  using TargetFactory::TargetFactory;

  std::unique_ptr<Target> create(ModuleOp module) const override {
    if (module->hasAttr(Chip::kAttrName)) {
      FailureOr<Chip> chip = Chip::get(module);
      return failed(chip) ? nullptr : std::make_unique<NVVMTarget>(*chip);
    }
    FailureOr<Processor> cpu = Processor::get(module);
    return failed(cpu) ? nullptr : std::make_unique<CPUTarget>(*cpu);
  }
};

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
  TargetOptions target{options.cpu, options.triple};
  target.backend = options.reference ? &kReference : &kCPU;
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
  registerKernelPasses();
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
        buildLowerToLLVMPipeline(pm,
                                 {options.cpu, options.triple, options.schedule,
                                  options.splits, &kNVVM, options.chip});
      });

  // The passes of Kernel/ have a second name in a GPU's pipeline.
  for (auto [name, create] :
       {std::pair("fpq-pack-device-weights", &createPackWeightsPass),
        std::pair("fpq-quantize-to-device-kernels",
                  &createConvertQuantizeToKernelsPass),
        std::pair("fpq-outline-device-kernels", &createOutlineKernelsPass)})
    PassPipelineRegistration<>(
        name, "The pass of this name without 'device'",
        [create = create](OpPassManager &pm) { pm.addPass(create()); });
  PassPipelineRegistration<NVVMOptions>(
      "fpq-matmul-to-device-kernels",
      "--fpq-plan, then --fpq-matmul-to-kernels",
      [](OpPassManager &pm, const NVVMOptions &options) {
        pm.addPass(createPlanPass({options.schedule, options.splits}));
        pm.addPass(createConvertMatmulToKernelsPass());
      });
}

void fpq::registerDialects(DialectRegistry &registry) {
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registry.insert<FPQDialect>();
  registry.addExtension(+[](MLIRContext *, FPQDialect *dialect) {
    dialect->addInterfaces<KnownTargets>();
  });
  registerBufferizableOpInterfaceExternalModels(registry);
  registerTilingInterfaceExternalModels(registry);
  registerTransformDialectExtension(registry);
}

llvm::Error fpq::selectTarget(TargetOptions &target, StringRef name,
                              bool isForIREE) {
  for (const Backend *backend : {&kCPU, &kReference, &kNVVM, &kAMD}) {
    if ((backend->isOnDevice ? name.starts_with(backend->name)
                             : name == backend->name) &&
        (backend->addLoops || isForIREE)) {
      target.backend = backend;
      target.chip = name;
      return backend == &kNVVM ? Chip::get(name).takeError()
                               : llvm::Error::success();
    }
  }
  return llvm::createStringError(
      "unknown target '" + name +
      "'; expected cpu, reference, or a chip such as sm_90a");
}
