"""`fpq.files`, which tells the files that fpq wrote in a folder from the user's."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

from .._config import Config
from .._errors import Error
from .paths import resolve

MANIFEST = "fpq.files"


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_inside(folder: Path, name: str) -> bool:
    """Whether `name` stays in `folder`, with no link or `..` on the way."""
    path = folder / name
    return "\0" not in name and folder in path.parents and resolve(path) == path


def write_manifest(folder: Path, hashes: Mapping[str, str]) -> None:
    (folder / MANIFEST).write_text(json.dumps({"sha256": hashes}, indent=2) + "\n")


@dataclasses.dataclass
class Manifest:
    folder: Path
    #: By name, in the order of writing. fpq 0.1 listed the names alone.
    hashes: dict[str, str | None]

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / MANIFEST
        if not os.path.lexists(path):
            return cls(folder, {})
        text = path.read_bytes() if path.is_file() else b""
        if text.startswith(b"{"):
            hashes = Config.parse(str(path), text).require("sha256", dict)
        else:
            hashes = dict.fromkeys(os.fsdecode(text).splitlines())
        if "config.json" not in hashes:
            raise Error(f"{path}: is no list that fpq wrote; move it away")
        return cls(folder, {n: h for n, h in hashes.items() if is_inside(folder, n)})

    def is_unchanged(self, name: str) -> bool:
        """Whether the file is there, and is as fpq wrote it."""
        path = self.folder / name
        if name not in self.hashes or not path.is_file():
            return False
        if self.hashes[name] is not None:
            return hash_file(path) == self.hashes[name]
        # The list was written last, so a file that is newer has been edited.
        file, listing = path.stat(), (self.folder / MANIFEST).stat()
        if file.st_mtime_ns > listing.st_mtime_ns:
            return False
        # A file that was moved in may be older, but its inode has changed since. So
        # has every inode of a copied folder, whose model must still be replaceable.
        is_model = name == "config.json" or ".safetensors" in name
        return is_model or file.st_ctime_ns <= listing.st_ctime_ns
