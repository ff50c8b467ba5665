//===- AttentionKernel.h - What both schedules share ------------*- C++ -*-===//
//
// With many queries the `tiled` schedule is bound by arithmetic. Its lanes are
// queries, as a matmul's are output columns. With a few, the `streaming`
// schedule is bound by the memory of the cache, and its lanes run along a key.
// Neither cuts its work by the number of threads, so that does not change a
// result.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_TARGET_CPU_ATTENTION_ATTENTIONKERNEL_H
#define FPQ_LIB_TARGET_CPU_ATTENTION_ATTENTIONKERNEL_H

#include "../Parts/RowReader.h"
#include "../Parts/WeightSources.h"
#include "fpq/Kernel/Attention.h"

namespace mlir::fpq::cpu {

/// One attention, as its caller sees it.
struct AttentionCall {
  ImplicitLocOpBuilder &builder;
  AttentionOp op;
  const InstructionSet &isa;
  KernelLibrary &library;
  AttentionShape shape;
};

/// Each writes the `result` if it `runs`, and returns its new value.
Value launchStreamingAttention(const AttentionCall &call, Expr runs,
                               Value result);
Value launchTiledAttention(const AttentionCall &call, Expr runs, Value result);

/// Returns the sizes of each schedule's tile: its queries, and its keys.
std::pair<int64_t, int64_t> getStreamingTile(const InstructionSet &isa,
                                             int64_t group);
std::pair<int64_t, int64_t> getTiledTile(const InstructionSet &isa);

/// Returns e^x, for scores less their maximum. A weight below 2^-100 is zero,
/// which keeps slow subnormals out of the products.
Expr emitSoftmaxWeights(Expr x);

/// A kernel that has an attention's operands and sizes as its parameters.
class AttentionKernel : public LaunchedKernel, protected AttentionParameters {
protected:
  AttentionKernel(const AttentionCall &call, StringRef name);

  /// Builds `body` unless an equal attention has, and returns the output.
  Value launchTiles(Expr tiles, function_ref<void()> body);

  /// Sets aside scratch memory. All of it must be set aside before the launch.
  Pointer allocate(int64_t bytes);

  /// Stores a query as scaled f32, in whole vectors.
  void stageQuery(Expr member, Expr token, Pointer target) const;
  /// Returns the mask from `key` on, of which only `count` lanes are read.
  Expr loadMask(Expr member, Expr token, Expr key, Expr count) const;
  /// Rounds a vector of a query's result, and stores it in `result`.
  void storeResult(Pointer result, Expr member, Expr token, int64_t vector,
                   Expr sums) const;

  Expr loadVector(Pointer address) const { return address.load(f32, lanes); }
  Expr getSplat(double value) const { return scale.like(value).splat(lanes); }

  const AttentionCall &call;
  const int64_t lanes;
  Type f32;
  RowReader queries, keys, values;

private:
  int64_t scratchBytes = 0;
};

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_ATTENTION_ATTENTIONKERNEL_H
