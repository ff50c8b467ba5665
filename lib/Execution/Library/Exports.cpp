//===- Exports.cpp - A library's C functions, as LLVM IR ------------------===//

#include "Interface.h"
#include "fpq/Target/Host/Translation.h"

#include "llvm/IR/IRBuilder.h"

using namespace mlir;
using namespace mlir::fpq;

namespace {
/// Builds one export. It is for the baseline processor, so that it can refuse
/// to run the rest.
class Export : public llvm::IRBuilder<> {
public:
  Export(llvm::Module &code, const std::string &name, llvm::Type *result,
         ArrayRef<llvm::Type *> parameters)
      : IRBuilder(code.getContext()) {
    if (llvm::GlobalValue *other = code.getNamedValue(name))
      other->setName(name + ".local");
    function = llvm::Function::Create(
        llvm::FunctionType::get(result, parameters, /*isVarArg=*/false),
        llvm::Function::ExternalLinkage, name, code);
    function->addFnAttr("target-cpu",
                        code.getTargetTriple().isX86() ? "x86-64" : "generic");
    function->addFnAttr("target-features", "");
    SetInsertPoint(llvm::BasicBlock::Create(getContext(), "", function));
  }

  llvm::Constant *createGlobal(llvm::Constant *value) {
    return new llvm::GlobalVariable(*function->getParent(), value->getType(),
                                    /*isConstant=*/true,
                                    llvm::GlobalValue::PrivateLinkage, value);
  }

  /// Returns what the runtime's function `name` does.
  void forwardTo(StringRef name, ArrayRef<llvm::Value *> arguments) {
    auto types = llvm::map_to_vector(
        arguments, [](llvm::Value *value) { return value->getType(); });
    llvm::Value *result =
        CreateCall(function->getParent()->getOrInsertFunction(
                       name, llvm::FunctionType::get(function->getReturnType(),
                                                     types, false)),
                   arguments);
    CreateRet(result->getType()->isVoidTy() ? nullptr : result);
  }

  llvm::Function *function;
};
} // namespace

/// Returns the `types` of an `FpqFunction`.
static SmallVector<int64_t> encodeTypes(const Signature &signature) {
  SmallVector<int64_t> numbers;
  for (Type type :
       llvm::concat<const Type>(signature.arguments, signature.results)) {
    RankedTensorType array = Signature::getArrayType(type);
    numbers.append({Array::getElement(array.getElementType()),
                    isa<TensorType>(type) ? array.getRank() : -1});
    llvm::append_range(numbers, array.getShape());
  }
  return numbers;
}

static llvm::Type *getParameterType(llvm::IRBuilder<> &builder, Type type) {
  if (isa<TensorType>(type))
    return builder.getPtrTy();
  if (type.isF32() || type.isF64())
    return type.isF32() ? builder.getFloatTy() : builder.getDoubleTy();
  return builder.getIntNTy(8 * Array::getElementBytes(type));
}

void Interface::define(Translation &translation,
                       const SideFile *weights) const {
  llvm::Module &code = *translation.code;
  llvm::IRBuilder<> types(code.getContext());
  llvm::PointerType *pointer = types.getPtrTy();
  auto wrappers = llvm::map_to_vector(functions, [&](const Function &function) {
    return addSlotWrapper(*code.getFunction(function.entry));
  });
  for (llvm::GlobalValue &value : code.global_values())
    if (!value.isDeclaration())
      value.setLinkage(llvm::GlobalValue::InternalLinkage);

  for (auto [function, wrapper] : llvm::zip_equal(functions, wrappers)) {
    const auto &[arguments, results, updated] = function.signature;
    auto parameters = llvm::map_to_vector(
        arguments, [&](Type type) { return getParameterType(types, type); });
    parameters.append(results.size(), pointer);
    Export body(code, function.symbol, pointer, parameters);

    llvm::Value *operands =
        body.CreateAlloca(pointer, body.getInt64(parameters.size()));
    for (llvm::Argument &parameter : body.function->args()) {
      llvm::Value *address = &parameter;
      if (parameter.getType() != pointer)
        body.CreateStore(&parameter,
                         address = body.CreateAlloca(parameter.getType()));
      body.CreateStore(address, body.CreateConstGEP1_64(pointer, operands,
                                                        parameter.getArgNo()));
    }
    SmallVector<int64_t> encoded = encodeTypes(function.signature);
    llvm::Constant *description = llvm::ConstantStruct::getAnon(
        {body.CreateGlobalString(function.symbol),
         body.CreateGlobalString(translation.processor.listFeatures()), wrapper,
         weights ? weights->address : llvm::Constant::getNullValue(pointer),
         body.createGlobal(
             llvm::ConstantDataArray::get(code.getContext(), encoded)),
         body.getInt64(arguments.size()), body.getInt64(results.size()),
         body.getInt64(isOnDevice)});
    body.forwardTo("fpqCall", {body.createGlobal(description), operands});
  }

  auto forward = [&](const char *name, StringRef callee,
                     ArrayRef<llvm::Type *> parameters) {
    Export body(code, prefix + name, types.getVoidTy(), parameters);
    body.forwardTo(callee,
                   llvm::to_vector_of<llvm::Value *>(
                       llvm::make_pointer_range(body.function->args())));
  };
  forward("free", "fpqRelease", pointer);
  if (isOnDevice) {
    forward("set_allocator", "fpqGpuSetAllocator", pointer);
    forward("set_stream", "fpqGpuSetStream", pointer);
  } else {
    forward("set_threads", "fpqSetThreads", types.getInt32Ty());
    forward("set_loop", "fpqSetLoop", {pointer, pointer});
  }
  if (weights) {
    Export body(code, prefix + "load_weights", pointer, pointer);
    body.forwardTo("fpqLoadWeights",
                   {body.function->getArg(0), body.getInt64(weights->stamp),
                    body.getInt64(weights->bytes), weights->address});
  }
}
