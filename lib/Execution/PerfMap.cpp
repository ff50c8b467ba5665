//===- PerfMap.cpp - Names the JIT's code for perf ------------------------===//

#include "PerfMap.h"

#include "fpq/Support/Text.h"

#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Process.h"

#include <fcntl.h>

namespace orc = llvm::orc;
namespace jitlink = llvm::jitlink;

static llvm::Error appendFunctions(jitlink::LinkGraph &graph) {
  std::string path =
      llvm::formatv("/tmp/perf-{0}.map", llvm::sys::Process::getProcessId());
  // Anyone may have put a link there. The names are not worth failing for.
  int file = open(path.c_str(),
                  O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
  if (file < 0)
    return llvm::Error::success();
  llvm::raw_fd_ostream os(file, /*shouldClose=*/true);
  for (jitlink::Symbol *symbol : graph.defined_symbols())
    if (symbol->isCallable() && symbol->hasName())
      os << llvm::formatv("{0:x-} {1:x-} {2}\n",
                          symbol->getAddress().getValue(), symbol->getSize(),
                          mlir::fpq::escapeText(*symbol->getName()));
  os.close();
  os.clear_error();
  return llvm::Error::success();
}

namespace {
struct PerfMapPlugin : orc::ObjectLinkingLayer::Plugin {
  void modifyPassConfig(orc::MaterializationResponsibility &,
                        jitlink::LinkGraph &,
                        jitlink::PassConfiguration &config) override {
    config.PostAllocationPasses.emplace_back(appendFunctions);
  }
  llvm::Error notifyFailed(orc::MaterializationResponsibility &) override {
    return llvm::Error::success();
  }
  llvm::Error notifyRemovingResources(orc::JITDylib &,
                                      orc::ResourceKey) override {
    return llvm::Error::success();
  }
  void notifyTransferringResources(orc::JITDylib &, orc::ResourceKey,
                                   orc::ResourceKey) override {}
};
} // namespace

void mlir::fpq::listFunctionsForPerf(orc::LLJIT &jit) {
  // perf sets this for the commands that it starts.
  if (!llvm::sys::Process::GetEnv("PERF_BUILDID_DIR"))
    return;
  if (auto *linker =
          llvm::dyn_cast<orc::ObjectLinkingLayer>(&jit.getObjLinkingLayer()))
    linker->addPlugin(std::make_shared<PerfMapPlugin>());
}

void mlir::fpq::exposeFunctionsToPerf(llvm::Module &code) {
  for (llvm::Function &function : code) {
    llvm::StringRef name = function.getName();
    if (function.hasLocalLinkage() &&
        (name.starts_with("fpq_") || name.starts_with("fpq."))) {
      function.setLinkage(llvm::Function::ExternalLinkage);
      function.setVisibility(llvm::Function::HiddenVisibility);
    }
  }
}
