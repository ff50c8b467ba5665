"""The one way in which fpq's Python writes a user's files.

A command names what it reads, opens what it writes, and fills that in:

    with Outputs(inputs) as outputs:
        page = outputs.open_file(path, FileFormat("a web page", ".html"))
        page.write_text(render())

Outputs take their places when the block ends, and none does if it raises.
docs/files.md states the rules, which include/fpq/Support/Outputs.h shares.
"""

import contextlib
from collections.abc import Collection, Iterable
from pathlib import Path
from types import TracebackType
from typing import Self, TypeVar

from .._errors import Error
from .file import OutputFile
from .folder import OutputFolder
from .formats import FileFormat, verify_name
from .manifest import MANIFEST
from .paths import Inputs, blaming, resolve

__all__ = [
    "MANIFEST",
    "FileFormat",
    "OutputFile",
    "OutputFolder",
    "Outputs",
    "blaming",
    "resolve",
]

T = TypeVar("T", bound=OutputFile | OutputFolder)


class Outputs:
    """The files and folders that one command writes, none of which is an input."""

    def __init__(self, inputs: Iterable[Path | str | None] = ()) -> None:
        self.inputs = Inputs(Path(path) for path in inputs if path)
        self.outputs: list[OutputFile | OutputFolder] = []
        self.cleanup = contextlib.ExitStack()

    def open_file(self, path: Path, format: FileFormat) -> OutputFile:
        with blaming(path):
            return self.add(OutputFile(path), format)

    def open_folder(
        self, path: Path, format: FileFormat, reserved: Collection[str]
    ) -> OutputFolder:
        """Refuses a folder in which a file of the user's has a `reserved` name."""
        with blaming(path):
            return self.add(OutputFolder(path, self.inputs, reserved), format)

    def add(self, output: T, format: FileFormat) -> T:
        self.inputs.refuse(output.destination, output.path)
        verify_name(output.path, format)
        if output.path.is_symlink():
            verify_name(output.destination, format)
        for other in self.outputs:
            pair = output.destination, other.destination
            if pair[0].is_relative_to(pair[1]) or pair[1].is_relative_to(pair[0]):
                raise Error(f"{output.path}: would be written over {other.path}")
        output.open(self.cleanup)
        self.outputs.append(output)
        return output

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with self.cleanup:
            if error is not None:
                return
            for output in self.outputs:
                with blaming(output.path):
                    output.finish(self.cleanup)
            for output in self.outputs:
                with blaming(output.path):
                    output.commit()
