//===- Npy.cpp - NumPy's files --------------------------------------------===//

#include "fpq/Support/Npy.h"

#include "NpyHeader.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/InterleavedRange.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
using namespace mlir::fpq;
using llvm::createStringError;

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

static const llvm::fltSemantics &getSemantics(const NpyHeader &header) {
  // ml_dtypes' bfloat16 is saved as two raw bytes.
  if (header.kind == 'V')
    return APFloat::BFloat();
  return header.elementBytes == 2   ? APFloat::IEEEhalf()
         : header.elementBytes == 4 ? APFloat::IEEEsingle()
                                    : APFloat::IEEEdouble();
}

/// Converts one element's bits. Returns nothing if `type` cannot hold it.
static std::optional<uint64_t> convert(uint64_t bits, const NpyHeader &header,
                                       Type type) {
  unsigned width = header.elementBytes * 8;
  if (auto floatType = dyn_cast<FloatType>(type)) {
    if (&getSemantics(header) == &floatType.getFloatSemantics())
      return bits;
    APFloat value(getSemantics(header), APInt(width, bits));
    bool losesInfo = false;
    if (value.convert(floatType.getFloatSemantics(),
                      APFloat::rmNearestTiesToEven, &losesInfo) &
        APFloat::opOverflow)
      return std::nullopt;
    return value.bitcastToAPInt().getZExtValue();
  }

  // A signless integer takes what fits as either kind.
  unsigned target = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  int64_t value = llvm::SignExtend64(bits, width);
  if (header.kind == 'i' && value < 0)
    return target > 1 && llvm::isIntN(target, value)
               ? std::optional<uint64_t>(value)
               : std::nullopt;
  return llvm::isUIntN(target, bits) ? std::optional(bits) : std::nullopt;
}

static llvm::Error verifyFits(const NpyHeader &header, size_t dataBytes,
                              RankedTensorType expected) {
  Type type = expected.getElementType();
  bool holdsFloats = header.kind == 'f' || header.kind == 'V';
  if (holdsFloats != isa<FloatType>(type) ||
      (header.kind == 'V' && !type.isBF16()))
    return createStringError("holds " + header.getTypeName() + ", but " +
                             debugString(expected) + " is expected");
  if (failed(verifyCompatibleShape(header.shape, expected.getShape())))
    return createStringError("has shape " +
                             llvm::interleaved_array(header.shape).str() +
                             ", but " + debugString(expected) + " is expected");

  // The sizes beside a zero must fit too, since they make the strides.
  std::optional<int64_t> needed = header.elementBytes;
  for (int64_t size : header.shape)
    needed = needed ? llvm::checkedMul(*needed, std::max<int64_t>(size, 1))
                    : std::nullopt;
  if (!needed)
    return createStringError("has a shape that is too large");
  if (llvm::is_contained(header.shape, 0))
    needed = 0;
  if (static_cast<size_t>(*needed) == dataBytes)
    return llvm::Error::success();
  return createStringError(
      (static_cast<size_t>(*needed) > dataBytes
           ? "is truncated: its shape needs "
           : "holds more than one array: its shape needs ") +
      Twine(*needed) + " bytes of data, but it has " + Twine(dataBytes));
}

static llvm::Expected<Array> parseNpy(StringRef file,
                                      RankedTensorType expected) {
  llvm::Expected<NpyHeader> header = NpyHeader::consume(file);
  if (!header)
    return header.takeError();
  if (llvm::Error error = verifyFits(*header, file.size(), expected))
    return error;
  llvm::Expected<Array> array = Array::allocate(expected.clone(header->shape));
  if (!array)
    return array;

  Type type = expected.getElementType();
  int64_t bytes = Array::getElementBytes(type);
  SmallVector<int64_t> strides = computeStrides(header->shape);
  for (int64_t i = 0, e = array->type.getNumElements(); i < e; ++i) {
    int64_t target = i;
    if (header->fortranOrder) {
      target = 0;
      int64_t rest = i;
      for (auto [size, stride] : llvm::zip_equal(header->shape, strides))
        target += std::exchange(rest, rest / size) % size * stride;
    }
    uint64_t bits = 0;
    std::memcpy(&bits, file.data() + i * header->elementBytes,
                header->elementBytes);
    if (header->bigEndian)
      bits = llvm::byteswap(bits) >> (64 - 8 * header->elementBytes);
    std::optional<uint64_t> converted = convert(bits, *header, type);
    if (!converted)
      return createStringError(
          "the value at " +
          llvm::interleaved_array(delinearize(target, strides)).str() +
          " does not fit " + debugString(type));
    std::memcpy(array->data.get() + target * bytes, &*converted, bytes);
  }
  return array;
}

llvm::Expected<Array> fpq::readNpy(StringRef path, RankedTensorType expected) {
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false);
  if (!file)
    return llvm::createFileError(path, file.getError());
  llvm::Expected<Array> array = parseNpy((*file)->getBuffer(), expected);
  if (!array)
    return llvm::createFileError(path, array.takeError());
  return array;
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

void fpq::writeNpy(const Array &array, raw_ostream &os) {
  Type type = array.type.getElementType();
  int64_t bytes = Array::getElementBytes(type);
  NpyHeader header;
  header.kind = isa<FloatType>(type)       ? 'f'
                : type.isInteger(1)        ? 'b'
                : type.isUnsignedInteger() ? 'u'
                                           : 'i';
  header.elementBytes = type.isBF16() ? 4 : bytes;
  header.shape = llvm::to_vector(array.type.getShape());
  header.write(os);

  StringRef data(array.data.get(), array.type.getNumElements() * bytes);
  if (type.isBF16())
    for (size_t i = 0; i < data.size(); i += 2)
      os << '\0' << '\0' << data.substr(i, 2);
  else if (type.isInteger(1))
    for (char value : data)
      os << static_cast<char>(value & 1);
  else
    os << data;
}
