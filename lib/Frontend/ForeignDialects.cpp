//===- ForeignDialects.cpp - Dialects that are only parsed ----------------===//

#include "fpq/Frontend/Passes.h"

#include "mlir/IR/DialectImplementation.h"

using namespace mlir;

namespace {
struct ForeignDialect {
  StringRef name, advice;
};

constexpr ForeignDialect kForeignDialects[] = {
    {"tm_tensor", "export with fpq.torch.export, or pass the file through "
                  "torch-mlir-opt --tm-tensor-bufferize --tm-tensor-to-loops"},
    {"torch", "export with fpq.torch.export, or have torch-mlir lower it to "
              "linalg-on-tensors"},
    {"stablehlo", "lower it with --stablehlo-legalize-to-linalg"},
    {"iree_linalg_ext", "print it with --mlir-print-op-generic"},
};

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

  std::optional<ParseOpHook> getParseOperationHook(StringRef) const override {
    return ParseOpHook(refuse);
  }

  static ParseResult refuse(OpAsmParser &parser, OperationState &state) {
    StringRef dialect = state.name.getDialectNamespace();
    return parser.emitError(parser.getNameLoc())
           << "is of the " << dialect
           << " dialect, whose syntax fpq does not know; "
           << llvm::find_if(kForeignDialects, [&](const ForeignDialect &each) {
                return each.name == dialect;
              })->advice;
  }
};

template <size_t Row>
struct OpaqueDialectOf : OpaqueDialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(OpaqueDialectOf)
  static StringRef getDialectNamespace() { return kForeignDialects[Row].name; }
  explicit OpaqueDialectOf(MLIRContext *context)
      : OpaqueDialect(getDialectNamespace(), context, resolveTypeID()) {}
};
} // namespace

template <size_t... Rows>
static void registerRows(DialectRegistry &registry,
                         std::index_sequence<Rows...>) {
  ((registry.getDialectAllocator(kForeignDialects[Rows].name)
        ? void()
        : registry.insert<OpaqueDialectOf<Rows>>()),
   ...);
}

void fpq::registerForeignDialects(DialectRegistry &registry) {
  registerRows(registry,
               std::make_index_sequence<std::size(kForeignDialects)>());
}
