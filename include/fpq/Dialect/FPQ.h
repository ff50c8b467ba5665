//===- FPQ.h - The fpq dialect, its types and its ops -----------*- C++ -*-===//

#ifndef FPQ_DIALECT_FPQ_H
#define FPQ_DIALECT_FPQ_H

#include "fpq/Format/Codec.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include <mutex>

#include "fpq/Dialect/FPQDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "fpq/Dialect/FPQAttrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "fpq/Dialect/FPQTypes.h.inc"

namespace mlir::fpq {
/// Holds the enum attribute `AttrT` of an op. Text and bytecode may have the
/// name of a case in its place, as a string. Each way into an op's properties
/// casts to this class, which turns that string into the enum.
template <typename AttrT>
class EnumOrNameAttr : public AttrT {
public:
  EnumOrNameAttr(AttrT attr = {}) : AttrT(attr) {}
  EnumOrNameAttr(const AttributeStorage *storage) : AttrT(resolve(storage)) {}
  static bool classof(Attribute attr) { return resolve(attr) != nullptr; }

private:
  static AttrT resolve(Attribute attr) {
    using Enum = decltype(AttrT().getValue());
    if (auto name = dyn_cast_if_present<StringAttr>(attr))
      if (std::optional<Enum> value = symbolizeEnum<Enum>(name.getValue()))
        return AttrT::get(attr.getContext(), *value);
    return dyn_cast_if_present<AttrT>(attr);
  }
};

/// Two dimensions of an op's operands that must have the same size.
struct SharedSize {
  StringRef name;
  Value first;
  int64_t firstDim;
  Value second;
  int64_t secondDim;
};
} // namespace mlir::fpq

#include "fpq/Dialect/FPQInterfaces.h.inc"

#define GET_OP_CLASSES
#include "fpq/Dialect/FPQOps.h.inc"

namespace mlir::fpq {

/// On a function's result, the argument that it replaces in place.
constexpr StringLiteral kUpdatesAttr = "fpq.updates";

/// On the result that `--fpq-instrument` adds, the layer that each row
/// measures.
constexpr StringLiteral kLayersAttr = "fpq.layers";

/// On an op, its `#fpq.plan`. Its launch keeps it, for a profile to show.
constexpr StringLiteral kPlanAttr = "fpq.plan";

/// On a module, what `--fpq-profile-launches` knows of each launch.
constexpr StringLiteral kLaunchesAttr = "fpq.launches";

/// Marks a generated kernel, which allocates nothing.
constexpr StringLiteral kKernelAttr = "fpq.kernel";

/// Returns whether a quantized tensor can stand for `type`.
inline bool isExpressedType(Type type) {
  return type.isF32() || type.isBF16() || type.isF16();
}

/// Returns the element that `type` is, if it is one.
std::optional<Element> getElementOf(Type type);
/// Returns the builtin type or the codebook that `element` is.
Type getTypeOf(const Element &element, MLIRContext *context);

/// Parses a scheme that a user wrote as in a type.
FailureOr<Scheme> parseScheme(StringRef text, Location loc);
/// Returns a scheme's name, or else its spelling.
std::string stringifyScheme(const Scheme &scheme);
std::string spellOutScheme(const Scheme &scheme);

/// Returns the float tensor type that a float or quantized `value` stands for.
RankedTensorType getLogicalType(Value value);
/// Returns the scheme of a quantized `value`, or the bare one of a float
/// tensor.
Scheme getSchemeOf(Value value);

/// Returns one size, or all sizes, of a float or quantized `value`.
OpFoldResult getLogicalSize(OpBuilder &builder, Location loc, Value value,
                            int64_t dim);
SmallVector<OpFoldResult> getLogicalSizes(OpBuilder &builder, Location loc,
                                          Value value);

/// Checks the static ones among the `sizes` of `op`.
LogicalResult verifySharedSizes(Operation *op, ArrayRef<SharedSize> sizes);

/// Returns the op that decodes `value` to f32, or null. A narrower copy is
/// rounded, so its values differ from the quantized tensor's.
DequantizeOp getExactDequantize(Value value);

/// Has `op` read quantized keys and values in place of their f32 copies. Fails
/// if it reads no such copy.
LogicalResult readQuantizedOperands(AttentionOp op, RewriterBase &rewriter);

/// Returns where to report something about the whole of `root`: its file, with
/// no line to quote.
Location getFileLoc(Operation *root);

/// Reports `error`, if there is one, at that place.
LogicalResult report(Operation *root, llvm::Error error);

/// Names `op` and its dialect, for an error message.
std::string describeOp(Operation *op);

/// Reports the error in `expected`, if there is one, through `emitError`.
template <typename T>
FailureOr<T> diagnose(llvm::Expected<T> expected,
                      function_ref<InFlightDiagnostic()> emitError) {
  if (!expected)
    return emitError() << llvm::toString(expected.takeError());
  return std::move(*expected);
}

/// Promises that each context of `registry` holds one module, so that passes
/// may free the weights that they replace.
void registerSingleModuleExtension(DialectRegistry &registry);

/// Attaches the bufferization interface of `fpq.launch`.
void registerBufferizableOpInterfaceExternalModels(DialectRegistry &registry);

} // namespace mlir::fpq

#endif // FPQ_DIALECT_FPQ_H
