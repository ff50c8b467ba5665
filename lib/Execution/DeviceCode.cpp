//===- DeviceCode.cpp - A module's kernels, as PTX or a cubin -------------===//

#include "DeviceCode.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/ExecutionEngine/OptUtils.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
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

static llvm::ErrorOr<std::string> findAssembler() {
  std::string self = llvm::sys::fs::getMainExecutable(nullptr, nullptr);
  std::string toolkit =
      llvm::sys::Process::GetEnv("CUDA_HOME").value_or("/usr/local/cuda") +
      "/bin";
  if (auto found = llvm::sys::findProgramByName(
          "ptxas", {llvm::sys::path::parent_path(self), toolkit}))
    return found;
  return llvm::sys::findProgramByName("ptxas");
}

llvm::Error fpq::assemble(StringRef ptx, StringRef chip, raw_ostream &os) {
  llvm::ErrorOr<std::string> assembler = findAssembler();
  if (!assembler)
    return createStringError("found no ptxas; install the CUDA toolkit, or the "
                             "Python package nvidia-cuda-nvcc");
  SmallString<128> source, binary;
  for (auto [path, suffix] :
       {std::pair(&source, "ptx"), std::pair(&binary, "cubin")})
    if (std::error_code error =
            llvm::sys::fs::createTemporaryFile("fpq", suffix, *path))
      return createStringError(error, "cannot make a temporary file");
  llvm::FileRemover removeSource(source), removeBinary(binary);
  if (llvm::Error error = llvm::writeToOutput(source, [&](raw_ostream &file) {
        file << ptx;
        return llvm::Error::success();
      }))
    return error;
  if (llvm::sys::ExecuteAndWait(*assembler, {*assembler, "--gpu-name", chip,
                                             source, "-o", binary}) != 0)
    return createStringError(*assembler + " failed");
  auto cubin = errorOrToExpected(llvm::MemoryBuffer::getFile(binary));
  if (!cubin)
    return cubin.takeError();
  os << (*cubin)->getBuffer();
  return llvm::Error::success();
}
