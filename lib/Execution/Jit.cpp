//===- Jit.cpp - The LLVM dialect to machine code -------------------------===//

#include "Jit.h"

#include "fpq/Conversion/FPQToCPU/Processor.h"
#include "fpq/Dialect/IR/Constants.h"
#include "fpq/Runtime/Runtime.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/ExecutionEngine/OptUtils.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/IR/IRBuilder.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

using Addresses = llvm::StringMap<const void *>;

/// LLVM calls `__truncsfbf2` to move a bf16 between blocks, and GCC 12's
/// library lacks it. A bf16 is returned in the low bits of a float's register.
static float truncateToBF16(float value) {
  static const Element bf16 = Element::get("bf16");
  return f32::fromBits(bf16.encode(value));
}

std::string fpq::getWrapperName(StringRef entry) {
  return ("fpq.call." + entry).str();
}

/// Turns the globals that hold weights into external symbols. As initializers
/// they would cost six times their size in memory.
static llvm::Error bindWeights(ModuleOp module, Addresses &addresses) {
  for (auto global : module.getOps<LLVM::GlobalOp>()) {
    auto value = dyn_cast_if_present<ElementsAttr>(global.getValueOrNull());
    if (!value || !global.getConstant() || value.isSplat() ||
        !isa<DenseResourceElementsAttr, DenseIntOrFPElementsAttr>(value) ||
        !value.getElementType().isIntOrFloat() ||
        (isa<DenseElementsAttr>(value) && value.getElementType().isInteger(1)))
      continue;
    std::vector<char> unused;
    FailureOr<ArrayRef<char>> bytes = readBytes(value, unused);
    if (failed(bytes))
      return createStringError("the blob of constant '" + getBlobName(value) +
                               "' is missing, or is not its size");
    addresses[global.getSymName()] = bytes->data();
    global.removeValueAttr();
    global.setLinkage(LLVM::Linkage::External);
    global.setAlignment(
        llvm::MinAlign(reinterpret_cast<uintptr_t>(bytes->data()), 64));
  }
  return llvm::Error::success();
}

/// Passes each scalar in the struct or array `value` to `use`, in order.
static void forEachScalar(llvm::IRBuilder<> &builder, llvm::Value *value,
                          function_ref<void(llvm::Value *)> use) {
  llvm::Type *type = value->getType();
  if (!type->isAggregateType())
    return use(value);
  uint64_t count = type->isStructTy() ? type->getStructNumElements()
                                      : type->getArrayNumElements();
  for (unsigned i = 0; i < count; ++i)
    forEachScalar(builder, builder.CreateExtractValue(value, i), use);
}

static void addWrapper(llvm::Function &entry) {
  llvm::IRBuilder<> builder(entry.getContext());
  auto *wrapper = llvm::Function::Create(
      llvm::FunctionType::get(builder.getVoidTy(), builder.getPtrTy(), false),
      llvm::Function::ExternalLinkage, getWrapperName(entry.getName()),
      entry.getParent());
  builder.SetInsertPoint(
      llvm::BasicBlock::Create(entry.getContext(), "", wrapper));
  uint64_t slot = 0;
  auto nextSlot = [&] {
    return builder.CreateConstGEP1_64(builder.getInt64Ty(), wrapper->getArg(0),
                                      slot++);
  };
  SmallVector<llvm::Value *> arguments;
  for (llvm::Argument &argument : entry.args())
    arguments.push_back(builder.CreateLoad(argument.getType(), nextSlot()));
  llvm::Value *result = builder.CreateCall(&entry, arguments);
  if (!result->getType()->isVoidTy())
    forEachScalar(builder, result, [&](llvm::Value *scalar) {
      builder.CreateStore(scalar, nextSlot());
    });
  builder.CreateRetVoid();

  // Under its own name it could stand in for a C library function.
  entry.setLinkage(llvm::Function::InternalLinkage);
  entry.setName("fpq.entry." + entry.getName());
  entry.addFnAttr(llvm::Attribute::NoInline);
}

static llvm::Error define(llvm::orc::LLJIT &jit, const Addresses &addresses) {
  llvm::orc::SymbolMap symbols;
  for (const auto &[name, address] : addresses)
    symbols[jit.mangleAndIntern(name)] = {
        llvm::orc::ExecutorAddr::fromPtr(address),
        llvm::JITSymbolFlags::Exported};
  return jit.getMainJITDylib().define(llvm::orc::absoluteSymbols(symbols));
}

llvm::Expected<std::unique_ptr<llvm::orc::LLJIT>>
fpq::compileInProcess(ModuleOp module, ArrayRef<std::string> entries) {
  Addresses addresses = {
      {"__truncsfbf2", reinterpret_cast<void *>(truncateToBF16)},
      {"fpqAlloc", reinterpret_cast<void *>(fpqAlloc)},
      {"fpqFail", reinterpret_cast<void *>(fpqFail)},
      {"fpqFree", reinterpret_cast<void *>(fpqFree)},
      {"fpqParallelFor", reinterpret_cast<void *>(fpqParallelFor)}};
  if (llvm::Error error = bindWeights(module, addresses))
    return error;
  FailureOr<Processor> processor = Processor::get(module);
  auto context = std::make_unique<llvm::LLVMContext>();
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(module, *context);
  if (failed(processor) || !code)
    return createStringError("the module does not translate to LLVM IR");

  llvm::TargetMachine &machine = processor->getTargetMachine();
  code->setDataLayout(machine.createDataLayout());
  for (const std::string &entry : entries)
    addWrapper(*code->getFunction(entry));
  if (llvm::Error error = makeOptimizingTransformer(2, 0, &machine)(code.get()))
    return error;

  llvm::orc::JITTargetMachineBuilder target(machine.getTargetTriple());
  target.setCPU(machine.getTargetCPU().str())
      .setFeatures(machine.getTargetFeatureString())
      .setRelocationModel(llvm::Reloc::PIC_)
      .setCodeModel(llvm::CodeModel::Small);
  auto jit =
      llvm::orc::LLJITBuilder().setJITTargetMachineBuilder(target).create();
  if (!jit)
    return jit;
  if (llvm::Error error = define(**jit, addresses))
    return error;
  if (llvm::Error error =
          (*jit)->addIRModule({std::move(code), std::move(context)}))
    return error;
  return jit;
}
