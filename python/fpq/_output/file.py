"""A file that is whole, or as it was."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .._errors import Error
from .paths import blaming, get_version, resolve, sync
from .permissions import inherit_permissions, limit_permissions
from .staging import staging


def is_stream(path: Path) -> bool:
    """Tells a device, a pipe, or a file descriptor such as /dev/stdout.

    A descriptor may lead to a regular file, which the shell has opened already.
    """
    try:
        path.stat()
    except FileNotFoundError:
        return False
    if not path.is_file():
        return True
    while path.is_symlink() and not resolve(path.parent).is_relative_to("/proc"):
        path = path.parent / path.readlink()
    return path.is_symlink()


class OutputFile:
    """Its content goes to `staged`, which replaces the file on `commit`."""

    staged: Path

    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.expanduser(path))
        self.destination = resolve(path)
        self.is_stream = is_stream(self.path)
        self.old = get_version(self.destination)
        #: If the file is new, it is no more readable than any of these.
        self.sources: Sequence[Path] = ()

    def open(self, cleanup: contextlib.ExitStack) -> None:
        if self.destination.is_dir():
            raise Error(f"{self.path}: is a folder")
        # A rename would pass over the old file's write protection.
        if self.old and not os.access(self.destination, os.W_OK):
            raise Error(f"{self.path}: is write-protected")
        folder = self.destination.parent
        if self.is_stream:
            folder = Path(tempfile.gettempdir())
        self.staged = cleanup.enter_context(staging(folder))

    def write_text(self, text: str) -> None:
        with blaming(self.path):
            self.staged.write_text(text, "utf-8", "backslashreplace")

    def finish(self, cleanup: contextlib.ExitStack) -> None:
        """Does all that may fail, short of replacing the file."""
        if self.is_stream:
            return
        sync(self.staged)
        version = get_version(self.destination)
        if version is None:
            limit_permissions(self.staged, self.sources)
        elif version == self.old:
            inherit_permissions(self.staged, self.destination)
        else:
            raise Error(
                f"{self.path}: was made or changed during the write,"
                " and is left as it is"
            )

    def commit(self) -> None:
        if self.is_stream:
            with self.staged.open("rb") as staged, self.path.open("ab") as stream:
                shutil.copyfileobj(staged, stream)
            return
        self.destination.parent.mkdir(parents=True, exist_ok=True)
        self.staged.replace(self.destination)
