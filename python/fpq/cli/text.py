"""What the commands print and write."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from tqdm import tqdm

from .._native import Error
from ..checkpoint import Checkpoint, Entry


def make_printable(text: str) -> str:
    """A tensor's name may hold what a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def spell_bytes(count: int) -> str:
    """It rounds down, so that no size shows as 1024.00 of its unit."""
    power = min((max(count, 1).bit_length() - 1) // 10, 4)
    return (
        f"{100 * count // 1024**power / 100:.2f} {' KMGT'[power]}iB"
        if power
        else f"{count} B"
    )


def count_bits(nbytes: int, size: int) -> float:
    return 8 * nbytes / size if size else 0.0


def print_table(rows: Sequence[Sequence[str]], texts: int) -> None:
    """The first columns are `texts`, and the others are numbers."""
    rows = [[*map(make_printable, row)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.ljust(widths[i]) if i < texts else cell.rjust(widths[i])
            for i, cell in enumerate(row)
        )
        print("  ".join(cells).rstrip())


def show_progress(entries: Sequence[Entry]) -> Iterable[Entry]:
    with tqdm(
        total=sum(entry.size for entry in entries),
        unit=" weights",
        unit_scale=True,
        disable=None,
    ) as bar:
        for entry in entries:
            yield entry
            bar.update(entry.size)


def verify_not_source(output: Path, checkpoint: Checkpoint) -> None:
    """What the commands write beside a model, they may write again."""
    if not output.exists():
        return
    is_beside = output.absolute().parent.samefile(checkpoint.folder)
    is_own = output.suffix in (".html", ".mlir") or output.stem in ("recipe", "report")
    is_other_file = checkpoint.path.is_file() and output.suffix == ".safetensors"
    if any(map(output.samefile, (checkpoint.path, checkpoint.folder))) or (
        is_beside and output.is_file() and not is_own and not is_other_file
    ):
        raise Error(f"{output}: would replace its own source")


def write_text(path: Path, text: str) -> None:
    """The file is whole, or as it was."""
    if path.exists() and not path.is_file():
        path.write_text(text, "utf-8")
        return
    path = Path(os.path.realpath(path))
    with tempfile.TemporaryDirectory(prefix=".fpq-", dir=path.parent) as folder:
        Path(folder, "new").write_text(text, "utf-8", "backslashreplace")
        os.replace(Path(folder, "new"), path)
