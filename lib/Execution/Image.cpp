//===- Image.cpp - An object and its weights, in one file -----------------===//
//
// An image is a list of pieces: the object, then each weight's symbol and
// bytes, then an empty piece. Each piece follows its size, and both are
// aligned.
//
//===----------------------------------------------------------------------===//

#include "Image.h"

#include "fpq/Compatibility.h"

#include "llvm/Support/EndianStream.h"

using namespace mlir;
using namespace mlir::fpq;

static constexpr uint64_t kPieceAlignment = 64;

static void writePiece(StringRef bytes, raw_ostream &os) {
  llvm::support::endian::write<uint64_t>(os, bytes.size(),
                                         llvm::endianness::little);
  os.write_zeros(kPieceAlignment - sizeof(uint64_t));
  (os << bytes).write_zeros(-bytes.size() % kPieceAlignment);
}

llvm::Error Image::write(Translation &translation, raw_ostream &os) {
  SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  if (llvm::Error error =
          translation.emit(llvm::CodeGenFileType::ObjectFile, stream))
    return error;
  writePiece(object, os);
  for (const auto &[symbol, bytes] : translation.weights) {
    writePiece(symbol, os);
    writePiece({bytes.data(), bytes.size()}, os);
  }
  writePiece("", os);
  return llvm::Error::success();
}

llvm::Expected<Image> Image::open(StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(
      path, /*IsText=*/false, /*RequiresNullTerminator=*/false,
      /*IsVolatile=*/false, llvm::Align(kPieceAlignment));
  if (!file)
    return llvm::createFileError(path, file.getError());
  Image image{std::move(*file)};
  llvm::DataExtractor data =
      compat::getLittleEndianExtractor(image.file->getBuffer());
  llvm::DataExtractor::Cursor cursor(0);
  auto readPiece = [&] {
    uint64_t size = data.getU64(cursor);
    data.skip(cursor, kPieceAlignment - sizeof(uint64_t));
    StringRef bytes = data.getBytes(cursor, size);
    data.skip(cursor, -size % kPieceAlignment);
    return bytes;
  };
  image.object = readPiece();
  for (StringRef symbol; !(symbol = readPiece()).empty();) {
    StringRef bytes = readPiece();
    image.weights[symbol] = {bytes.data(), bytes.size()};
  }
  if (llvm::Error error = cursor.takeError())
    return llvm::createFileError(path, std::move(error));
  return image;
}
