"""fpq's error and warning, whose text is safe to show on a terminal."""

import reprlib
from typing import Any


def make_printable(text: str) -> str:
    """Escapes what a terminal would obey or hide, which any name may hold."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class PrintableException(Exception):
    """Takes each line of its message as an argument, and escapes it."""

    def __init__(self, *lines: object) -> None:
        super().__init__(*(make_printable(str(line)) for line in lines))

    def __str__(self) -> str:
        return "\n".join(self.args)


class Error(PrintableException, ValueError):
    """The `ValueError` for invalid input, or for a failure to compile or run."""

    __module__ = "fpq"


def expect(value: object, kind: Any, meaning: str) -> None:
    """Refuses an argument of the wrong type, before it fails somewhere obscure."""
    if not isinstance(value, kind):
        raise Error(f"expected {meaning}, but got {reprlib.repr(value)}")


class Remark(PrintableException, UserWarning):
    """The `UserWarning` with which fpq reports what it did, or could not do.

    A remark reports a slow path, which weights were quantized or left in floats, or a
    gradient that will be lost.
    """

    __module__ = "fpq"
