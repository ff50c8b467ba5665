//===- QuantizeKernel.cpp - Quantization in one pass ----------------------===//

#include "Parts/BitVectors.h"
#include "Parts/ChunkKernel.h"
#include "Parts/ScaleSearch.h"
#include "Parts/Shuffles.h"
#include "fpq/Builder/Codec.h"
#include "fpq/Builder/ScaleTensors.h"
#include "fpq/Builder/Sizes.h"
#include "fpq/Builder/StoredTensor.h"
#include "fpq/Builder/Tensors.h"
#include "fpq/Target/CPU/Target.h"

using namespace mlir;
using namespace mlir::fpq;
using namespace mlir::fpq::cpu;

/// A chunk must hold a vector's worth of blocks.
static constexpr int64_t kMaxBlockSize = 256;

static bool hasKernel(QuantizeOp op) {
  const Scheme &scheme = op.getType().getScheme();
  // Plain floats are left to fuse with the transposition that packs them.
  if (!scheme.getScale())
    return scheme.getElement().getBitWidth() < 32 &&
           scheme != getSchemeOf(op.getInput());
  int64_t block = scheme.getRowBlockSize();
  return scheme.getRank() == 1 && llvm::isPowerOf2_64(block) &&
         block >= kChunkLanes && block <= kMaxBlockSize &&
         scheme.hasPlainScales() && !scheme.hasFittedScales() &&
         !op.hasGivenBlockScales();
}

namespace {
class QuantizeKernel {
public:
  QuantizeKernel(QuantizeOp op, KernelLibrary &library)
      : builder(op.getLoc(), op), op(op), library(library),
        scheme(op.getType().getScheme()), options(op.getOptions()),
        block(scheme.getScale() ? scheme.getRowBlockSize() : 1) {}

  Value launch() {
    SmallVector<OpFoldResult> sizes =
        getLogicalSizes(builder, op.getLoc(), op.getInput());
    Value globalTensor;
    if (scheme.hasGlobalScale())
      globalTensor =
          emitGlobalScales(builder, op, {}, [&] { return findMaximum(); });
    ChunkKernel kernel(builder, op.getInput(), scheme.getGranule(0, 1));
    auto addPart = [&](const PartLayout &layout, RankedTensorType type) {
      return kernel.addResult(getPartSizes(builder, op.getLoc(), layout, sizes),
                              type.getElementType());
    };
    Parts<PartLayout> layouts = op.getType().getPartLayouts();
    Parts<RankedTensorType> types = op.getType().getNamedPartTypes();
    data = addPart(layouts.data, types.data);
    if (scheme.getScale())
      scales = addPart(layouts.scales, types.scales);
    if (globalTensor)
      global = kernel.addInput(globalTensor).load(builder.getF32Type());
    if (op.getOffset())
      offset = kernel.addOperand(op.getOffset());

    kernel.forEachChunk(block * kChunkLanes, [&](const Chunk &chunk) {
      if (scheme.getScale())
        storeScales(chunk);
      storeElements(chunk);
    });
    auto parts = Parts<Value>::fromList(scheme, kernel.launchChunks(library));
    parts.global = globalTensor;
    return emitAssemble(builder, op.getType(), parts, sizes);
  }

private:
  Value findMaximum() {
    Type i32 = builder.getI32Type();
    ChunkKernel kernel(builder, op.getInput(), /*granule=*/1);
    Pointer tileMax =
        kernel.addResult(toSize(kernel.countTiles()), i32) + kernel.tile * 4;
    Expr zero = Expr::getConstant(kernel.builder, i32, 0);
    tileMax.store(zero);
    kernel.forEachChunk(kChunkLanes, [&](const Chunk &chunk) {
      Exprs largest =
          emitLoop(0, chunk.count, kChunkLanes, zero.splat(kChunkLanes),
                   [&](Expr i, const Exprs &largest) {
                     return Exprs{max(largest[0],
                                      emitFiniteMagnitudeBits(chunk.load(i)))};
                   });
      tileMax.store(max(tileMax.load(i32), largest[0].getMaxLane()));
    });
    return emitReduce(builder, atSameIndex(kernel.launchChunks(library)[0]),
                      atLeadingIndices(emitZeros(builder, {}, i32), 1),
                      [](ArrayRef<Expr> x) { return max(x[0], x[1]); });
  }

  /// Takes a vector's worth of blocks, from block `first` of the chunk on.
  Expr chooseScales(const Chunk &chunk, Expr first, Expr maxima) {
    if (!isSearch(options.rule))
      return emitChooseScale(scheme, options.rule, maxima, global);
    transposeMatrix(chunk.values + first * (block * 4), chunk.workspace,
                    kChunkLanes, block, kChunkLanes);
    Expr starts = (Expr::getLaneIndices(first.getBuilder(), kChunkLanes) +
                   first.toInt(32)) *
                  block;
    Expr lengths = clampSigned(chunk.count.toInt(32) - starts, block);
    return searchScales(scheme, options.rule,
                        {chunk.workspace, lengths, maxima}, global);
  }

  /// Also leaves them, decoded, in the chunk's spare memory.
  void storeScales(const Chunk &chunk) {
    int width = scheme.getScale()->getBitWidth();
    Expr blocks = ceilDiv(chunk.count, block);
    Pointer target = scales + (chunk.row * ceilDiv(chunk.length, block) +
                               chunk.first / block) *
                                  (width / 8);
    emitLoop(0, blocks, kChunkLanes, [&](Expr first) {
      Exprs largest(kChunkLanes);
      for (int64_t i = 0; i < block * kChunkLanes; i += kChunkLanes) {
        Expr bits =
            emitMagnitudeBits((chunk.values + (first * block + i) * 4)
                                  .load(builder.getF32Type(), kChunkLanes));
        largest[i / block] =
            i % block == 0 ? bits : max(largest[i / block], bits);
      }
      Expr maxima =
          reduceEach(largest, [](Expr a, Expr b) { return max(a, b); });
      Expr codes = chooseScales(chunk, first, maxima).toInt(width);
      (target + first * (width / 8)).storeFirst(blocks - first, codes);
      (chunk.spare + first * 4).store(emitDecodeScale(scheme, codes, global));
    });
  }

  Expr encode(const Chunk &chunk, Expr i) {
    const Element &element = scheme.getElement();
    Expr values = chunk.load(i);
    Expr lanes = Expr::getLaneIndices(i.getBuilder(), kChunkLanes);
    if (scheme.getScale()) {
      Expr scale = (chunk.spare + i / block * 4)
                       .load(builder.getF32Type())
                       .splat(kChunkLanes);
      values = emitDivideByScale(scheme, values, scale,
                                 chunk.count / block <= i / block);
    }
    if (options.rounding == Rounding::Stochastic) {
      Expr index = (chunk.row * chunk.length + chunk.first + i).toInt(64);
      values = emitRoundStochastically(element, values, options.seed,
                                       lanes.toInt(64) +
                                           (offset ? index + offset : index));
    }
    // Padding must have the code zero. A float zero already encodes to that,
    // unless its scale is NaN.
    Expr codes = emitEncode(element, values);
    if (element.getKind() == Element::Kind::Float &&
        element.getNanCode() == 0 && options.rounding == Rounding::Nearest &&
        !op.getScale())
      return codes;
    return select(lanes + i.toInt(32) < chunk.count.toInt(32), codes, 0);
  }

  void storeElements(const Chunk &chunk) {
    int width = scheme.getElement().getBitWidth();
    auto countBytes = [&](Expr elements) {
      return ceilDiv(ceilDiv(elements, block) * (block * width), 8);
    };
    Pointer target =
        data + (chunk.row * countBytes(chunk.length) + chunk.first * width / 8);
    emitLoop(0, ceilDiv(chunk.count, block) * block, kChunkLanes, [&](Expr i) {
      Expr bytes = packCodes(encode(chunk, i), width);
      Expr position = i * width / 8;
      if (scheme.getScale())
        (target + position).store(bytes);
      else
        (target + position)
            .storeFirst(countBytes(chunk.count) - position, bytes);
    });
  }

  ImplicitLocOpBuilder builder;
  QuantizeOp op;
  KernelLibrary &library;
  const Scheme &scheme;
  QuantizeOptions options;
  int64_t block;
  Pointer data, scales;
  Expr global, offset;
};
} // namespace

static Value launchHadamard(HadamardOp op, KernelLibrary &library) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Type type = op.getType().getElementType();
  ChunkKernel kernel(builder, op, /*granule=*/1);
  Pointer result = kernel.addResult(
      getLogicalSizes(builder, op.getLoc(), op.getInput()), type);
  kernel.forEachChunk(kChunkLanes, [&](const Chunk &chunk) {
    emitLoop(0, chunk.count, kChunkLanes, [&](Expr i) {
      (result + (chunk.first + i) * (type.getIntOrFloatBitWidth() / 8))
          .storeFirst(chunk.count - i, chunk.load(i).to(type));
    });
  });
  return kernel.launchChunks(library)[0];
}

Value CPUTarget::emitQuantization(Operation *op, KernelLibrary &library) const {
  if (auto rotation = dyn_cast<HadamardOp>(op))
    return launchHadamard(rotation, library);
  auto quantize = dyn_cast<QuantizeOp>(op);
  return quantize && hasKernel(quantize)
             ? QuantizeKernel(quantize, library).launch()
             : nullptr;
}
