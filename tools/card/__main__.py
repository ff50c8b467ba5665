"""Checks, times and tunes fpq on this machine's first card."""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import TextIO

from .stage import REHEARSAL_VARIABLE, SKIPPED

# The seconds that each may take, which add up to less than ten minutes.
STAGES = {
    "ceilings": 25,
    "smoke": 85,
    "schedules": 120,
    "timings": 120,
    "tuner": 70,
    "tokens": 110,
    "sanitizer": 60,
}
# The emulator runs a kernel's threads one by one.
REHEARSAL_PATIENCE = 5


def run_stage(name: str, seconds: float, results: TextIO) -> str:
    """Appends what the stage prints to `results`, and returns how it ended."""
    command = sys.executable, "-u", "-m", f"card.{name}"
    process = subprocess.Popen(command, stdout=results, stderr=results, process_group=0)
    try:
        status = process.wait(seconds)
        return {0: "passed", SKIPPED: "skipped"}.get(status, "FAILED")
    except subprocess.TimeoutExpired:
        return "TIMED OUT"
    finally:
        # The group also has the stage's workers, one of which may hang on the card.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run card", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=STAGES,
        default=list(STAGES),
        metavar="STAGE",
        help=", ".join(STAGES),
    )
    parser.add_argument(
        "--results",
        type=Path,
        default=Path("card.md"),
        help="the file to append to; card.md by default",
    )
    parser.add_argument(
        "--patience", type=float, default=1, help="multiplies each stage's time limit"
    )
    parser.add_argument(
        "--rehearse",
        type=int,
        metavar="CAPABILITY",
        help="run small sizes on an emulated chip, such as 90",
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    if arguments.rehearse:
        arguments.patience *= REHEARSAL_PATIENCE
        folders = (
            arguments.build.resolve() / "emulator",
            os.environ.get("LD_LIBRARY_PATH"),
        )
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, filter(None, folders)))
        os.environ["PTX_EMULATOR_CHIP"] = str(arguments.rehearse)
        os.environ[REHEARSAL_VARIABLE] = "1"
    try:
        results = arguments.results.open("a")
    except OSError as error:
        raise SystemExit(f"card: {error}") from None
    endings = []
    with results:
        for name in arguments.only:
            print(
                f"## {name}{', emulated' * bool(arguments.rehearse)}\n",
                file=results,
                flush=True,
            )
            start = time.monotonic()
            endings.append(run_stage(name, STAGES[name] * arguments.patience, results))
            summary = f"{name}: {endings[-1]} in {time.monotonic() - start:.0f} s"
            print(f"\n{summary}\n", file=results, flush=True)
            print(summary, flush=True)
    print(f"The results are in {arguments.results}")
    sys.exit(any(ending != "passed" for ending in endings))


if __name__ == "__main__":
    main()
