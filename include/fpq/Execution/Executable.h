//===- Executable.h - A module, compiled in this process --------*- C++ -*-===//

#ifndef FPQ_EXECUTION_EXECUTABLE_H
#define FPQ_EXECUTION_EXECUTABLE_H

#include "fpq/Execution/Array.h"
#include "fpq/Pipelines/Pipelines.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace mlir::fpq {

/// The arrays that a function takes and gives. A quantized tensor counts as the
/// operands of its `fpq.assemble`.
struct Signature {
  /// Builtin tensors and scalars.
  SmallVector<Type> arguments;
  SmallVector<Type> results;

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
                                             const LowerToCPUOptions &options);
  ~Executable();

  /// Calls a public function. The error is a wrong argument, or what the
  /// function failed with.
  llvm::Expected<SmallVector<Array>> invoke(StringRef name,
                                            ArrayRef<Array> arguments) const;

private:
  struct Function {
    Signature signature;
    /// Takes the arguments, and then the results, in 64-bit slots.
    void (*call)(void *) = nullptr;
  };

  Executable();

  llvm::StringMap<Function> functions;
  std::unique_ptr<llvm::orc::LLJIT> jit;
};

/// Registers the dialects that `Executable::compile` needs.
void registerExecutionDialects(DialectRegistry &registry);

} // namespace mlir::fpq

#endif // FPQ_EXECUTION_EXECUTABLE_H
