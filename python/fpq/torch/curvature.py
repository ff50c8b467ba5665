"""Which errors in a layer's output the model's own output is sensitive to."""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from .._operators import casts
from .recording import Run, Sample, feed, get_first, watching

# A few thousand gradients show only a part of the directions that matter, and they
# differ from token to token. So each output's own curvature counts twice.
DAMPING = 1.0
# No token counts for more than this many average ones.
MAX_TOKEN_SHARE = 8


def choose_fast_dtype(like: Tensor) -> torch.dtype:
    """Returns bf16 in place of f32, if the device has it. Gradients need no more."""
    if like.is_cuda:
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = like.is_cpu and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native and like.dtype == torch.float32 else like.dtype


def running_fast(like: Tensor) -> contextlib.AbstractContextManager[Any]:
    if (dtype := choose_fast_dtype(like)) == like.dtype:
        return contextlib.nullcontext()
    return torch.autocast(like.device.type, dtype, cache_enabled=False)


def get_weight(modules: Mapping[str, nn.Module]) -> Tensor:
    """Returns a parameter, which tells the modules' device and dtype."""
    return next(p for module in modules.values() for p in module.parameters())


def correlate(x: Tensor, y: Tensor) -> Tensor:
    """Returns `x.T @ y` in f32. On a CPU, fpq's kernel is faster than PyTorch's."""
    return casts.multiply(x.T, y.T) if x.is_cpu else x.T.float() @ y.float()


def probe(output: Any, generator: torch.Generator) -> Tensor:
    """Returns a number whose squared gradient is, on average, the loss's curvature.

    That loss is the KL divergence of logits, or else the squared error.
    """
    if (logits := getattr(output, "logits", None)) is None:
        y = get_first(output)
        return (y * torch.randn(y.shape, generator=generator, device="cpu").to(y)).sum()
    logits = logits.flatten(0, -2).float()
    draws = torch.rand(len(logits), 1, generator=generator, device="cpu").to(logits)
    labels = torch.searchsorted(logits.detach().softmax(-1).cumsum(-1), draws)
    return nn.functional.cross_entropy(
        logits, labels[:, 0].clamp(max=logits.shape[1] - 1), reduction="sum"
    )


class Gradient(NamedTuple):
    """One call of a module."""

    name: str
    arguments: tuple[Any, ...]
    #: By its output, with a row for each token.
    rows: Tensor


def find_gradients(
    modules: Mapping[str, nn.Module], compute_loss: Callable[[], Tensor]
) -> list[Gradient]:
    """Differentiates a loss by the output of each call of the modules."""
    calls = []

    def note(name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> Any:
        y = get_first(output)
        calls.append((name, args, y.requires_grad_()))
        # The model may write over it.
        return tree_map_only(Tensor, lambda t: t.clone() if t is y else t, output)

    with watching(modules, note), torch.enable_grad():
        loss = compute_loss()
        # Checkpointing calls the hooks again, and must find the same graph.
        forward = list(calls)
        if not forward:
            return []
        outputs = [y for _, _, y in forward]
        gradients = torch.autograd.grad(loss, outputs, materialize_grads=True)
    return [
        Gradient(name, args, gradient.reshape(-1, gradient.shape[-1]))
        for (name, args, _), gradient in zip(forward, gradients, strict=True)
    ]


class Curvature(NamedTuple):
    """An error `e` in token `t` of an output costs `tokens[t] * e @ fisher @ e`."""

    #: The second moment of the gradients, [N, N], on the layer's device.
    fisher: Tensor
    #: For each call, its tokens' squared gradients as [rows, 1], on the host.
    tokens: list[Tensor]

    @classmethod
    def measure(
        cls, gradients: Sequence[Tensor], device: torch.device
    ) -> "Curvature | None":
        """Returns None if the gradients say nothing, as of an unused output."""
        tokens = [g.float().square().sum(1, keepdim=True).cpu() for g in gradients]
        limit = MAX_TOKEN_SHARE * torch.cat(tokens).mean()
        if not 0 < limit < torch.inf:
            return None
        size = gradients[0].shape[1]
        fisher = torch.zeros(size, size, device=device)
        for g, energy in zip(gradients, tokens, strict=True):
            rows = g.to(device) * (limit / energy).clamp(max=1).sqrt().to(device)
            fisher += correlate(rows, rows)
        return cls(fisher, tokens)

    def matches(self, calls: Sequence[Tensor]) -> bool:
        """Returns whether it has the same tokens. A router's choices may differ."""
        return [*map(len, self.tokens)] == [*map(len, calls)]

    def damp(self) -> Tensor:
        """Returns `fisher`, made positive definite and scaled to about one."""
        fisher = self.fisher / self.fisher.diagonal().mean()
        own = fisher.diagonal()
        own += DAMPING * own + own.median() / 100 + 1e-6
        return fisher


def weigh_tokens(curvatures: Iterable[Curvature]) -> list[Tensor]:
    """Returns each token's weight in a fit of layers that see the same tokens.

    A squared gradient is one noisy draw of a token's curvature. Its square root, kept
    within bounds, fits better than the draw itself, and than equal weights.
    """
    calls = zip(*(each.tokens for each in curvatures), strict=True)
    energies = [torch.stack(call).sum(0) for call in calls]
    mean = torch.cat(energies).mean()
    return [(energy / mean).clamp(0.02, 20).sqrt() for energy in energies]


def trace_blocks(
    model: nn.Module, blocks: Mapping[str, nn.Module], samples: Sequence[Sample]
) -> dict[str, list[Tensor]]:
    """Returns the probe's gradients by each block's output, for each sample."""
    if not blocks:
        return {}
    generator, like = torch.Generator().manual_seed(0), get_weight(blocks)

    def compute_loss(sample: Sample) -> Tensor:
        with running_fast(like):
            return probe(feed(model, sample), generator)

    slopes = collections.defaultdict(list)
    for sample in samples:
        loss = functools.partial(compute_loss, sample)
        for name, _, rows in find_gradients(blocks, loss):
            slopes[name].append(rows.to("cpu", torch.bfloat16))
    # A block that also runs outside the chain has gradients that match no sample.
    return {name: each for name, each in slopes.items() if len(each) == len(samples)}


def measure_layers(
    layers: Mapping[str, nn.Module], runs: Sequence[Run], slopes: Sequence[Tensor]
) -> dict[str, Curvature]:
    """Carries the gradients by a block's output back to the outputs of its layers."""
    if not layers:
        return {}
    like = get_weight(layers)

    def compute_loss(run: Run, slope: Tensor) -> Tensor:
        with running_fast(like):
            y: Tensor = run()
        return (y * slope.to(y).view(y.shape)).sum()

    gradients = collections.defaultdict(list)
    for run, slope in zip(runs, slopes, strict=True):
        loss = functools.partial(compute_loss, run, slope)
        for name, _, rows in find_gradients(layers, loss):
            gradients[name].append(rows.cpu())
    found = {
        name: Curvature.measure(each, like.device) for name, each in gradients.items()
    }
    return {name: curvature for name, curvature in found.items() if curvature}
