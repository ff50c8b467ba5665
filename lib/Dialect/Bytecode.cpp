//===- Bytecode.cpp - The versioned bytecode encoding ---------------------===//
//
// A scheme is written field by field, never by name, so stored files do not
// depend on the table of names. What a released version wrote must keep
// opening: add codes and flags, and never change the meaning of one.
//
//===----------------------------------------------------------------------===//

#include "fpq/Dialect/FPQ.h"

#include "mlir/Bytecode/BytecodeImplementation.h"

using namespace mlir;
using namespace mlir::fpq;

static constexpr uint64_t kCurrentVersion = 1;

namespace {
enum TypeCode : uint8_t { kCodebook = 0, kTensor = 1, kAbnormalFloat = 2 };

enum AttrCode : uint8_t { kScheme = 0 };

/// Says which optional fields of a scheme or a tensor type follow.
enum TensorFlag : uint16_t {
  kHasScale = 1 << 0,
  kHasGlobal = 1 << 1,
  kIsPacked = 1 << 2,
  kGlobalDivides = 1 << 3,
  kGlobalPerMatrix = 1 << 4,
  kHasZeroPoints = 1 << 5,
  kIsNested = 1 << 6,
  kHasOrder = 1 << 7,
  kHasOffsets = 1 << 8,
  kHasSuperBlocks = 1 << 9,
  kAllFlags = (1 << 10) - 1,
};

struct FPQDialectVersion : DialectVersion {
  uint64_t number = 0;
};
} // namespace

static void write(CodebookType type, DialectBytecodeWriter &writer) {
  // The scheme's block size decides its values.
  if (type.getElement().isAbnormalFloat())
    return writer.writeVarInt(kAbnormalFloat);
  writer.writeVarInt(kCodebook);
  writer.writeList(type.getElement().getCodebookValues(), [&](float value) {
    writer.writeVarInt(f32::toBits(value));
  });
}

/// As `readList`, which would reserve whatever length a damaged file gives.
template <typename T, typename Read>
static LogicalResult readShortList(DialectBytecodeReader &reader,
                                   uint64_t limit, SmallVectorImpl<T> &list,
                                   Read read) {
  uint64_t length = 0;
  if (failed(reader.readVarInt(length)))
    return failure();
  if (length > limit)
    return reader.emitError() << "expected a list of at most " << limit
                              << " numbers, but got " << length;
  list.resize(length);
  return success(
      llvm::all_of(list, [&](T &entry) { return succeeded(read(entry)); }));
}

static LogicalResult readSizes(DialectBytecodeReader &reader,
                               SmallVectorImpl<int64_t> &sizes) {
  return readShortList(reader, Scheme::kMaxRank, sizes, [&](int64_t &size) {
    return reader.readSignedVarInt(size);
  });
}

static Type readCodebook(MLIRContext *context, DialectBytecodeReader &reader) {
  SmallVector<float> values;
  auto readValue = [&](float &value) {
    uint64_t bits = 0;
    LogicalResult result = reader.readVarInt(bits);
    value = f32::fromBits(bits);
    return result;
  };
  if (failed(
          readShortList(reader, Element::kMaxCodebookSize, values, readValue)))
    return {};
  FailureOr<Element> element = diagnose(Element::getCodebook(values),
                                        [&] { return reader.emitError(); });
  return failed(element) ? Type() : CodebookType::get(context, *element);
}

static uint64_t getFlags(const Scheme &scheme) {
  return (scheme.getScale() ? kHasScale : 0) |
         (scheme.hasGlobalScale() ? kHasGlobal : 0) |
         (scheme.hasGlobalDivisor() ? kGlobalDivides : 0) |
         (scheme.hasGlobalPerMatrix() ? kGlobalPerMatrix : 0) |
         (scheme.hasZeroPoints() ? kHasZeroPoints : 0) |
         (scheme.hasOffsets() ? kHasOffsets : 0) |
         (scheme.getSuperBlockSize() ? kHasSuperBlocks : 0) |
         (scheme.getNestedRun() ? kIsNested : 0);
}

static void write(SchemeAttr attr, DialectBytecodeWriter &writer) {
  const Scheme &scheme = attr.getValue();
  writer.writeType(getTypeOf(scheme.getElement(), attr.getContext()));
  if (const Element *scale = scheme.getScale()) {
    writer.writeSignedVarInts(scheme.getBlock());
    writer.writeType(getTypeOf(*scale, attr.getContext()));
  }
  if (int64_t run = scheme.getNestedRun())
    writer.writeSignedVarInt(run);
  if (int64_t size = scheme.getSuperBlockSize())
    writer.writeSignedVarInt(size);
}

static void write(QuantizedTensorType type, DialectBytecodeWriter &writer) {
  std::optional<PackedLayout> packing = type.getPacking();
  bool hasOrder = packing && packing->order != PackedLayout::Order::Columns;
  writer.writeVarInt(kTensor);
  writer.writeVarInt(getFlags(type.getScheme()) | (packing ? kIsPacked : 0) |
                     (hasOrder ? kHasOrder : 0));
  writer.writeSignedVarInts(type.getShape());
  writer.writeType(type.getExpressedType());
  write(type.getSchemeAttr(), writer);
  if (packing)
    for (int64_t size : {packing->columns, packing->wordBits, packing->step})
      writer.writeSignedVarInt(size);
  if (hasOrder)
    writer.writeVarInt(static_cast<uint64_t>(packing->order));
}

static std::optional<Element> readElement(DialectBytecodeReader &reader) {
  Type type;
  if (failed(reader.readType(type)))
    return std::nullopt;
  std::optional<Element> element = getElementOf(type);
  if (!element)
    reader.emitError() << type << " is not an fpq element";
  return element;
}

static SchemeAttr readScheme(DialectBytecodeReader &reader, uint64_t flags) {
  using Span = ScaleLevel::Span;
  if (flags > kAllFlags) {
    reader.emitError() << "unknown fpq scheme flags " << flags;
    return {};
  }
  std::optional<Element> element = readElement(reader);
  if (!element)
    return {};
  std::vector<ScaleLevel> levels;
  if (flags & kHasScale) {
    SmallVector<int64_t, 2> block;
    std::optional<Element> scale =
        failed(readSizes(reader, block)) ? std::nullopt : readElement(reader);
    if (!scale)
      return {};
    levels.push_back({*scale, block});
    if (flags & kHasZeroPoints)
      levels[0].offset = Element::get("i8");
    if (flags & kHasOffsets)
      levels[0].offset = scale;
  }
  if (flags & kIsNested) {
    levels.push_back({Element::get("f32"), {0}, Span::Nested});
    if (failed(reader.readSignedVarInt(levels.back().block[0])))
      return {};
  }
  if (flags & kHasSuperBlocks) {
    levels.push_back({Element::get("f16"), {0}, Span::SuperBlock});
    if (flags & kHasOffsets)
      levels.back().offset = levels.back().type;
    if (failed(reader.readSignedVarInt(levels.back().block[0])))
      return {};
  }
  if (flags & kHasGlobal)
    levels.push_back({Element::get("f32"),
                      {},
                      flags & kGlobalPerMatrix ? Span::Matrix : Span::Tensor,
                      (flags & kGlobalDivides) != 0});
  FailureOr<Scheme> scheme = diagnose(Scheme::get(*element, levels),
                                      [&] { return reader.emitError(); });
  return failed(scheme) ? nullptr
                        : SchemeAttr::get(reader.getContext(), *scheme);
}

static Type readTensor(MLIRContext *context, DialectBytecodeReader &reader) {
  uint64_t flags = 0;
  SmallVector<int64_t> shape;
  Type expressedType;
  if (failed(reader.readVarInt(flags)) || failed(readSizes(reader, shape)) ||
      failed(reader.readType(expressedType)))
    return {};
  SchemeAttr scheme = readScheme(reader, flags);
  if (!scheme)
    return {};
  std::optional<PackedLayout> packing;
  if (flags & kIsPacked) {
    PackedLayout &layout = packing.emplace();
    for (int64_t *size : {&layout.columns, &layout.wordBits, &layout.step})
      if (failed(reader.readSignedVarInt(*size)))
        return {};
    uint64_t order = 0;
    if ((flags & kHasOrder) && failed(reader.readVarInt(order)))
      return {};
    if (order >= std::size(PackedLayout::kOrderNames)) {
      reader.emitError() << "unknown packing order " << order;
      return {};
    }
    layout.order = static_cast<PackedLayout::Order>(order);
  }
  return QuantizedTensorType::getChecked([&] { return reader.emitError(); },
                                         context, ArrayRef(shape),
                                         expressedType, scheme, packing);
}

namespace {
struct FPQBytecodeInterface : BytecodeDialectInterface {
  FPQBytecodeInterface(Dialect *dialect) : BytecodeDialectInterface(dialect) {}

  /// MLIR writes the other attributes as text.
  LogicalResult writeAttribute(Attribute attr,
                               DialectBytecodeWriter &writer) const final {
    auto scheme = dyn_cast<SchemeAttr>(attr);
    if (!scheme)
      return failure();
    writer.writeVarInt(kScheme);
    writer.writeVarInt(getFlags(scheme.getValue()));
    write(scheme, writer);
    return success();
  }

  Attribute readAttribute(DialectBytecodeReader &reader) const final {
    uint64_t code = 0, flags = 0;
    if (failed(reader.readVarInt(code)) || failed(reader.readVarInt(flags)))
      return {};
    if (code == kScheme)
      return readScheme(reader, flags);
    reader.emitError() << "unknown fpq attribute code " << code;
    return {};
  }

  LogicalResult writeType(Type type,
                          DialectBytecodeWriter &writer) const final {
    if (auto codebook = dyn_cast<CodebookType>(type))
      write(codebook, writer);
    else
      write(cast<QuantizedTensorType>(type), writer);
    return success();
  }

  Type readType(DialectBytecodeReader &reader) const final {
    uint64_t code = 0;
    if (failed(reader.readVarInt(code)))
      return {};
    if (code == kCodebook)
      return readCodebook(getContext(), reader);
    if (code == kAbnormalFloat)
      return CodebookType::get(getContext(), Element::get("af4"));
    if (code == kTensor)
      return readTensor(getContext(), reader);
    reader.emitError() << "unknown fpq type code " << code;
    return {};
  }

  void writeVersion(DialectBytecodeWriter &writer) const final {
    writer.writeVarInt(kCurrentVersion);
  }

  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const final {
    auto version = std::make_unique<FPQDialectVersion>();
    if (failed(reader.readVarInt(version->number)))
      return nullptr;
    if (version->number <= kCurrentVersion)
      return version;
    reader.emitError() << "the file has version " << version->number
                       << " of the fpq dialect, but this fpq reads up to "
                       << kCurrentVersion;
    return nullptr;
  }
};
} // namespace

void FPQDialect::registerBytecodeInterface() {
  addInterfaces<FPQBytecodeInterface>();
}
