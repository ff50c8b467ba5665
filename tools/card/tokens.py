"""Tokens a second of a random Llama, whose layers have the 8B model's shapes."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import fpq
from fpq import export
from fpq._types import F32, Array
from fpq.checkpoint import Entry
from fpq.tuning.trial import get_stream

from .stage import IS_REHEARSAL, TORCH_DEVICE, check_close, check_same_bits

WIDTH, HEAD_SIZE, VOCABULARY, LAYERS, DEPTH, PROMPT, STEPS = (
    (256, 64, 200, 2, 5, 9, 2)
    if IS_REHEARSAL
    else (4096, 128, 128256, 4, 1024, 2048, 64)
)
CONTEXT = PROMPT + STEPS + 1
# A model with all of them would take too long to make, so their time is inferred.
REAL_LAYERS = 32
# The matmuls round their inputs to bf16 and the cache is in f16, unlike PyTorch's.
MAX_ERROR = 2**-3
ADVANCE = """
func.func @advance(%position: tensor<i64>) -> (tensor<i64> {fpq.updates = 0}) {
  %one = arith.constant dense<1> : tensor<i64>
  %next = arith.addi %position, %one : tensor<i64>
  return %next : tensor<i64>
}
"""


def get_config(layers: int) -> Any:
    heads = WIDTH // HEAD_SIZE
    sizes: dict[str, Any] = {
        "vocab_size": VOCABULARY,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH * 7 // 2,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": heads // 4,
        "max_position_embeddings": 4096,
    }
    return transformers.LlamaConfig(**sizes)


def export_layers(layers: int) -> str:
    """Returns the module of a model's first layers. That takes none of its weights."""
    config, entries = get_config(layers), []
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(config)
    for name, weight in model.state_dict().items():
        scheme = fpq.Scheme("mxfp4") if weight.ndim == 2 else None
        entries.append(Entry(name, tuple(weight.shape), scheme, F32, 0, weight.numpy))
    checkpoint = fpq.Checkpoint(Path("llama"), "fpq", config.to_dict(), entries)
    return export.write_module(checkpoint, CONTEXT, "bf16", "f16", device_position=True)


def get_module_path(layers: int) -> Path:
    """The bundle has its modules ready, since a card's machine has no torch-mlir."""
    return Path(__file__).with_name(f"llama-{WIDTH}x{layers}.mlir")


def write_modules() -> None:
    for layers in (1, LAYERS):
        get_module_path(layers).write_text(export_layers(layers))


def make_model(folder: Path) -> transformers.LlamaForCausalLM:
    """Writes a checkpoint in MXFP4, and returns a model with the same values."""
    torch.manual_seed(0)
    with torch.device(TORCH_DEVICE):
        model = transformers.LlamaForCausalLM(get_config(LAYERS))
    tensors: dict[str, Any] = {}
    for name, weight in model.state_dict().items():
        tensors[name] = weight.cpu().numpy()
        if weight.ndim == 2:
            tensors[name] = fpq.quantize(tensors[name], "mxfp4")
            weight.copy_(torch.tensor(tensors[name].dequantize()))
    fpq.save(folder, tensors, config=model.config.to_dict())
    return model


class Generator:
    """The first `layers` of a checkpoint, with their caches, on a stream."""

    def __init__(self, folder: Path, layers: int) -> None:
        path = get_module_path(layers)
        text = path.read_text() if path.exists() else export_layers(layers)
        self.module = fpq.compile(ADVANCE + text, "cuda", weights=folder)[
            "decode"
        ].module
        self.stream = get_stream()
        shape = layers, WIDTH // HEAD_SIZE // 4, CONTEXT, HEAD_SIZE
        self.caches = [self.upload(np.zeros(shape, np.float16)) for _ in range(2)]

    def upload(self, array: Array) -> Any:
        return self.stream.lend(self.stream.upload(array))

    def download(self, array: Any) -> Array:
        return self.stream.download(self.stream.take(array))

    def call(self, name: str, tokens: Any, position: Any) -> Any:
        delivery = self.stream.delivery
        return self.module.invoke(
            name, [tokens, position, *self.caches], [delivery], delivery
        )[0]

    def run(self, name: str, tokens: Array, position: int) -> Array:
        return self.download(
            self.call(name, self.upload(tokens), self.upload(np.array(position)))
        )

    def capture_decoding(self, token: Array, start: int) -> Callable[[], None]:
        """Returns one graph's replay, which appends `token` at the next position."""
        self.inputs = self.upload(token), self.upload(np.array(start))

        def decode() -> None:
            self.call("decode", *self.inputs)
            self.module.invoke("advance", [self.inputs[1]], [], self.stream.delivery)

        return self.stream.capture(decode)


def time_calls(call: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def measure(generator: Generator, tokens: Array) -> Array:
    """Returns the seconds of a prompt and of a token, after checking the graph."""
    generator.run("prefill", tokens, 0)
    prefill = time_calls(
        lambda: generator.run("prefill", tokens, 0), 1 if IS_REHEARSAL else 3
    )
    before = generator.download(generator.caches[1])
    for position in range(DEPTH, DEPTH + STEPS + 1):
        generator.run("decode", tokens[:1], position)
    expected = generator.download(generator.caches[1])
    generator.caches[1] = generator.upload(before)

    replay = generator.capture_decoding(tokens[:1], DEPTH)
    replay()
    decode = time_calls(replay, STEPS)
    check_same_bits(
        generator.download(generator.caches[1]), expected, "the graph's cache"
    )
    return np.array([prefill, decode])


def main() -> None:
    tokens = np.random.default_rng(0).integers(VOCABULARY, size=PROMPT)
    with tempfile.TemporaryDirectory() as name, torch.inference_mode():
        model = make_model(Path(name))
        output = model(
            torch.tensor(tokens[None], device=TORCH_DEVICE), logits_to_keep=2
        )
        shallow, deep = (Generator(Path(name), layers) for layers in (1, LAYERS))
    logits = [
        deep.run("prefill", tokens[:-1], 0),
        deep.run("decode", tokens[-1:], PROMPT - 1),
    ]
    check_close(logits, output.logits[0].cpu().numpy(), MAX_ERROR)

    first, all_layers = measure(shallow, tokens), measure(deep, tokens)
    inferred = first + (all_layers - first) / (LAYERS - 1) * (REAL_LAYERS - 1)
    print(f"The logits agree with Transformers {transformers.__version__}.\n")
    print(
        f"| Layers | Prefill of {PROMPT}, tokens/s | Decode at {DEPTH}, tokens/s |\n"
        "|---|--:|--:|"
    )
    for layers, (prefill, decode) in (
        (1, first),
        (LAYERS, all_layers),
        (f"{REAL_LAYERS}, inferred", inferred),
    ):
        print(f"| {layers} | {PROMPT / prefill:.0f} | {1 / decode:.0f} |")


if __name__ == "__main__":
    main()
