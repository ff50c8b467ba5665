//===- PlanBuffers.cpp - One allocation for a call's buffers --------------===//

#include "fpq/Builder/ScalarOps.h"
#include "fpq/Transforms/Passes.h"

#include <map>

namespace mlir::fpq {
#define GEN_PASS_DEF_PLANBUFFERSPASS
#include "fpq/Transforms/Passes.h.inc"
} // namespace mlir::fpq

using namespace mlir;
using namespace mlir::fpq;

/// Two threads then never write one cache line through two buffers.
static constexpr int64_t kBufferAlignment = 64;

/// Returns the size of a buffer that is small and static, and is freed in its
/// own block. Returns 0 for any other.
static int64_t getPlannedBytes(memref::AllocOp op, int64_t maxBytes) {
  MemRefType type = op.getType();
  auto frees =
      llvm::filter_to_vector(op->getUsers(), llvm::IsaPred<memref::DeallocOp>);
  if (!type.hasStaticShape() || !type.getLayout().isIdentity() ||
      !isWholeBytes(type.getElementType()) ||
      type.getNumElements() > maxBytes ||
      op.getAlignment() > kBufferAlignment || frees.size() != 1 ||
      frees.front()->getBlock() != op->getBlock())
    return 0;
  int64_t bytes =
      llvm::alignTo(type.getNumElements() * (type.getElementTypeBitWidth() / 8),
                    kBufferAlignment);
  return bytes <= maxBytes ? bytes : 0;
}

namespace {
/// Gives each buffer the lowest offset that is free while it lives, which keeps
/// a model's layers on the same few cache lines.
struct Arena {
  int64_t take(int64_t bytes) {
    int64_t offset = 0;
    for (auto [begin, end] : inUse) {
      if (offset + bytes <= begin)
        break;
      offset = end;
    }
    inUse[offset] = offset + bytes;
    size = std::max(size, offset + bytes);
    return offset;
  }

  std::map<int64_t, int64_t> inUse;
  int64_t size = 0;
};
} // namespace

static void planBuffers(Block &block, int64_t maxBytes) {
  Attribute space;
  Arena arena;
  llvm::MapVector<Value, int64_t> offsets;
  SmallVector<memref::DeallocOp> frees;
  for (Operation &op : block) {
    if (auto alloc = dyn_cast<memref::AllocOp>(op)) {
      int64_t bytes = getPlannedBytes(alloc, maxBytes);
      if (offsets.empty())
        space = alloc.getType().getMemorySpace();
      if (bytes > 0 && alloc.getType().getMemorySpace() == space)
        offsets[alloc] = arena.take(bytes);
    } else if (auto free = dyn_cast<memref::DeallocOp>(op);
               free && offsets.contains(free.getMemref())) {
      arena.inUse.erase(offsets[free.getMemref()]);
      frees.push_back(free);
    }
  }
  if (offsets.size() < 2)
    return;

  IRRewriter rewriter(offsets.front().first.getDefiningOp());
  Value memory = memref::AllocOp::create(
      rewriter, offsets.front().first.getLoc(),
      MemRefType::get(arena.size, rewriter.getI8Type(), AffineMap(), space));
  frees.pop_back_val().getMemrefMutable().set(memory);
  for (memref::DeallocOp free : frees)
    free.erase();
  for (auto [buffer, offset] : offsets) {
    rewriter.setInsertionPoint(buffer.getDefiningOp());
    Value shift =
        arith::ConstantIndexOp::create(rewriter, buffer.getLoc(), offset);
    rewriter.replaceOpWithNewOp<memref::ViewOp>(
        buffer.getDefiningOp(), buffer.getType(), memory, shift, ValueRange());
  }
}

namespace {
struct PlanBuffersPass : fpq::impl::PlanBuffersPassBase<PlanBuffersPass> {
  using Base::Base;

  void runOnOperation() override {
    getOperation()->walk([&](Block *block) { planBuffers(*block, maxBytes); });
  }
};
} // namespace
