//===- Constants.cpp - Weights in resource blobs --------------------------===//

#include "fpq/Dialect/Constants.h"

#include "fpq/Format/Codec.h"
#include "fpq/Format/Packer.h"
#include "fpq/Runtime/Runtime.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::fpq;

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

StringRef fpq::getBlobName(Attribute attr) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(attr);
  return resource ? resource.getRawHandle().getKey() : "";
}

FailureOr<ArrayRef<char>> fpq::getRawBytes(Attribute attr) {
  if (auto dense = dyn_cast_if_present<DenseElementsAttr>(attr);
      dense && !isa<DenseStringElementsAttr>(dense))
    return dense.getRawData();
  auto resource = dyn_cast_if_present<DenseResourceElementsAttr>(attr);
  if (!resource)
    return failure();
  ArrayRef<char> bytes = resource.getData();
  ShapedType type = resource.getType();
  if (static_cast<int64_t>(bytes.size()) !=
      type.getNumElements() *
          llvm::divideCeilSigned(type.getElementTypeBitWidth(), 8))
    return failure();
  return bytes;
}

static bool isSplat(Attribute attr) {
  auto dense = dyn_cast<DenseElementsAttr>(attr);
  return dense && dense.isSplat();
}

bool fpq::isTooLargeToExpand(Attribute attr, int64_t count) {
  return count > int64_t{1} << 31 &&
         (isSplat(attr) || count > cast<ElementsAttr>(attr).getNumElements());
}

FailureOr<ArrayRef<char>> fpq::readBytes(Attribute attr,
                                         std::vector<char> &storage) {
  FailureOr<ArrayRef<char>> bytes = getRawBytes(attr);
  if (failed(bytes) || !isSplat(attr))
    return bytes;
  int64_t count = cast<ElementsAttr>(attr).getNumElements();
  if (isTooLargeToExpand(attr, count))
    return failure();
  storage.clear();
  for (int64_t i = 0; i < count; ++i)
    llvm::append_range(storage, *bytes);
  return ArrayRef(storage);
}

bool fpq::areBlobsPresent(ArrayAttr parts) {
  return llvm::all_of(
      parts, [](Attribute part) { return succeeded(getRawBytes(part)); });
}

FailureOr<FloatReader> FloatReader::get(Attribute attr) {
  FailureOr<ArrayRef<char>> bytes = getRawBytes(attr);
  if (failed(bytes))
    return failure();
  std::optional<Element> element =
      getElementOf(cast<ElementsAttr>(attr).getElementType());
  if (!element)
    return failure();
  return FloatReader(*bytes, *element, ::isSplat(attr));
}

float FloatReader::operator[](int64_t index) const {
  using namespace llvm::support::endian;
  if (isSplat)
    index = 0;
  if (element.getBitWidth() == 32)
    return f32::fromBits(read32le(bytes.data() + 4 * index));
  return element.decode(read16le(bytes.data() + 2 * index));
}

ArrayRef<float> FloatReader::read(int64_t first, int64_t count,
                                  std::vector<float> &storage) const {
  int width = element.getBitWidth();
  Floats::Kind kind = width == 32                   ? Floats::Kind::F32
                      : element.getName() == "bf16" ? Floats::Kind::BF16
                                                    : Floats::Kind::F16;
  if (!isSplat && llvm::isAddrAligned(llvm::Align(width / 8), bytes.data()))
    return Floats(bytes.data(), kind).read(first, count, storage);
  storage.resize(count);
  for (int64_t i = 0; i < count; ++i)
    storage[i] = (*this)[first + i];
  return storage;
}

namespace {
/// The bytes of a constant's parts.
struct PartReader {
  LogicalResult read(ArrayAttr attrs, const Scheme &scheme) {
    storage.resize(attrs.size());
    SmallVector<const char *> list;
    for (auto [attr, partStorage] : llvm::zip_equal(attrs, storage)) {
      FailureOr<ArrayRef<char>> bytes = readBytes(attr, partStorage);
      if (failed(bytes))
        return failure();
      list.push_back(bytes->data());
    }
    parts = Parts<const char *>::fromList(scheme, list);
    return success();
  }

  Parts<const char *> parts;
  SmallVector<std::vector<char>> storage;
};
} // namespace

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

static AsmResourceBlob allocateBlob(size_t size) {
  auto *data = static_cast<char *>(allocatePages(size));
  if (!data)
    throw std::bad_alloc();
  return AsmResourceBlob(
      ArrayRef(data, size), /*dataAlignment=*/64,
      [](void *memory, size_t, size_t) { std::free(memory); },
      /*dataIsMutable=*/true);
}

/// Adds `blob` under a key that ends in a hash of its content. Left to itself,
/// the blob manager numbers keys in the order that threads happen to reach it.
static Attribute insertBlob(ShapedType type, const Twine &name,
                            AsmResourceBlob blob) {
  ArrayRef<char> data = blob.getData();
  if (type.getRank() == 0 || data.empty())
    return DenseElementsAttr::getFromRawBuffer(type, data);

  MLIRContext *context = type.getContext();
  uint32_t hash = llvm::xxh3_64bits(StringRef(data.data(), data.size()));
  std::string key = llvm::formatv("{0}_{1:x-8}", name, hash);
  DialectResourceBlobManager::BlobEntry *entry =
      DenseResourceElementsHandle::getManagerInterface(context)
          .getBlobManager()
          .lookup(key);
  AsmResourceBlob *old = entry ? entry->getBlob() : nullptr;
  if (!old || old->getData() != data)
    return DenseResourceElementsAttr::get(type, key, std::move(blob));
  return DenseResourceElementsAttr::get(
      type, DenseResourceElementsHandle(
                entry, context->getLoadedDialect<BuiltinDialect>()));
}

ArrayAttr fpq::buildParts(QuantizedTensorType type, StringRef name,
                          function_ref<void(Parts<char *>)> fill) {
  const Scheme &scheme = type.getScheme();
  SmallVector<PartLayout> layouts = type.getPartLayouts().toList(scheme);
  std::vector<AsmResourceBlob> blobs;
  SmallVector<char *> pointers;
  for (const PartLayout &layout : layouts) {
    blobs.push_back(allocateBlob(layout.getByteSize(type.getShape())));
    pointers.push_back(blobs.back().getMutableData().data());
  }
  fill(Parts<char *>::fromList(scheme, pointers));

  SmallVector<Attribute> parts;
  for (auto [layout, partType, blob] :
       llvm::zip_equal(layouts, type.getPartTypes(), blobs))
    parts.push_back(insertBlob(
        cast<ShapedType>(partType),
        (name.empty() ? "fpq" : name) + "." + layout.name, std::move(blob)));
  return ArrayAttr::get(type.getContext(), parts);
}

ArrayAttr fpq::quantizeConstant(ArrayRef<float> values,
                                QuantizedTensorType type,
                                const QuantizeOptions &options, StringRef name,
                                bool *allFinite) {
  return buildParts(type, name, [&](Parts<char *> parts) {
    bool finite =
        quantize(type.getScheme(), options, type.getShape(), values, parts);
    if (allFinite)
      *allFinite = finite;
  });
}

Attribute fpq::getFloatConstant(ArrayRef<float> values, RankedTensorType type,
                                StringRef name) {
  // A bare element's data is the array of its codes.
  Element element = *getElementOf(type.getElementType());
  AsmResourceBlob blob =
      allocateBlob(values.size() * (element.getBitWidth() / 8));
  quantize(Scheme::getBare(element), {}, type.getShape(), values,
           {blob.getMutableData().data()});
  return insertBlob(type, name.empty() ? "fpq" : name, std::move(blob));
}

/// Returns the name of a constant that is made from `parts`.
static std::string deriveName(ArrayAttr parts, StringRef suffix) {
  StringRef name = getBlobName(parts[0]).rsplit(".data_").first;
  return name.empty() ? "" : (name + suffix).str();
}

ArrayAttr fpq::packConstant(ArrayAttr parts, QuantizedTensorType type,
                            QuantizedTensorType packedType) {
  PartReader plain;
  if (failed(plain.read(parts, type.getScheme())))
    return {};
  return buildParts(packedType, deriveName(parts, ".packed"),
                    [&](Parts<char *> packed) {
                      pack(type.getScheme(), type.getShape(),
                           *packedType.getPacking(), plain.parts, packed);
                    });
}

/// Copies the box of `sizes` whose corner is `source`, and returns its end.
static char *copyBox(const char *source, ArrayRef<int64_t> strides,
                     ArrayRef<int64_t> sizes, int64_t entryBytes,
                     char *target) {
  if (sizes.size() <= 1 || llvm::is_contained(sizes, 0))
    return std::copy_n(source, llvm::product_of(sizes) * entryBytes, target);
  for (int64_t i = 0; i < sizes.front(); ++i)
    target =
        copyBox(source + i * strides.front() * entryBytes, strides.drop_front(),
                sizes.drop_front(), entryBytes, target);
  return target;
}

ArrayAttr fpq::sliceConstant(ArrayAttr parts, QuantizedTensorType type,
                             ArrayRef<int64_t> offsets,
                             QuantizedTensorType sliceType) {
  const Scheme &scheme = type.getScheme();
  PartReader whole;
  if (failed(whole.read(parts, scheme)))
    return {};
  return buildParts(
      sliceType, deriveName(parts, ".slice"), [&](Parts<char *> slice) {
        for (auto [layout, source, target] : llvm::zip_equal(
                 type.getPartLayouts().toList(scheme),
                 whole.parts.toList(scheme), slice.toList(scheme))) {
          SmallVector<int64_t> strides =
              computeStrides(layout.getShape(type.getShape()));
          int64_t corner = 0;
          for (auto [extent, stride] : llvm::zip_equal(layout.extents, strides))
            corner +=
                extent.runs.empty() ? 0 : extent.evaluate(offsets) * stride;
          int64_t entryBytes = layout.bitWidth / 8;
          copyBox(source + corner * entryBytes, strides,
                  layout.getShape(sliceType.getShape()), entryBytes, target);
        }
      });
}

DenseElementsAttr fpq::dequantizeConstant(ArrayAttr parts,
                                          QuantizedTensorType type,
                                          RankedTensorType resultType) {
  PartReader reader;
  if (failed(reader.read(parts, type.getScheme())))
    return {};
  std::vector<float> values(resultType.getNumElements());
  dequantize(type.getScheme(), type.getShape(), reader.parts, values);

  auto floatType = cast<FloatType>(resultType.getElementType());
  auto round = [&](float value) {
    APFloat rounded(value);
    bool losesInfo = false;
    rounded.convert(floatType.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                    &losesInfo);
    return rounded;
  };
  return DenseElementsAttr::get(resultType, llvm::map_to_vector(values, round));
}

//===----------------------------------------------------------------------===//
// Releasing
//===----------------------------------------------------------------------===//

static DenseSet<AsmResourceBlob *> getUsedBlobs(Operation *root) {
  DenseSet<AsmResourceBlob *> blobs;
  auto *dialect = root->getContext()->getLoadedDialect<FPQDialect>();
  if (root->getParentOp() || !dialect || !dialect->releasesBlobs)
    return blobs;
  AttrTypeWalker walker;
  walker.addWalk([&](DenseResourceElementsAttr attr) {
    if (AsmResourceBlob *blob = attr.getRawHandle().getBlob())
      blobs.insert(blob);
  });
  root->walk([&](Operation *op) {
    walker.walk(op->getAttrDictionary());
    if (Attribute properties =
            op->isRegistered() ? nullptr : op->getPropertiesAsAttribute())
      walker.walk(properties);
  });
  return blobs;
}

BlobReleaser::BlobReleaser(Operation *root)
    : root(root), used(getUsedBlobs(root)) {}

void BlobReleaser::releaseUnused() {
  for (AsmResourceBlob *blob : std::exchange(used, getUsedBlobs(root)))
    if (!used.contains(blob))
      *blob = AsmResourceBlob();
}
