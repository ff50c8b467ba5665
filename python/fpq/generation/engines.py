"""The two ways to run a language model: compiled, and through Transformers."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from .. import _language, _native, _objects
from .._arrays import Cuda, to_device, to_numpy
from .._errors import Error
from .._module import Function
from .._output import Outputs
from .._types import Array
from ..checkpoint import Checkpoint, conversion, writer
from ..export import export_model, needs_conversion, require_exporter
from . import store

Progress = Callable[[str], None]


@dataclasses.dataclass(frozen=True)
class Settings:
    """All that a compiled model depends on, beside its checkpoint."""

    #: A scheme for a checkpoint of floats.
    weights: str | None
    embeddings: bool | None
    activations: str | None
    kv_cache: str
    context: int
    device: str


class Engine(Protocol):
    #: Whether a call may start before the end of the last one, other than at zero.
    can_rewind: bool

    def run(self, tokens: Sequence[int], position: int) -> Array:
        """Returns the last token's logits, and keeps the tokens in its cache."""


def compile_model(
    source: Checkpoint,
    settings: Settings,
    target: str,
    progress: Progress,
    write: Callable[[bytes], None],
    scratch: Path,
) -> dict[str, Any]:
    """Writes the executable's image, and returns what is needed to open that."""
    require_exporter(source)
    options = conversion.Options(settings.weights, embeddings=settings.embeddings)
    plan = options.plan(source)
    entries = plan.entries if plan else list(source.values())
    exported = export_model(
        Checkpoint(source.path, source.method, source.config, entries),
        settings.context,
        settings.activations,
        settings.kv_cache,
        device_position=target != "cpu",
        progress=progress,
    )
    module = _native.Module(exported.text.encode())
    weights = source.path
    if plan or needs_conversion(source):
        progress("quantizing" if plan else "converting")
        weights = scratch / "weights"
        with Outputs() as outputs:
            writer.Writer(outputs, weights, "fpq", source).write(entries, {})
    progress("compiling")
    module.bind_weights(str(weights))
    _objects.attach_plans(module, _objects.read_plans(target))
    module.save(target, write)
    return exported._asdict() | {"remarks": module.get_remarks()}


class CompiledModel:
    def __init__(
        self, source: Checkpoint, settings: Settings, progress: Progress
    ) -> None:
        self.on_device = settings.device != "cpu"
        target = Cuda().target if self.on_device else "cpu"
        path = store.get_path(source, settings, target, _objects.read_plans(target))
        save = functools.partial(compile_model, source, settings, target, progress)
        with store.opening(path, save) as (file, description):
            module = _native.Module(description["text"].encode())
            declarations = module.get_public_functions()
            module.open(target, str(file))
        _objects.report(description["remarks"])
        self.can_rewind: bool = not description["is_recurrent"]
        self.prefill, self.decode = (
            Function(module, self.on_device, *each) for each in declarations
        )
        arrays = (np.zeros(x.shape or (), x.dtype) for x in self.decode.arguments[2:])
        self.state = [to_device(x) if self.on_device else x for x in arrays]

    def run(self, tokens: Sequence[int], position: int) -> Array:
        function = self.prefill if len(tokens) > 1 else self.decode
        inputs = np.array(tokens, np.int64), np.array(position, np.int64)
        return to_numpy(function.invoke(*inputs, *self.state))


class TransformersModel:
    can_rewind = False

    def __init__(self, source: Checkpoint, settings: Settings) -> None:
        _language.require_torch()
        import torch

        from ..torch import quantize_

        self.device, on_gpu = settings.device, settings.device != "cpu"
        if on_gpu and not torch.cuda.is_available():
            raise Error(f"PyTorch finds no device '{self.device}'")
        self.model = _language.load_model(
            source.path,
            activations=None if settings.weights else settings.activations,
            # Tensor cores take no f32.
            dtype=torch.bfloat16 if on_gpu else torch.float32,
            device=self.device,
        )
        if settings.weights:
            quantize_(
                self.model,
                settings.weights,
                settings.activations,
                embeddings=settings.embeddings,
            )
        self.tokens: list[int] = []
        self.cache: Any = None

    def run(self, tokens: Sequence[int], position: int) -> Array:
        import torch

        self.tokens[position:] = tokens
        cache = self.cache if position else None
        # A model with no cache of Transformers' kind reads all of the text each time.
        inputs = torch.tensor(
            [self.tokens if cache is None else tokens], device=self.device
        )
        options: dict[str, Any] = {} if cache is None else {"cache": cache}
        with torch.no_grad():
            output = self.model(inputs, use_cache=True, **options)
        self.cache = output.get("cache")
        return to_numpy(output.logits[0, -1].float().cpu())
