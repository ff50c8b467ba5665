//===- Translation.cpp - From the LLVM dialect to LLVM IR -----------------===//

#include "Translation.h"

#include "DeviceCode.h"

#include "fpq/Dialect/IR/Constants.h"

#include "fpq/Conversion/FPQToNVVM/Chip.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/ExecutionEngine/OptUtils.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Constants.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

static llvm::Error takeWeights(ModuleOp module,
                               llvm::StringMap<ArrayRef<char>> &weights) {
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
  llvm::Expected<std::string> ptx = takeDeviceCode(module);
  if (!ptx)
    return ptx.takeError();
  auto context = std::make_unique<llvm::LLVMContext>();
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(module, *context);
  if (failed(processor) || !code)
    return createStringError("the module does not translate to LLVM IR");
  code->setDataLayout(processor->getTargetMachine().createDataLayout());
  if (!ptx->empty())
    code->getNamedGlobal(kDeviceImageSymbol)
        ->replaceInitializer(
            llvm::ConstantDataArray::getString(*context, *ptx));
  return Translation{*processor, std::move(weights), std::move(context),
                     std::move(code), std::move(*ptx)};
}

llvm::Error Translation::optimize() {
  return makeOptimizingTransformer(2, 0,
                                   &processor.getTargetMachine())(code.get());
}

void fpq::hideEntry(llvm::Function &entry) {
  entry.setLinkage(llvm::Function::InternalLinkage);
  entry.setName("fpq.entry." + entry.getName());
  entry.addFnAttr(llvm::Attribute::NoInline);
}
