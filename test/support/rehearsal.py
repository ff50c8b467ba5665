"""Runs every stage of `./run card` on the emulator."""

import os
import subprocess

from card.__main__ import STAGES

# NVIDIA's tool needs a card. This one notes its flags, and runs the program.
SANITIZER = """#!/bin/sh
echo "$2" >> "$0.log"
shift 2
exec "$@"
"""


def rehearse(command, folder, env):
    """Returns the results, after checking that each stage has passed."""
    sanitizer, results = folder / "compute-sanitizer", folder / "card.md"
    sanitizer.write_text(SANITIZER)
    sanitizer.chmod(0o755)
    env = env | {"PATH": f"{folder}{os.pathsep}{env['PATH']}"}
    flags = "--rehearse=90", f"--results={results}"
    process = subprocess.run(
        [*command, *flags], env=env, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr + results.read_text()
    text = results.read_text()
    assert all(f"\n{stage}: passed in" in text for stage in STAGES)
    assert "--tool=racecheck" in sanitizer.with_suffix(".log").read_text()
    for line in (
        "multicast_wgmma 128x128x128",
        "fp8_row x fp8_row",
        "32, inferred",
        "#fpq.plan",
    ):
        assert line in text
    return text
