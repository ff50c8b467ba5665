//===- ChunkKernel.cpp - A pass over a float tensor -----------------------===//

#include "ChunkKernel.h"

#include "Parts.h"
#include "fpq/Builder/Codec.h"
#include "fpq/Builder/Sizes.h"
#include "fpq/Builder/Tensors.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

static constexpr int64_t kMinChunkLength = 4096;

static Expr loadVector(Pointer floats, Expr index) {
  return (floats + index * 4)
      .load(index.getBuilder().getF32Type(), kChunkLanes);
}

Expr Chunk::load(Expr index) const {
  (upcoming + index * 4).prefetch(kChunkLanes * 4, Pointer::Cache::L2);
  return loadVector(values, index);
}

ChunkKernel::ChunkKernel(ImplicitLocOpBuilder &caller, Value input,
                         int64_t granule)
    : LaunchedKernel(caller, "fpq_chunks"),
      rotation(input.getDefiningOp<HadamardOp>()),
      input(rotation ? rotation.getInput() : input),
      chunkLength(std::max<int64_t>(kMinChunkLength,
                                    rotation ? rotation.getSize() : 0)) {
  if (rotation)
    assertWholeRuns(caller, rotation);
  SmallVector<OpFoldResult> sizes =
      getLogicalSizes(caller, caller.getLoc(), this->input);
  length = Expr::getIndex(caller, sizes.pop_back_val());
  Expr rows = emitProduct(caller, sizes);
  Expr joins = isEqual(length % granule, 0);
  length = select(joins, rows * length, length);
  chunks = select(joins, 1, rows) * ceilDiv(length, chunkLength);
  chunksPerTile = ceilDiv(kElementsPerTile, max(min(length, chunkLength), 1));
}

void ChunkKernel::stage(const Chunk &chunk, Pointer source, int64_t padding) {
  Type type = getElementTypeOrSelf(input);
  emitLoop(0, ceilDiv(chunk.count, padding) * padding, kChunkLanes,
           [&](Expr i) {
             Expr values =
                 (source + i * (type.getIntOrFloatBitWidth() / 8))
                     .loadFirst(max(chunk.count, i) - i, type, kChunkLanes);
             (chunk.values + i * 4).store(values.toF32());
           });
}

/// Applies the butterflies whose ends lie in one vector.
static Expr mixLanes(Expr values, int64_t size) {
  for (int64_t distance = 1; distance < std::min(size, kChunkLanes);
       distance *= 2) {
    SmallVector<int64_t> partners;
    SmallVector<float> signs;
    for (int64_t lane = 0; lane < kChunkLanes; ++lane) {
      partners.push_back(lane ^ distance);
      signs.push_back(lane & distance ? -1 : 1);
    }
    values = values.shuffle(partners) +
             values * Expr::getVector<float>(values.getBuilder(),
                                             values.getElementType(), signs);
  }
  return values;
}

void ChunkKernel::rotate(const Chunk &chunk, Pointer signs) {
  int64_t size = rotation.getSizeAttr().getInt();
  auto update = [&](function_ref<Expr(Expr, Expr)> change) {
    emitLoop(0, chunk.count, kChunkLanes, [&](Expr i) {
      (chunk.values + i * 4).store(change(loadVector(chunk.values, i), i));
    });
  };
  update([&](Expr values, Expr i) {
    if (rotation.getSigns())
      values = values * loadVector(signs, i % std::max(size, kChunkLanes));
    return mixLanes(values, size);
  });
  for (int64_t distance = kChunkLanes; distance < size; distance *= 2)
    emitLoop(0, chunk.count / 2, kChunkLanes, [&](Expr pair) {
      Expr i = pair + pair / distance * distance;
      Expr low = loadVector(chunk.values, i);
      Expr high = loadVector(chunk.values, i + distance);
      (chunk.values + i * 4).store(low + high);
      (chunk.values + (i + distance) * 4).store(low - high);
    });
  update([&](Expr values, Expr) {
    return emitNormalizeHadamard(values, size, getElementTypeOrSelf(input))
        .toF32();
  });
}

/// Returns the signs as f32, repeated to fill a vector.
static Value createSigns(ImplicitLocOpBuilder &builder,
                         ArrayRef<int8_t> signs) {
  SmallVector<float> values;
  while (values.size() < kChunkLanes)
    llvm::append_range(values, signs);
  return emitTable<float>(builder, builder.getF32Type(), values);
}

void ChunkKernel::forEachChunk(int64_t padding,
                               function_ref<void(const Chunk &)> body) {
  Pointer floats = addInput(input);
  Pointer signs;
  if (rotation && rotation.getSigns())
    signs = addInput(createSigns(caller, *rotation.getSigns()));
  Expr rowLength = addOperand(length);
  Expr perTile = addOperand(chunksPerTile);
  Expr begin = tile * perTile;
  Expr perRow = ceilDiv(rowLength, chunkLength);
  int64_t bytes = getElementTypeOrSelf(input).getIntOrFloatBitWidth() / 8;

  emitLoop(begin, min(begin + perTile, addOperand(chunks)), 1, [&](Expr index) {
    Expr row = index / perRow;
    Expr first = index % perRow * chunkLength;
    Expr count = min(rowLength - first, chunkLength);
    Pointer source = floats + (row * rowLength + first) * bytes;
    Chunk chunk{row,
                first,
                count,
                rowLength,
                scratch,
                scratch + chunkLength * 8,
                scratch + chunkLength * 4,
                source + count * bytes};
    stage(chunk, source, padding);
    if (rotation)
      rotate(chunk, signs);
    body(chunk);
  });
}

ValueRange ChunkKernel::launchChunks(KernelLibrary &library) {
  return launch(library, countTiles(),
                (2 * chunkLength + chunkLength / kChunkLanes) * 4)
      .getResults();
}
