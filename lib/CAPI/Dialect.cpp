//===- Dialect.cpp - Registration and pipelines ---------------------------===//

#include "Support.h"
#include "fpq/Dialect/FPQ.h"
#include "fpq/Execution/Executable.h"

#include "mlir/CAPI/Registration.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Pass/PassRegistry.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/Threading.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::capi;

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(FPQ, fpq, FPQDialect)

void fpqRegisterDialects(MlirDialectRegistry registry) {
  // LLVM would abort the host. The entry points catch this instead.
  static llvm::once_flag installed;
  llvm::call_once(installed, [] {
    llvm::install_bad_alloc_error_handler(
        [](void *, const char *, bool) { throw std::bad_alloc(); });
  });
  registerExecutionDialects(*unwrap(registry));
}

void fpqRegisterSingleModuleExtension(MlirDialectRegistry registry) {
  registerSingleModuleExtension(*unwrap(registry));
}

void fpqRegisterPasses() {
  // The host may have registered upstream's, which must not be twice.
  if (!PassInfo::lookup("canonicalize"))
    registerAllPasses();
  registerPassesAndPipelines();
}

FpqError fpqRunPipeline(MlirModule module, MlirStringRef pipeline) {
  if (mlirModuleIsNull(module))
    return toError("the module is null");
  PassManager pm(unwrap(module).getContext());
  std::string complaint;
  llvm::raw_string_ostream stream(complaint);
  if (failed(parsePassPipeline(unwrap(pipeline), pm, stream)))
    return toError(complaint);
  return catchDiagnostics(pm.getContext(),
                          [&] { return pm.run(unwrap(module)); });
}
