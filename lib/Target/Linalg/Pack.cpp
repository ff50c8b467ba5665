//===- Pack.cpp - fpq.pack as linalg --------------------------------------===//
//
// Packs a weight that is not known until run time, as Format/Packer.cpp packs a
// constant.
//
//===----------------------------------------------------------------------===//

#include "Lowerings.h"
#include "fpq/Builder/Sizes.h"
#include "fpq/Format/BitPlanes.h"

using namespace mlir;
using namespace mlir::fpq;

/// Returns the float tensor whose bits are the codes of `op`'s input, if there
/// is one.
static Value getFloatSource(PackOp op) {
  auto source = op.getInput().getDefiningOp<QuantizeOp>();
  if (!source || source.getOptions().rounding != Rounding::Nearest ||
      getSchemeOf(source.getInput()) != source.getType().getScheme())
    return {};
  return source.getInput();
}

/// Returns a word of a stream that is cut into bit planes.
static Expr collectPlane(Expr word, int width,
                         function_ref<Expr(Expr)> readCode) {
  BitPlanes planes(width);
  int64_t groupWords = planes.groupLength * width / 32;
  Expr first = word / groupWords * planes.groupLength;
  auto addCode = [&](Expr index, Exprs bits) {
    Expr code = readCode(first + index);
    for (BitPlanes::Field field : planes.fields) {
      Expr place = planes.locate(field, index);
      Expr moved = ((code >> field.low) & llvm::maxUIntN(field.bits))
                   << (place % 32).toInt(32);
      bits[0] =
          bits[0] | select(isEqual(place / 32, word % groupWords), moved, 0);
    }
    return bits;
  };
  return emitLoop(0, word.like(planes.groupLength), 1, word.toInt(32).like(0),
                  addCode)[0];
}

namespace {
class PackLowering {
public:
  PackLowering(ImplicitLocOpBuilder &builder, PackOp op)
      : builder(builder), type(op.getType()), scheme(type.getScheme()),
        layout(*type.getPacking()), floats(getFloatSource(op)),
        sizes(getLogicalSizes(builder, op.getLoc(),
                              floats ? floats : op.getInput())),
        rows(Expr::getIndex(builder, sizes[sizes.size() - 2])),
        depth(Expr::getIndex(builder, sizes.back())) {
    if (!floats)
      plain.emplace(builder, op.getInput());
  }

  Value lower() {
    Parts<Value> parts = plain ? plain->getParts() : Parts<Value>();
    parts.data = isTransposition() ? transposeIntoPanels() : packData();
    auto members = Parts<Value>::getMembers(scheme);
    for (size_t i : Parts<Value>::getPerBlockPositions(scheme)) {
      Value &part = parts.*members[i];
      PartLayout packed = type.getPartLayouts().toList(scheme)[i];
      bool isSuper = members[i] == &Parts<Value>::superScales ||
                     members[i] == &Parts<Value>::superOffsets;
      part = packPerBlock(packed, getElementTypeOrSelf(type.getPartTypes()[i]),
                          [&](const Exprs &indices) {
                            if (members[i] == &Parts<Value>::scales)
                              return plain->readScaleCode(indices);
                            return isSuper
                                       ? plain->readPerSuperBlock(part, indices)
                                       : plain->readPerBlock(part, indices);
                          });
    }
    return emitAssemble(builder, type, parts, sizes);
  }

private:
  SmallVector<OpFoldResult> getSizes(const PartLayout &part) {
    return getPartSizes(builder, builder.getLoc(), part, sizes);
  }

  /// Returns whether the words are floats that fill whole panels.
  bool isTransposition() const {
    std::optional<int64_t> count = getConstantIntValue(Value(rows));
    return floats && layout.order == PackedLayout::Order::Columns &&
           layout.wordBits == scheme.getElement().getBitWidth() && count &&
           *count % layout.columns == 0;
  }

  /// Unlike a gather, this can fuse with the floats' producer.
  Value transposeIntoPanels() {
    SmallVector<OpFoldResult> dataSizes = getSizes(type.getPartLayouts().data);
    SmallVector<OpFoldResult> padded = sizes;
    size_t rank = padded.size();
    padded.back() = dataSizes[rank - 1];
    SmallVector<int64_t> splits(rank, 0);
    splits[rank - 2] = layout.columns;
    Value panels =
        emitSplitIntoBlocks(builder, emitPad(builder, floats, padded), splits);

    auto order = llvm::to_vector(llvm::seq<unsigned>(rank + 1));
    std::swap(order[rank - 1], order[rank]);
    IndexedTensor input{
        panels, AffineMap::getPermutationMap(order, builder.getContext())};
    Type word = builder.getIntegerType(layout.wordBits);
    return emitMap(builder, dataSizes, word, input,
                   [&](ArrayRef<Expr> x) { return x[0].bitcast(word); });
  }

  /// Reads entry `along` of a panel's row, or zero if that is padding. `panel`
  /// ends in the panel's index.
  Expr readPadded(Exprs panel, Expr row, Expr along, Expr length,
                  function_ref<Expr(const Exprs &)> read) {
    row = panel.back() * layout.columns + row;
    panel.back() = min(row, rows - 1);
    panel.push_back(min(along, length - 1));
    Expr entry = select(along < length, read(panel), 0);
    return layout.hasColumnLanes() ? entry : select(row < rows, entry, 0);
  }

  /// Returns a word of a stream. Whatever the plain padding holds, it has
  /// zeros.
  Expr readWord(const Exprs &panel, Expr owner, int64_t slot, Expr word) {
    int width = scheme.getElement().getBitWidth();
    int wordBits = static_cast<int>(layout.wordBits);
    bool hasPlanes = layout.order == PackedLayout::Order::Planes;
    if (plain && layout.order != PackedLayout::Order::Fragments && !hasPlanes) {
      Expr used = min(depth * width - word * wordBits, wordBits).toInt(64);
      return readPadded(panel, owner, word, ceilDiv(depth * width, wordBits),
                        [&](const Exprs &indices) {
                          return plain->readBits(indices, wordBits) &
                                 ((1 << used) - 1).toInt(32);
                        });
    }
    auto readCode = [&](Expr position) {
      auto place = layout.getElementMap().invert().apply(
          {owner, owner.like(slot), position});
      return readPadded(
          panel, place[0], place[1], depth, [&](const Exprs &indices) {
            return plain ? plain->readCode(indices)
                         : emitExtract(floats, indices).asInt(width);
          });
    };
    return hasPlanes ? collectPlane(word, width, readCode)
                     : BitStream{readCode, {}, width}.read(word, wordBits);
  }

  Value packData() {
    Type entryType = builder.getIntegerType(layout.getEntryBits());
    return emitGenerate(
        builder, getSizes(type.getPartLayouts().data), entryType,
        [&](Exprs panel) {
          Expr minor = panel.pop_back_val(), major = panel.pop_back_val();
          auto place = layout.getDataMap(scheme).invert().apply({major, minor});
          Expr entry = Expr::getConstant(builder, builder.getI32Type(), 0);
          for (int64_t slot = 0; slot < layout.getSlots(); ++slot)
            entry = entry | (readWord(panel, place[0], slot, place[1])
                             << (slot * layout.wordBits));
          return entry.to(entryType);
        });
  }

  Value packPerBlock(const PartLayout &part, Type entryType,
                     function_ref<Expr(const Exprs &)> read) {
    int64_t block = part.blockLength;
    Expr blocks =
        block == Scheme::kWholeDim ? depth.like(1) : ceilDiv(depth, block);
    return emitGenerate(builder, getSizes(part), entryType, [&](Exprs panel) {
      Expr minor = panel.pop_back_val(), major = panel.pop_back_val();
      auto place = layout.getScaleMap(block).invert().apply({major, minor});
      return readPadded(panel, place[0], place[1], blocks, read);
    });
  }

  ImplicitLocOpBuilder &builder;
  QuantizedTensorType type;
  const Scheme &scheme;
  PackedLayout layout;
  /// The input is one or the other.
  Value floats;
  std::optional<StoredTensor> plain;
  SmallVector<OpFoldResult> sizes;
  Expr rows, depth;
};
} // namespace

Value fpq::lowerToLinalg(ImplicitLocOpBuilder &builder, PackOp op) {
  return PackLowering(builder, op).lower();
}
