"""Who may read an output."""

import errno
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from .paths import resolve

ACCESS_LIST = "system.posix_acl_access"
READ = stat.S_IRGRP | stat.S_IROTH
SEARCH = stat.S_IXGRP | stat.S_IXOTH


def read_access_list(path: Path) -> bytes | None:
    """Returns a file's ACL. With one, the mode's group bits are only its mask."""
    try:
        return os.getxattr(path, ACCESS_LIST)
    except OSError as error:
        if error.errno not in (errno.ENODATA, errno.ENOTSUP):
            raise
        return None


def inherit_permissions(new: Path, old: Path) -> None:
    """Gives `new` the owner, group, mode and ACL of the file that it replaces."""
    status = old.stat()
    mode = stat.S_IMODE(status.st_mode)
    # Only root may give a file away, and only a member may give it to a group.
    try:
        os.chown(new, status.st_uid, -1)
    except OSError:
        mode &= ~stat.S_ISUID
    try:
        os.chown(new, -1, status.st_gid)
    except OSError:
        mode &= ~stat.S_ISGID
        if not mode & stat.S_IROTH:
            mode &= ~stat.S_IRWXG
    if entries := read_access_list(old):
        os.setxattr(new, ACCESS_LIST, entries)
    elif read_access_list(new):
        os.removexattr(new, ACCESS_LIST)
    new.chmod(mode)


def find_denied(path: Path, access: int, group: int) -> int:
    """Returns the bits of a file of `group` for those who lack `access` to `path`."""
    status = path.stat()
    granted, denied = status.st_mode & access, 0
    is_same_group = status.st_gid == group and not read_access_list(path)
    if not granted & (stat.S_IRWXG if is_same_group else stat.S_IRWXO):
        denied |= stat.S_IRWXG
    if not granted & stat.S_IRWXO:
        denied |= stat.S_IRWXO
    return denied


def limit_permissions(new: Path, sources: Iterable[Path]) -> None:
    """Closes `new` to those who cannot read one of `sources`.

    To read a source, a user must also pass through each folder above it. Those
    that are above `new` too guard the copy as they do the source.
    """
    status, shared = new.stat(), resolve(new).parents
    mode = status.st_mode
    for source in map(resolve, sources):
        mode &= ~find_denied(source, READ, status.st_gid)
        for folder in source.parents:
            if folder not in shared:
                mode &= ~find_denied(folder, SEARCH, status.st_gid)
    # A file system with no modes, such as FAT, refuses any attempt to set one.
    if mode != status.st_mode:
        new.chmod(stat.S_IMODE(mode))
