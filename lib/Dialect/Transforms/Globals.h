//===- Globals.h - Weights that live in globals -----------------*- C++ -*-===//

#ifndef FPQ_LIB_DIALECT_TRANSFORMS_GLOBALS_H
#define FPQ_LIB_DIALECT_TRANSFORMS_GLOBALS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Operation.h"

namespace mlir::fpq {

/// Returns an attribute of any op, or a property of an unregistered one.
Attribute getAttrOrProperty(Operation *op, StringRef name);

/// Returns the global that `op` loads, if it is immutable and has a value. That
/// covers `ml_program`, and IREE's `util` in its generic form.
Operation *getLoadedGlobal(Operation *op);

/// Returns the value of such a global.
ElementsAttr getInitialValue(Operation *global);

/// Erases the private globals that a transformation leaves unused.
class GlobalEraser {
public:
  /// Notes the globals that `root` loads now.
  explicit GlobalEraser(Operation *root);
  void eraseUnused();

private:
  Operation *root;
  SetVector<Operation *> loaded;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_DIALECT_TRANSFORMS_GLOBALS_H
