"""What the commands print."""

import contextlib
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tqdm import tqdm

from .._errors import Remark, make_printable
from ..checkpoint import Entry


def escape_controls(text: str) -> str:
    """Escapes what a terminal would obey in running text, and keeps its lines."""
    return re.sub(
        r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: make_printable(match[0]), text
    )


def print_note(text: str) -> None:
    print(f"fpq: {make_printable(text)}", file=sys.stderr)


@contextlib.contextmanager
def printing_remarks() -> Iterator[None]:
    """Prints each remark as notes, without the source line that a warning has."""
    show_warning = warnings.showwarning

    def show(message: Warning | str, *details: Any, **options: Any) -> None:
        if isinstance(message, Remark):
            for line in str(message).splitlines():
                print_note(line)
        else:
            show_warning(message, *details, **options)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield


def spell_bytes(count: int) -> str:
    """Formats a size, rounded down so that none shows as 1024.00 of its unit."""
    power = min((max(count, 1).bit_length() - 1) // 10, 4)
    if not power:
        return f"{count} B"
    return f"{100 * count // 1024**power / 100:.2f} {' KMGT'[power]}iB"


def count_bits(nbytes: int, size: int) -> float:
    return 8 * nbytes / size if size else 0.0


def print_table(rows: Sequence[Sequence[str]], texts: int) -> None:
    """Prints a table with `texts` columns of text, and then numbers."""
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
