//===- Permissions.h - Who may read an output -------------------*- C++ -*-===//

#ifndef FPQ_LIB_EXECUTION_OUTPUT_PERMISSIONS_H
#define FPQ_LIB_EXECUTION_OUTPUT_PERMISSIONS_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/FileSystem.h"

namespace mlir::fpq {

/// Gives an open file the owner, group, mode and ACL of the file at `oldPath`.
std::error_code inheritPermissions(int descriptor, const std::string &oldPath);

/// Whether the mode's group bits are an ACL's mask, and say nothing of the
/// group.
bool hasAccessList(const std::string &path);

/// Closes an open file to those who cannot read one of `sources`.
std::error_code limitPermissions(int descriptor,
                                 ArrayRef<llvm::sys::fs::file_status> sources);

} // namespace mlir::fpq

#endif // FPQ_LIB_EXECUTION_OUTPUT_PERMISSIONS_H
