//===- Executable.cpp - A module, compiled in this process ----------------===//

#include "fpq/Execution/Executable.h"

#include "Image.h"
#include "Jit.h"
#include "PerfMap.h"
#include "fpq/Frontend/Passes.h"
#include "fpq/Runtime/Descriptor.h"
#include "fpq/Runtime/Gpu.h"
#include "fpq/Runtime/Runtime.h"
#include "fpq/Target/NVVM/Chip.h"
#include "fpq/Target/NVVM/DeviceCode.h"

#include "mlir/Support/DebugStringHelper.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

void fpq::registerExecutionDialects(DialectRegistry &registry) {
  registerDialects(registry);
  registerForeignDialects(registry);
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerGPUDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

//===----------------------------------------------------------------------===//
// Signature
//===----------------------------------------------------------------------===//

static LogicalResult appendArrays(FunctionOpInterface function, TypeRange types,
                                  SmallVectorImpl<Type> &arrays) {
  for (Type type : types) {
    if (auto quantized = dyn_cast<QuantizedTensorType>(type))
      llvm::append_range(arrays, quantized.getStorageTypes());
    else if (Array::getElementBytes(
                 Signature::getArrayType(type).getElementType()) > 0)
      arrays.push_back(type);
    else
      return emitError(function.getLoc())
             << "function '" << function.getName() << "' has a " << type
             << " in its signature, but only ranked tensors and scalars of "
                "NumPy's types and bf16 can be passed";
  }
  return success();
}

FailureOr<Signature> Signature::get(FunctionOpInterface function) {
  Signature signature;
  SmallVector<Type> results;
  DenseSet<uint64_t> updated;
  for (auto [index, type] : llvm::enumerate(function.getResultTypes())) {
    Attribute argument = function.getResultAttr(index, kUpdatesAttr);
    if (!argument)
      results.push_back(type);
    else if (auto number = dyn_cast<IntegerAttr>(argument))
      updated.insert(number.getValue().getLimitedValue(UINT32_MAX));
  }
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes())) {
    size_t first = signature.arguments.size();
    if (failed(appendArrays(function, type, signature.arguments)))
      return failure();
    for (size_t array : llvm::seq(first, signature.arguments.size()))
      if (updated.contains(index) &&
          isa<TensorType>(signature.arguments[array]))
        signature.updated.push_back(array);
  }
  if (failed(appendArrays(function, results, signature.results)))
    return failure();
  return signature;
}

RankedTensorType Signature::getArrayType(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return tensor;
  return RankedTensorType::get(
      {}, type.isIntOrIndexOrFloat() ? type
                                     : IntegerType::get(type.getContext(), 0));
}

//===----------------------------------------------------------------------===//
// Compiling
//===----------------------------------------------------------------------===//

Executable::Executable() = default;
Executable::~Executable() {
  if (image)
    fpqGpuUnload(image);
}

static auto getPublicFunctions(ModuleOp module) {
  return llvm::make_filter_range(module.getOps<func::FuncOp>(),
                                 [](func::FuncOp op) { return op.isPublic(); });
}

std::unique_ptr<Executable> Executable::declare(ModuleOp module) {
  std::unique_ptr<Executable> executable(new Executable());
  for (func::FuncOp function : getPublicFunctions(module)) {
    FailureOr<Signature> signature = Signature::get(function);
    if (failed(signature))
      return nullptr;
    executable->functions[function.getName()].signature = *signature;
  }
  return executable;
}

llvm::Error
Executable::define(llvm::Expected<std::unique_ptr<llvm::orc::LLJIT>> code,
                   const TargetOptions &target) {
  if (llvm::Error error = std::move(code).moveInto(jit))
    return error;
  // The linker tells only the session which function it could not find.
  auto causes = std::make_shared<std::string>();
  jit->getExecutionSession().setErrorReporter(
      [causes](llvm::Error error) { *causes += toString(std::move(error)); });
  for (auto &[name, function] : functions) {
    auto address = jit->lookup(getWrapperName(name));
    if (!address) {
      std::string outcome = toString(address.takeError());
      return createStringError("the module does not link: " +
                               (causes->empty() ? outcome : *causes));
    }
    function.call = address->toPtr<void (*)(void *)>();
  }
  if (!target.backend->isOnDevice)
    return llvm::Error::success();
  auto address = jit->lookup(kDeviceImageSymbol);
  if (address)
    image = address->toPtr<const char *>();
  return address.takeError();
}

/// Lowers `module` in place, to optimized LLVM IR with a wrapper for each
/// public function.
static FailureOr<Translation> translateForHost(ModuleOp module,
                                               const TargetOptions &target) {
  llvm::Expected<Processor> processor =
      Processor::get(target.cpu, target.triple);
  if (failed(report(module, processor ? processor->verifyRunsOnHost()
                                      : processor.takeError())))
    return failure();
  SmallVector<std::string> entries;
  for (func::FuncOp function : getPublicFunctions(module))
    entries.emplace_back(function.getName());

  if (failed(target.run(module, buildLowerToLLVMPipeline)))
    return failure();
  llvm::Expected<Translation> translation = translateWithDeviceCode(module);
  if (!translation)
    return report(module, translation.takeError());
  for (const std::string &entry : entries)
    addSlotWrapper(*translation->code->getFunction(entry));
  if (failed(report(module, translation->optimize())))
    return failure();
  exposeFunctionsToPerf(*translation->code);
  return std::move(*translation);
}

std::unique_ptr<Executable> Executable::compile(ModuleOp module,
                                                const TargetOptions &target) {
  std::unique_ptr<Executable> executable = declare(module);
  if (!executable)
    return nullptr;
  FailureOr<Translation> translation = translateForHost(module, target);
  auto addCode = [&](llvm::orc::LLJIT &jit) {
    return jit.addIRModule(
        {std::move(translation->code), std::move(translation->context)});
  };
  if (failed(translation) ||
      failed(report(module,
                    executable->define(createJit(translation->processor,
                                                 translation->weights, addCode),
                                       target))))
    return nullptr;
  return executable;
}

LogicalResult Executable::emitObject(ModuleOp module,
                                     const TargetOptions &target,
                                     raw_ostream &os) {
  if (!declare(module))
    return failure();
  FailureOr<Translation> translation = translateForHost(module, target);
  if (failed(translation) ||
      failed(report(module, translation->includeWeights())))
    return failure();
  return report(module,
                translation->emit(llvm::CodeGenFileType::ObjectFile, os));
}

std::unique_ptr<Executable>
Executable::load(ModuleOp module, const TargetOptions &target, StringRef object,
                 const llvm::StringMap<ArrayRef<char>> &weights) {
  std::unique_ptr<Executable> executable = declare(module);
  auto addCode = [&](llvm::orc::LLJIT &jit) {
    return jit.addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(object));
  };
  Processor host = cantFail(Processor::get("", ""));
  if (!executable ||
      failed(report(module, executable->define(
                                createJit(host, weights, addCode), target))))
    return nullptr;
  return executable;
}

LogicalResult Executable::save(ModuleOp module, const TargetOptions &target,
                               raw_ostream &os) {
  if (!declare(module))
    return failure();
  FailureOr<Translation> translation = translateForHost(module, target);
  return failed(translation) ? failure()
                             : report(module, Image::write(*translation, os));
}

std::unique_ptr<Executable>
Executable::open(ModuleOp module, const TargetOptions &target, StringRef path) {
  llvm::Expected<Image> saved = Image::open(path);
  if (!saved) {
    (void)report(module, saved.takeError());
    return nullptr;
  }
  std::unique_ptr<Executable> executable =
      load(module, target, saved->object, saved->weights);
  if (executable)
    executable->file = std::move(saved->file);
  return executable;
}

//===----------------------------------------------------------------------===//
// Calling
//===----------------------------------------------------------------------===//

static size_t countSlots(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? Descriptor::countSlots(tensor.getRank()) : 1;
}

static void appendArgument(Type type, const Array &array,
                           SmallVectorImpl<int64_t> &slots) {
  if (isa<RankedTensorType>(type))
    Descriptor::append(slots, array.data.get(), array.type.getShape().data(),
                       array.type.getRank());
  else
    std::memcpy(&slots.emplace_back(0), array.data.get(),
                Array::getElementBytes(type));
}

/// `owners` has the allocations of the results so far, which may be shared.
static Array takeResult(Type type, ArrayRef<int64_t> slots,
                        DenseMap<char *, std::shared_ptr<char>> &owners,
                        bool isOnDevice) {
  RankedTensorType arrayType = Signature::getArrayType(type);
  if (!isa<RankedTensorType>(type)) {
    auto scalar = std::make_shared<int64_t>(slots[0]);
    return {arrayType, {scalar, reinterpret_cast<char *>(scalar.get())}};
  }
  Descriptor result(slots.data());
  char *allocation = result.getAllocation();
  std::shared_ptr<char> &owner = owners[allocation];
  if (!owner)
    owner = isOnDevice ? Array::ownOnDevice(allocation)
                       : std::shared_ptr<char>(allocation, fpqFree);
  return {arrayType.clone(ArrayRef(result.getSizes(), arrayType.getRank())),
          {owner, result.getData()},
          isOnDevice};
}

llvm::Expected<SmallVector<Array>>
Executable::invoke(StringRef name, ArrayRef<Array> arguments) const {
  auto found = functions.find(name);
  if (found == functions.end())
    return createStringError("no public function '" + name + "'");
  const auto &[signature, call] = found->second;
  if (arguments.size() != signature.arguments.size())
    return createStringError("expected " + Twine(signature.arguments.size()) +
                             " arguments, but got " + Twine(arguments.size()));

  SmallVector<int64_t, 64> slots;
  for (auto [type, array] : llvm::zip_equal(signature.arguments, arguments)) {
    RankedTensorType expected = Signature::getArrayType(type);
    if (expected.getElementType() != array.type.getElementType() ||
        failed(verifyCompatibleShape(expected, array.type)))
      return createStringError("expected " + debugString(type) + ", but got " +
                               debugString(array.type));
    if (array.isOnDevice != (image && isa<TensorType>(type)))
      return createStringError("an argument of " + debugString(type) +
                               " is in the wrong memory");
    if (int64_t alignment = array.isOnDevice ? kDeviceAlignment
                                             : Array::getElementBytes(
                                                   array.type.getElementType());
        reinterpret_cast<intptr_t>(array.data.get()) % alignment != 0)
      return createStringError("an argument of " + debugString(type) +
                               " is not aligned to " + Twine(alignment) +
                               " bytes");
    appendArgument(type, array, slots);
  }
  size_t next = slots.size();
  for (Type type : signature.results)
    slots.append(countSlots(type), 0);
  if (const char *message = callCompiled(call, slots.data()))
    return createStringError(Twine(message));

  SmallVector<Array> results;
  DenseMap<char *, std::shared_ptr<char>> owners;
  for (Type type : signature.results) {
    results.push_back(takeResult(type, ArrayRef(slots).drop_front(next), owners,
                                 isOnDevice()));
    next += countSlots(type);
  }
  return results;
}

const Signature *Executable::getSignature(StringRef name) const {
  auto found = functions.find(name);
  return found == functions.end() ? nullptr : &found->second.signature;
}

llvm::Error Executable::place(StringRef name,
                              MutableArrayRef<Array> arguments) const {
  for (auto [type, array] :
       llvm::zip(functions.lookup(name).signature.arguments, arguments))
    if (llvm::Error error =
            (image && isa<TensorType>(type) ? array.upload() : array.download())
                .moveInto(array))
      return error;
  return llvm::Error::success();
}

llvm::Error Executable::synchronize() const {
  return image ? callRuntime(fpqGpuSynchronize) : llvm::Error::success();
}
