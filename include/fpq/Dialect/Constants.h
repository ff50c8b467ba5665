//===- Constants.h - Weights in resource blobs ------------------*- C++ -*-===//

#ifndef FPQ_DIALECT_CONSTANTS_H
#define FPQ_DIALECT_CONSTANTS_H

#include "fpq/Dialect/FPQ.h"

#include "llvm/ADT/DenseSet.h"

namespace mlir::fpq {

/// Returns whether `count` elements are too many to make from a constant. That
/// is past 2^31, unless it stores as many, as a splat or a broadcast does not.
bool isTooLargeToExpand(Attribute attr, int64_t count);

/// Returns the resource key of `attr`, or nothing if it is inline.
StringRef getBlobName(Attribute attr);

/// Returns the stored bytes of a dense constant, which for a splat are one
/// element's. A narrow element takes a byte. Fails if its blob is elided or has
/// the wrong size.
FailureOr<ArrayRef<char>> getRawBytes(Attribute attr);
/// The same, but repeats a splat's in `storage`.
FailureOr<ArrayRef<char>> readBytes(Attribute attr, std::vector<char> &storage);

/// Reads the elements of a dense f32, bf16 or f16 constant.
class FloatReader {
public:
  /// Fails as `readBytes` does.
  static FailureOr<FloatReader> get(Attribute attr);
  explicit FloatReader(ArrayRef<float> values)
      : FloatReader({reinterpret_cast<const char *>(values.data()),
                     values.size() * sizeof(float)},
                    Element::get("f32"), /*isSplat=*/false) {}

  float operator[](int64_t index) const;
  /// Returns `count` values from `first` on: in place if they are f32, or else
  /// in `storage`.
  ArrayRef<float> read(int64_t first, int64_t count,
                       std::vector<float> &storage) const;

private:
  FloatReader(ArrayRef<char> bytes, Element element, bool isSplat)
      : bytes(bytes), element(std::move(element)), isSplat(isSplat) {}

  ArrayRef<char> bytes;
  Element element;
  bool isSplat;
};

/// Returns the parts of a constant of type `type`, which `fill` writes. Their
/// blobs are named after `name` and their content, so the same on every run.
ArrayAttr buildParts(QuantizedTensorType type, StringRef name,
                     function_ref<void(Parts<char *>)> fill);

/// Encodes `values` as such parts. `allFinite`, if given, learns whether the
/// values were.
ArrayAttr quantizeConstant(ArrayRef<float> values, QuantizedTensorType type,
                           const QuantizeOptions &options, StringRef name,
                           bool *allFinite = nullptr);

/// These take the plain `parts` of a constant of type `type`, and return null
/// if they cannot be read.
ArrayAttr packConstant(ArrayAttr parts, QuantizedTensorType type,
                       QuantizedTensorType packedType);
ArrayAttr sliceConstant(ArrayAttr parts, QuantizedTensorType type,
                        ArrayRef<int64_t> offsets,
                        QuantizedTensorType sliceType);
DenseElementsAttr dequantizeConstant(ArrayAttr parts, QuantizedTensorType type,
                                     RankedTensorType resultType);

/// Returns `values` rounded to `type`, in a blob that is named after `name`.
Attribute getFloatConstant(ArrayRef<float> values, RankedTensorType type,
                           StringRef name);

/// Returns whether every blob that `parts` name has its data.
bool areBlobsPresent(ArrayAttr parts);

/// Frees the blobs that a transformation leaves unused. A context never frees
/// one on its own, and they are most of a model.
///
/// Blobs belong to the context, so nothing is freed unless `root` is all that
/// it holds, which `FPQDialect::releasesBlobs` promises of a top-level module.
class BlobReleaser {
public:
  /// Notes the blobs that `root` uses now.
  explicit BlobReleaser(Operation *root);
  /// Frees those that it no longer uses, and notes the ones it does.
  void releaseUnused();

private:
  Operation *root;
  DenseSet<AsmResourceBlob *> used;
};

} // namespace mlir::fpq

#endif // FPQ_DIALECT_CONSTANTS_H
