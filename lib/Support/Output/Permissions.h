//===- Permissions.h - Who may read an output -------------------*- C++ -*-===//

#ifndef FPQ_LIB_SUPPORT_OUTPUT_PERMISSIONS_H
#define FPQ_LIB_SUPPORT_OUTPUT_PERMISSIONS_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/FileSystem.h"

namespace mlir::fpq {

/// Gives an open file the owner, group, mode and ACL of the file at `oldPath`.
std::error_code inheritPermissions(int descriptor, const std::string &oldPath);

/// Closes an open file, which is to be at `destination`, to those who cannot
/// read one of the files `sources`. "-" is standard input.
std::error_code limitPermissions(int descriptor, StringRef destination,
                                 ArrayRef<std::string> sources);

/// Narrows the process's umask, so that a file that other code makes at
/// `destination` is closed to those who cannot read one of `sources`.
void limitUmask(StringRef destination, ArrayRef<std::string> sources);

} // namespace mlir::fpq

#endif // FPQ_LIB_SUPPORT_OUTPUT_PERMISSIONS_H
