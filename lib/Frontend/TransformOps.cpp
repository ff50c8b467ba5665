//===- TransformOps.cpp - fpq in a script ---------------------------------===//

#include "Quantize.h"
#include "fpq/Frontend/Passes.h"

#include "mlir/Dialect/Transform/IR/TransformDialect.h"
#include "mlir/Dialect/Transform/Interfaces/TransformInterfaces.h"
#include "mlir/IR/OpImplementation.h"
#include "llvm/ADT/MapVector.h"

#define GET_OP_CLASSES
#include "fpq/Frontend/TransformOps.h.inc"
#define GET_OP_CLASSES
#include "fpq/Frontend/TransformOps.cpp.inc"

using namespace mlir;

/// Spells the attributes of `op` as a pass's options, which then have one
/// reader.
static std::string printAsOptions(Operation *op) {
  std::string options;
  llvm::raw_string_ostream stream(options);
  for (NamedAttribute attr : op->getDiscardableAttrs()) {
    std::string name = attr.getName().str();
    llvm::replace(name, '_', '-');
    stream << name << "={";
    if (auto text = dyn_cast<StringAttr>(attr.getValue()))
      stream << text.getValue();
    else if (isa<UnitAttr>(attr.getValue()))
      stream << "true";
    else
      attr.getValue().print(stream, /*elideType=*/true);
    stream << "} ";
  }
  return options;
}

DiagnosedSilenceableFailure
transform::FPQQuantizeOp::apply(TransformRewriter &rewriter,
                                TransformResults &results,
                                TransformState &state) {
  llvm::MapVector<ModuleOp, SetVector<Operation *>> byModule;
  for (Operation *op : state.getPayloadOps(getTarget())) {
    if (!isa<linalg::LinalgOp>(op) || !op->getParentOfType<ModuleOp>())
      return emitSilenceableError()
             << "expected linalg ops in a module, but got '" << op->getName()
             << "'";
    byModule[op->getParentOfType<ModuleOp>()].insert(op);
  }
  SmallVector<Operation *> products;
  for (auto &[module, ops] : byModule) {
    FailureOr<SmallVector<Operation *>> made = fpq::quantizeOps(
        rewriter, module, ops.getArrayRef(), printAsOptions(*this));
    if (failed(made))
      return DiagnosedSilenceableFailure::definiteFailure();
    products.append(*made);
  }
  if (getProducts())
    results.set(cast<OpResult>(getProducts()), products);
  return DiagnosedSilenceableFailure::success();
}

namespace {
struct FPQTransformExtension
    : transform::TransformDialectExtension<FPQTransformExtension> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FPQTransformExtension)

  void init() {
    declareGeneratedDialect<arith::ArithDialect>();
    declareGeneratedDialect<cf::ControlFlowDialect>();
    declareGeneratedDialect<fpq::FPQDialect>();
    declareGeneratedDialect<linalg::LinalgDialect>();
    declareGeneratedDialect<scf::SCFDialect>();
    registerTransformOps<transform::FPQQuantizeOp>();
  }
};
} // namespace

void fpq::registerTransformDialectExtension(DialectRegistry &registry) {
  registry.addExtensions<FPQTransformExtension>();
}
