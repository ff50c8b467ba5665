"""Where a path leads, and what is there."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from .._errors import Error


class Version(NamedTuple):
    """Differs once a file has been edited or replaced."""

    inode: int
    size: int
    modified: int


def get_version(path: Path) -> Version | None:
    try:
        status = path.lstat()
    except FileNotFoundError:
        return None
    return Version(status.st_ino, status.st_size, status.st_mtime_ns)


def resolve(path: Path) -> Path:
    """Follows links, even one whose file does not exist yet."""
    return Path(os.path.realpath(os.path.expanduser(path)))


class Inputs:
    """Knows files by device and inode, which no link or spelling disguises."""

    def __init__(self, paths: Iterable[Path]) -> None:
        # A terminal may be both read and written.
        self.statuses = {
            path: path.stat() for path in paths if path.is_file() or path.is_dir()
        }

    def refuse(self, output: Path, spelling: Path) -> None:
        if not output.exists():
            return
        status = output.stat()
        for path, source in self.statuses.items():
            if os.path.samestat(status, source):
                raise Error(f"{spelling}: would replace its own source, {path}")


def sync(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


@contextlib.contextmanager
def blaming(output: Path) -> Iterator[None]:
    """Makes an error name the output, rather than a temporary file."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"{output}: cannot be written: {error.strerror or error}") from None
