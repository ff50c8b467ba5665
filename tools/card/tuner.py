"""`fpq tune` on a projection of Llama's, with a cache of its own."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from fpq._arrays import Cuda
from fpq._builder import Builder
from fpq._scheme import Scheme
from fpq.tuning.candidates import add_product

from .stage import COLD_BYTES, IS_REHEARSAL

N, K, COUNTS = (128, 256, ["40"]) if IS_REHEARSAL else (14336, 4096, ["16", "512"])


def main() -> None:
    b = Builder()
    y = add_product(b, Scheme("mxfp4").spell_type((N, K)), K, "bf16", Cuda().target)
    with tempfile.TemporaryDirectory() as folder:
        module, plans = Path(folder, "up.mlir"), Path(folder, "plans.json")
        module.write_text(b.finish(y))
        options = (
            "--device=cuda",
            "--seconds=0.03",
            f"--cold-mb={COLD_BYTES >> 20}",
            "--rows",
            *COUNTS,
        )
        command = (
            sys.executable,
            "-m",
            "fpq",
            "tune",
            str(module),
            "-o",
            str(plans),
            *options,
        )
        print("```")
        subprocess.run(command, env=os.environ | {"FPQ_CACHE_DIR": folder}, check=True)
        print(f"{plans.read_text()}```")


if __name__ == "__main__":
    main()
