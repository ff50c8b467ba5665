//===- ChunkKernel.h - A pass over a float tensor ---------------*- C++ -*-===//
//
// Rows are cut into chunks that fit L1. Each is staged in scratch memory as
// f32, padded with zeros and perhaps rotated, so that what is done with it next
// sees neither ragged ends nor the Hadamard transform.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_LIB_TARGET_CPU_PARTS_CHUNKKERNEL_H
#define FPQ_LIB_TARGET_CPU_PARTS_CHUNKKERNEL_H

#include "fpq/Dialect/FPQ.h"
#include "fpq/Kernel/KernelFunction.h"

namespace mlir::fpq::cpu {

/// LLVM splits these to fit the processor.
constexpr int64_t kChunkLanes = 16;

/// The elements [first, first + count) of a row.
struct Chunk {
  Expr row, first, count;
  /// The length of each row.
  Expr length;
  Pointer values;
  /// Scratch memory for an f32 for each vector of the chunk.
  Pointer spare;
  /// More scratch memory, of the size of `values`.
  Pointer workspace;
  /// The input that follows the chunk.
  Pointer upcoming;

  /// Returns the vector that starts at `index`, and prefetches as much input.
  Expr load(Expr index) const;
};

class ChunkKernel : public LaunchedKernel {
public:
  /// Reads `input`, or if that is an `fpq.hadamard`, its operand. Where rows
  /// are multiples of `granule` they count as one long row.
  ChunkKernel(ImplicitLocOpBuilder &caller, Value input, int64_t granule);

  /// In the caller, returns the number of tiles.
  Expr countTiles() const { return ceilDiv(chunks, chunksPerTile); }

  /// Builds `body` for each chunk of the tile, padded to a multiple of
  /// `padding`.
  void forEachChunk(int64_t padding, function_ref<void(const Chunk &)> body);

  /// Returns the new value of each output.
  ValueRange launchChunks(KernelLibrary &library);

private:
  void stage(const Chunk &chunk, Pointer source, int64_t padding);
  void rotate(const Chunk &chunk, Pointer signs);

  HadamardOp rotation;
  Value input;
  int64_t chunkLength;
  Expr length, chunks, chunksPerTile;
};

} // namespace mlir::fpq::cpu

#endif // FPQ_LIB_TARGET_CPU_PARTS_CHUNKKERNEL_H
