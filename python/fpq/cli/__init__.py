"""Quantizes, inspects, exports and runs checkpoints."""

import argparse
import os
import signal
import sys
import traceback
from typing import NoReturn

from .._errors import Error, make_printable
from . import calibrate, eval, export, generate, inspect, quantize, report, tune
from .text import escape_controls, printing_remarks

COMMANDS = [quantize, inspect, report, eval, calibrate, export, generate, tune]


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """It quotes arguments, which may be the names of files."""
        super().error(make_printable(message))


def main() -> None:
    parser = Parser(prog="fpq", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__
        )
        command.add_argument("model", help="a Hugging Face name, a folder or a file")
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args()
    # So that what is half written is removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with printing_remarks():
            arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Error, OSError) as error:
        sys.exit(f"fpq: error: {make_printable(str(error))}")
    except MemoryError:
        sys.exit("fpq: error: out of memory")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception:
        # Another library's message may quote the model's files.
        sys.exit(escape_controls(traceback.format_exc().rstrip()))
