"""The smoke tests' kernels under NVIDIA's compute-sanitizer."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from .smoke import RUNGS, call_from_torch
from .stage import SKIPPED, WORKERS

TOOLS = ["memcheck", "racecheck", "synccheck"]


def main() -> None:
    folders = (
        os.environ["PATH"],
        os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin",
    )
    if not (
        sanitizer := shutil.which("compute-sanitizer", path=os.pathsep.join(folders))
    ):
        print("Found no compute-sanitizer on the path or in CUDA_HOME.")
        sys.exit(SKIPPED)
    rungs = [name for name, rung in RUNGS.items() if rung is not call_from_torch]

    def run(tool: str) -> subprocess.CompletedProcess[str]:
        launcher = sanitizer, "--error-exitcode=99", f"--tool={tool}"
        command = *launcher, sys.executable, "-m", "card.smoke", *rungs
        return subprocess.run(command, capture_output=True, text=True, check=False)

    has_failed = False
    with ThreadPoolExecutor(WORKERS) as pool:
        for tool, process in zip(TOOLS, pool.map(run, TOOLS), strict=True):
            has_failed |= process.returncode != 0
            report = process.stdout[:4000] + process.stderr[-2000:]
            print(
                f"- {tool}: "
                + (f"FAILED\n\n{report}" if process.returncode else "passed")
            )
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
