//===- Globals.h - Weights that live in globals -----------------*- C++ -*-===//

#ifndef FPQ_LIB_FRONTEND_GLOBALS_H
#define FPQ_LIB_FRONTEND_GLOBALS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::fpq {

/// Returns an attribute of any op, or a property of an unregistered one.
Attribute getAttrOrProperty(Operation *op, StringRef name);

/// While this lives, each load of an immutable global carries that global's
/// value. It covers `ml_program`, and IREE's `util` in its generic form.
class ResolvedGlobals {
public:
  explicit ResolvedGlobals(Operation *root);
  ResolvedGlobals(const ResolvedGlobals &) = delete;
  ~ResolvedGlobals();

  /// Returns null unless `op` is such a load.
  static ElementsAttr getLoadedValue(Operation *op);

  /// Erases the private globals that a transformation has left unused.
  void eraseUnused();

private:
  Operation *root;
  SetVector<Operation *> loaded;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_FRONTEND_GLOBALS_H
