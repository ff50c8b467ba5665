"""Runs the command `fpq` in this process, which has imported PyTorch already."""

import contextlib
import io
import signal
import sys
from unittest import mock

from fpq.cli import main


def run_here(*words, stdin=""):
    """Returns what it prints, and its notes. An error raises `SystemExit`."""
    output, notes = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["fpq", *map(str, words)]),
        mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()))),
        mock.patch.object(signal, "signal"),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(notes),
    ):
        main()
    return output.getvalue(), notes.getvalue()
