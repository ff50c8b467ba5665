//===- DeviceCode.cpp - A module's kernels, as PTX or a cubin -------------===//

#include "fpq/Target/NVVM/DeviceCode.h"

#include "fpq/Support/Tools.h"
#include "fpq/Target/NVVM/Chip.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/ExecutionEngine/OptUtils.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/Process.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

// Upstream's serializer looks for a CUDA toolkit, and fails on a partial one.
llvm::Expected<std::string> fpq::takeDeviceCode(ModuleOp module) {
  auto all = module.getOps<gpu::GPUModuleOp>();
  if (all.empty())
    return "";
  OwningOpRef<gpu::GPUModuleOp> kernels(*all.begin());
  (*kernels)->remove();
  auto chip = cast<NVVM::NVVMTargetAttr>(kernels->getTargetsAttr()[0]);
  llvm::Triple triple(chip.getTriple());
  std::string complaint;
  const llvm::Target *target =
      llvm::TargetRegistry::lookupTarget(triple, complaint);
  if (!target)
    return createStringError(complaint);
  std::unique_ptr<llvm::TargetMachine> machine(target->createTargetMachine(
      triple, chip.getChip(), chip.getFeatures(), {}, {}));

  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(*kernels, context, "fpq");
  if (!code)
    return createStringError("the kernels do not translate to LLVM IR");
  // On a GPU a few comparisons are faster than an indirect branch.
  for (llvm::Function &function : *code)
    function.addFnAttr("no-jump-tables", "true");
  code->setTargetTriple(triple);
  code->setDataLayout(machine->createDataLayout());
  if (llvm::Error error =
          makeOptimizingTransformer(chip.getO(), 0, machine.get())(code.get()))
    return error;

  SmallString<0> ptx;
  llvm::raw_svector_ostream stream(ptx);
  llvm::legacy::PassManager passes;
  machine->addPassesToEmitFile(passes, stream, nullptr,
                               llvm::CodeGenFileType::AssemblyFile);
  passes.run(*code);
  return std::string(ptx);
}

llvm::Expected<Translation> fpq::translateWithDeviceCode(ModuleOp module) {
  llvm::Expected<std::string> ptx = takeDeviceCode(module);
  auto host = ptx ? Translation::get(module) : ptx.takeError();
  if (host && !ptx->empty())
    host->code->getNamedGlobal(kDeviceImageSymbol)
        ->replaceInitializer(
            llvm::ConstantDataArray::getString(*host->context, *ptx));
  return host;
}

llvm::Error fpq::assemble(StringRef ptx, StringRef chip, raw_ostream &os) {
  llvm::Expected<std::string> assembler = findTool(
      "ptxas",
      "install the CUDA toolkit, or the Python package nvidia-cuda-nvcc",
      llvm::sys::Process::GetEnv("CUDA_HOME").value_or("/usr/local/cuda") +
          "/bin");
  Workspace workspace;
  auto write = [&](raw_ostream &file) {
    file << ptx;
    return llvm::Error::success();
  };
  llvm::Expected<std::string> source =
      assembler ? workspace.write("kernels.ptx", write) : assembler.takeError();
  return source ? workspace.produce(
                      {*assembler, "--gpu-name", chip.str(), *source}, os)
                : source.takeError();
}
