"""Runs a campaign's programs in parallel, and says which paths it checked."""

import functools
import sys
from concurrent.futures import ProcessPoolExecutor

from targets import TARGETS


def split_paths(paths):
    """Returns the paths that this machine can run, and why it cannot run each other."""
    skipped = {
        path: reason
        for path in paths
        if path != "folder" and (reason := TARGETS[path].find_skip_reason())
    }
    return [path for path in paths if path not in skipped], skipped


def add_arguments(parser, paths, cases):
    parser.add_argument("--seed", type=int, default=0, help="the first program's")
    parser.add_argument("--programs", type=int, default=20)
    parser.add_argument("--cases", type=int, default=cases, help="for each program")
    parser.add_argument("--paths", nargs="+", choices=paths, default=paths)
    parser.add_argument("--jobs", type=int, help="by default, one for each processor")


def run_programs(arguments, try_program):
    """`try_program(seed, paths=...)` returns a report of a fault, or nothing."""
    paths, skipped = split_paths(arguments.paths)
    for path, reason in skipped.items():
        print(f"Skipping {path}: {reason}.", flush=True)
    if not paths:
        sys.exit("Nothing was checked, since every path was skipped.")
    attempt = functools.partial(try_program, paths=paths)
    seeds, failures = range(arguments.seed, arguments.seed + arguments.programs), 0
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for seed, report in zip(seeds, pool.map(attempt, seeds), strict=True):
            print(report or f"Seed {seed} passes.", flush=True)
            failures += bool(report)
    print(
        f"{failures} of {len(seeds)} programs failed, of {arguments.cases} cases each."
    )
    print(f"Checked: {', '.join(paths)}. Skipped: {', '.join(skipped) or 'none'}.")
    sys.exit(failures > 0)
