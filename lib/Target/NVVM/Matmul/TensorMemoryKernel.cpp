//===- TensorMemoryKernel.cpp - Kernels that use tcgen05 ------------------===//

#include "TensorMemoryKernel.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::nvvm;

void TensorMemoryKernel::runRoles(Role issue, Role consume) {
  auto syncAll = [&] {
    fenceBeforeSync();
    syncBlocks();
    fenceAfterSync();
  };
  Expr isIssuer = isEqual(warp, consumers / kLanes + 1);
  Pointer handle = scratch + (tiling.getMailboxOffset() + 4);
  // A pair allocates together, so both of its blocks must have started.
  if (tiling.pairing == Pairing::Product)
    syncBlocks();
  emitIf(isIssuer, [&] {
    NVVM::Tcgen05AllocOp::create(builder, handle.getAddress(),
                                 getInt(kTensorColumns), getGroup());
    NVVM::Tcgen05RelinquishAllocPermitOp::create(builder, getGroup());
  });
  syncAll();
  memory = shuffleFrom(handle.load(builder.getI32Type()), getInt(0));

  produce();
  emitIf(isIssuer,
         [&] { emitIf(electLane(builder), [&] { forEachTile(issue); }); });
  emitIf(warp < consumers / kLanes, [&] { forEachTile(consume); });

  syncAll();
  emitIf(isIssuer, [&] {
    NVVM::Tcgen05DeallocOp::create(builder, locate(getInt(0)),
                                   getInt(kTensorColumns), getGroup());
  });
}

void TensorMemoryKernel::fenceBeforeSync() {
  NVVM::Tcgen05FenceOp::create(builder,
                               NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC);
}

void TensorMemoryKernel::fenceAfterSync() {
  NVVM::Tcgen05FenceOp::create(builder,
                               NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC);
}

Value TensorMemoryKernel::locate(Expr offset) {
  return LLVM::IntToPtrOp::create(
      builder, builder.getType<LLVM::LLVMPointerType>(kTensorSpace),
      Value(memory + offset));
}

/// This is inline PTX, since nothing ties `nvvm.tcgen05.wait` to the load's
/// results, and LLVM moves them ahead of it.
Exprs TensorMemoryKernel::loadSums(StringRef shape, int64_t repeats,
                                   int64_t count, Expr offset) {
  syncWarp();
  std::string text =
      llvm::formatv("tcgen05.ld.sync.aligned.{0}.x{1}.b32 {{{2}}, [${3}];\n"
                    "tcgen05.wait::ld.sync.aligned;",
                    shape, repeats, listOperands(0, count), count);
  return emitInlinePtx(builder, count, text, Value(memory + offset), {"r"});
}

uint32_t TensorMemoryKernel::describeProduct() const {
  auto getFormat = [&](const Element &element) -> uint32_t {
    static constexpr StringRef kFormats[] = {"e4m3", "e5m2", "",
                                             "e2m3", "e3m2", "e2m1"};
    if (mma.arithmetic == Arithmetic::Float16)
      return element.getName() == "bf16";
    return mma.isDense() ? 1
                         : llvm::find(kFormats, getPtxName(element)) - kFormats;
  };
  return getFormat(mma.weightOperand) << 7 |
         getFormat(mma.activationOperand) << 10 | tiling.rows / 8 << 17 |
         tiling.getColumns() * tiling.getClusterSize() / 16 << 24;
}

Expr TensorMemoryKernel::describeOperand(Expr iteration, int64_t offset,
                                         bool isSwizzled) {
  constexpr uint64_t kVersion = uint64_t{1} << 46,
                     kSwizzle128 = uint64_t{2} << 61;
  return describeMatrix(getSlot(iteration), offset,
                        8 * (isSwizzled ? kAtomBytes : 16),
                        kVersion | (isSwizzled ? kSwizzle128 : 0));
}
