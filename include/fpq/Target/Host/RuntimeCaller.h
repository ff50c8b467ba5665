//===- RuntimeCaller.h - Calls into the runtime -----------------*- C++ -*-===//
//
// The caller stores a launch's operands in a struct on its stack, and a
// kernel's entry point loads them again. Both sides are built with casts
// between MLIR's and LLVM's types, which cancel once the rest is converted.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_TARGET_HOST_RUNTIMECALLER_H
#define FPQ_TARGET_HOST_RUNTIMECALLER_H

#include "fpq/Builder/Dialects.h"

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"

namespace mlir::fpq {

/// Marks a parameter that takes a tensor map of its operand's rows. It holds
/// the arguments of `fpqGpuMapRows` that the operand does not give.
constexpr StringLiteral kTensorMapAttr = "fpq.tensor_map";
constexpr int64_t kTensorMapBytes = 128;
/// Marks an output of i32 that a GPU's kernel finds zero and leaves zero. The
/// runtime keeps such memory, so the operand only gives its size.
constexpr StringLiteral kCountersAttr = "fpq.counters";

/// What lowering ops to calls of the runtime takes.
class RuntimeCaller {
public:
  explicit RuntimeCaller(ModuleOp module)
      : module(module), symbols(module), converter(module.getContext()),
        pointer(LLVM::LLVMPointerType::get(module.getContext())) {}

protected:
  /// Declares `name` if need be, and calls it. Indices are passed as i64.
  /// Returns its result if `resultType` is given. An error sets `hasFailed`.
  Value call(ImplicitLocOpBuilder &builder, StringRef name,
             ValueRange arguments, Type resultType = {});
  /// Returns the address of a copy of `text` that ends in a zero byte.
  Value getString(ImplicitLocOpBuilder &builder, StringRef text);
  /// Returns stack memory that the calls of the enclosing function share.
  Value getStackSlot(Operation *op, Type type);

  Value castTo(ImplicitLocOpBuilder &builder, Type type, Value value);
  /// Returns the address of a buffer's first element.
  Value getAddress(ImplicitLocOpBuilder &builder, Value buffer);

  /// Returns the field that holds a parameter, or null if LLVM has no such
  /// type.
  Type getFieldType(Type parameter);
  /// Returns the struct of a kernel's arguments, or null if a field is.
  Type getLayout(func::FuncOp kernel);
  /// In a kernel's entry point, loads its arguments from that struct.
  SmallVector<Value> loadArguments(ImplicitLocOpBuilder &builder,
                                   func::FuncOp kernel, Value fields);
  Value getField(ImplicitLocOpBuilder &builder, Type layout, Value fields,
                 size_t index);
  void storeArgument(ImplicitLocOpBuilder &builder, Value operand,
                     Type parameter, Value field);
  Value loadArgument(ImplicitLocOpBuilder &builder, Type parameter,
                     Value field);

  ModuleOp module;
  SymbolTable symbols;
  LLVMTypeConverter converter;
  Type pointer;

public:
  bool hasFailed = false;

private:
  llvm::StringMap<LLVM::GlobalOp> strings;
  DenseMap<std::pair<Region *, Type>, Value> stackSlots;
};

} // namespace mlir::fpq

#endif // FPQ_TARGET_HOST_RUNTIMECALLER_H
