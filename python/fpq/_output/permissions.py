"""Who may read an output."""

import errno
import os
import stat
from collections.abc import Iterable
from pathlib import Path

ACCESS_LIST = "system.posix_acl_access"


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


def limit_permissions(new: Path, sources: Iterable[Path]) -> None:
    """Closes `new` to those who cannot read one of `sources`."""
    status = new.stat()
    mode = status.st_mode
    for path in sources:
        source = path.stat()
        is_same_group = source.st_gid == status.st_gid and not read_access_list(path)
        if not source.st_mode & (stat.S_IRGRP if is_same_group else stat.S_IROTH):
            mode &= ~stat.S_IRWXG
        if not source.st_mode & stat.S_IROTH:
            mode &= ~stat.S_IRWXO
    # A file system with no modes, such as FAT, refuses any attempt to set one.
    if mode != status.st_mode:
        new.chmod(stat.S_IMODE(mode))
