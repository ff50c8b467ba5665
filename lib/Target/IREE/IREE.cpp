//===- IREE.cpp - Compiles a module for IREE ------------------------------===//
//
// IREE's wheels carry another MLIR, so the two exchange text.
//
//===----------------------------------------------------------------------===//

#include "fpq/Target/IREE/IREE.h"

#include "Backends.h"
#include "fpq/Builder/Tensors.h"
#include "fpq/Kernel/KernelFunction.h"
#include "fpq/Target/CPU/Passes.h"
#include "fpq/Target/Host/Processor.h"
#include "fpq/Target/Host/RuntimeCaller.h"
#include "fpq/Target/NVVM/Chip.h"
#include "fpq/Transforms/Passes.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "llvm/Support/VersionTuple.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

/// The first release with workgroup-local memory on a CPU, and the last tested.
static constexpr llvm::VersionTuple kVersion(3, 14);

static llvm::Expected<std::string> findCompiler(Workspace &workspace) {
  std::string remedy =
      "run pip install 'iree-base-compiler==" + kVersion.getAsString() + ".*'";
  llvm::Expected<std::string> compiler = findTool("iree-compile", remedy);
  llvm::Expected<std::string> banner =
      compiler ? workspace.ask({*compiler, "--version"}) : compiler.takeError();
  if (!banner)
    return banner;
  StringRef version = StringRef(*banner)
                          .split("compiler version ")
                          .second.take_until(llvm::isSpace);
  if (!version.starts_with(kVersion.getAsString() + "."))
    return createStringError(*compiler + " has version '" + version +
                             "', but fpq needs " + kVersion.getAsString() +
                             "; " + remedy);
  return compiler;
}

/// Initialized outputs are tied to their results. Empty ones are not, since
/// IREE would copy them.
static void replaceWithDispatch(LaunchOp op, bool isOnDevice) {
  OpBuilder builder(op);
  SmallVector<Value> arguments, argumentSizes, resultSizes;
  SmallVector<int64_t> ties;
  bool startsEmpty = llvm::all_of(op.getOutputs(), [](Value output) {
    return output.getDefiningOp<tensor::EmptyOp>();
  });
  for (OpOperand &operand : op->getOpOperands().drop_front()) {
    Value value = operand.get();
    if (!isa<TensorType>(value.getType())) {
      arguments.append(isOnDevice ? iree::splitIntoWords(builder, value)
                                  : SmallVector<Value>{value});
      continue;
    }
    SmallVector<Value> sizes =
        decomposeMixedValues(getLogicalSizes(builder, op.getLoc(), value))
            .second;
    if (op.isDpsInit(&operand)) {
      ties.push_back(startsEmpty ? -1 : static_cast<int64_t>(arguments.size()));
      resultSizes.append(sizes);
      if (startsEmpty)
        continue;
    }
    argumentSizes.append(sizes);
    arguments.push_back(value);
  }

  OperationState state(op.getLoc(), "flow.dispatch", {}, op.getResultTypes());
  SmallVector<int32_t> segments;
  for (const SmallVector<Value> &operands :
       {SmallVector<Value>{op.getTiles()}, arguments, argumentSizes,
        resultSizes}) {
    state.addOperands(operands);
    segments.push_back(operands.size());
  }
  Attribute entry = SymbolRefAttr::get(op.getContext(), iree::kExecutable,
                                       op.getKernelAttr());
  state.propertiesAttr = builder.getDictionaryAttr(
      {{"entry_points", builder.getArrayAttr(entry)},
       {"operandSegmentSizes", builder.getDenseI32ArrayAttr(segments)},
       {"tied_operands", builder.getIndexArrayAttr(ties)}});
  op->replaceAllUsesWith(builder.create(state));
  op.erase();
}

/// Builds what a GPU's kernels would get from fpq's runtime.
static void replaceDeviceRuntime(ModuleOp module) {
  IRRewriter rewriter(module);
  module.walk([&](MultiprocessorsOp op) {
    rewriter.setInsertionPoint(op);
    rewriter.replaceOpWithNewOp<arith::ConstantIndexOp>(op, op.getUsual());
  });
  SymbolTable symbols(module);
  module.walk([&](LaunchOp op) {
    auto kernel = symbols.lookup<func::FuncOp>(op.getKernel());
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    for (auto [index, output] : llvm::enumerate(op.getOutputsMutable()))
      if (kernel.getArgAttr(op.getInputs().size() + index, kCountersAttr))
        output.set(emitZeros(
            builder, getLogicalSizes(builder, op.getLoc(), output.get()),
            builder.getI32Type()));
  });
}

/// Replaces the launches with dispatches, and returns their executable.
static llvm::Expected<std::string>
dispatchKernels(ModuleOp module, bool isOnDevice, Workspace &workspace) {
  if (isOnDevice)
    replaceDeviceRuntime(module);
  else
    iree::formWorkgroups(module);
  SmallVector<LaunchOp> launches, firsts;
  DenseSet<Attribute> kernels;
  module.walk([&](LaunchOp op) {
    launches.push_back(op);
    if (kernels.insert(op.getKernelAttr()).second)
      firsts.push_back(op);
  });
  if (launches.empty())
    return "";
  auto *build =
      isOnDevice ? iree::buildCudaExecutable : iree::buildCpuExecutable;
  llvm::Expected<std::string> executable =
      build(*takeKernels(module), firsts, workspace);
  for (LaunchOp op : launches)
    replaceWithDispatch(op, isOnDevice);
  return executable;
}

/// IREE would fail on such an op too, without saying why.
static LogicalResult verifyTensorsOnly(ModuleOp module) {
  WalkResult result = module.walk([](bufferization::ToTensorOp op) {
    emitError(op.getLoc(),
              "IREE takes no tensor that is computed in a buffer, as "
              "torch-mlir's loops for sort and scatter are; compile the "
              "module to a library instead");
    return WalkResult::interrupt();
  });
  return failure(result.wasInterrupted());
}

bool fpq::compilesLinalgForIREE(const TargetOptions &target) {
  if (!target.backend->hasKernels || target.backend->isOnDevice)
    return false;
  // `compileForIREE` reports an unknown processor.
  std::optional<Processor> processor =
      llvm::expectedToOptional(Processor::get(target.cpu, target.triple));
  if (!processor)
    return false;
  const llvm::Triple &triple = processor->getTargetMachine().getTargetTriple();
  return triple.isAArch64() ||
         (triple.isX86() && processor->hasFeatures("+fma,+f16c"));
}

/// Avoids IREE's known faults. For a CPU, linalg ops become
/// fpq's kernels too, since IREE's own drop roundings and flush subnormals.
static LogicalResult adapt(ModuleOp module, const TargetOptions &target) {
  iree::replaceFaultyOps(module);
  if (!target.backend->isOnDevice)
    iree::avoidF64Libraries(module);
  auto addKernels = [](OpPassManager &pm, const TargetOptions &target) {
    if (compilesLinalgForIREE(target))
      pm.addPass(createConvertLinalgToKernelsPass());
    addCleanup(pm);
  };
  if (failed(target.run(module, addKernels)) ||
      failed(iree::convertLoopsToBranches(module)))
    return failure();
  iree::widenBooleanConstants(module);
  return success();
}

static void print(ModuleOp module, StringRef executable, raw_ostream &os) {
  constexpr StringLiteral kPlace = R"("fpq_iree.executable"() : () -> ())";
  module.getBody()->push_front(Operation::create(OperationState(
      module.getLoc(), kPlace.split('"').second.split('"').first)));
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream,
               OpPrintingFlags().printGenericOpForm().enableDebugInfo());
  auto [before, after] = StringRef(text).split(kPlace);
  os << before << executable
     << after.drop_until([](char c) { return c == '\n'; });
}

static llvm::Expected<SmallVector<std::string>>
getTargetFlags(const TargetOptions &target) {
  if (const Backend &backend = *target.backend; backend.isOnDevice)
    return SmallVector<std::string>{
        "--iree-hal-target-device=" + backend.ireeDevice.str(),
        "--iree-" + backend.ireeCompiler.str() + "-target=" + target.chip};
  llvm::Expected<Processor> processor =
      Processor::get(target.cpu, target.triple);
  if (!processor)
    return processor.takeError();
  const llvm::TargetMachine &machine = processor->getTargetMachine();
  bool isHost = !machine.getTargetFeatureString().empty();
  StringRef cpu = isHost                           ? "host"
                  : machine.getTargetCPU().empty() ? "generic"
                                                   : machine.getTargetCPU();
  return SmallVector<std::string>{
      "--iree-hal-target-device=local",
      "--iree-hal-local-target-device-backends=llvm-cpu",
      "--iree-llvmcpu-target-triple=" + machine.getTargetTriple().str(),
      "--iree-llvmcpu-target-cpu=" + cpu.str()};
}

LogicalResult fpq::compileForIREE(
    ModuleOp module, TargetOptions target,
    function_ref<void(OpPassManager &, const TargetOptions &)> buildLowering,
    ArrayRef<std::string> flags, raw_ostream &os) {
  bool isCuda = target.backend->isOnDevice && target.backend->hasKernels;
  if (isCuda) {
    Chip chip = cantFail(Chip::get(target.chip));
    target.chip = chip.has(Chip::TMA) ? "sm_89" : chip.target;
    if (chip.has(Chip::TMA))
      emitRemark(getFileLoc(module),
                 "slow path: the module takes sm_89's kernels, "
                 "since a dispatch cannot pass a tensor map");
  }
  Workspace workspace;
  llvm::Expected<std::string> compiler = findCompiler(workspace);
  auto command = compiler ? getTargetFlags(target) : compiler.takeError();
  if (!command)
    return report(module, command.takeError());

  module.getContext()->allowUnregisteredDialects();
  if (failed(target.run(module, buildLowering)) ||
      failed(verifyTensorsOnly(module)) || failed(adapt(module, target)))
    return failure();

  llvm::Expected<std::string> source =
      workspace.write("module.mlir", [&](raw_ostream &file) {
        llvm::Expected<std::string> executable =
            dispatchKernels(module, isCuda, workspace);
        if (executable)
          print(module, *executable, file);
        return executable.takeError();
      });
  if (!source)
    return report(module, source.takeError());
  // Scale searches and nested scales are exact only in f64.
  command->insert(command->begin(),
                  {*compiler, *source, "--iree-input-demote-f64-to-f32=false"});
  // IREE's CUDA compiler fails to distribute a reduction that gathers, as the
  // plain kernel does when it decodes its weights.
  if (isCuda)
    command->push_back(
        "--iree-codegen-llvmgpu-use-reduction-vector-distribution=false");
  llvm::append_range(*command, flags);
  return report(module, workspace.produce(*command, os));
}
