//===- AheadOfTime.cpp - Compiles a module to a file ----------------------===//

#include "fpq/Execution/AheadOfTime.h"

#include "DeviceCode.h"
#include "Translation.h"
#include "fpq/Dialect/IR/FPQ.h"

#include "fpq/Conversion/FPQToNVVM/Chip.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

/// Code reaches its data by 32-bit offsets.
static constexpr size_t kMaxWeightBytes = size_t{2000} << 20;

/// Defines the weights as strings, which LLVM holds at their own size.
static llvm::Error includeWeights(Translation &translation) {
  size_t total = 0;
  for (const auto &weight : translation.weights)
    total += weight.second.size();
  if (total > kMaxWeightBytes)
    return createStringError("the weights have " + Twine(total) +
                             " bytes, but no more than " +
                             Twine(kMaxWeightBytes) + " can be linked");

  for (llvm::GlobalVariable &global : translation.code->globals()) {
    auto weight = translation.weights.find(global.getName());
    if (weight == translation.weights.end())
      continue;
    global.replaceInitializer(llvm::ConstantDataArray::getString(
        *translation.context, {weight->second.data(), weight->second.size()},
        /*AddNull=*/false));
    global.setLinkage(llvm::GlobalValue::InternalLinkage);
    global.setAlignment(llvm::Align(64));
  }
  return llvm::Error::success();
}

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

static llvm::Error emit(ModuleOp module, ArrayRef<std::string> entries,
                        CodeFormat format, raw_ostream &os) {
  llvm::Expected<Translation> translation = Translation::get(module);
  if (!translation)
    return translation.takeError();

  for (const std::string &entry : entries)
    hideEntry(*translation->code->getFunction(entry));
  if (!translation->ptx.empty())
    translation->code->getNamedGlobal(kDeviceImageSymbol)
        ->setLinkage(llvm::GlobalValue::InternalLinkage);
  if (llvm::Error error = translation->optimize())
    return error;
  if (llvm::Error error = includeWeights(*translation))
    return error;

  if (format == CodeFormat::LLVM) {
    translation->code->print(os, nullptr);
    return llvm::Error::success();
  }
  // The object writer seeks, which a pipe cannot.
  llvm::buffer_ostream buffer(os);
  llvm::legacy::PassManager passes;
  llvm::TargetMachine &machine = translation->processor.getTargetMachine();
  if (machine.addPassesToEmitFile(passes, buffer, nullptr,
                                  format == CodeFormat::Object
                                      ? llvm::CodeGenFileType::ObjectFile
                                      : llvm::CodeGenFileType::AssemblyFile))
    return createStringError("LLVM writes no such file for " +
                             machine.getTargetTriple().str());
  passes.run(*translation->code);
  return llvm::Error::success();
}

LogicalResult fpq::compileAheadOfTime(ModuleOp module, const Target &target,
                                      CodeFormat format, raw_ostream &os) {
  bool onlyKernels = format == CodeFormat::PTX || format == CodeFormat::Cubin;
  if (onlyKernels && target.chip.empty())
    return emitError(getFileLoc(module),
                     "PTX and cubins need a GPU as the target, such as sm_90a");
  SmallVector<std::string> entries;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.isPublic())
      continue;
    function->setAttr(LLVM::LLVMDialect::getEmitCWrapperAttrName(),
                      UnitAttr::get(module.getContext()));
    entries.emplace_back(function.getName());
  }
  if (entries.empty())
    return emitError(getFileLoc(module),
                     "the module has no public function to compile");

  PassManager pm(module.getContext());
  buildLowerToLLVMPipeline(pm, target);
  if (failed(pm.run(module)))
    return failure();
  if (llvm::Error error = onlyKernels
                              ? emitKernels(module, target.chip, format, os)
                              : emit(module, entries, format, os))
    return emitError(getFileLoc(module)) << toString(std::move(error));
  return success();
}
