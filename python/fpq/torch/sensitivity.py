"""What each linear layer of a PyTorch model would lose in each scheme."""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.utils.dlpack import from_dlpack

from .._calibration import SCHEMES, Sensitivity
from .._errors import Error, expect
from .._rules import Patterns, Rules
from .._scheme import Scheme
from .._tensor import quantize
from .layers import get_rows
from .quantization import choose, choose_linear_layers, report

#: A model's one argument, its arguments, or its keyword arguments.
Sample: TypeAlias = Tensor | tuple[Any, ...] | Mapping[str, Any]


def feed(model: nn.Module, sample: Sample) -> Any:
    expect(
        sample, Tensor | tuple | Mapping, "a tensor, arguments or keywords as a sample"
    )
    # A cache would grow each time that a block is run again.
    has_cache = hasattr(getattr(model, "config", None), "use_cache")
    options = {"use_cache": False} if has_cache else {}
    if isinstance(sample, Mapping):
        return model(**{**sample, **options})
    return model(*sample if isinstance(sample, tuple) else (sample,), **options)


def get_first(output: Any) -> Tensor:
    return output if isinstance(output, Tensor) else output[0]


@contextlib.contextmanager
def watching(
    layers: Mapping[str, nn.Module], hook: Callable[..., Any], before: bool = False
) -> Iterator[None]:
    """Calls `hook(name, layer, args, kwargs)`, and unless `before` with the output."""
    with contextlib.ExitStack() as stack:
        for name, layer in layers.items():
            named = functools.partial(hook, name)
            if before:
                handle = layer.register_forward_pre_hook(named, with_kwargs=True)
            else:
                handle = layer.register_forward_hook(named, with_kwargs=True)
            stack.enter_context(handle)
        yield


def probe(output: Any, generator: torch.Generator) -> Tensor:
    """Returns a number whose squared gradient is, on average, the loss's curvature.

    That loss is the KL divergence of logits, or else the squared error.
    """
    if (logits := getattr(output, "logits", None)) is None:
        y = get_first(output)
        return (y * torch.randn(y.shape, generator=generator).to(y)).sum()
    logits = logits.flatten(0, -2).float()
    draws = torch.rand(len(logits), 1, generator=generator).to(logits)
    labels = torch.searchsorted(logits.detach().softmax(-1).cumsum(-1), draws)
    return nn.functional.cross_entropy(
        logits, labels[:, 0].clamp(max=logits.shape[1] - 1), reduction="sum"
    )


def calibrate(
    model: nn.Module,
    samples: Iterable[Sample],
    schemes: Sequence[str] = SCHEMES,
    *,
    include: Patterns = None,
    exclude: Patterns = None,
) -> dict[str, Sensitivity]:
    """Estimates what each scheme would lose in each layer, from squared gradients.

    Args:
        model: A float model, which is run forward and backward, and not changed.
        samples: Its inputs.
        schemes: The schemes to try for the weights.
        include: A regular expression or a list of names, for the only layers to take.
        exclude: The same, for layers to leave.
    """
    # If the smallest scheme would not shrink a layer, then none would.
    smallest = min(
        map(Scheme, schemes), key=lambda s: s.bits_per_weight, default="bf16"
    )
    selection = choose(model, Rules(smallest, include=include, exclude=exclude))
    report(selection)
    layers = {
        name: model.get_submodule(name) for name in choose_linear_layers(selection)
    }
    amax: dict[str, float] = collections.defaultdict(float)
    curvatures: dict[str, Any] = collections.defaultdict(float)
    calls: list[tuple[str, Tensor, Tensor]] = []

    def note(name: str, layer: nn.Module, args: Any, kwargs: Any, y: Tensor) -> Tensor:
        rows = args[0].detach().reshape(-1, args[0].shape[-1])
        calls.append((name, rows, y.requires_grad_()))
        # The model may write over it.
        return y.clone()

    generator = torch.Generator().manual_seed(0)
    for sample in samples:
        with watching(layers, note), torch.enable_grad():
            total = probe(feed(model, sample), generator)
        gradients = torch.autograd.grad(
            total, [y for _, _, y in calls], materialize_grads=True
        )
        for (name, x, _), gradient in zip(calls, gradients, strict=True):
            amax[name] = max(amax[name], x.abs().max().item())
            curvatures[name] += (
                gradient.reshape(len(x), -1).float().square().T @ x.float().square()
            )
        calls.clear()
    if not curvatures:
        raise Error("calibration needs at least one sample that reaches a linear layer")

    def measure(name: str) -> Sensitivity:
        w, losses = get_rows(layers[name]).detach(), {}
        for scheme in map(Scheme, schemes):
            error = from_dlpack(quantize(w, scheme).dequantize()) - w
            losses[scheme] = (curvatures[name] * error.square()).sum().item() / 2
        return Sensitivity(tuple(w.shape), amax[name], losses)

    return {name: measure(name) for name in layers if name in curvatures}
