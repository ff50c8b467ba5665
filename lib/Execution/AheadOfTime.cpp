//===- AheadOfTime.cpp - Compiles a module to a file ----------------------===//

#include "fpq/Execution/AheadOfTime.h"

#include "Library/Interface.h"
#include "fpq/Support/Tools.h"
#include "fpq/Target/Host/Translation.h"
#include "fpq/Target/NVVM/Chip.h"
#include "fpq/Target/NVVM/DeviceCode.h"

#include "llvm/Support/Process.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

static llvm::Error emitKernels(ModuleOp module, StringRef chip,
                               CodeFormat format, raw_ostream &os) {
  llvm::Expected<std::string> ptx = takeDeviceCode(module);
  if (!ptx)
    return ptx.takeError();
  StringRef target = cantFail(Chip::get(chip)).target;
  if (format == CodeFormat::Cubin)
    return assemble(*ptx, target.ends_with("a") ? target : chip, os);
  os << *ptx;
  return llvm::Error::success();
}

static llvm::Error link(Translation &translation, raw_ostream &os) {
  const llvm::Triple &triple =
      translation.processor.getTargetMachine().getTargetTriple();
  if (!translation.processor.hasHostArchitecture())
    return createStringError("fpq has no runtime for " + triple.str() +
                             "; write an object, and build lib/Runtime for it");
  llvm::Expected<std::string> linker =
      findTool(llvm::sys::Process::GetEnv("CXX").value_or("c++"),
               "install a C++ compiler, or name one in CXX");
  Workspace workspace;
  auto write = [&](raw_ostream &file) {
    return translation.emit(llvm::CodeGenFileType::ObjectFile, file);
  };
  llvm::Expected<std::string> object =
      linker ? workspace.write("code.o", write) : linker.takeError();
  if (!object)
    return object.takeError();
  // The runtime's threads outlive a `dlclose`.
  return workspace.produce(
      {*linker, "-shared", *object, getOwnFolder() + "/../lib/libFPQRuntime.a",
       "-pthread", "-ldl", "-Wl,--exclude-libs,ALL,-z,defs,-z,nodelete"},
      os);
}

static llvm::Error emitLibrary(ModuleOp module, const Interface &interface,
                               CodeFormat format, const CompiledFiles &files) {
  llvm::Expected<Translation> translation = translateWithDeviceCode(module);
  if (!translation)
    return translation.takeError();
  std::optional<SideFile> sideFile;
  if (files.weights)
    sideFile = SideFile::write(*translation, *files.weights);
  interface.define(*translation, sideFile ? &*sideFile : nullptr);
  if (files.header)
    interface.printHeader(*files.header);
  if (llvm::Error error = translation->optimize())
    return error;
  if (llvm::Error error = translation->includeWeights())
    return error;

  if (format == CodeFormat::SharedLibrary)
    return link(*translation, files.code);
  if (format != CodeFormat::LLVM)
    return translation->emit(format == CodeFormat::Object
                                 ? llvm::CodeGenFileType::ObjectFile
                                 : llvm::CodeGenFileType::AssemblyFile,
                             files.code);
  translation->code->print(files.code, nullptr);
  return llvm::Error::success();
}

LogicalResult fpq::compileAheadOfTime(ModuleOp module,
                                      const TargetOptions &target,
                                      CodeFormat format,
                                      const CompiledFiles &files) {
  bool onlyKernels = format == CodeFormat::PTX || format == CodeFormat::Cubin;
  if (onlyKernels && !target.backend->isOnDevice)
    return emitError(getFileLoc(module),
                     "PTX and cubins need a GPU as the target, such as sm_90a");
  FailureOr<Interface> interface = Interface::get(
      module, files.name, target.backend->isOnDevice, files.weights != nullptr);
  if (failed(interface) || failed(target.run(module, buildLowerToLLVMPipeline)))
    return failure();
  return report(
      module, onlyKernels ? emitKernels(module, target.chip, format, files.code)
                          : emitLibrary(module, *interface, format, files));
}
