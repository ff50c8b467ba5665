"""Exports a Hugging Face language model to linalg, keeping its weights' names."""

import statistics
import timeit
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
import transformers
from torch_mlir import fx, ir
from torch_mlir.extras import fx_importer

from .resources import Array


class Logits(torch.nn.Module):
    """A causal language model as a function from token ids to logits."""

    def __init__(self, model: transformers.PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        # Given these, Transformers builds no mask of its own, which would take
        # ops that linalg lacks.
        length = tokens.shape[1]
        positions = torch.arange(length)
        future = positions[None, :] > positions[:, None]
        dtype = self.model.dtype
        mask = torch.where(future, torch.finfo(dtype).min, 0.0).to(dtype)
        logits: torch.Tensor = self.model(
            tokens,
            position_ids=positions[None],
            attention_mask=mask[None, None],
            use_cache=False,
        ).logits
        return logits


class NamedWeights(fx_importer.FxImporterHooks):
    """Imports each parameter as a resource that bears its name."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.names: dict[int, list[str]] = defaultdict(list)
        self.arrays = {}
        self.resources: dict[int, ir.Attribute] = {}
        for name, parameter in model.named_parameters(remove_duplicate=False):
            self.names[id(parameter)].append(name)
            data = parameter.detach().contiguous()
            # NumPy has no bf16.
            bits = data.view(torch.int16) if data.dtype == torch.bfloat16 else data
            self.arrays[id(parameter)] = bits.numpy()

    def resolve_literal(self, gni: Any, literal: Any, info: Any) -> Any:
        key = id(literal)
        if key not in self.names:
            return None
        if key not in self.resources:
            # A tied weight answers to each of its names.
            self.resources[key] = ir.DenseResourceElementsAttr.get_from_buffer(
                self.arrays[key],
                "__".join(self.names[key]),
                fx_importer.create_mlir_tensor_type(literal),
            )
        sizes = ",".join(str(size) for size in literal.shape)
        element = self.resources[key].type.element_type
        return ir.Operation.create(
            "torch.vtensor.literal",
            results=[ir.Type.parse(f"!torch.vtensor<[{sizes}],{element}>")],
            attributes={"value": self.resources[key]},
        ).result


def load(name: str) -> Logits:
    """Loads a model by its Hugging Face name or from a folder, in f32."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation="eager"
    )
    logits = Logits(model)
    logits.eval()
    return logits


def sample(model: Logits, length: int) -> torch.Tensor:
    """Returns a text that the model writes itself, which needs no tokenizer."""
    torch.manual_seed(0)
    start = torch.tensor([[model.model.config.bos_token_id or 0]])
    # Only the subclasses that are language models have `generate`.
    language_model: Any = model.model
    tokens: torch.Tensor = language_model.generate(
        start,
        attention_mask=torch.ones_like(start),
        do_sample=True,
        min_new_tokens=length - 1,
        max_new_tokens=length - 1,
    )
    return tokens


def run_eagerly(model: Logits, tokens: torch.Tensor) -> tuple[Array, float]:
    """Returns PyTorch's logits, and its median time in milliseconds."""
    with torch.inference_mode():
        logits = model(tokens).numpy()
        times = timeit.repeat(lambda: model(tokens), number=1, repeat=9)
    return logits, statistics.median(times) * 1e3


def export(model: Logits, tokens: torch.Tensor, path: Path) -> None:
    """Writes `model` as MLIR text, with the entry function `main`.

    torch-mlir carries a newer MLIR, whose bytecode MLIR 22 cannot read.
    """
    # torch-mlir imports only the buffers that are in the state dict.
    for layer in model.modules():
        for name, buffer in list(layer.named_buffers(recurse=False)):
            layer.register_buffer(name, buffer, persistent=True)
    module = fx.export_and_import(
        model, tokens, output_type="linalg-on-tensors", hooks=NamedWeights(model.model)
    )
    with path.open("wb") as file:
        module.operation.print(file=file, binary=True)
