//===- Lowering.cpp - A CPU's engines and schedules -----------------------===//

#include "Activations.h"
#include "MatmulKernel.h"
#include "fpq/Dialect/Constants.h"
#include "fpq/Kernel/Products.h"
#include "fpq/Target/CPU/Target.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

namespace {
struct CPULowering : ProductLowering {
  CPULowering(Microkernel parts, Builder builder)
      : ProductLowering(parts.weights, parts.getLayout()),
        micro(std::move(parts)) {
    auto add = [&](StringRef name, ArrayRef<int64_t> tile, int64_t maxRows) {
      candidates.push_back(
          {builder.getAttr<ScheduleAttr>(builder.getStringAttr(name),
                                         builder.getDenseI64ArrayAttr(tile),
                                         nullptr, 0, maxRows),
           maxRows ? maxRows : kAnyRows});
    };
    const Blocking &sizes = micro.blocking;
    add("streaming", {sizes.streamingRows, micro.getColumns(), micro.step},
        sizes.streamingRows);
    add("staged",
        {sizes.stagedRows, micro.getStripColumns(), sizes.stagedDepth}, 0);
  }

  Value emit(ImplicitLocOpBuilder &builder, ProductOpInterface op,
             PlanAttr plan, const Epilogue &epilogue,
             KernelLibrary &library) override {
    auto first = cast<ScheduleAttr>(plan.getSchedules()[0]);
    micro.blocking.streamingRows =
        first.getName() == "streaming" ? first.getMaxRows() : 0;

    ProductSizes whole(builder, op);
    MatmulSizes sizes{whole.matrixRows, whole.columns, whole.depth};
    Expr tiles = whole.matrices * countTiles(micro, sizes);
    MatmulSignature signature{
        false,
        getConstantIntValue(Value(sizes.rows)).value_or(ShapedType::kDynamic)};

    std::optional<SegmentTable> segments;
    if (auto grouped = dyn_cast<GroupedMatmulOp>(*op)) {
      segments = SegmentTable::build(builder, grouped,
                                     getMaxBlockRows(micro, sizes.depth));
      tiles = segments->count * ceilDiv(sizes.columns, micro.getColumns());
      signature = {true, ShapedType::kDynamic};
    }

    SmallVector<Value> inputs = {launchActivationLayout(
        builder, library, micro, op.getLhs(), sizes.rows,
        segments ? &*segments : nullptr, epilogue.fuses())};
    llvm::append_range(inputs,
                       DisassembleOp::create(builder, op.getRhs()).getParts());
    if (segments)
      inputs.push_back(segments->entries);
    llvm::append_values(inputs, sizes.rows, sizes.columns, sizes.depth);
    // Generating these takes a while, and most of a model's are the same.
    std::string key = llvm::formatv(
        "{0} {1} {2} {3} {4}", plan, stringifyScheme(getSchemeOf(op.getLhs())),
        stringifyScheme(weights), signature.isGrouped, signature.rows);
    func::FuncOp tileSums = library.getOrAdd(
        key, [&] { return buildTileSums(op.getLoc(), micro, signature); });
    return launchMatmul(library, micro, tileSums, epilogue, inputs, tiles);
  }

  Microkernel micro;
};
} // namespace

/// Returns whether `operand` is stored in other than the floats it stands for.
static bool isRounded(Value operand) {
  Element stored = getSchemeOf(operand).getElement();
  return stored.getBitWidth() < 32 &&
         stored != getElementOf(getLogicalType(operand).getElementType());
}

/// Returns whether `weight` is a constant whose data, in any layout, is signed
/// bytes of at most `magnitude`.
static bool hasBytesWithin(Value weight, int magnitude) {
  auto constant = weight.getDefiningOp<ConstantOp>();
  if (!constant)
    return false;
  FailureOr<ArrayRef<char>> bytes = getRawBytes(constant.getParts()[0]);
  return succeeded(bytes) && llvm::all_of(*bytes, [&](char byte) {
           return std::abs(static_cast<int8_t>(byte)) <= magnitude;
         });
}

StringRef CPUTarget::getName() const {
  StringRef name = processor.getTargetMachine().getTargetCPU();
  return name.empty() ? "this processor" : name;
}

llvm::Expected<std::unique_ptr<ProductLowering>>
CPUTarget::getLowering(ProductOpInterface op, StringRef engine) const {
  bool dequantizes = engine == "dequantize";
  Scheme weights = getSchemeOf(op.getRhs()),
         activations = getSchemeOf(op.getLhs());
  if (dequantizes || isa<RankedTensorType>(op.getRhs().getType()))
    weights = Scheme::getBare(Element::get("f32"));
  std::optional<Microkernel> micro = Microkernel::get(
      engine, weights, activations, InstructionSet::get(processor),
      [&](int magnitude) { return hasBytesWithin(op.getRhs(), magnitude); });
  if (!micro && engine == "f32")
    return llvm::createStringError("no kernel reads blocks of " +
                                   Twine(weights.getRowBlockSize()) +
                                   " such elements");
  if (!micro)
    return nullptr;

  auto lowering = std::make_unique<CPULowering>(std::move(*micro), Builder(op));
  lowering->dequantizesWeight = dequantizes;
  if (dequantizes)
    lowering->drawback = "the weight is decoded to f32 on every call";
  else if (engine == "f32" && isRounded(op.getLhs()))
    lowering->drawback = "the activations are rounded to " +
                         stringifyScheme(activations) +
                         " and still multiplied in f32";
  return lowering;
}
