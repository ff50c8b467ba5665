"""Starts the wheel's programs. It is apart from `fpq`, which is slow to import."""

import os
import sys
import sysconfig
from pathlib import Path


def start() -> None:
    program = Path(__file__).parents[1] / "fpq" / "bin" / Path(sys.argv[0]).name
    # iree-compile may be in this environment, and that off the path.
    folders = *os.get_exec_path(), sysconfig.get_path("scripts")
    os.execve(program, sys.argv, os.environ | {"PATH": os.pathsep.join(folders)})
