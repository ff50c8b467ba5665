//===- Executable.cpp - Compiling and calling -----------------------------===//

#include "Support.h"

#include "fpq/Execution/Executable.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::capi;

struct FpqOpaqueExecutable {
  std::unique_ptr<Executable> code;
  bool isOnDevice;
};

FpqError fpqExecutableCreate(MlirModule module, MlirStringRef targetName,
                             FpqExecutable *result) {
  if (mlirModuleIsNull(module))
    return toError("the module is null");
  Target target;
  if (llvm::Error error = target.select(unwrap(targetName)))
    return toError(std::move(error));
  return catchDiagnostics(unwrap(module).getContext(), [&] {
    std::unique_ptr<Executable> code =
        Executable::compile(unwrap(module), target);
    *result =
        code ? new FpqOpaqueExecutable{std::move(code), !target.chip.empty()}
             : nullptr;
    return success(*result != nullptr);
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
    inputs.back().isOnDevice = executable->isOnDevice && isa<TensorType>(type);
  }
  llvm::Expected<SmallVector<Array>> outputs =
      executable->code->invoke(unwrap(function), inputs);
  if (outputs)
    llvm::transform(*outputs, results, handOver);
  return toError(outputs.takeError());
}
