"""A folder that fpq shares with the user.

The folder itself is never replaced, so it keeps its permissions, its other files,
and any shell that is in it. Only files that its manifest lists, and that nobody
has edited, are replaced or removed.
"""

import contextlib
import dataclasses
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from .._errors import Error
from .manifest import MANIFEST, Manifest, hash_file, is_inside, write_manifest
from .paths import Inputs, Version, get_version, resolve, sync
from .permissions import inherit_permissions, limit_permissions
from .staging import locking, staging


@dataclasses.dataclass
class NewFile:
    #: The files and folders that it was made from.
    sources: Sequence[Path]
    #: A companion gives way to a file of the user's that has its name.
    is_companion: bool
    hash: str = ""


class OutputFolder:
    """Its files go to `staged`, and move into the folder on `commit`."""

    staged: Path

    def __init__(self, path: Path, inputs: Inputs, reserved: Collection[str]) -> None:
        self.path = Path(os.path.expanduser(path))
        self.destination = resolve(path)
        self.inputs, self.reserved = inputs, reserved
        self.files: dict[str, NewFile] = {}
        #: Tells the files of an earlier write that are still of use.
        self.retains: Callable[[str], bool] = lambda _: False
        #: The user's files that stay in place of a companion that differs.
        self.kept: list[str] = []
        #: The files to replace or remove, or None if the folder is new.
        self.outdated: dict[str, Version | None] | None = None

    def open(self, cleanup: contextlib.ExitStack) -> None:
        if get_version(self.destination):
            with self.lock():
                self.verify_free(self.reserved, self.read_manifest().is_unchanged)
                self.verify_writable(self.reserved)
        self.staged = cleanup.enter_context(staging(self.destination))
        self.staged.mkdir()

    def add(
        self, name: str, sources: Sequence[Path] = (), *, is_companion: bool = False
    ) -> Path:
        """Returns where to write a file. Files arrive in the order of these calls."""
        self.files[name] = NewFile(sources, is_companion)
        (self.staged / name).parent.mkdir(parents=True, exist_ok=True)
        return self.staged / name

    def lock(self) -> contextlib.AbstractContextManager[None]:
        """Locks the folder, so that two runs that end together do not mix files."""
        if not self.destination.is_dir():
            raise Error(f"{self.path}: exists, and is no folder")
        return locking(self.destination)

    def read_manifest(self) -> Manifest:
        manifest = Manifest.read(self.destination)
        for name in [MANIFEST, *self.reserved, *manifest.hashes]:
            self.inputs.refuse(self.destination / name, self.path / name)
        return manifest

    def is_taken(self, name: str) -> bool:
        """Whether something is at `name`, or a link or a file is on the way to it."""
        path = self.destination / name
        return (
            os.path.lexists(path)
            or not is_inside(self.destination, name)
            or any(folder.is_file() for folder in path.parents)
        )

    def verify_free(self, names: Iterable[str], is_own: Callable[[str], bool]) -> None:
        for name in names:
            if self.is_taken(name) and not is_own(name):
                raise Error(
                    f"{self.path}: holds {name}, which fpq did not write, or which"
                    " was edited; move it away, or choose another folder"
                )

    def verify_writable(self, names: Iterable[str]) -> None:
        """A rename would pass over an old file's write protection."""
        for name in names:
            path = self.destination / name
            if path.exists() and not os.access(path, os.W_OK):
                raise Error(f"{self.path / name}: is write-protected")

    def finish(self, cleanup: contextlib.ExitStack) -> None:
        """Does all that may fail, short of moving files."""
        for name, file in self.files.items():
            sync(self.staged / name)
            file.hash = hash_file(self.staged / name)
        retained = {}
        if get_version(self.destination):
            cleanup.enter_context(self.lock())
            retained = self.plan_update()
        hashes = {name: file.hash for name, file in self.files.items()}
        write_manifest(self.staged, retained | hashes)
        sync(self.staged / MANIFEST)
        self.files = {MANIFEST: NewFile((), is_companion=False)} | self.files
        self.set_permissions()

    def plan_update(self) -> dict[str, str]:
        """Decides on each old file, and returns the hashes of fpq's that stay."""
        manifest = self.read_manifest()
        own = {}
        for name in reversed(manifest.hashes):
            # The version comes first, so that an edit during the hashing shows.
            version = get_version(self.destination / name)
            if manifest.is_unchanged(name):
                own[name] = version
        needed = [name for name, file in self.files.items() if not file.is_companion]
        self.verify_free([*self.reserved, *needed], own.__contains__)

        for name in [n for n in self.files if self.is_taken(n) and n not in own]:
            path, companion = self.destination / name, self.files.pop(name)
            if not path.is_file() or hash_file(path) != companion.hash:
                self.kept.append(name)
        retained = [n for n in own if n not in self.files and self.retains(n)]
        self.outdated = {name: own[name] for name in own if name not in retained}
        self.verify_writable(self.outdated)
        if version := get_version(self.destination / MANIFEST):
            self.outdated[MANIFEST] = version
        return {name: hash_file(self.destination / name) for name in retained}

    def set_permissions(self) -> None:
        outdated = self.outdated or {}
        for name, file in self.files.items():
            path = self.staged / name
            if name in outdated:
                inherit_permissions(path, self.destination / name)
            elif not file.is_companion:
                # A shard takes the place of the old ones, whatever their names.
                old = [self.destination / n for n in outdated if n not in self.files]
                limit_permissions(path, [n for n in old if n.suffix == path.suffix])
            if file.is_companion or name not in outdated:
                limit_permissions(path, file.sources)
            limit_permissions(path.parent, filter(Path.is_dir, file.sources))

    def commit(self) -> None:
        if self.outdated is None:
            self.destination.parent.mkdir(parents=True, exist_ok=True)
            self.staged.rename(self.destination)
            return
        # If the process is killed in between, the old files are in this folder.
        backup = Path(tempfile.mkdtemp(prefix="fpq.old-", dir=self.destination))
        moves: list[tuple[Path, Path]] = []
        try:
            self.exchange_files(self.outdated, backup, moves)
        except BaseException:
            for source, target in reversed(moves):
                if os.path.lexists(target) and not os.path.lexists(source):
                    target.rename(source)
            remove_empty_folders(backup, self.outdated)
            with contextlib.suppress(OSError):
                backup.rmdir()
            raise
        shutil.rmtree(backup)
        remove_empty_folders(self.destination, self.outdated)

    def exchange_files(
        self,
        outdated: dict[str, Version | None],
        backup: Path,
        moves: list[tuple[Path, Path]],
    ) -> None:
        """Removes all old files before adding new ones, so no reader finds a mix."""

        def move(source: Path, target: Path) -> None:
            moves.append((source, target))
            source.rename(target)

        for name, version in outdated.items():
            (backup / name).parent.mkdir(parents=True, exist_ok=True)
            move(self.destination / name, backup / name)
            if get_version(backup / name) != version:
                raise Error(f"{self.path / name}: was changed during the write")
        for name in self.files:
            if not (self.staged / name).exists():
                continue  # It came with its subfolder.
            self.verify_free([name], is_own=lambda _: False)
            # A new subfolder moves whole, and so has its permissions from the start.
            path = Path(name)
            while not (self.destination / path.parent).exists():
                path = path.parent
            move(self.staged / path, self.destination / path)


def remove_empty_folders(root: Path, names: Iterable[str]) -> None:
    """Removes the subfolders that held `names`, where nothing else is in them."""
    for name in names:
        for folder in Path(name).parents[:-1]:
            with contextlib.suppress(OSError):
                (root / folder).rmdir()
