"""The archive alone rehearses every stage. `./run gpu-bundle` runs this; CI does not.

FPQ_CARD_PYTHON may name the `python3` of another environment, such as the card's.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import gpu
from rehearsal import rehearse

PYTHON = Path(os.environ.get("FPQ_CARD_PYTHON", sys.executable))
ENVIRONMENT = {"PATH": f"{PYTHON.parent}:/usr/bin:/bin"}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    subprocess.run(["tar", "xf", gpu.BUILD / "fpq-gpu.tar.xz"], cwd=folder, check=True)
    return folder / "fpq-gpu"


def test_card(bundle, tmp_path):
    print(
        rehearse(
            [bundle / "run", "card"], tmp_path, ENVIRONMENT | {"HOME": str(tmp_path)}
        )
    )


@pytest.mark.parametrize(
    ("command", "tests"),
    [("test", "sm_90a and llama_matches"), ("model", "sm_90a and logits")],
)
def test_its_tests_pass(command, tests, bundle, tmp_path):
    """With no card named, they take the emulator."""
    env = ENVIRONMENT | {"HOME": str(tmp_path), "FPQ_DEVICE": "0"}
    subprocess.run([bundle / "run", command, "-n0", "-k", tests], env=env, check=True)
