//===- Executable.cpp - Compiling and calling -----------------------------===//

#include "fpq/Execution/Executable.h"

#include "Support.h"
#include "fpq/Execution/Checkpoint.h"
#include "fpq/Kernel/TunedPlans.h"

#include "mlir/CAPI/Utils.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::capi;

struct FpqOpaqueExecutable {
  std::unique_ptr<Executable> code;
};

static FpqError
withTarget(MlirModule module, MlirStringRef name,
           function_ref<LogicalResult(const TargetOptions &)> work) {
  if (mlirModuleIsNull(module))
    return toError("the module is null");
  TargetOptions target;
  if (llvm::Error error = selectTarget(target, unwrap(name)))
    return toError(std::move(error));
  return catchDiagnostics(unwrap(module).getContext(),
                          [&] { return work(target); });
}

static LogicalResult handOverCode(std::unique_ptr<Executable> code,
                                  FpqExecutable *result) {
  *result = code ? new FpqOpaqueExecutable{std::move(code)} : nullptr;
  return success(*result != nullptr);
}

FpqError fpqExecutableCreate(MlirModule module, MlirStringRef targetName,
                             FpqExecutable *result) {
  return withTarget(module, targetName, [&](const TargetOptions &target) {
    return handOverCode(Executable::compile(unwrap(module), target), result);
  });
}

FpqError fpqExecutableEmitObject(MlirModule module, MlirStringRef targetName,
                                 MlirStringCallback callback, void *userData) {
  return withTarget(module, targetName, [&](const TargetOptions &target) {
    mlir::detail::CallbackOstream stream(callback, userData);
    return Executable::emitObject(unwrap(module), target, stream);
  });
}

FpqError fpqExecutableLoad(MlirModule module, MlirStringRef targetName,
                           MlirStringRef object, FpqExecutable *result) {
  return withTarget(module, targetName, [&](const TargetOptions &target) {
    return handOverCode(
        Executable::load(unwrap(module), target, unwrap(object)), result);
  });
}

FpqError fpqExecutableSave(MlirModule module, MlirStringRef targetName,
                           MlirStringCallback callback, void *userData) {
  return withTarget(module, targetName, [&](const TargetOptions &target) {
    mlir::detail::CallbackOstream stream(callback, userData);
    return Executable::save(unwrap(module), target, stream);
  });
}

FpqError fpqExecutableOpen(MlirModule module, MlirStringRef targetName,
                           MlirStringRef path, FpqExecutable *result) {
  return withTarget(module, targetName, [&](const TargetOptions &target) {
    return handOverCode(Executable::open(unwrap(module), target, unwrap(path)),
                        result);
  });
}

FpqError fpqFindPackedType(MlirModule module, MlirStringRef targetName,
                           MlirType *result) {
  *result = {nullptr};
  return withTarget(module, targetName, [&](const TargetOptions &target) {
    PassManager pm(unwrap(module).getContext());
    buildPackWeightsPipeline(pm, target);
    if (failed(pm.run(unwrap(module))))
      return failure();
    unwrap(module).walk([&](PackOp op) {
      if (!result->ptr && isa<BlockArgument>(op.getInput()))
        *result = wrap(op.getType());
    });
    return success();
  });
}

FpqError fpqBindWeights(MlirModule module, MlirStringRef checkpoint) {
  if (mlirModuleIsNull(module))
    return toError("the module is null");
  return catchDiagnostics(unwrap(module).getContext(), [&] {
    return bindWeights(unwrap(module), unwrap(checkpoint));
  });
}

FpqError fpqAttachPlans(MlirModule module, MlirStringRef text,
                        MlirStringRef name) {
  if (mlirModuleIsNull(module))
    return toError("the module is null");
  return catchDiagnostics(unwrap(module).getContext(), [&] {
    return attachTunedPlans(unwrap(module), unwrap(text), unwrap(name));
  });
}

FpqError fpqListCandidates(MlirModule module, MlirStringRef targetName,
                           MlirStringCallback callback, void *userData) {
  return withTarget(module, targetName, [&](const TargetOptions &options) {
    if (failed(options.run(unwrap(module), buildFindProductsPipeline)))
      return failure();
    FailureOr<llvm::json::Value> list =
        listCandidates(unwrap(module), *Target::get(unwrap(module)));
    if (succeeded(list))
      mlir::detail::CallbackOstream(callback, userData) << *list;
    return success(succeeded(list));
  });
}

void fpqExecutableDestroy(FpqExecutable executable) { delete executable; }

FpqError fpqExecutableInvoke(FpqExecutable executable, MlirStringRef function,
                             intptr_t numArguments, const FpqArray *arguments,
                             intptr_t numResults, FpqArray *results) {
  const Signature *signature = executable->code->getSignature(unwrap(function));
  if (!signature)
    return toError("no public function '" + unwrap(function) + "'");
  if (size_t(numArguments) != signature->arguments.size() ||
      size_t(numResults) != signature->results.size())
    return toError("expected " + Twine(signature->arguments.size()) +
                   " arguments and " + Twine(signature->results.size()) +
                   " results, but got " + Twine(numArguments) + " and " +
                   Twine(numResults));
  for (Type type : signature->results)
    if (Signature::getArrayType(type).getRank() > FPQ_MAX_RANK)
      return toError("a result has a rank above " + Twine(FPQ_MAX_RANK));

  SmallVector<Array> inputs;
  for (auto [index, type] : llvm::enumerate(signature->arguments)) {
    if (llvm::Error error =
            borrow(arguments[index], Signature::getArrayType(type))
                .moveInto(inputs.emplace_back()))
      return toError("argument " + Twine(index) + ": " +
                     toString(std::move(error)));
    inputs.back().isOnDevice =
        executable->code->isOnDevice() && isa<TensorType>(type);
  }
  llvm::Expected<SmallVector<Array>> outputs =
      executable->code->invoke(unwrap(function), inputs);
  if (outputs)
    llvm::transform(*outputs, results, handOver);
  return toError(outputs.takeError());
}
