//===- Permissions.cpp - Who may read an output ---------------------------===//

#include "Permissions.h"

#include "llvm/Support/Error.h"

#include <linux/limits.h>
#include <sys/xattr.h>

using namespace mlir;
namespace fs = llvm::sys::fs;

static constexpr const char *kAccessList = "system.posix_acl_access";

bool fpq::hasAccessList(const std::string &path) {
  return getxattr(path.c_str(), kAccessList, nullptr, 0) > 0;
}

/// With an ACL, the mode's group bits are only its mask, so the mode alone
/// would open the file to its whole group.
static std::error_code copyAccessList(int descriptor,
                                      const std::string &oldPath) {
  std::vector<char> list(XATTR_SIZE_MAX);
  ssize_t size =
      getxattr(oldPath.c_str(), kAccessList, list.data(), list.size());
  int result = size < 0
                   ? fremovexattr(descriptor, kAccessList)
                   : fsetxattr(descriptor, kAccessList, list.data(), size, 0);
  if (result == 0 || errno == ENODATA || errno == ENOTSUP)
    return {};
  return llvm::errnoAsErrorCode();
}

std::error_code fpq::inheritPermissions(int descriptor,
                                        const std::string &oldPath) {
  fs::file_status old;
  if (std::error_code error = fs::status(oldPath, old))
    return error;
  fs::perms mode = old.permissions();
  // Only root may give a file away, and only a member may give it to a group.
  constexpr uint32_t kUnchanged = -1;
  if (fs::changeFileOwnership(descriptor, old.getUser(), kUnchanged))
    mode &= ~fs::set_uid_on_exe;
  if (fs::changeFileOwnership(descriptor, kUnchanged, old.getGroup())) {
    mode &= ~fs::set_gid_on_exe;
    if (!(mode & fs::others_read))
      mode &= ~fs::group_all;
  }
  if (std::error_code error = copyAccessList(descriptor, oldPath))
    return error;
  return fs::setPermissions(descriptor, mode);
}

std::error_code fpq::limitPermissions(int descriptor,
                                      ArrayRef<fs::file_status> sources) {
  fs::file_status file;
  if (std::error_code error = fs::status(descriptor, file))
    return error;
  fs::perms mode = file.permissions();
  for (const fs::file_status &source : sources) {
    bool isSameGroup = source.getGroup() == file.getGroup();
    if (!(source.permissions() &
          (isSameGroup ? fs::group_read : fs::others_read)))
      mode &= ~fs::group_all;
    if (!(source.permissions() & fs::others_read))
      mode &= ~fs::others_all;
  }
  // A file system with no modes, such as FAT, refuses any attempt to set one.
  return mode == file.permissions() ? std::error_code()
                                    : fs::setPermissions(descriptor, mode);
}
