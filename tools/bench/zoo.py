"""Real models of several kinds, each as a module and as its own framework's call."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import numpy as np
import torch
import transformers
from numpy.typing import NDArray

import fpq.torch

Array = NDArray[Any]


class Exported(NamedTuple):
    entry: str
    inputs: list[Array]
    peer: str
    #: Returns the framework's first result.
    run_peer: Callable[[], Array]
    #: How far a result may be from that, relative to its norm.
    tolerance: float = 1e-4


def draw_tokens() -> torch.Tensor:
    return torch.randint(1000, 20000, (2, 128))


def load_minilm() -> tuple[Any, dict[str, torch.Tensor]]:
    name, tokens = "sentence-transformers/all-MiniLM-L6-v2", draw_tokens()
    inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    return transformers.AutoModel.from_pretrained(name), inputs


def load_t5() -> tuple[Any, dict[str, torch.Tensor]]:
    model = transformers.T5EncoderModel.from_pretrained("google-t5/t5-small")
    return model, {"input_ids": draw_tokens()}


def load_dinov2() -> tuple[Any, dict[str, torch.Tensor]]:
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    return model, {"pixel_values": torch.randn(1, 3, 224, 224)}


def load_whisper() -> tuple[Any, dict[str, torch.Tensor]]:
    model = transformers.AutoModel.from_pretrained("openai/whisper-tiny")
    return model.encoder, {"input_features": torch.randn(1, 80, 3000)}


def load_resnet() -> tuple[Any, dict[str, torch.Tensor]]:
    classifiers = transformers.AutoModelForImageClassification
    model = classifiers.from_pretrained("microsoft/resnet-18")
    return model, {"pixel_values": torch.randn(1, 3, 224, 224)}


TORCH_MODELS = {
    "MiniLM, 2 x 128": load_minilm,
    "T5-small's encoder, 2 x 128": load_t5,
    "DINOv2-small, 224 x 224": load_dinov2,
    "Whisper-tiny's encoder, 30 s": load_whisper,
    "ResNet-18, 224 x 224": load_resnet,
}
ONNX_FLOATS = "onnx/model.onnx"
ONNX_MODELS = {
    "ONNX MiniLM, 2 x 128": ONNX_FLOATS,
    "ONNX MiniLM in int8, 2 x 128": "onnx/model_quantized.onnx",
}


def export_torch(name: str, path: Path) -> Exported:
    torch.manual_seed(0)
    model, inputs = TORCH_MODELS[name]()
    fpq.torch.export(model.eval(), inputs, path)

    @torch.inference_mode()
    def run() -> Any:
        return model(**inputs)[0].numpy()

    return Exported("main", [x.numpy() for x in inputs.values()], "PyTorch", run)


def convert_onnx(source: Path | str, path: Path, first: Path | None = None) -> None:
    """Follows the manual. `first` is another tool for the first pipeline."""
    tools = Path(sys.executable).parent
    optimizer = tools / "torch-mlir-opt"
    commands: list[list[Path | str]] = [
        [tools / "torch-mlir-import-onnx", "--opset-version=17", source],
        [first or optimizer, "--torch-onnx-to-torch-backend-pipeline"],
        [
            optimizer,
            "--torch-backend-to-linalg-on-tensors-backend-pipeline",
            "--tm-tensor-bufferize",
            "--tm-tensor-to-loops",
        ],
    ]
    text = b""
    for command in commands:
        text = subprocess.check_output(command, input=text)
    path.write_bytes(text)


def open_onnx(source: Path | str, threads: int, optimizes: bool = True) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if not optimizes:
        levels = onnxruntime.GraphOptimizationLevel
        options.graph_optimization_level = levels.ORT_DISABLE_ALL
    # Otherwise its threads go on spinning in the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(source, options)


def measure_error(actual: Array, expected: Array) -> float:
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def export_onnx(name: str, path: Path, threads: int) -> Exported:
    def download(file: str) -> str:
        return huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", file)

    source = download(ONNX_MODELS[name])
    convert_onnx(source, path)
    torch.manual_seed(0)
    session, tokens = open_onnx(source, threads), draw_tokens().numpy()
    inputs = {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }

    def run() -> Any:
        return session.run(None, inputs)[0]

    # In int8 a last bit may change a scale, and with it all codes. So two right
    # results differ by as much as its own rounding.
    floats = open_onnx(download(ONNX_FLOATS), threads).run(None, inputs)[0]
    tolerance = max(measure_error(run(), floats), 1e-4)
    return Exported("torch_jit", [*inputs.values()], "ONNX Runtime", run, tolerance)


def export(name: str, path: Path, threads: int) -> Exported:
    if name in TORCH_MODELS:
        return export_torch(name, path)
    return export_onnx(name, path, threads)
