"""One-layer GPT-2 and Llama, as torch-mlir exports them, against numpy."""

import re
import subprocess
import sys

import numpy as np
import pytest

import oracle
from harness import BIN, ROOT, call, relative_rms, run, tensor_type
from tiny import MXFP4, TOKENS, gpt2, llama, quantize


@pytest.mark.parametrize(
    ("activations", "exact"), [("none", None), ("none", "lm_head"), ("int8", None)]
)
@pytest.mark.parametrize(("model", "layers"), [(gpt2, 5), (llama, 8)])
def test_logits(model, layers, activations, exact, tmp_path):
    weights, process = quantize(model, activations, exact)
    assert f"remark: quantized {layers - bool(exact)} of" in process.stderr
    (logits,) = run(tmp_path, process.stdout, [TOKENS], 1)
    # An activation that lies beside a tie may round the other way.
    tolerance = 1e-5 if activations == "none" else 1e-3
    assert relative_rms(logits[0], model(weights, TOKENS[0])) < tolerance


@pytest.mark.parametrize("model", [gpt2, llama])
@pytest.mark.parametrize("target", ["cpu", "sm_89"])
def test_tied_embedding_is_stored_once(target, model, tmp_path):
    weights, process = quantize(model, "none", None, "embeddings=true")
    table = weights["lm_head.weight"]
    assert f"> : {tensor_type(table)}" not in process.stdout
    for each in [table, weights["wpe.weight"]] if model is gpt2 else [table]:
        each[:] = oracle.round_trip(each, MXFP4)
    (logits,) = run(tmp_path, process.stdout, [TOKENS], 1, f"--target={target}")
    assert relative_rms(logits[0], model(weights, TOKENS[0])) < 1e-5


def test_token_out_of_range(tmp_path):
    _, process = quantize(gpt2, "none", None)
    np.save(tmp_path / "tokens.npy", TOKENS + 1)
    flag = f"--input={tmp_path}/tokens.npy"
    process = call("fpq-run", "-", flag, text=process.stdout)
    assert process.returncode == 1
    assert "out of bounds: 101, where dimension 0 has a size of 101" in process.stderr


def test_demo(tmp_path):
    (tmp_path / "bin").symlink_to(BIN)
    command = sys.executable, "-m", "demo", "--build", tmp_path
    table = subprocess.check_output(command, cwd=ROOT / "tools", text=True)
    rows = re.findall(r"mxfp4 x \w+ +([\d.]+) MB +([\d.]+)%", table)
    assert [size for size, _ in rows] == ["6.8", "6.8"]
    assert all(1 < float(error) < 20 for _, error in rows)
