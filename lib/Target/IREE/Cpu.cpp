//===- Cpu.cpp - fpq's kernels on IREE's threads --------------------------===//

#include "Backends.h"
#include "fpq/Target/CPU/Passes.h"
#include "fpq/Target/Host/Translation.h"
#include "fpq/Transforms/Passes.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicsAArch64.h"
#include "llvm/IR/IntrinsicsX86.h"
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

/// Emits code that stops flushing subnormal floats to zero, calls `body`, and
/// restores the thread's mode.
static void emitKeepingSubnormals(llvm::IRBuilder<> &builder,
                                  const llvm::Triple &triple,
                                  function_ref<void()> body) {
  constexpr uint64_t kX86FlushBits = 0x8040, kArmFlushBits = 0x1080000;
  if (triple.isX86()) {
    llvm::Value *slot = builder.CreateAlloca(builder.getInt32Ty());
    auto setMode = [&](llvm::Value *mode) {
      builder.CreateStore(mode, slot);
      builder.CreateIntrinsic(llvm::Intrinsic::x86_sse_ldmxcsr, {slot});
    };
    builder.CreateIntrinsic(llvm::Intrinsic::x86_sse_stmxcsr, {slot});
    llvm::Value *mode = builder.CreateLoad(builder.getInt32Ty(), slot);
    setMode(builder.CreateAnd(mode, static_cast<uint32_t>(~kX86FlushBits)));
    body();
    setMode(mode);
  } else if (triple.isAArch64()) {
    llvm::Value *mode =
        builder.CreateIntrinsic(llvm::Intrinsic::aarch64_get_fpcr, {});
    builder.CreateIntrinsic(llvm::Intrinsic::aarch64_set_fpcr,
                            {builder.CreateAnd(mode, ~kArmFlushBits)});
    body();
    builder.CreateIntrinsic(llvm::Intrinsic::aarch64_set_fpcr, {mode});
  } else {
    body();
  }
}

/// Adds the function that IREE calls for `kernel`. Its threads flush subnormal
/// floats, such as the least E8M0 scale, which a kernel's results depend on.
static void addTileEntry(llvm::Function &kernel) {
  llvm::Module &code = *kernel.getParent();
  auto *entry = llvm::Function::Create(kernel.getFunctionType(),
                                       llvm::Function::ExternalLinkage,
                                       kernel.getName() + "_tile", code);
  // LLVM would move arithmetic across the change of mode.
  kernel.addFnAttr(llvm::Attribute::NoInline);
  llvm::IRBuilder<> builder(
      llvm::BasicBlock::Create(code.getContext(), "", entry));
  emitKeepingSubnormals(builder, code.getTargetTriple(), [&] {
    builder.CreateCall(&kernel, llvm::to_vector_of<llvm::Value *>(
                                    llvm::make_pointer_range(entry->args())));
  });
  builder.CreateRetVoid();
}

llvm::Expected<std::string> iree::buildCpuExecutable(ModuleOp kernels,
                                                     Launches launches,
                                                     Workspace &workspace) {
  // IREE's executables have no C library, and no way to report a failure.
  kernels.walk([](cf::AssertOp op) { op.erase(); });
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
    addTileEntry(*translation->code->getFunction(op.getKernel()));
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
