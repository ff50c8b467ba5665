//===- Devices.cpp - The processor, and the GPU's memory ------------------===//

#include "Support.h"
#include "fpq/Runtime/Gpu.h"
#include "fpq/Runtime/Runtime.h"
#include "fpq/Target/Host/Processor.h"

#include "llvm/Target/TargetMachine.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::capi;

void fpqPrintProcessor(MlirStringCallback callback, void *userData) {
  Processor host = cantFail(Processor::get("", ""));
  const llvm::TargetMachine &machine = host.getTargetMachine();
  std::string text = llvm::join_items(" ", machine.getTargetTriple().str(),
                                      machine.getTargetCPU(),
                                      machine.getTargetFeatureString());
  callback(wrap(StringRef(text)), userData);
}

void fpqUseThreads(int threads) { fpqSetThreads(threads); }

void fpqUseLoop(FpqParallelLoop loop, void *context) {
  fpqSetLoop(loop, context);
}

void fpqUseStream(void *stream) { fpqGpuSetStream(stream); }

void fpqUseAllocator(const FpqAllocator *allocator) {
  fpqGpuSetAllocator(allocator);
}

FpqError fpqGetDevice(int *ordinal, int *capability) {
  return toError(callRuntime([&] { fpqGpuDescribe(ordinal, capability); }));
}

FpqError fpqSynchronize() { return toError(callRuntime(fpqGpuSynchronize)); }

FpqError fpqArrayTransfer(MlirContext context, const FpqArray *array,
                          bool toDevice, FpqArray *result) {
  if (array->element < FpqBool || array->element > FpqF64 || array->rank < 0 ||
      array->rank > FPQ_MAX_RANK)
    return toError("expected a valid array");
  Builder b(unwrap(context));
  Type elements[] = {b.getI1Type(),   b.getI8Type(),  b.getI16Type(),
                     b.getI32Type(),  b.getI64Type(), b.getF16Type(),
                     b.getBF16Type(), b.getF32Type(), b.getF64Type()};
  llvm::Expected<Array> source = borrow(
      *array, RankedTensorType::get(
                  SmallVector<int64_t>(array->rank, ShapedType::kDynamic),
                  elements[array->element]));
  if (!source)
    return toError(source.takeError());
  source->isOnDevice = !toDevice;
  llvm::Expected<Array> copy = toDevice ? source->upload() : source->download();
  if (copy)
    *result = handOver(*copy);
  return toError(copy.takeError());
}
