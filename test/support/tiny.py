"""One-layer GPT-2 and Llama: as torch-mlir exports them, and in numpy."""

from pathlib import Path

import numpy as np

import layouts
import oracle
from demo import resources
from harness import call

INPUTS = Path(__file__).parents[1] / "Integration" / "Inputs"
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
    options = f"weights=mxfp4 activations={activations}"
    options += f" exclude={exact}" if exact else ""
    module = resources.attach(text, weights.arrays)
    return weights, call("fpq-opt", f"--fpq-quantize={options} {more}", text=module)


CONFIGS = {
    gpt2: {"model_type": "gpt2", "n_layer": 1},
    llama: {
        "model_type": "llama",
        "num_hidden_layers": 1,
        "hidden_size": 72,
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
    },
}


def write_checkpoint(model, folder):
    weights = Weights((INPUTS / f"{model.__name__}.mlir").read_text(), "none", None)
    arrays = {name.split("__")[0]: array for name, array in weights.arrays.items()}
    config = CONFIGS[model] | {"n_embd": weights["lm_head.weight"].shape[1]}
    config |= {"n_head": config["n_embd"] // 12, "tie_word_embeddings": True}
    config["vocab_size"] = len(weights["lm_head.weight"])
    if model is llama:
        config["intermediate_size"] = len(weights["up_proj.weight"])
    else:
        config["n_positions"] = len(weights["wpe.weight"])
        config["n_inner"] = len(weights["c_fc.bias"])
    return weights, layouts.write(folder, arrays, **config)
