//===- Profile.cpp - Times each launch ------------------------------------===//

#include "fpq/Dialect/Constants.h"
#include "fpq/Kernel/KernelFunction.h"
#include "fpq/Kernel/Passes.h"

#include "llvm/Support/Regex.h"

namespace mlir::fpq {
#define GEN_PASS_DEF_PROFILELAUNCHESPASS
#include "fpq/Kernel/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// Returns the name of the weight that `buffer` is a part of, if it has one.
static StringRef findWeightName(Value buffer, SymbolTable &symbols) {
  while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>())
    buffer = view.getViewSource();
  auto load = buffer.getDefiningOp<memref::GetGlobalOp>();
  auto global =
      load ? symbols.lookup<memref::GlobalOp>(load.getName()) : nullptr;
  if (!global || !global.getInitialValue())
    return "";
  // Quantizing and packing add these to a blob's name.
  static const llvm::Regex suffixes(
      "([.](data|packed|scales|zero_points|global)(_[0-9a-f]{8})?)+$");
  StringRef name = getBlobName(*global.getInitialValue());
  if (SmallVector<StringRef> found; suffixes.match(name, &found))
    name = name.drop_back(found[0].size());
  return name == "fpq" ? "" : name;
}

static std::string findLayer(LaunchOp op, SymbolTable &symbols) {
  SetVector<StringRef> names;
  for (Value input : op.getInputs())
    if (StringRef name = findWeightName(input, symbols); !name.empty())
      names.insert(name);
  if (!names.empty())
    return llvm::join(names, " + ");
  auto named = op.getLoc()->findInstanceOf<NameLoc>();
  return named ? named.getName().str() : "";
}

namespace {
struct ProfileLaunchesPass
    : fpq::impl::ProfileLaunchesPassBase<ProfileLaunchesPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SymbolTable symbols(module);
    ImplicitLocOpBuilder builder(module.getLoc(), &getContext());
    auto declare = [&](StringRef name, TypeRange parameters) {
      auto function = func::FuncOp::create(
          module.getLoc(), name, builder.getFunctionType(parameters, {}));
      function.setPrivate();
      if (symbols.insert(function) != name) {
        emitError(getFileLoc(module)) << "the name " << name << " is reserved";
        signalPassFailure();
      }
      return function;
    };
    func::FuncOp start = declare("fpqStartTimer", {});
    func::FuncOp stop = declare("fpqStopTimer", builder.getI64Type());

    SmallVector<Attribute> launches;
    module.walk([&](LaunchOp op) {
      builder.setInsertionPoint(op);
      func::CallOp::create(builder, start);
      builder.setInsertionPointAfter(op);
      func::CallOp::create(
          builder, stop,
          Value(Expr::getConstant(builder, builder.getI64Type(),
                                  static_cast<double>(launches.size()))));
      NamedAttrList entry;
      entry.set("kernel", op.getKernelAttr().getAttr());
      entry.set("layer", builder.getStringAttr(findLayer(op, symbols)));
      entry.set("location", LocationAttr(op.getLoc()));
      if (Attribute plan = op->getAttr(kPlanAttr))
        entry.set("plan", plan);
      launches.push_back(entry.getDictionary(&getContext()));
    });
    module->setAttr(kLaunchesAttr, builder.getArrayAttr(launches));
  }
};
} // namespace
