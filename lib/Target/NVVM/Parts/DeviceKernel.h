//===- DeviceKernel.h - A kernel on the GPU ---------------------*- C++ -*-===//

#ifndef FPQ_LIB_TARGET_NVVM_PARTS_DEVICEKERNEL_H
#define FPQ_LIB_TARGET_NVVM_PARTS_DEVICEKERNEL_H

#include "fpq/Kernel/KernelFunction.h"
#include "fpq/Target/Host/RuntimeCaller.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/Matchers.h"

namespace mlir::fpq::nvvm {

constexpr int64_t kLanes = 32;
constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3, kTensorSpace = 6;
/// What the widest loads and TMA require of an address.
constexpr int64_t kAlignment = 16;
/// Shared memory holds an operand's rows in swizzle atoms of this size.
constexpr int64_t kAtomBytes = 128;

/// A tile is a thread block, and its scratch is shared memory.
class DeviceKernel : public LaunchedKernel {
public:
  DeviceKernel(ImplicitLocOpBuilder &caller, StringRef name, int64_t threads)
      : LaunchedKernel(caller, name, {kGlobalSpace, kSharedSpace}),
        threads(threads),
        thread(Expr(builder,
                    NVVM::ThreadIdXOp::create(builder, builder.getI32Type()))
                   .to(builder.getIndexType())),
        warp(thread / kLanes), lane(thread % kLanes) {
    function->setAttr(
        NVVM::NVVMDialect::getReqntidAttrName(),
        builder.getDenseI32ArrayAttr({static_cast<int32_t>(threads)}));
    function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                      builder.getI32IntegerAttr(1));
  }

  /// Passes a scalar. A constant becomes part of the kernel instead.
  Expr addScalar(Value value) {
    if (TypedAttr constant; matchPattern(value, m_Constant(&constant)))
      return {builder, arith::ConstantOp::create(builder, constant)};
    return addOperand(value);
  }

  /// Passes a tensor for TMA to read in boxes of `rows` rows.
  /// Elements of fewer than 8 `bits` arrive with each 16 padded to 16 bytes.
  Expr addTensorMap(Value tensor, int64_t rows, int64_t bits) {
    Expr map = addOperand(tensor, builder.getType<LLVM::LLVMPointerType>());
    function.setArgAttr(cast<BlockArgument>(Value(map)).getArgNumber(),
                        kTensorMapAttr,
                        builder.getDenseI64ArrayAttr({rows, bits}));
    return map;
  }

  /// Returns the new value of each output.
  ValueRange launchBlocks(KernelLibrary &library, Expr blocks,
                          int64_t sharedBytes = 0) {
    LaunchOp op = launch(library, blocks, sharedBytes);
    op.setAlignment(kAlignment);
    return op.getResults();
  }

  Expr getIndex(int64_t value) { return Expr::getIndex(builder, value); }
  void syncWarp() {
    NVVM::SyncWarpOp::create(builder, lane.toInt(32).like(-1));
  }

  const int64_t threads;
  const Expr thread, warp, lane;
};

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_PARTS_DEVICEKERNEL_H
