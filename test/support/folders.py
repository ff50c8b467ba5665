"""Builds and inspects the files that tests of outputs work on."""

import contextlib
import errno
import os
import stat
import struct
from pathlib import Path

import pytest

ACL = "system.posix_acl_access"


def snapshot(folder="."):
    """Returns all that is under a folder, with each file's bytes."""
    return {
        str(path.relative_to(folder)): os.path.isfile(path) and path.read_bytes()
        for path in Path(folder).rglob("*")
    }


def list_files(folder):
    return {name for name, content in snapshot(folder).items() if content is not False}


def write_files(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@contextlib.contextmanager
def umask(mask):
    old = os.umask(mask)
    try:
        yield
    finally:
        os.umask(old)


def spell_differently(name):
    """Returns paths that all lead to one file, and makes the links for them."""
    suffix = Path(name).suffix
    Path("deep/deeper").mkdir(parents=True)
    Path("down").symlink_to("deep/deeper")
    Path("here").symlink_to(".")
    Path(f"soft{suffix}").symlink_to(name)
    Path(f"hard{suffix}").hardlink_to(os.path.realpath(name))
    others = f"down/../../{name}", f"here/{name}", f"soft{suffix}", f"hard{suffix}"
    return [name, os.path.abspath(name), *others]


def grant(path, user):
    """Lets one other user read a private file, and returns that ACL."""
    owner, named, group, mask, others, nobody = 1, 2, 4, 16, 32, 0xFFFFFFFF
    entries = [(owner, 6, nobody), (named, 4, user), (group, 0, nobody)]
    entries += [(mask, 4, nobody), (others, 0, nobody)]
    data = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *e) for e in entries)
    try:
        os.setxattr(path, ACL, data)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        pytest.skip("this file system has no ACLs")
    return data
