//===- Target.cpp - What a back end provides ------------------------------===//

#include "fpq/Kernel/Target.h"

using namespace mlir;
using namespace mlir::fpq;

LogicalResult TargetOptions::run(
    ModuleOp module,
    function_ref<void(OpPassManager &, const TargetOptions &)> build) const {
  PassManager pm(module.getContext());
  if (takesPassFlags) {
    if (failed(applyPassManagerCLOptions(pm)))
      return failure();
    applyDefaultTimingPassManagerCLOptions(pm);
  }
  build(pm, *this);
  return pm.run(module);
}

std::unique_ptr<Target> Target::get(ModuleOp module) {
  auto *dialect = module.getContext()->getLoadedDialect<FPQDialect>();
  if (auto *factory = dialect->getRegisteredInterface<TargetFactory>())
    return factory->create(module);
  emitError(getFileLoc(module), "no target is known; call registerDialects");
  return nullptr;
}
