//===- RuntimeCaller.cpp - Calls into the runtime -------------------------===//

#include "fpq/Target/Host/RuntimeCaller.h"

#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Dialect/LLVMIR/FunctionCallUtils.h"

using namespace mlir;
using namespace mlir::fpq;

Value RuntimeCaller::call(ImplicitLocOpBuilder &builder, StringRef name,
                          ValueRange arguments, Type resultType) {
  auto converted = llvm::map_to_vector(arguments, [&](Value argument) {
    return castTo(builder, converter.convertType(argument.getType()), argument);
  });
  auto type = LLVM::LLVMFunctionType::get(
      resultType ? resultType : LLVM::LLVMVoidType::get(builder.getContext()),
      llvm::to_vector(ValueRange(converted).getTypes()));
  Operation *symbol = symbols.lookup(name);
  if (!symbol) {
    ImplicitLocOpBuilder detached(builder.getLoc(), builder.getContext());
    symbols.insert(symbol = LLVM::LLVMFuncOp::create(detached, name, type));
  } else if (!isa<LLVM::LLVMFuncOp>(symbol) &&
             !std::exchange(hasFailed, true)) {
    emitError(symbol->getLoc()) << "the name " << name << " is reserved";
  }
  auto op = LLVM::CallOp::create(builder, type, name, converted);
  return resultType ? op.getResult() : nullptr;
}

Value RuntimeCaller::getString(ImplicitLocOpBuilder &builder, StringRef text) {
  LLVM::GlobalOp &global = strings[text];
  if (!global) {
    ImplicitLocOpBuilder detached(builder.getLoc(), builder.getContext());
    global = LLVM::GlobalOp::create(
        detached,
        LLVM::LLVMArrayType::get(builder.getI8Type(), text.size() + 1),
        /*isConstant=*/true, LLVM::Linkage::Private,
        "fpq_text" + std::to_string(strings.size()),
        builder.getStringAttr(text.str() + '\0'));
    symbols.insert(global);
  }
  return LLVM::AddressOfOp::create(builder, global);
}

Value RuntimeCaller::getStackSlot(Operation *op, Type type) {
  Region &body = op->getParentOfType<FunctionOpInterface>().getFunctionBody();
  Value &slot = stackSlots[{&body, type}];
  if (!slot) {
    auto builder =
        ImplicitLocOpBuilder::atBlockBegin(op->getLoc(), &body.front());
    Value one = LLVM::ConstantOp::create(builder, builder.getI64Type(), 1);
    slot =
        LLVM::AllocaOp::create(builder, pointer, type, one, /*alignment=*/128);
  }
  return slot;
}

Value RuntimeCaller::castTo(ImplicitLocOpBuilder &builder, Type type,
                            Value value) {
  if (value.getType() == type)
    return value;
  return UnrealizedConversionCastOp::create(builder, type, value).getResult(0);
}

Value RuntimeCaller::getAddress(ImplicitLocOpBuilder &builder, Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  return MemRefDescriptor(castTo(builder, converter.convertType(type), buffer))
      .bufferPtr(builder, builder.getLoc(), converter, type);
}

/// Returns whether a buffer's type tells all but its address.
static bool isAddressEnough(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  if (!buffer || !buffer.hasStaticShape())
    return false;
  auto [strides, offset] = buffer.getStridesAndOffset();
  return ShapedType::isStatic(offset) && ShapedType::isStaticShape(strides);
}

Type RuntimeCaller::getFieldType(Type parameter) {
  Type type = converter.convertType(parameter);
  return type && isAddressEnough(parameter)
             ? cast<LLVM::LLVMStructType>(type).getBody()[0]
             : type;
}

Value RuntimeCaller::getField(ImplicitLocOpBuilder &builder, Type layout,
                              Value fields, size_t index) {
  return LLVM::GEPOp::create(
      builder, pointer, layout, fields,
      ArrayRef<LLVM::GEPArg>{0, static_cast<int32_t>(index)});
}

void RuntimeCaller::storeArgument(ImplicitLocOpBuilder &builder, Value operand,
                                  Type parameter, Value field) {
  Value value = parameter == operand.getType()
                    ? castTo(builder, converter.convertType(parameter), operand)
                    : getAddress(builder, operand);
  if (isAddressEnough(parameter))
    value = MemRefDescriptor(value).alignedPtr(builder, builder.getLoc());
  LLVM::StoreOp::create(builder, value, field);
}

Value RuntimeCaller::loadArgument(ImplicitLocOpBuilder &builder, Type parameter,
                                  Value field) {
  Value value = LLVM::LoadOp::create(builder, getFieldType(parameter), field);
  if (isAddressEnough(parameter))
    value =
        MemRefDescriptor::fromStaticShape(builder, builder.getLoc(), converter,
                                          cast<MemRefType>(parameter), value);
  return castTo(builder, parameter, value);
}

Type RuntimeCaller::getLayout(func::FuncOp kernel) {
  SmallVector<Type> fields;
  // As a vector, a tensor map is aligned to its size.
  for (auto [index, type] :
       llvm::enumerate(kernel.getArgumentTypes().drop_back(2)))
    fields.push_back(
        kernel.getArgAttr(index, kTensorMapAttr)
            ? VectorType::get(kTensorMapBytes / 8,
                              IntegerType::get(type.getContext(), 64))
            : getFieldType(type));
  if (llvm::is_contained(fields, nullptr))
    return nullptr;
  return LLVM::LLVMStructType::getLiteral(kernel.getContext(), fields);
}

SmallVector<Value> RuntimeCaller::loadArguments(ImplicitLocOpBuilder &builder,
                                                func::FuncOp kernel,
                                                Value fields) {
  Type layout = getLayout(kernel);
  SmallVector<Value> arguments;
  for (auto [index, type] :
       llvm::enumerate(kernel.getArgumentTypes().drop_back(2))) {
    Value field = getField(builder, layout, fields, index);
    arguments.push_back(kernel.getArgAttr(index, kTensorMapAttr)
                            ? field
                            : loadArgument(builder, type, field));
  }
  return arguments;
}
