//===- KernelFunction.h - The shape of a kernel -----------------*- C++ -*-===//

#ifndef FPQ_LIB_CONVERSION_FPQTOCPU_KERNEL_KERNELFUNCTION_H
#define FPQ_LIB_CONVERSION_FPQTOCPU_KERNEL_KERNELFUNCTION_H

#include "fpq/Codegen/Memory.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMTypes.h"

namespace mlir::fpq::cpu {

/// Builds a function that `fpq.launch` can call. Its parameters are declared in
/// order as the body asks for them, and `finish` adds the last two.
class KernelFunction {
public:
  KernelFunction(Location loc, StringRef name)
      : builder(loc, loc.getContext()),
        function(
            func::FuncOp::create(loc, name, builder.getFunctionType({}, {}))) {
    function.setPrivate();
    builder.setInsertionPointToEnd(function.addEntryBlock());
    tile = append(builder.getIndexType());
    scratch = Pointer(append(getPointerType()));
  }

  Expr addParameter(Type type) {
    Block &entry = function.front();
    return {builder, entry.insertArgument(entry.getNumArguments() - 2, type,
                                          builder.getLoc())};
  }
  Expr addIndex() { return addParameter(builder.getIndexType()); }
  Pointer addBuffer() { return Pointer(addParameter(getPointerType())); }

  /// Returns the function, which is in no module yet.
  func::FuncOp finish() {
    builder.setInsertionPointToEnd(&function.front());
    func::ReturnOp::create(builder);
    function.setType(
        builder.getFunctionType(function.front().getArgumentTypes(), {}));
    return function;
  }

  ImplicitLocOpBuilder builder;
  Expr tile;
  Pointer scratch;

private:
  Type getPointerType() {
    return LLVM::LLVMPointerType::get(builder.getContext());
  }
  Expr append(Type type) {
    return {builder, function.front().addArgument(type, builder.getLoc())};
  }

  func::FuncOp function;
};

/// The kernels of a module. Adding one that is there already gives that one.
class KernelLibrary {
public:
  explicit KernelLibrary(ModuleOp module) : symbols(module) {}

  /// Takes `kernel`, and returns the name to launch.
  StringRef add(func::FuncOp kernel, bool keepLocationsApart = false) {
    std::string text;
    llvm::raw_string_ostream stream(text);
    kernel.print(stream, OpPrintingFlags().printGenericOpForm().enableDebugInfo(
                             keepLocationsApart));
    StringAttr &name = names[text];
    if (name)
      kernel.erase();
    else
      name = symbols.insert(kernel);
    return name;
  }

private:
  SymbolTable symbols;
  llvm::StringMap<StringAttr> names;
};

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_CONVERSION_FPQTOCPU_KERNEL_KERNELFUNCTION_H
