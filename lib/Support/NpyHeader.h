//===- NpyHeader.h - The start of a NumPy file ------------------*- C++ -*-===//

#ifndef FPQ_LIB_SUPPORT_NPYHEADER_H
#define FPQ_LIB_SUPPORT_NPYHEADER_H

#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/Error.h"

namespace mlir::fpq {

/// What `numpy.lib.format` puts before an array's data.
struct NpyHeader {
  /// NumPy's letter: 'f', 'i', 'u', 'b', or 'V' for raw bytes.
  char kind = 0;
  int64_t elementBytes = 0;
  bool bigEndian = false;
  bool fortranOrder = false;
  llvm::SmallVector<int64_t> shape;

  /// Takes the header off the front of `file`.
  static llvm::Expected<NpyHeader> consume(llvm::StringRef &file);
  void write(llvm::raw_ostream &os) const;
  /// Returns the name of the dtype, such as "float32".
  std::string getTypeName() const;
};

} // namespace mlir::fpq

#endif // FPQ_LIB_SUPPORT_NPYHEADER_H
