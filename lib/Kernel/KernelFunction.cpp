//===- KernelFunction.cpp - The shape of a kernel -------------------------===//

#include "fpq/Kernel/KernelFunction.h"

#include "mlir/Dialect/Linalg/Utils/Utils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fpq;

/// Returns a text that only equal kernels share.
static std::string printKernel(func::FuncOp kernel) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  kernel.print(stream, OpPrintingFlags().printGenericOpForm());
  // An assertion reports its location, so kernels must agree on that too.
  kernel.walk([&](Operation *op) {
    if (isa<AssertOp, cf::AssertOp>(op))
      stream << op->getLoc();
  });
  return text;
}

StringRef KernelLibrary::add(func::FuncOp kernel) {
  StringAttr &name = names[printKernel(kernel)];
  if (name)
    kernel.erase();
  else
    name = symbols.insert(kernel);
  return name;
}

KernelFunction::KernelFunction(Location loc, StringRef name,
                               AddressSpaces spaces)
    : builder(loc, loc.getContext()),
      function(
          func::FuncOp::create(loc, name, builder.getFunctionType({}, {}))),
      pointerType(builder.getType<LLVM::LLVMPointerType>(spaces.buffers)) {
  function.setPrivate();
  function->setAttr(kKernelAttr, builder.getUnitAttr());
  builder.setInsertionPointToEnd(function.addEntryBlock());
  tile = insertParameter(0, builder.getIndexType());
  scratch = Pointer(insertParameter(
      1, builder.getType<LLVM::LLVMPointerType>(spaces.scratch)));
}

Expr KernelFunction::insertParameter(unsigned position, Type type) {
  (void)function.insertArgument(position, type, {}, builder.getLoc());
  return {builder, function.getArgument(position)};
}

func::FuncOp KernelFunction::finish(ValueRange results) {
  builder.setInsertionPointToEnd(&function.front());
  func::ReturnOp::create(builder, results);
  function.setType(
      builder.getFunctionType(function.getArgumentTypes(), results.getTypes()));

  // The emitter has unrolled what fits the registers; more would spill.
  keepLoopsAsWritten(function);
  return function;
}

void fpq::keepLoopsAsWritten(Operation *root) {
  Builder builder(root);
  auto asWritten = LLVM::LoopAnnotationAttr::get(
      builder.getContext(),
      /*disableNonforced=*/builder.getBoolAttr(true), {}, {}, {}, {}, {}, {},
      {}, {}, {}, {}, {}, {}, {}, {});
  root->walk(
      [&](scf::ForOp loop) { loop->setAttr("loop_annotation", asWritten); });
}

Expr LaunchedKernel::addOperand(Value value, Type type) {
  inputs.push_back(value);
  if (!type)
    type = isa<ShapedType>(value.getType()) ? pointerType : value.getType();
  return insertParameter(inputs.size() - 1, type);
}

Expr LaunchedKernel::addSize(Expr size) {
  if (std::optional<int64_t> constant = getConstantIntValue(Value(size)))
    return Expr::getIndex(builder, *constant);
  return addOperand(size);
}

Pointer LaunchedKernel::addOutput(Value tensor) {
  outputs.push_back(tensor);
  return addBuffer();
}

/// Lets the ops on equal slices of one buffer, such as a cache's layers, share
/// a kernel.
static Value forgetOffset(ImplicitLocOpBuilder &builder, Value value) {
  auto type = dyn_cast<MemRefType>(value.getType());
  auto layout = type ? dyn_cast<StridedLayoutAttr>(type.getLayout()) : nullptr;
  if (!layout || layout.getOffset() == 0)
    return value;
  MemRefType general =
      MemRefType::Builder(type).setLayout(builder.getAttr<StridedLayoutAttr>(
          ShapedType::kDynamic, layout.getStrides()));
  return builder.createOrFold<memref::CastOp>(general, value);
}

SmallVector<linalg::LinalgOp>
LaunchedKernel::cloneInto(ArrayRef<linalg::LinalgOp> ops) {
  SetVector<Value> written, read;
  for (linalg::LinalgOp op : ops) {
    written.insert_range(op.getDpsInits());
    read.insert_range(op.getDpsInputs());
    getUsedValuesDefinedAbove(op->getRegions(), read);
  }
  read.set_subtract(written);

  IRMapping mapping;
  for (Value value : read) {
    if (auto constant = value.getDefiningOp<arith::ConstantOp>()) {
      builder.clone(*constant, mapping);
      continue;
    }
    Value input = forgetOffset(caller, value);
    mapping.map(value, Value(addOperand(input, input.getType())));
  }
  for (Value value : written) {
    outputs.push_back(forgetOffset(caller, value));
    mapping.map(value, Value(addParameter(outputs.back().getType())));
  }
  return llvm::map_to_vector(ops, [&](Operation *op) {
    return cast<linalg::LinalgOp>(builder.clone(*op, mapping));
  });
}

LaunchOp LaunchedKernel::createLaunch(StringRef name, Expr tiles,
                                      int64_t scratchBytes) {
  auto results = llvm::filter_to_vector(ValueRange(outputs).getTypes(),
                                        llvm::IsaPred<TensorType>);
  return LaunchOp::create(caller, results, name, tiles, scratchBytes, inputs,
                          outputs);
}

LaunchOp LaunchedKernel::launch(KernelLibrary &library, Expr tiles,
                                int64_t scratchBytes) {
  return createLaunch(library.add(finish()), tiles, scratchBytes);
}

LaunchOp LaunchedKernel::launchOnce(KernelLibrary &library, Expr tiles,
                                    int64_t scratchBytes, StringRef key,
                                    function_ref<void()> body) {
  OwningOpRef<func::FuncOp> unfinished = function;
  func::FuncOp built = library.getOrAdd(printKernel(function) + key.str(), [&] {
    unfinished.release();
    body();
    return finish();
  });
  return createLaunch(built.getName(), tiles, scratchBytes);
}

bool fpq::isShareable(linalg::LinalgOp op, unsigned loop) {
  return linalg::isParallelIterator(op.getIteratorTypesArray()[loop]) &&
         llvm::all_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
           return op.getMatchingIndexingMap(&init).isFunctionOfDim(loop);
         });
}

OwningOpRef<ModuleOp> fpq::takeKernels(ModuleOp module) {
  auto kernels = ModuleOp::create(module.getLoc());
  kernels->setDiscardableAttrs(module->getDiscardableAttrDictionary());
  for (Operation &op : llvm::make_early_inc_range(*module.getBody()))
    if (op.hasAttr(kKernelAttr))
      op.moveBefore(kernels.getBody(), kernels.getBody()->end());
  return kernels;
}
