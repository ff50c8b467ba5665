//===- Cpu.cpp - fpq's kernels on IREE's threads --------------------------===//

#include "../Translation.h"
#include "Backends.h"
#include "fpq/Conversion/FPQToNVVM/Passes.h"
#include "fpq/Pipelines/Pipelines.h"

#include "mlir/Support/DebugStringHelper.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::formatv;

/// A kernel's scratch is its workgroup's local memory.
static constexpr char kExecutableText[] = R"(
stream.executable private @{0} attributes {{
  hal.executable.objects = #hal.executable.objects<{{
    #hal.executable.target<"llvm-cpu", "embedded-elf-{1}"> = [#hal.executable.object<{{path = {2}}>]
  }>
} {{
  {3}
  builtin.module {{ {4} }
}
func.func private @{5}(%tiles: index, %per_thread: index) -> index {{
  %zero = arith.constant 0 : index
  %device = hal.devices.get %zero : !hal.device
  %found, %number = hal.device.query<%device : !hal.device> key("hal.dispatch" :: "concurrency") : i1, i32 = 1 : i32
  %threads = arith.index_cast %number : i32 to index
  %most = arith.muli %threads, %per_thread : index
  %count = arith.minui %tiles, %most : index
  return %count : index
})";

static constexpr char kExportText[] = R"(
stream.executable.export public @{0} workgroups(%count: index) -> (index, index, index) {{
  %one = arith.constant 1 : index
  stream.return %count, %one, %one : index, index, index
})";

static constexpr char kEntryText[] = R"(
func.func private @{0}_tile({4}index, {5}) attributes {{hal.import.static, llvm.bareptr = true}
func.func @{0}({1}) {{
  %zero = arith.constant 0 : index
  %id = stream.dispatch.workgroup.id[0] : index
  %scratch = memref.alloc() : {5}
  {2}
  func.call @{0}_tile({3}%id, %scratch) : ({4}index, {5}) -> ()
  return
})";

static constexpr char kBindingText[] = R"(
%buffer{0} = stream.binding.subspan %arg{0}[%zero] : !stream.binding -> memref<i8>)";

static std::string printEntry(LaunchOp op) {
  SmallVector<std::string> parameters;
  std::string bindings, arguments, types;
  for (auto [index, type] :
       llvm::enumerate(op.getKernelOperands().getTypes())) {
    bool isBuffer = isa<ShapedType>(type);
    parameters.push_back(
        formatv("%arg{0}: {1}", index,
                isBuffer ? "!stream.binding" : debugString(type)));
    bindings += isBuffer ? formatv(kBindingText, index).str() : "";
    arguments += formatv(isBuffer ? "%buffer{0}, " : "%arg{0}, ", index);
    types += isBuffer ? "memref<i8>, " : debugString(type) + ", ";
  }
  return formatv(kEntryText, op.getKernel(), llvm::join(parameters, ", "),
                 bindings, arguments, types,
                 formatv("memref<{0}xi8, #iree_codegen.workgroup_local>",
                         op.getScratchBytes()));
}

llvm::Expected<std::string> iree::buildCpuExecutable(ModuleOp kernels,
                                                     Launches launches,
                                                     Workspace &workspace) {
  // IREE's executables have no C library.
  PassManager pm(kernels.getContext());
  pm.addPass(createExpandDeviceMathPass());
  buildLowerKernelsPipeline(pm);
  if (failed(pm.run(kernels)))
    return llvm::createStringError("the kernels do not lower");
  llvm::Expected<Translation> translation = Translation::get(kernels);
  if (!translation)
    return translation.takeError();

  std::string exports, entries;
  for (LaunchOp op : launches) {
    llvm::Function *kernel = translation->code->getFunction(op.getKernel());
    kernel->setName(op.getKernel() + "_tile");
    kernel->setLinkage(llvm::Function::ExternalLinkage);
    exports += formatv(kExportText, op.getKernel());
    entries += printEntry(op);
  }
  for (llvm::Function &function : *translation->code)
    function.addFnAttr("no-builtins");
  llvm::Expected<std::string> object =
      workspace.write("kernels.o", [&](raw_ostream &os) {
        llvm::Error error = translation->optimize();
        return error ? std::move(error)
                     : translation->emit(llvm::CodeGenFileType::ObjectFile, os);
      });
  if (!object)
    return object.takeError();
  const llvm::Triple &triple =
      translation->processor.getTargetMachine().getTargetTriple();
  return formatv(kExecutableText, kExecutable,
                 triple.isAArch64() ? "arm_64" : triple.getArchName(),
                 debugString(StringAttr::get(kernels.getContext(), *object)),
                 exports, entries, kCountWorkgroups)
      .str();
}
