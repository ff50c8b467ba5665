//===- Translation.cpp - From the LLVM dialect to LLVM IR -----------------===//

#include "fpq/Target/Host/Translation.h"

#include "fpq/Dialect/Constants.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/ExecutionEngine/OptUtils.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

static llvm::Error takeWeights(ModuleOp module,
                               llvm::StringMap<ArrayRef<char>> &weights) {
  for (auto global : module.getOps<LLVM::GlobalOp>()) {
    auto value = dyn_cast_if_present<ElementsAttr>(global.getValueOrNull());
    if (!value || !global.getConstant() || value.isSplat() ||
        !isa<DenseResourceElementsAttr, DenseElementsAttr>(value) ||
        !value.getElementType().isIntOrFloat() ||
        // LLVM pads an element such as an i24, and an attribute does not.
        !llvm::isPowerOf2_64(llvm::divideCeil(
            value.getElementType().getIntOrFloatBitWidth(), 8)) ||
        (isa<DenseElementsAttr>(value) && value.getElementType().isInteger(1)))
      continue;
    std::vector<char> unused;
    FailureOr<ArrayRef<char>> bytes = readBytes(value, unused);
    if (failed(bytes))
      return createStringError("the blob of constant '" + getBlobName(value) +
                               "' is missing, or is not its size");
    weights[global.getSymName()] = *bytes;
    global.removeValueAttr();
    global.setLinkage(LLVM::Linkage::External);
    global.setAlignment(
        llvm::MinAlign(reinterpret_cast<uintptr_t>(bytes->data()), 64));
  }
  return llvm::Error::success();
}

llvm::Expected<Translation> Translation::get(ModuleOp module) {
  llvm::StringMap<ArrayRef<char>> weights;
  if (llvm::Error error = takeWeights(module, weights))
    return error;
  FailureOr<Processor> processor = Processor::get(module);
  auto context = std::make_unique<llvm::LLVMContext>();
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(module, *context);
  if (failed(processor) || !code)
    return createStringError("the module does not translate to LLVM IR");
  code->setDataLayout(processor->getTargetMachine().createDataLayout());
  return Translation{*processor, std::move(weights), std::move(context),
                     std::move(code)};
}

llvm::Error Translation::optimize() {
  // Otherwise wide vectors are spilled to slots that straddle cache lines, and
  // for some addresses of the stack, pages.
  if (processor.getTargetMachine().getTargetTriple().isX86())
    for (llvm::Function &function : *code)
      if (!function.isDeclaration())
        function.addFnAttr("stackrealign");
  return makeOptimizingTransformer(2, 0,
                                   &processor.getTargetMachine())(code.get());
}

/// Code reaches its data by 32-bit offsets.
static constexpr size_t kMaxWeightBytes = size_t{2000} << 20;

llvm::Error Translation::includeWeights() {
  size_t total = 0;
  for (const auto &weight : weights)
    total += weight.second.size();
  if (total > kMaxWeightBytes)
    return createStringError(
        "the weights have " + Twine(total) + " bytes, but no more than " +
        Twine(kMaxWeightBytes) + " can be linked; use --side-file");

  for (llvm::GlobalVariable &global : code->globals()) {
    auto weight = weights.find(global.getName());
    if (weight == weights.end())
      continue;
    global.replaceInitializer(llvm::ConstantDataArray::getString(
        *context, {weight->second.data(), weight->second.size()},
        /*AddNull=*/false));
    global.setLinkage(llvm::GlobalValue::InternalLinkage);
    global.setAlignment(llvm::Align(64));
  }
  return llvm::Error::success();
}

llvm::Error Translation::emit(llvm::CodeGenFileType type, raw_ostream &os) {
  // The object writer seeks, which a pipe cannot.
  llvm::buffer_ostream buffer(os);
  llvm::legacy::PassManager passes;
  llvm::TargetMachine &machine = processor.getTargetMachine();
  if (machine.addPassesToEmitFile(passes, buffer, nullptr, type))
    return createStringError("LLVM writes no such file for " +
                             machine.getTargetTriple().str());
  passes.run(*code);
  return llvm::Error::success();
}

std::string fpq::getWrapperName(StringRef entry) {
  return ("fpq.call." + entry).str();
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

llvm::Function *fpq::addSlotWrapper(llvm::Function &entry) {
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

  entry.setLinkage(llvm::Function::InternalLinkage);
  entry.setName("fpq.entry." + entry.getName());
  entry.addFnAttr(llvm::Attribute::NoInline);
  return wrapper;
}
