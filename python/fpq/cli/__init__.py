"""Quantizes, inspects, exports and runs checkpoints."""

import argparse
import os
import signal
import sys

from .._native import Error
from . import calibrate, eval, export, generate, inspect, quantize, report
from .text import make_printable

COMMANDS = [quantize, inspect, report, eval, calibrate, export, generate]


def main() -> None:
    parser = argparse.ArgumentParser(prog="fpq", description=__doc__)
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
