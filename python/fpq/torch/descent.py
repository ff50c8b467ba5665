"""Tunes the codes and scales of one block's layers by gradient descent.

As in AutoRound (Cheng et al., 2023), each code and scale has a continuous position that
is rounded in the forward pass, and gradients pass straight through the rounding. The
loss is the error in the block's output, so it sees what no single layer's fit does:
the non-linearities, and the error that the residual stream already carries.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._operators import ops
from .curvature import Curvature, choose_fast_dtype, running_fast, weigh_tokens
from .fitting import wrap
from .grid import Grid, Rounded
from .inputs import Preparation
from .layers import Owner, assign, is_conv1d
from .weight import Matrix, Weight

# Adam's steps, in typical gaps between elements and in the logarithm of a scale. They
# change a few codes in a hundred. More would fit the samples, and no other text.
ELEMENT_RATE, SCALE_RATE = 0.005, 0.0005
# A code that has just changed gets the opposite gradient, so momentum is kept low.
BETAS = 0.6, 0.99
WARM_UP_STEPS = 8
# No token's error counts for more than this many typical ones, as a sink's would.
MAX_TOKEN_LOSS = 30


class Latent:
    """A quantized linear layer, whose codes and scales can move."""

    def __init__(self, owners: list[Owner], floats: Tensor) -> None:
        """`floats` is the [N, K] weight that the layer had before it was quantized."""
        weight = owners[0].tensor
        assert isinstance(weight, Weight)
        self.owners, self.start, self.matrix = owners, weight, weight.get_matrix()
        self.preparation = Preparation(
            self.matrix.smoothing, self.matrix.hadamard, self.matrix.activations
        )
        q = self.matrix.unpack()
        self.grid = grid = Grid(q, weight.device)
        self.start_scales = grid.scales.values[grid.find_scales(q)]
        self.shifts = torch.zeros_like(self.start_scales)

        # A code starts near the edge of its place that faces the float weight, so the
        # first codes to change are those that rounding had moved the furthest.
        values = ops.decode(
            list(self.matrix.parts), self.matrix.stored, torch.float32, None
        )
        misses = floats.float() - self.matrix.decode(torch.float32)
        if self.matrix.smoothing is not None:
            misses /= self.matrix.smoothing
        misses = ops.rotate(misses.contiguous(), self.matrix.hadamard)
        scales = self.start_scales[..., None]
        indices = grid.elements.find(grid.split(values) / scales)
        gaps = torch.gradient(grid.elements.values)[0]
        leaning = (2 * grid.split(misses) / scales / gaps[indices]).tanh()
        #: Element `i` of the table has the positions from `i` to `i + 1`.
        self.start_positions = indices + 0.5 + 0.45 * leaning
        #: How far each weight has moved, in typical gaps between elements.
        self.moves = torch.zeros_like(leaning)
        #: A code takes longer to cross a wide gap, which would change it by more.
        self.speeds = (gaps.median() / gaps)[indices] * scales.sign()

        dtype = choose_fast_dtype(weight)
        self.rows = torch.empty_like(floats, dtype=dtype).contiguous()
        self.is_transposed = is_conv1d(owners[0].module)
        self.parameter = nn.Parameter(self.rows.T if self.is_transposed else self.rows)

    def find_scales(self) -> Tensor:
        return self.grid.scales.find(self.start_scales * self.shifts.exp())

    def find_elements(self) -> Tensor:
        positions = self.start_positions.addcmul(self.moves, self.speeds)
        return positions.clamp_(0, len(self.grid.elements.values) - 1).int()

    def update(self) -> None:
        """Rounds the positions, and writes the weight that they stand for."""
        table, indices = self.grid.elements.values, self.find_elements()
        units = table.index_select(0, indices.view(-1)).view_as(indices)
        scales = self.grid.scales.values[self.find_scales()]
        self.rows.copy_(self.grid.join(units.mul_(scales[..., None])))

    def take_gradient(self, gradient: Tensor) -> None:
        """Adam ignores each gradient's size, so positive factors are left out."""
        rows = gradient.T if self.is_transposed else gradient
        blocks = self.grid.split(rows.float().nan_to_num_(0, 0, 0)).contiguous()
        self.moves.grad = blocks
        self.shifts.grad = (blocks * self.grid.split(self.rows)).sum(2)

    def finish(self) -> Weight:
        rounded = Rounded(self.grid.join(self.find_elements()), self.find_scales())
        new = Matrix.create(self.grid.encode(rounded))
        matrix = dataclasses.replace(self.matrix, stored=new.stored, parts=new.parts)
        return wrap(matrix, self.is_transposed, self.start)

    def add_branch(self, x: Tensor, y: Tensor) -> Tensor:
        if not (self.matrix.up and self.matrix.down):
            return y
        up, down = (each.decode(y.dtype) for each in (self.matrix.up, self.matrix.down))
        return y + self.preparation.smooth(x).to(y) @ down.T @ up.T


class StraightThrough(torch.autograd.Function):
    """Prepares rows for a matmul. Its gradient is that of the transforms alone."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, preparation: Preparation) -> Tensor:
        ctx.preparation = preparation
        return preparation.apply(rows.float())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        rotated = ops.rotate(gradient, ctx.preparation.hadamard)
        return ctx.preparation.smooth(rotated), None


def prepare_input(x: Tensor, preparation: Preparation) -> Tensor:
    if preparation.equals(Preparation()):
        return x
    rows: Tensor = StraightThrough.apply(x.reshape(-1, x.shape[-1]), preparation)
    return rows.view(x.shape).to(x.dtype)


@contextlib.contextmanager
def standing_in(latents: Sequence[Latent]) -> Iterator[None]:
    """Gives the layers float weights, and hooks that do the rest of a kernel's work."""
    # The latest input, which a branch reads once its layer is done. Layers that share
    # an input follow each other, so they also share its rounding.
    last: dict[str, Any] = {"input": None}

    def prepare(latent: Latent, layer: nn.Module, args: Any, kwargs: Any) -> Any:
        options = dict(kwargs)
        x = args[0] if args else options.pop(next(iter(options)))
        if last["input"] is not x or not last["preparation"].equals(latent.preparation):
            prepared = prepare_input(x, latent.preparation)
            last.update(input=x, preparation=latent.preparation, prepared=prepared)
        return (last["prepared"], *args[1:]), options

    def finish(latent: Latent, layer: nn.Module, args: Any, y: Tensor) -> Tensor:
        return latent.add_branch(last["input"], y)

    with contextlib.ExitStack() as stack:
        for latent in latents:
            stack.callback(assign, latent.owners, latent.start)
            latent.update()
            assign(latent.owners, latent.parameter)
            for layer in dict.fromkeys(owner.module for owner in latent.owners):
                before, after = (
                    functools.partial(f, latent) for f in (prepare, finish)
                )
                stack.enter_context(
                    layer.register_forward_pre_hook(before, with_kwargs=True)
                )
                stack.enter_context(layer.register_forward_hook(after, prepend=True))
        yield


class Example(NamedTuple):
    #: Runs the block on what the quantized blocks before it give.
    run: Callable[[], Tensor]
    #: The output of the float model's block.
    target: Tensor
    token_weights: Tensor

    def measure(self, y: Tensor, fisher: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the loss of an output, and its gradient."""
        errors = (y.detach().float() - self.target).reshape(-1, len(fisher))
        with running_fast(errors):
            slopes = errors @ fisher
        slopes = slopes * self.token_weights.to(y.device)
        losses = (slopes * errors).sum(1, keepdim=True)
        shares = (MAX_TOKEN_LOSS * losses.median() / losses).nan_to_num(1).clamp(0, 1)
        return (losses * shares).sum(), (slopes * shares).view(y.shape).to(y.dtype)


def descend(
    latents: Sequence[Latent], examples: Sequence[Example], fisher: Tensor, epochs: int
) -> None:
    groups = [
        {"params": [each.moves for each in latents], "lr": ELEMENT_RATE},
        {"params": [each.shifts for each in latents], "lr": SCALE_RATE},
    ]
    optimizer = torch.optim.Adam(groups, betas=BETAS, eps=1e-18, fused=True)
    steps = epochs * len(examples)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / WARM_UP_STEPS, 1 - step / steps)
    )
    parameters = [each.parameter for each in latents]
    for example in [*examples] * epochs:
        with torch.enable_grad(), running_fast(latents[0].start):
            y = example.run()
        if not y.requires_grad:
            continue
        _, slopes = example.measure(y, fisher)
        gradients = torch.autograd.grad(y, parameters, slopes, materialize_grads=True)
        for latent, gradient in zip(latents, gradients, strict=True):
            latent.take_gradient(gradient)
        optimizer.step()
        schedule.step()
        for latent in latents:
            latent.update()


def tune_block(
    latents: Sequence[Latent],
    runs: Sequence[Callable[[], Tensor]],
    targets: Sequence[Tensor],
    slopes: Sequence[Tensor],
    count: int,
    epochs: int,
) -> None:
    """Installs the tuned weights, if they do better on the first `count` samples.

    `slopes` are the gradients by `targets`, the outputs of the float model's block.
    """
    if not (curvature := Curvature.measure(slopes, targets[0].device)):
        return
    examples = [*map(Example, runs, targets, weigh_tokens([curvature]))]
    held_out, examples, fisher = examples[:count], examples[count:], curvature.damp()

    def measure_held_out() -> float:
        return sum(each.measure(each.run(), fisher)[0].item() for each in held_out)

    before = measure_held_out()
    with standing_in(latents):
        descend(latents, examples, fisher, epochs)
    for latent in latents:
        assign(latent.owners, latent.finish())
    if not measure_held_out() < before:
        for latent in latents:
            assign(latent.owners, latent.start)
