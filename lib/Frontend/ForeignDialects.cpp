//===- ForeignDialects.cpp - Dialects that are only parsed ----------------===//

#include "fpq/Frontend/Passes.h"

#include "mlir/IR/DialectImplementation.h"

using namespace mlir;

namespace {
/// Treats all that it is given as an unregistered dialect would.
struct OpaqueDialect : Dialect {
  OpaqueDialect(StringRef name, MLIRContext *context, TypeID id)
      : Dialect(name, context, id) {
    allowUnknownOperations();
    allowUnknownTypes();
  }

  Attribute parseAttribute(DialectAsmParser &parser, Type type) const override {
    return OpaqueAttr::get(StringAttr::get(getContext(), getNamespace()),
                           parser.getFullSymbolSpec(),
                           type ? type : NoneType::get(getContext()));
  }
};

struct TorchTensorDialect : OpaqueDialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(TorchTensorDialect)
  static StringRef getDialectNamespace() { return "tm_tensor"; }
  explicit TorchTensorDialect(MLIRContext *context)
      : OpaqueDialect(getDialectNamespace(), context, resolveTypeID()) {}
};

struct LinalgExtDialect : OpaqueDialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LinalgExtDialect)
  static StringRef getDialectNamespace() { return "iree_linalg_ext"; }
  explicit LinalgExtDialect(MLIRContext *context)
      : OpaqueDialect(getDialectNamespace(), context, resolveTypeID()) {}
};
} // namespace

void fpq::registerForeignDialects(DialectRegistry &registry) {
  if (!registry.getDialectAllocator(TorchTensorDialect::getDialectNamespace()))
    registry.insert<TorchTensorDialect>();
  if (!registry.getDialectAllocator(LinalgExtDialect::getDialectNamespace()))
    registry.insert<LinalgExtDialect>();
}
