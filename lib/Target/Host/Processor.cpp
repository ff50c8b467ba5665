//===- Processor.cpp - What code is compiled for --------------------------===//

#include "fpq/Target/Host/Processor.h"

#include "fpq/Compatibility.h"
#include "fpq/Dialect/FPQ.h"
#include "fpq/Runtime/Library.h"
#include "fpq/Target/Host/Passes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_SETPROCESSORPASS

#include "fpq/Target/Host/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

static constexpr StringLiteral kCpuAttr = "fpq.cpu";
static constexpr StringLiteral kFeaturesAttr = "fpq.features";

static std::string getHostFeatures() {
  SmallVector<std::string> features;
  for (const auto &[name, present] : llvm::sys::getHostCPUFeatures())
    features.push_back((present ? "+" : "-") + name.str());
  llvm::sort(features);
  return llvm::join(features, ",");
}

static bool isHostArchitecture(const llvm::Triple &triple) {
  llvm::Triple host(llvm::sys::getProcessTriple());
  return triple.getArch() == host.getArch() && triple.getOS() == host.getOS();
}

llvm::Expected<Processor> Processor::create(StringRef tripleName, StringRef cpu,
                                            StringRef features) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
  });

  llvm::Triple triple(llvm::Triple::normalize(tripleName));
  std::string ignored;
  const llvm::Target *target =
      llvm::TargetRegistry::lookupTarget(triple, ignored);
  if (!target || !triple.isArch64Bit() || !triple.isLittleEndian() ||
      triple.isGPU())
    return createStringError(
        "triple '" + tripleName +
        "' names no 64-bit little-endian CPU that LLVM "
        "knows; try aarch64-linux-gnu or x86_64-linux-gnu");

  std::unique_ptr<llvm::MCSubtargetInfo> info(
      target->createMCSubtargetInfo(triple, "", ""));
  if (!cpu.empty() && !info->isCPUStringValid(cpu))
    return createStringError(
        "unknown processor '" + cpu + "' for " + triple.getArchName() +
        "; 'llc -mtriple=" + triple.str() + " -mcpu=help' lists them");
  Processor processor(std::shared_ptr<llvm::TargetMachine>(
      target->createTargetMachine(triple, cpu, features, llvm::TargetOptions(),
                                  llvm::Reloc::PIC_, llvm::CodeModel::Small,
                                  llvm::CodeGenOptLevel::Default)));
  if (triple.isX86() && !cpu.empty() && !processor.hasFeatures("+64bit"))
    return createStringError("processor '" + cpu + "' has no 64-bit mode");
  return processor;
}

llvm::Expected<Processor> Processor::get(StringRef cpu, StringRef triple) {
  std::string name =
      triple.empty() ? llvm::sys::getProcessTriple() : triple.str();
  bool onHost = isHostArchitecture(llvm::Triple(llvm::Triple::normalize(name)));
  if (!cpu.empty() && cpu != "host")
    return create(name, cpu, "");
  if (onHost)
    return create(name, llvm::sys::getHostCPUName(), getHostFeatures());
  if (cpu.empty())
    return create(name, "", "");
  return createStringError("cpu=host does not go with triple '" + name + "'");
}

FailureOr<Processor> Processor::get(ModuleOp module) {
  auto read = [&](StringRef name) {
    auto attr = module->getAttrOfType<StringAttr>(name);
    return attr ? attr.getValue() : "";
  };
  StringRef triple = read(LLVM::LLVMDialect::getTargetTripleAttrName());
  return diagnose(module->hasAttr(kCpuAttr)
                      ? create(triple, read(kCpuAttr), read(kFeaturesAttr))
                      : get("host", ""),
                  [&] { return emitError(module.getLoc()); });
}

void Processor::recordIn(ModuleOp module) const {
  auto write = [&](StringRef name, StringRef value) {
    module->setAttr(name, StringAttr::get(module.getContext(), value));
  };
  write(LLVM::LLVMDialect::getTargetTripleAttrName(),
        machine->getTargetTriple().str());
  write(kCpuAttr, machine->getTargetCPU());
  write(kFeaturesAttr, machine->getTargetFeatureString());
}

bool Processor::hasFeatures(StringRef features) const {
  return compat::getSubtargetInfo(*machine).checkFeatures(features);
}

bool Processor::hasHostArchitecture() const {
  return isHostArchitecture(machine->getTargetTriple());
}

std::string Processor::listFeatures() const {
  std::string list = ",";
  const llvm::MCSubtargetInfo &info = compat::getSubtargetInfo(*machine);
  for (const llvm::SubtargetFeatureKV &feature : info.getAllProcessorFeatures())
    if (info.hasFeature(feature.Value))
      list += compat::getName(feature).str() + ",";
  return list;
}

llvm::Error Processor::verifyRunsOnHost() const {
  if (!hasHostArchitecture())
    return createStringError("this machine cannot run code for " +
                             machine->getTargetTriple().str());
  if (const char *feature = findMissingFeature(listFeatures().c_str()))
    return createStringError("this machine cannot run code for '" +
                             machine->getTargetCPU() + "': it lacks " +
                             feature);
  return llvm::Error::success();
}

namespace {
struct SetProcessorPass : fpq::impl::SetProcessorPassBase<SetProcessorPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Processor> processor = diagnose(Processor::get(cpu, triple), [&] {
      return emitError(getFileLoc(getOperation()));
    });
    if (failed(processor))
      return signalPassFailure();
    processor->recordIn(getOperation());
  }
};
} // namespace
