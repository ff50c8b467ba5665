//===- AttentionKernel.h - Attention on tensor cores ------------*- C++ -*-===//
//
// A tile's rows are queries of one key head, token after token, so a group
// shares one pass over the cache. Each warp keeps an online softmax for its
// keys, and those are merged in a fixed order. The grid does not depend on the
// number of keys, so one captured launch serves every position.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_TARGET_NVVM_ATTENTION_ATTENTIONKERNEL_H
#define FPQ_LIB_TARGET_NVVM_ATTENTION_ATTENTIONKERNEL_H

#include "StagedRows.h"
#include "fpq/Kernel/Attention.h"

namespace mlir::fpq::nvvm {

struct AttentionTile {
  /// So many warps have 16 rows each, and so many sets of those share the keys.
  int64_t rowWarps, keyWarps;
  /// What a warp multiplies between two barriers.
  int64_t keysPerWarp;
  /// Whether several blocks may share a row's keys.
  bool splitsKeys;

  int64_t getRows() const { return 16 * rowWarps; }
  int64_t getKeys() const { return keyWarps * keysPerWarp; }
};

/// A tile of one attention, and its shared memory.
struct AttentionTiling : AttentionTile {
  AttentionTiling(const AttentionTile &tile, AttentionOp op);

  /// Past 128 columns of values a thread's sums would spill, so two warps share
  /// them.
  int64_t getValueWarps() const {
    return llvm::divideCeil(values.paddedLength, 128);
  }
  int64_t getColumnsPerWarp() const {
    return llvm::alignTo(values.paddedLength / getValueWarps(), 16);
  }

  /// A *part* is a row's weighted values over some keys. After those come its
  /// largest score and the sum of its weights.
  int64_t getPartBytes() const { return (values.paddedLength + 4) * 4; }
  /// The parts take the place of the operands. A flag comes last.
  int64_t getSharedBytes() const;

  RowFormat queries, keys, values;
};

/// Writes the `result` if the schedule `isChosen`, and returns its new value.
Value launchAttention(KernelLibrary &library, AttentionOp op,
                      const AttentionShape &shape,
                      const AttentionTiling &tiling, Expr isChosen,
                      Value result);

} // namespace mlir::fpq::nvvm

#endif // FPQ_LIB_TARGET_NVVM_ATTENTION_ATTENTIONKERNEL_H
