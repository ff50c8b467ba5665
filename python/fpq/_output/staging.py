"""Where an output is written before it takes its place."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

PREFIX = ".fpq-tmp-"


@contextlib.contextmanager
def locking(folder: Path, *, waits: bool = True) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def remove_abandoned(folder: Path) -> None:
    """Removes what killed runs had staged. A live one holds the lock on its own."""
    for staged in list(folder.glob(f"{PREFIX}*/new")):
        with contextlib.suppress(OSError), locking(staged.parent, waits=False):
            shutil.rmtree(staged.parent)


@contextlib.contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Gives a private path in `folder`, or in the nearest that exists above it.

    What is written there is on the same file system, and inherits the group and
    the default ACL that it would have in `folder`.
    """
    folder = next(path for path in [folder, *folder.parents] if path.exists())
    remove_abandoned(folder)
    with (
        tempfile.TemporaryDirectory(prefix=PREFIX, dir=folder) as scratch,
        locking(Path(scratch)),
    ):
        yield Path(scratch, "new")
