//===- KernelFunction.h - The shape of a kernel -----------------*- C++ -*-===//

#ifndef FPQ_LIB_CONVERSION_FPQTOCPU_KERNEL_KERNELFUNCTION_H
#define FPQ_LIB_CONVERSION_FPQTOCPU_KERNEL_KERNELFUNCTION_H

#include "fpq/Codegen/Memory.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMTypes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::fpq::cpu {

/// Marks the functions that this file builds. They allocate nothing.
constexpr StringLiteral kKernelAttr = "fpq.kernel";

/// Less work than this is not worth handing to another thread.
constexpr int64_t kElementsPerTile = 16384;

/// Builds a function that `fpq.launch` can call. Its parameters are declared in
/// order as the body asks for them, and `finish` adds the last two.
class KernelFunction {
public:
  KernelFunction(Location loc, StringRef name)
      : builder(loc, loc.getContext()),
        function(
            func::FuncOp::create(loc, name, builder.getFunctionType({}, {}))) {
    function.setPrivate();
    function->setAttr(kKernelAttr, builder.getUnitAttr());
    builder.setInsertionPointToEnd(function.addEntryBlock());
    tile = append(builder.getIndexType());
    scratch = Pointer(append(getPointerType()));
  }

  Type getPointerType() {
    return LLVM::LLVMPointerType::get(builder.getContext());
  }

  Expr insertParameter(unsigned position, Type type) {
    return {builder,
            function.front().insertArgument(position, type, builder.getLoc())};
  }
  Expr addParameter(Type type) {
    return insertParameter(function.front().getNumArguments() - 2, type);
  }
  Expr addIndex() { return addParameter(builder.getIndexType()); }
  Pointer addBuffer() { return Pointer(addParameter(getPointerType())); }

  /// Returns the function, which is in no module yet.
  func::FuncOp finish(ValueRange results = {}) {
    builder.setInsertionPointToEnd(&function.front());
    func::ReturnOp::create(builder, results);
    function.setType(builder.getFunctionType(
        function.front().getArgumentTypes(), results.getTypes()));
    // The emitter has unrolled what fits the registers; more would spill.
    auto asWritten = LLVM::LoopAnnotationAttr::get(
        builder.getContext(),
        /*disableNonforced=*/builder.getBoolAttr(true), {}, {}, {}, {}, {}, {},
        {}, {}, {}, {}, {}, {}, {}, {});
    function.walk(
        [&](scf::ForOp loop) { loop->setAttr("loop_annotation", asWritten); });
    return function;
  }

  ImplicitLocOpBuilder builder;
  Expr tile;
  Pointer scratch;

private:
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

  func::FuncOp lookup(StringRef name) const {
    return symbols.lookup<func::FuncOp>(name);
  }

private:
  SymbolTable symbols;
  llvm::StringMap<StringAttr> names;
};

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_CONVERSION_FPQTOCPU_KERNEL_KERNELFUNCTION_H
