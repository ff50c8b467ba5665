"""`./run card` on the emulator, and what a whole model asks of the driver."""

import os
import sys

import gpu
from rehearsal import rehearse
from scripts import finish, run_script, start

CARD = "-m", "card", f"--build={gpu.BUILD}"


def test_rehearsal(tmp_path):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    rehearse([sys.executable, *CARD], tmp_path, env)


def test_it_goes_on_after_a_failure(tmp_path):
    results = tmp_path / "card.md"
    results.write_text("earlier\n")
    flags = "--rehearse=90", f"--results={results}", "--only", "tuner", "sanitizer"
    env = os.environ | {
        "PATH": "",
        "CUDA_HOME": str(tmp_path),
        "PTX_EMULATOR_MEMORY": "9",
    }
    finish(start(*CARD, *flags, env=env), status=1)
    finish(start(*CARD, *flags, "--patience=0", env=env), status=1)
    text = results.read_text()
    assert text.startswith("earlier\n") and "too little memory" in text
    for ending in (
        "tuner: FAILED",
        "sanitizer: skipped",
        "tuner: TIMED OUT",
        "sanitizer: TIMED OUT",
    ):
        assert ending in text


COUNT = """
import sys
from pathlib import Path
import numpy as np
import fpq
from card import tokens
from fpq._driver import load_driver

# Rows this long are too many points for one block, as a real model's are.
tokens.WIDTH = 1024
folder, driver = Path(sys.argv[1]), load_driver()
tokens.make_model(folder)
for layers in (1, 2):
    text = tokens.export_layers(layers)
    # Compiling `prefill` would take most of the time.
    text = text[text.index("func.func @decode") :]
    decode = fpq.compile(text, "cuda", weights=folder)["decode"]
    inputs = [fpq.to_device(np.ones(x.shape, x.dtype)) for x in decode.arguments]
    decode(*inputs)
    before = driver.countLaunches(), driver.countAllocationCalls()
    decode(*inputs)
    print(driver.countLaunches() - before[0], driver.countAllocationCalls() - before[1])
"""


def test_launches_for_a_layer_and_allocations_for_a_token(tmp_path):
    output = run_script(COUNT, tmp_path, env=gpu.emulating(90) | {"FPQ_REHEARSAL": "1"})
    (shallow, _), (deep, allocations) = (
        map(int, line.split()) for line in output.splitlines()
    )
    assert 0 < deep - shallow <= 12
    assert allocations == 0
