//===- Permissions.cpp - Who may read an output ---------------------------===//

#include "Permissions.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Error.h"

#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <filesystem>

using namespace mlir;
namespace fs = llvm::sys::fs;

static constexpr const char *kAccessList = "system.posix_acl_access";

/// Whether the mode's group bits are an ACL's mask, and say nothing of the
/// group.
static bool hasAccessList(const std::string &path) {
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

/// Returns the folders above a file, the nearest first, with links resolved.
static SmallVector<std::string> listAncestors(StringRef spelling) {
  std::error_code error;
  std::filesystem::path path = std::filesystem::weakly_canonical(
      std::filesystem::absolute(spelling.str(), error), error);
  SmallVector<std::string> folders;
  while (path.has_relative_path()) {
    path = path.parent_path();
    folders.push_back(path.native());
  }
  return folders;
}

/// Returns the bits that a file of `group` may not have, since they are for
/// users who lack `access` to `path`.
static fs::perms findDenied(const std::string &path, fs::perms access,
                            uint32_t group) {
  fs::file_status status;
  if (fs::status(path, status))
    return fs::group_all | fs::others_all;
  fs::perms granted = status.permissions() & access, denied = fs::no_perms;
  bool isSameGroup = status.getGroup() == group && !hasAccessList(path);
  if (!(granted & (isSameGroup ? fs::group_all : fs::others_all)))
    denied |= fs::group_all;
  if (!(granted & fs::others_all))
    denied |= fs::others_all;
  return denied;
}

/// To read a source, a user must also pass through each folder above it. Those
/// that are above `destination` too guard the copy as they do the source.
static fs::perms findDeniedBySources(ArrayRef<std::string> sources,
                                     StringRef destination, uint32_t group) {
  SmallVector<std::string> shared = listAncestors(destination);
  fs::perms denied = fs::no_perms;
  for (const std::string &source : sources) {
    std::string path = source == "-" ? "/dev/stdin" : source;
    denied |= findDenied(path, fs::all_read, group);
    for (const std::string &folder : listAncestors(path))
      if (!llvm::is_contained(shared, folder))
        denied |= findDenied(folder, fs::all_exe, group);
  }
  return denied;
}

std::error_code fpq::limitPermissions(int descriptor, StringRef destination,
                                      ArrayRef<std::string> sources) {
  fs::file_status file;
  if (std::error_code error = fs::status(descriptor, file))
    return error;
  fs::perms mode = file.permissions() &
                   ~findDeniedBySources(sources, destination, file.getGroup());
  // A file system with no modes, such as FAT, refuses any attempt to set one.
  return mode == file.permissions() ? std::error_code()
                                    : fs::setPermissions(descriptor, mode);
}

/// Returns the group that a new file at `destination` would have.
static uint32_t predictGroup(StringRef destination) {
  for (const std::string &folder : listAncestors(destination))
    if (fs::file_status status; !fs::status(folder, status))
      return status.permissions() & fs::set_gid_on_exe ? status.getGroup()
                                                       : getegid();
  return getegid();
}

void fpq::limitUmask(StringRef destination, ArrayRef<std::string> sources) {
  umask(fs::getUmask() |
        findDeniedBySources(sources, destination, predictGroup(destination)));
}
