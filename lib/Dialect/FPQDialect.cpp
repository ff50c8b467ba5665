//===- FPQDialect.cpp - The fpq dialect -----------------------------------===//

#include "fpq/Dialect/Constants.h"
#include "fpq/Dialect/FPQ.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/InliningUtils.h"

using namespace mlir;
using namespace mlir::fpq;

#include "fpq/Dialect/FPQDialect.cpp.inc"

namespace {
struct FPQInlinerInterface : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};
} // namespace

void FPQDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "fpq/Dialect/FPQOps.cpp.inc"
      >();
  addInterfaces<FPQInlinerInterface>();
  registerTypes();
  registerBytecodeInterface();
}

Operation *FPQDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                           Type type, Location loc) {
  auto parts = dyn_cast<ArrayAttr>(value);
  if (parts && isa<QuantizedTensorType>(type))
    return ConstantOp::create(builder, loc, type, parts);
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

ArrayAttr FPQDialect::foldOnce(ArrayRef<Attribute> inputs,
                               function_ref<ArrayAttr()> fold) {
  // A fold uses every processor, so little is lost by taking turns.
  std::lock_guard lock(foldMutex);
  ArrayAttr &parts = foldResults[ArrayAttr::get(getContext(), inputs)];
  if (parts && areBlobsPresent(parts))
    return parts;
  try {
    parts = fold();
  } catch (const std::bad_alloc &) {
    emitWarning(UnknownLoc::get(getContext()),
                "out of memory for a constant, which is left to run time");
    parts = nullptr;
  }
  return parts;
}

void fpq::registerSingleModuleExtension(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *, FPQDialect *dialect) {
    dialect->releasesBlobs = true;
  });
}

Location fpq::getFileLoc(Operation *root) {
  auto loc = root->getLoc()->findInstanceOf<FileLineColLoc>();
  return loc ? FileLineColLoc::get(loc.getFilename(), 0, 0) : root->getLoc();
}

LogicalResult fpq::report(Operation *root, llvm::Error error) {
  if (error)
    return emitError(getFileLoc(root)) << toString(std::move(error));
  return success();
}

std::string fpq::describeOp(Operation *op) {
  OperationName name = op->getName();
  return ("'" + name.getStringRef() + "' of the " + name.getDialectNamespace() +
          " dialect")
      .str();
}
