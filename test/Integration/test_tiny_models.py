"""One-layer GPT-2 and Llama, as torch-mlir exports them, against numpy."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import oracle
from demo import resources
from harness import BIN, ROOT, call, relative_rms, run, tensor_type

INPUTS = Path(__file__).parent / "Inputs"
MXFP4 = oracle.SCHEMES["mxfp4"]
TOKENS = np.array([[100, 0, 7, 7, 93, 41, 2, 58, 19, 66, 30, 85, 12]])


class Weights:
    """Random parameters, found by the end of their names."""

    def __init__(self, text, activations, exact):
        rng = np.random.default_rng(0)
        self.arrays = {
            name: rng.standard_normal(shape, np.float32) / (5 if len(shape) > 1 else 1)
            for name, shape in resources.find_shapes(text).items()
            if name.endswith(("weight", "bias"))
        }
        self.activations, self.exact = oracle.SCHEMES.get(activations), exact

    def __getitem__(self, suffix):
        (array,) = (a for name, a in self.arrays.items() if name.endswith(suffix))
        return array

    def linear(self, x, layer, conv1d=False):
        w = self[f"{layer}.weight"].T if conv1d else self[f"{layer}.weight"]
        if layer != self.exact:
            x, w = oracle.round_trip(x, self.activations), oracle.round_trip(w, MXFP4)
        return x.astype(float) @ w.T + (self[f"{layer}.bias"] if conv1d else 0)


def split_heads(x, size):
    return x.reshape(len(x), -1, size).swapaxes(0, 1)


def attend(q, k, v):
    k, v = (np.repeat(x, len(q) // len(x), axis=0) for x in (k, v))
    scores = q @ k.swapaxes(1, 2) / np.sqrt(q.shape[-1])
    shares = np.tril(np.exp(scores - scores.max(-1, keepdims=True)))
    mixed = shares / shares.sum(-1, keepdims=True) @ v
    return mixed.swapaxes(0, 1).reshape(q.shape[1], -1)


def gpt2(w, tokens):
    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * w[f"{name}.weight"] + w[f"{name}.bias"]

    x = w["lm_head.weight"][tokens].astype(float) + w["wpe.weight"][: len(tokens)]
    qkv = np.split(w.linear(norm(x, "ln_1"), "c_attn", True), 3, -1)
    x += w.linear(attend(*(split_heads(p, 12) for p in qkv)), "attn.c_proj", True)
    h = w.linear(norm(x, "ln_2"), "c_fc", True)
    h = h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3)))
    x += w.linear(h, "mlp.c_proj", True)
    return w.linear(norm(x, "ln_f"), "lm_head")


def llama(w, tokens):
    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w[f"{name}.weight"]

    def rotate(x):
        angles = np.outer(np.arange(len(tokens)), 1e4 ** -(np.arange(6) / 6))
        turned = (x[..., :6] + 1j * x[..., 6:]) * np.exp(1j * angles)
        return np.concatenate([turned.real, turned.imag], -1)

    x = w["lm_head.weight"][tokens].astype(float)
    h = norm(x, "input_layernorm")
    q, k, v = (split_heads(w.linear(h, f"{name}_proj"), 12) for name in "qkv")
    x += w.linear(attend(rotate(q), rotate(k), v), "o_proj")
    h = norm(x, "post_attention_layernorm")
    gate = w.linear(h, "gate_proj")
    x += w.linear(gate / (1 + np.exp(-gate)) * w.linear(h, "up_proj"), "down_proj")
    return w.linear(norm(x, "model.norm"), "lm_head")


def quantize(model, activations, exact, more=""):
    text = (INPUTS / f"{model.__name__}.mlir").read_text()
    weights = Weights(text, activations, exact)
    options = f"activations={activations}" + (f" exclude={exact}" if exact else "")
    module = resources.attach(text, weights.arrays)
    return weights, call("fpq-opt", f"--fpq-quantize={options} {more}", text=module)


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
    table[:] = oracle.round_trip(table, MXFP4)
    (logits,) = run(tmp_path, process.stdout, [TOKENS], 1, f"--target={target}")
    assert relative_rms(logits[0], model(weights, TOKENS[0])) < 1e-5


def test_token_out_of_range(tmp_path):
    _, process = quantize(gpt2, "none", None)
    np.save(tmp_path / "tokens.npy", TOKENS + 1)
    flag = f"--input={tmp_path}/tokens.npy"
    process = call("fpq-run", "-", flag, text=process.stdout)
    assert process.returncode == 1
    assert "index must be smaller than dim size" in process.stderr


def test_demo(tmp_path):
    (tmp_path / "bin").symlink_to(BIN)
    command = sys.executable, "-m", "demo", "--build", tmp_path
    table = subprocess.check_output(command, cwd=ROOT / "python", text=True)
    rows = re.findall(r"mxfp4 x \w+ +([\d.]+) MB +([\d.]+)%", table)
    assert [size for size, _ in rows] == ["6.8", "6.8"]
    assert all(1 < float(error) < 20 for _, error in rows)
