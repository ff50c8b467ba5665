//===- KernelFunction.h - The shape of a kernel -----------------*- C++ -*-===//

#ifndef FPQ_KERNEL_KERNELFUNCTION_H
#define FPQ_KERNEL_KERNELFUNCTION_H

#include "fpq/Builder/Memory.h"
#include "fpq/Builder/Tensors.h"

namespace mlir::fpq {

/// The kernels of a module. Adding one that is there already gives that one.
class KernelLibrary {
public:
  explicit KernelLibrary(ModuleOp module) : symbols(module) {}

  /// Takes `kernel`, and returns the name to launch.
  StringRef add(func::FuncOp kernel);
  /// Returns the function that `build` gave for `key`, which it does only once.
  func::FuncOp getOrAdd(StringRef key, function_ref<func::FuncOp()> build) {
    func::FuncOp &function = functions[key];
    if (!function)
      function = symbols.lookup<func::FuncOp>(add(build()));
    return function;
  }

private:
  SymbolTable symbols;
  llvm::StringMap<StringAttr> names;
  llvm::StringMap<func::FuncOp> functions;
};

/// The address spaces of a kernel's buffers and of its scratch memory.
struct AddressSpaces {
  unsigned buffers = 0, scratch = 0;
};

/// Builds a function that `fpq.launch` can call. Its parameters are declared in
/// order as the body asks for them, before the last two.
class KernelFunction {
public:
  KernelFunction(Location loc, StringRef name, AddressSpaces spaces = {});
  KernelFunction(const KernelFunction &) = delete;

  Expr addParameter(Type type) {
    return insertParameter(function.front().getNumArguments() - 2, type);
  }
  Expr addIndex() { return addParameter(builder.getIndexType()); }
  Pointer addBuffer() { return Pointer(addParameter(pointerType)); }

  /// Returns the function, which is in no module yet.
  func::FuncOp finish(ValueRange results = {});

  ImplicitLocOpBuilder builder;
  Expr tile;
  Pointer scratch;

protected:
  Expr insertParameter(unsigned position, Type type);

  func::FuncOp function;
  Type pointerType;
};

/// A kernel, together with the one launch that it is built for.
class LaunchedKernel : public KernelFunction {
public:
  LaunchedKernel(ImplicitLocOpBuilder &caller, StringRef name,
                 AddressSpaces spaces = {})
      : KernelFunction(caller.getLoc(), name, spaces), caller(caller) {}

  /// These declare parameters, in any order, and say what is passed for them.
  Expr addOperand(Value value, Type type = {});
  /// Passes an index, unless it is a constant, which the kernel then holds.
  Expr addSize(Expr size);
  Pointer addInput(Value tensor) { return Pointer(addOperand(tensor)); }
  Pointer addOutput(Value tensor);
  /// Passes a new tensor as an output.
  Pointer addResult(ArrayRef<OpFoldResult> sizes, Type elementType) {
    return addOutput(tensor::EmptyOp::create(caller, sizes, elementType));
  }

  /// Passes whatever `ops`, on buffers, use. Returns their copies in the
  /// kernel.
  SmallVector<linalg::LinalgOp> cloneInto(ArrayRef<linalg::LinalgOp> ops);
  linalg::LinalgOp cloneInto(linalg::LinalgOp op) {
    return cloneInto(ArrayRef(op)).front();
  }

  LaunchOp launch(KernelLibrary &library, Expr tiles, int64_t scratchBytes = 0);
  /// The same, for a kernel whose parameters are all declared, and whose `body`
  /// depends only on them and on `key`. It builds each such body once.
  LaunchOp launchOnce(KernelLibrary &library, Expr tiles, int64_t scratchBytes,
                      StringRef key, function_ref<void()> body);

  ImplicitLocOpBuilder &caller;

private:
  LaunchOp createLaunch(StringRef name, Expr tiles, int64_t scratchBytes);

  SmallVector<Value> inputs, outputs;
};

/// Keeps LLVM from unrolling or vectorizing the loops under `root`.
void keepLoopsAsWritten(Operation *root);

/// Moves the kernels into a new module, which is for the same target.
OwningOpRef<ModuleOp> takeKernels(ModuleOp module);

/// Returns whether threads can share `loop`: it is parallel, and indexes every
/// result.
bool isShareable(linalg::LinalgOp op, unsigned loop);

} // namespace mlir::fpq

#endif // FPQ_KERNEL_KERNELFUNCTION_H
