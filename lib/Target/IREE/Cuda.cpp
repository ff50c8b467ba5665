//===- Cuda.cpp - fpq's PTX in IREE's dispatches --------------------------===//

#include "Backends.h"
#include "fpq/Builder/Expr.h"
#include "fpq/Target/NVVM/DeviceCode.h"
#include "fpq/Target/NVVM/Passes.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::formatv;

static constexpr char kCudaExecutableText[] = R"(
"hal.executable.source"() <{{
  sym_name = "{0}", sym_visibility = "private",
  objects = #hal.executable.objects<{{
    #hal.executable.target<"cuda", "cuda-nvptx-fb"> = [#hal.executable.object<{{path = {1}}>]
  }>
}> ({{
  {2}
  hal.executable.source_end
}) : () -> ())";

static constexpr char kCudaExportText[] = R"(
hal.executable.export public @{0} ordinal({1})
    layout(#hal.pipeline.layout<constants = {2}, bindings = [{3}]>)
    count(%device: !hal.device, %tiles: index) -> (index, index, index) {{
  %one = arith.constant 1 : index
  hal.return %tiles, %one, %one : index, index, index
} <workgroup_size = [{4} : index, 1 : index, 1 : index], workgroup_local_memory = {5}>)";

static int64_t countWords(Type scalar) {
  return scalar.isIndex() || scalar.getIntOrFloatBitWidth() > 32 ? 2 : 1;
}

SmallVector<Value> iree::splitIntoWords(OpBuilder &builder, Value scalar) {
  ImplicitLocOpBuilder located(scalar.getLoc(), builder);
  Expr value(located, scalar);
  value = scalar.getType().isIndex() ? value.toInt(64)
                                     : value.asInt(value.getBitWidth());
  SmallVector<Value> words;
  for (int64_t word : llvm::seq(countWords(scalar.getType())))
    words.push_back((value >> 32 * word).toInt(32));
  return words;
}

llvm::Expected<std::string> iree::buildCudaExecutable(ModuleOp kernels,
                                                      Launches launches,
                                                      Workspace &workspace) {
  std::string exports;
  SymbolTable symbols(kernels);
  for (size_t ordinal = 0; ordinal < launches.size(); ++ordinal) {
    LaunchOp op = launches[ordinal];
    SmallVector<StringRef> bindings;
    int64_t words = 0;
    for (OpOperand &operand : op->getOpOperands().drop_front()) {
      if (!isa<ShapedType>(operand.get().getType()))
        words += countWords(operand.get().getType());
      else
        bindings.push_back(
            op.isDpsInit(&operand)
                ? "#hal.pipeline.binding<storage_buffer>"
                : "#hal.pipeline.binding<storage_buffer, ReadOnly>");
    }
    auto threads = symbols.lookup(op.getKernel())
                       ->getAttrOfType<DenseI32ArrayAttr>(
                           NVVM::NVVMDialect::getReqntidAttrName());
    exports +=
        formatv(kCudaExportText, op.getKernel(), ordinal, words,
                llvm::join(bindings, ", "), threads[0], op.getScratchBytes());
  }

  PassManager pm(kernels.getContext());
  buildLowerDeviceKernelsPipeline(pm);
  if (failed(pm.run(kernels)))
    return llvm::createStringError("the kernels do not lower");
  llvm::Expected<std::string> path =
      workspace.write("kernels.ptx", [&](raw_ostream &os) {
        llvm::Expected<std::string> ptx = takeDeviceCode(kernels);
        if (ptx)
          os << *ptx;
        return ptx.takeError();
      });
  if (!path)
    return path.takeError();
  return formatv(kCudaExecutableText, kExecutable,
                 debugString(StringAttr::get(kernels.getContext(), *path)),
                 exports)
      .str();
}
