//===- Globals.cpp - Weights that live in globals -------------------------===//

#include "Globals.h"

#include "mlir/IR/BuiltinOps.h"

using namespace mlir;
using namespace mlir::fpq;

namespace {
struct GlobalKind {
  StringRef load, global, value;
};
} // namespace

static constexpr GlobalKind kKinds[] = {
    {"ml_program.global_load", "ml_program.global", "value"},
    {"ml_program.global_load_const", "ml_program.global", "value"},
    {"util.global.load", "util.global", "initial_value"}};

Attribute fpq::getAttrOrProperty(Operation *op, StringRef name) {
  if (!op->isRegistered())
    if (auto properties =
            dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute()))
      if (Attribute property = properties.get(name))
        return property;
  return op->getAttr(name);
}

static Attribute getName(Operation *symbol) {
  return getAttrOrProperty(symbol, SymbolTable::getSymbolAttrName());
}

ElementsAttr fpq::getInitialValue(Operation *global) {
  for (const GlobalKind &kind : kKinds)
    if (global->getName().getStringRef() == kind.global &&
        !getAttrOrProperty(global, "is_mutable"))
      return dyn_cast_if_present<ElementsAttr>(
          getAttrOrProperty(global, kind.value));
  return {};
}

Operation *fpq::getLoadedGlobal(Operation *op) {
  if (llvm::none_of(kKinds, [&](const GlobalKind &kind) {
        return op->getName().getStringRef() == kind.load;
      }))
    return nullptr;
  auto name =
      dyn_cast_if_present<FlatSymbolRefAttr>(getAttrOrProperty(op, "global"));
  auto module = op->getParentOfType<ModuleOp>();
  if (!name || !module || op->getNumResults() != 1)
    return nullptr;
  for (Operation &global : *module.getBody()) {
    if (getName(&global) != name.getAttr())
      continue;
    ElementsAttr value = getInitialValue(&global);
    return value && value.getType() == op->getResult(0).getType() ? &global
                                                                  : nullptr;
  }
  return nullptr;
}

GlobalEraser::GlobalEraser(Operation *root) : root(root) {
  root->walk([&](Operation *op) {
    if (Operation *global = getLoadedGlobal(op))
      loaded.insert(global);
  });
}

void GlobalEraser::eraseUnused() {
  // Upstream's symbol analysis gives up on an unregistered op with a region.
  DenseSet<Attribute> used;
  AttrTypeWalker walker;
  walker.addWalk(
      [&](SymbolRefAttr symbol) { used.insert(symbol.getLeafReference()); });
  root->walk([&](Operation *op) {
    walker.walk(op->getAttrDictionary());
    if (Attribute properties = op->getPropertiesAsAttribute())
      walker.walk(properties);
  });
  Attribute isPrivate = StringAttr::get(root->getContext(), "private");
  for (Operation *global : loaded.takeVector())
    if (!used.contains(getName(global)) &&
        getAttrOrProperty(global, SymbolTable::getVisibilityAttrName()) ==
            isPrivate)
      global->erase();
}
