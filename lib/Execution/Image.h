//===- Image.h - An object and its weights, in one file ---------*- C++ -*-===//

#ifndef FPQ_LIB_EXECUTION_IMAGE_H
#define FPQ_LIB_EXECUTION_IMAGE_H

#include "fpq/Target/Host/Translation.h"

#include "llvm/Support/MemoryBuffer.h"

namespace mlir::fpq {

/// A file that is mapped, so its weights may have any size and are not copied.
struct Image {
  static llvm::Error write(Translation &translation, raw_ostream &os);
  /// Ignores any bytes after the image's own.
  static llvm::Expected<Image> open(StringRef path);

  std::unique_ptr<llvm::MemoryBuffer> file;
  StringRef object = {};
  llvm::StringMap<ArrayRef<char>> weights = {};
};

} // namespace mlir::fpq

#endif // FPQ_LIB_EXECUTION_IMAGE_H
