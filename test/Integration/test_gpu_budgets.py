"""What the GPU's matmuls may cost, counted on SASS and in the emulated driver."""

import pytest

import gpu
from fpq._builder import Builder
from fpq._scheme import Scheme
from sass import disassemble, find_loop
from scripts import run_script

pytestmark = pytest.mark.unsanitized


def write_matmul(weights, activations, m):
    b, is_float = Builder(), activations in ("bf16", "f16")
    x = b.argument((m, 4096), activations if is_float else "bf16")
    w = b.weight(Scheme(weights).spell_type((14336, 4096)))
    y = b.matmul(x if is_float else b.quantize(x, activations), w)
    return b.finish(b.convert(y, x.element))


@pytest.mark.assembles
@pytest.mark.parametrize("chip", ["sm_89", "sm_90a", "sm_100a"])
@pytest.mark.parametrize(
    ("weights", "activations"),
    [("mxfp4", "bf16"), ("nvfp4", "bf16"), ("int4", "f16"), ("nf4", "bf16")],
)
def test_instructions_for_a_weight(chip, weights, activations, tmp_path):
    (kernel,) = disassemble(write_matmul(weights, activations, 16), chip, tmp_path)
    loop = find_loop(kernel, "HMMA")
    # A thread gives eight weights to each two products, which have eight rows each.
    weights_of_thread = 4 * sum("HMMA" in each.text for each in loop)
    assert len(loop) / weights_of_thread <= 3.0


# A step's time is its multiply-adds over the multiprocessor's published dense rate.
@pytest.mark.assembles
@pytest.mark.parametrize(
    ("chip", "weights", "activations", "tile", "rate", "loops"),
    [
        ("sm_90a", "mxfp4", "bf16", (256, 128, 128), 4096, ["UTMALDG"]),
        ("sm_90a", "fp8_block", "fp8_group", (128, 128, 128), 8192, ["UTMALDG"]),
        (
            "sm_100a",
            "nvfp4",
            "nvfp4",
            (128, 128, 256),
            16384,
            ["UTMALDG", r"UTC\w*MMA"],
        ),
        (
            "sm_100a",
            "fp8_block",
            "fp8_group",
            (128, 128, 128),
            8192,
            ["UTMALDG", r"UTC\w*MMA"],
        ),
    ],
)
def test_producers_and_issuers_keep_up(
    chip, weights, activations, tile, rate, loops, tmp_path
):
    (kernel,) = disassemble(write_matmul(weights, activations, 4096), chip, tmp_path)
    for instruction in loops:
        stalls = sum(each.stall for each in find_loop(kernel, instruction))
        assert stalls < tile[0] * tile[1] * tile[2] / rate


LAUNCHES = """
import sys
from fpq._driver import load_driver
from fpq.tuning.candidates import list_for_shapes
from fpq.tuning.trial import MAX_ERROR, Trial

target, driver = f"sm_{sys.argv[1]}", load_driver()
for pairing in sys.argv[2:]:
    # With so few tiles, K is split.
    candidates = list_for_shapes([(64, 2048, *pairing.split())], target)
    trial = Trial(candidates, next(iter(candidates.matmuls)), target, 1, True)
    kernel, before = trial.compile(), driver.countLaunches()
    assert trial.measure_error(kernel, 3) < MAX_ERROR
    print(driver.countLaunches() - before)
"""


@pytest.mark.parametrize("capability", [90, 100])
def test_launches(capability):
    budgets = {
        "mxfp4 bf16": 1,
        "fp8_row fp8_row": 2,
        "fp8_block fp8_group": 2,
        "fp8_tensor fp8_tensor": 3,
        "nvfp4 nvfp4": 3,
    }
    output = run_script(LAUNCHES, capability, *budgets, env=gpu.emulating(capability))
    assert [*map(int, output.split())] == [*budgets.values()]
