"""A slice of `./run campaign programs`, and proof that it finds faults."""

import os
import signal

import numpy as np
import pytest

import fpq
from campaign.programs import __main__ as campaign
from campaign.programs.ir import Block, Module
from campaign.programs.program import Program, write_function
from scripts import finish, start

pytestmark = pytest.mark.unsanitized


@pytest.mark.parametrize("seed", range(0, 75, 25))
def test_random_programs(seed):
    options = f"--seed={seed}", "--programs=25", "--jobs=1"
    process = start("-m", "campaign.programs", *options)
    report, _ = process.communicate()
    assert report.endswith("0 of 25 programs failed on reference, cpu, pass, sm_89.\n")
    finish(process)


def test_programs_have_every_kind_of_op():
    text = "".join(Program.draw(seed, 6).text for seed in range(75))
    kinds = """arith.remsi arith.floordivsi linalg.index linalg.broadcast linalg.conv_
        linalg.pooling_ linalg.matmul tensor.extract_slice tensor.pad scf.for scf.while
        scf.forall scf.if func.call fpq.updates "reduction" tensor<?x x129x
        linalg.quantized_matmul linalg.contract %back"""
    assert [kind for kind in kinds.split() if kind not in text] == []


def test_a_wrong_result_is_found():
    main = Block(Module(0))
    x = main.add_input("f32", (3,), [2])
    y = main.add(f"arith.addf {x}, {x} : $type", np.add, [x, x], "f32", (3,))
    program = Program(write_function("main", main, [y]), [x], [y], [x], [y])
    assert campaign.check_apart(program, ["cpu"]) is None
    program.text = program.text.replace("addf", "subf")
    fault = campaign.check_apart(program, ["cpu"])
    assert fault == ("cpu", f"{y} at (0,) is 0.0, not 4.0")


def test_a_crash_is_found(monkeypatch):
    monkeypatch.setattr(fpq, "compile", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    fault = campaign.check_apart(Program.draw(0, 1), ["cpu"])
    assert fault == ("cpu", "the process ended with status -9")
