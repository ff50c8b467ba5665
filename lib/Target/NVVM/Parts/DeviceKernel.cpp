//===- DeviceKernel.cpp - A kernel on the GPU -----------------------------===//

#include "DeviceKernel.h"

#include "Instructions.h"
#include "fpq/Target/Host/RuntimeCaller.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

void nvvm::assertFitsInt(ArrayRef<Expr> sizes, StringRef what) {
  // This leaves room to round up to whole tiles.
  constexpr int64_t kLargest = 2'000'000'000;
  for (Expr size : sizes)
    emitAssert(size <= kLargest,
               "a size of " + what + " is over the GPU's limit of " +
                   Twine(kLargest),
               "{}", size);
}

DeviceKernel::DeviceKernel(ImplicitLocOpBuilder &caller, StringRef name,
                           int64_t threads)
    : LaunchedKernel(caller, name, {kGlobalSpace, kSharedSpace}),
      threads(threads),
      thread(builder, NVVM::ThreadIdXOp::create(builder, builder.getI32Type())),
      warp(threads > kLanes ? shuffleFrom(thread / kLanes, getInt(0))
                            : getInt(0)),
      lane(thread % kLanes) {
  function->setAttr(
      NVVM::NVVMDialect::getReqntidAttrName(),
      builder.getDenseI32ArrayAttr({static_cast<int32_t>(threads)}));
  setResidentBlocks(1);
}

void DeviceKernel::setResidentBlocks(int64_t count) {
  function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                    builder.getI32IntegerAttr(count));
}

void DeviceKernel::setClusterSize(int64_t blocks) {
  function->setAttr(
      NVVM::NVVMDialect::getClusterDimAttrName(),
      builder.getDenseI32ArrayAttr({static_cast<int32_t>(blocks), 1, 1}));
}

Expr DeviceKernel::addScalar(Value value) {
  if (TypedAttr constant; matchPattern(value, m_Constant(&constant)))
    return {builder, arith::ConstantOp::create(builder, constant)};
  return addOperand(value);
}

Expr DeviceKernel::addTensorMap(Value tensor, int64_t rows, int64_t bits) {
  Expr map = addOperand(tensor, builder.getType<LLVM::LLVMPointerType>());
  function.setArgAttr(cast<BlockArgument>(Value(map)).getArgNumber(),
                      kTensorMapAttr,
                      builder.getDenseI64ArrayAttr({rows, bits}));
  return map;
}

Pointer DeviceKernel::addCounters(Expr count) {
  Pointer counters = addResult(toSize(count), builder.getI32Type());
  function.setArgAttr(
      cast<BlockArgument>(Value(counters.getAddress())).getArgNumber(),
      kCountersAttr, builder.getUnitAttr());
  return counters;
}

ValueRange DeviceKernel::launchBlocks(KernelLibrary &library, Expr blocks,
                                      int64_t sharedBytes) {
  LaunchOp op = launch(library, blocks, sharedBytes);
  op.setAlignment(kAlignment);
  return op.getResults();
}

void DeviceKernel::syncThreads(int64_t count) {
  if (count == threads) {
    NVVM::BarrierOp::create(builder);
    return;
  }
  Value id = getInt(1), participants = getInt(count);
  auto barrier = NVVM::BarrierOp::create(builder);
  barrier.getBarrierIdMutable().assign(id);
  barrier.getNumberOfThreadsMutable().assign(participants);
}

Expr DeviceKernel::combineThreads(Expr value, Pointer memory,
                                  function_ref<Expr(Expr, Expr)> combine) {
  int64_t warps = threads / kLanes;
  assert(llvm::isPowerOf2_64(warps));
  value = combineLanes(value, kLanes, combine);
  if (warps == 1)
    return value;
  emitIf(isEqual(lane, 0), [&] { (memory + warp * 4).storeAligned(value, 4); });
  syncThreads();
  return combineLanes(
      (memory + lane % warps * 4).loadAligned(value.getType(), 4), warps,
      combine);
}

Expr DeviceKernel::arriveLast(Pointer counter, Expr blocks, Pointer flag,
                              int64_t count) {
  constexpr StringLiteral kScope = "device";
  syncThreads(count);
  emitIf(isEqual(thread, 0), [&] {
    LLVM::FenceOp::create(builder, LLVM::AtomicOrdering::acq_rel, kScope);
    // The last arrival takes the counter back to zero.
    Value earlier = LLVM::AtomicRMWOp::create(
        builder, LLVM::AtomicBinOp::uinc_wrap, counter.getAddress(), blocks - 1,
        LLVM::AtomicOrdering::monotonic, kScope);
    LLVM::FenceOp::create(builder, LLVM::AtomicOrdering::acq_rel, kScope);
    flag.store({builder, earlier});
  });
  syncThreads(count);
  return isEqual(flag.load(builder.getI32Type()), blocks - 1);
}

void DeviceKernel::distribute(int64_t size, Expr index, int64_t count,
                              function_ref<void(Expr)> body) {
  for (int64_t first = 0; first < size; first += count) {
    if (first + count <= size)
      body(index + first);
    else
      emitIf(index < size - first, [&] { body(index + first); });
  }
}
