//===- Globals.cpp - Weights that live in globals -------------------------===//

#include "Globals.h"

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

/// Returns the value of a global, if it is immutable and has one.
static ElementsAttr getInitialValue(Operation *global) {
  for (const GlobalKind &kind : kKinds)
    if (global->getName().getStringRef() == kind.global &&
        !getAttrOrProperty(global, "is_mutable"))
      return dyn_cast_if_present<ElementsAttr>(
          getAttrOrProperty(global, kind.value));
  return {};
}

static constexpr StringLiteral kLoadedValueAttr = "fpq.loaded_value";

ResolvedGlobals::ResolvedGlobals(Operation *root) : root(root) {
  // Upstream's symbol table does not see an unregistered op's name.
  DenseMap<std::pair<Operation *, Attribute>, Operation *> globals;
  root->walk([&](Operation *op) {
    if (getInitialValue(op))
      globals.try_emplace({op->getParentOp(), getName(op)}, op);
  });
  root->walk([&](Operation *op) {
    if (op->getNumResults() != 1 ||
        llvm::none_of(kKinds, [&](const GlobalKind &kind) {
          return op->getName().getStringRef() == kind.load;
        }))
      return;
    auto name =
        dyn_cast_if_present<FlatSymbolRefAttr>(getAttrOrProperty(op, "global"));
    Operation *global =
        name ? globals.lookup({op->getParentOfType<ModuleOp>(), name.getAttr()})
             : nullptr;
    if (!global || getInitialValue(global).getType() != op->getResultTypes()[0])
      return;
    op->setDiscardableAttr(kLoadedValueAttr, getInitialValue(global));
    loaded.insert(global);
  });
}

ResolvedGlobals::~ResolvedGlobals() {
  root->walk(
      [](Operation *op) { op->removeDiscardableAttr(kLoadedValueAttr); });
}

ElementsAttr ResolvedGlobals::getLoadedValue(Operation *op) {
  return dyn_cast_if_present<ElementsAttr>(
      op->getDiscardableAttr(kLoadedValueAttr));
}

void ResolvedGlobals::eraseUnused() {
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
