"""What fpq-run and fpq-compile tell about time: profiles, symbols and passes."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT, TOOLS, call, optimize, save_inputs

LINEAR = (ROOT / "docs/examples/linear.mlir").read_text()


def run_linear(folder, *flags, name="proj.weight"):
    text = optimize(LINEAR.replace("proj.weight", name), "--fpq-quantize")
    (folder / "q.mlir").write_text(text)
    inputs = save_inputs(folder, [np.ones((2, 64), np.float32)])
    return call("fpq-run", folder / "q.mlir", *inputs, *flags)


def test_profile(tmp_path):
    profile = json.loads(run_linear(tmp_path, "--profile", "--json").stdout)
    (matmul,) = (each for each in profile["kernels"] if each["plan"])
    assert matmul["layer"] == "proj.weight" and matmul["kernel"] == "fpq_matmul"
    assert matmul["location"].startswith(f"{tmp_path}/q.mlir:")
    assert (
        matmul["plan"].startswith('#fpq.plan<engine = "f32"') and matmul["calls"] == 1
    )
    assert 0 < sum(each["share"] for each in profile["kernels"]) <= 1
    assert matmul["ms"] == pytest.approx(matmul["share"] * profile["total_ms"])

    table = run_linear(tmp_path, "--profile").stdout
    assert "proj.weight" in table and "(between kernels)" in table


def test_profile_on_a_gpu(tmp_path):
    process = run_linear(tmp_path, "--profile", "--json", "--target=sm_89")
    assert json.loads(process.stdout)["kernels"], process.stderr


def test_a_layer_name_stays_text(tmp_path):
    text = """func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
      %y = arith.negf %x : tensor<64xf32> loc("a\\1B[2Jb")
      return %y : tensor<64xf32> }"""
    inputs = save_inputs(tmp_path, [np.ones(64, np.float32)])
    assert "a\\1B[2Jb" in call("fpq-run", "-", "--profile", *inputs, text=text).stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--json"], "--json needs --profile"),
        (["--profile", "--target=reference"], "has no kernels to profile"),
    ],
)
def test_refusals(flags, message, tmp_path):
    process = run_linear(tmp_path, *flags)
    assert process.returncode == 1 and message in process.stderr


@pytest.mark.parametrize("is_under_perf", [False, True])
def test_symbols_for_perf(is_under_perf, tmp_path):
    run_linear(tmp_path)
    env = os.environ | ({"PERF_BUILDID_DIR": str(tmp_path)} if is_under_perf else {})
    command = TOOLS / "fpq-run", tmp_path / "q.mlir", f"--input={tmp_path}/in0.npy"
    with subprocess.Popen(command, env=env) as process:
        assert process.wait() == 0
    symbols = Path(f"/tmp/perf-{process.pid}.map")
    assert symbols.exists() == is_under_perf
    if is_under_perf:
        text = symbols.read_text()
        symbols.unlink()
        assert " fpq_matmul" in text and " fpq_activations" in text


def test_flags_for_passes(tmp_path):
    flags = "--mlir-print-ir-after=fpq-plan", "--mlir-timing"
    ran = run_linear(tmp_path, *flags)
    compiled = call("fpq-compile", tmp_path / "q.mlir", *flags, "--emit=llvm")
    for process in (ran, compiled):
        assert process.returncode == 0 and "#fpq.plan<" in process.stderr
        assert "Execution time report" in process.stderr
    assert "--mlir-print-ir-after-all" in call("fpq-run", "--help").stdout
