//===- Executable.h - A module, compiled in this process --------*- C++ -*-===//

#ifndef FPQ_EXECUTION_EXECUTABLE_H
#define FPQ_EXECUTION_EXECUTABLE_H

#include "fpq/Pipelines/Pipelines.h"
#include "fpq/Support/Array.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace mlir::fpq {

/// The arrays that a function takes and gives. A quantized tensor counts as the
/// operands of its `fpq.assemble`, and a result that `fpq.updates` an argument
/// is left out.
struct Signature {
  /// Builtin tensors and scalars.
  SmallVector<Type> arguments;
  SmallVector<Type> results;
  /// The indices of the `arguments` that are updated in place, in order.
  SmallVector<size_t> updated;

  /// Fails with a diagnostic if `function` has a type that no array holds.
  static FailureOr<Signature> get(FunctionOpInterface function);
  /// Returns the type of the array that holds a value of `type`.
  static RankedTensorType getArrayType(Type type);
};

/// The public functions of a module, ready to call. Its weights stay in the
/// module's context, which must outlive it.
class Executable {
public:
  /// Lowers `module` in place and compiles it. Returns null after a diagnostic.
  static std::unique_ptr<Executable> compile(ModuleOp module,
                                             const TargetOptions &target);
  /// Splits `compile` in two, so that the object between can be kept. It holds
  /// the weights, and suits only this build of fpq on this kind of processor.
  /// `load` takes the module as it was, and reads only its signatures.
  static LogicalResult emitObject(ModuleOp module, const TargetOptions &target,
                                  raw_ostream &os);
  static std::unique_ptr<Executable>
  load(ModuleOp module, const TargetOptions &target, StringRef object,
       const llvm::StringMap<ArrayRef<char>> &weights = {});
  /// The same for weights of any size, which `open` maps from the file.
  static LogicalResult save(ModuleOp module, const TargetOptions &target,
                            raw_ostream &os);
  static std::unique_ptr<Executable>
  open(ModuleOp module, const TargetOptions &target, StringRef path);
  ~Executable();

  bool isOnDevice() const { return image != nullptr; }
  /// Returns null if there is no such public function.
  const Signature *getSignature(StringRef name) const;

  /// Calls a public function. The error is a wrong argument, or what the
  /// function failed with. On a GPU, tensors go in and come out in its memory,
  /// and the work is only queued.
  llvm::Expected<SmallVector<Array>> invoke(StringRef name,
                                            ArrayRef<Array> arguments) const;
  /// Moves a function's arguments to where `invoke` takes them.
  llvm::Error place(StringRef name, MutableArrayRef<Array> arguments) const;
  /// Waits for this thread's calls, and returns what their work failed with.
  llvm::Error synchronize() const;

private:
  struct Function {
    Signature signature;
    /// Takes the arguments, and then the results, in 64-bit slots.
    void (*call)(void *) = nullptr;
  };

  Executable();

  /// Returns null after a diagnostic. The functions have no code yet.
  static std::unique_ptr<Executable> declare(ModuleOp module);
  /// Finds their code in `code`.
  llvm::Error define(llvm::Expected<std::unique_ptr<llvm::orc::LLJIT>> code,
                     const TargetOptions &target);

  llvm::StringMap<Function> functions;
  /// What `open` mapped.
  std::unique_ptr<llvm::MemoryBuffer> file;
  std::unique_ptr<llvm::orc::LLJIT> jit;
  /// The PTX, which stands for the module in the runtime. Null on the CPU.
  const char *image = nullptr;
};

/// Registers the dialects that `Executable::compile` needs.
void registerExecutionDialects(DialectRegistry &registry);

} // namespace mlir::fpq

#endif // FPQ_EXECUTION_EXECUTABLE_H
