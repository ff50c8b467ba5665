"""One packed copy of a weight, which follows its model from device to device."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._activations import Activations
from .._arrays import find_place, get_torch_host, to_numpy
from .._errors import Error, make_printable
from .._kernels import Product, pack, unpack
from .._operators import ops
from .._operators.launch import get_element, refuse_tangents, select_device
from .._scheme import Scheme
from .._sealing import seal
from .._tensor import QuantizedTensor


class Weight(torch.nn.Module):
    """A matrix [N, K], or experts [E, N, K]. Calling it multiplies by its transpose.

    Its state is the plain layout. Any function of PyTorch's sees its decoded values.
    """

    def __init__(
        self,
        q: QuantizedTensor,
        activations: Activations | None = None,
        dtype: torch.dtype = torch.float32,
        device: torch.device | str = "cpu",
        hadamard: int = 1,
    ) -> None:
        """`q` is rotated in runs of `hadamard`, as each input then is."""
        super().__init__()
        self.hadamard = hadamard
        self.scheme = q.scheme
        self.shape = torch.Size(q.shape)
        self.activations = activations
        self.store(q, dtype, torch.device(device))

    def store(
        self, q: QuantizedTensor, dtype: torch.dtype, device: torch.device
    ) -> None:
        """The layout suits the device, and activations of this type."""
        q = q.to("cpu")
        product = Product.get("", get_element(dtype), self.activations)
        with select_device(device):
            probe = torch.empty(1, device=device)
            place = find_place(probe)
            self.stored, arrays = pack(q, product, place.target)
            self.parts: list[Tensor] = [*map(place.upload, arrays)]
        self.recipe = product.activations, product.scale_rule
        scale = self.activations and self.activations.scale
        self.scale = (
            torch.tensor(scale, dtype=torch.float32, device=device) if scale else None
        )
        self.dtype, self.device = dtype, probe.device
        # Packing decodes nested scales, so these small parts are kept as they were.
        self.nested = [part.copy() for part in q.parts[1:]] if q.scheme.nested else None

    def unpack(self) -> QuantizedTensor:
        q = unpack(self.stored, [*map(to_numpy, self.parts)])
        return (
            QuantizedTensor(self.scheme, self.shape, [q.parts[0], *self.nested])
            if self.nested
            else q
        )

    def dequantize(self) -> Tensor:
        return ops.rotate(
            ops.decode(self.parts, self.stored, self.dtype, None), self.hadamard
        )

    def gather(self, rows: Tensor) -> Tensor:
        values = ops.decode(
            self.parts, self.stored, self.dtype, rows.reshape(-1).long()
        )
        return ops.rotate(values, self.hadamard).view(*rows.shape, self.shape[-1])

    def forward(
        self, x: Tensor, bias: Tensor | None = None, sizes: Tensor | None = None
    ) -> Tensor:
        """Experts take the `sizes` of their groups of rows."""
        if x.shape[-1] != self.shape[-1]:
            raise Error(
                f"cannot multiply {tuple(x.shape)} by the transpose of"
                f" {tuple(self.shape)}"
            )
        refuse_tangents(x, bias)
        rows = x.reshape(x.shape[:-1].numel(), x.shape[-1])
        # Under autocast the types differ, and the layout suits only one.
        rows = rows if x.dtype == self.dtype else rows.to(self.dtype)
        bias = None if bias is None else bias.float()
        needs_gradient = torch.is_grad_enabled() and (
            x.requires_grad or (bias is not None and bias.requires_grad)
        )
        # The dispatcher takes longer than a small matmul.
        is_traced = torch.compiler.is_compiling() or get_torch_host().is_traced(rows)
        multiply = ops.matmul if is_traced or needs_gradient else ops.multiply
        y = multiply(
            rows,
            self.parts,
            self.stored,
            *self.recipe,
            self.hadamard,
            self.scale,
            bias,
            sizes,
        )
        y = y.view(*x.shape[:-1], self.shape[-2])
        return y if x.dtype == self.dtype else y.to(x.dtype)

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if function is torch.nn.functional.linear and isinstance(args[1], Weight):
            return args[1](args[0], *args[2:], **kwargs or {})
        args, kwargs = torch.utils._pytree.tree_map_only(
            Weight, Weight.dequantize, (args, kwargs or {})
        )
        return function(*args, **kwargs)

    def extra_repr(self) -> str:
        activations = f" x {self.activations.scheme}" if self.activations else ""
        return f"{'x'.join(map(str, self.shape))}, {self.scheme}{activations}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Weight":
        moved = fn(torch.empty(1, dtype=self.dtype, device=self.device))
        if (moved.dtype, moved.device) != (self.dtype, self.device):
            self.store(self.unpack(), moved.dtype, moved.device)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A packed layout suits one processor and one release."""
        return vars(self) | {"parts": self.unpack()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self.store(state["parts"], self.dtype, self.device)

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        for part, array in zip(
            self.scheme.get_parts(self.shape), self.unpack().parts, strict=True
        ):
            destination[prefix + part.name] = get_torch_host().upload(array)
        destination[f"{prefix}scheme"] = torch.tensor(
            [*self.scheme.spelling.encode()], dtype=torch.uint8
        )
        if self.hadamard > 1:
            destination[f"{prefix}hadamard"] = torch.tensor(self.hadamard)
        if self.scale is not None:
            destination[f"{prefix}activation_scale"] = self.scale.to("cpu", copy=True)

    def _load_from_state_dict(
        self,
        state: dict[str, Any],
        prefix: str,
        metadata: Any,
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        keys = [prefix + part.name for part in self.scheme.get_parts(self.shape)] + [
            f"{prefix}scheme"
        ]
        missing += [key for key in keys if key not in state]
        if any(key not in state for key in keys):
            return
        *parts, spelling = (state[key] for key in keys)
        try:
            if (scheme := Scheme(bytes(spelling.tolist()).decode())) != self.scheme:
                raise Error(f"the state has {scheme}, but the model has {self.scheme}")
            # `store` makes its own copy, and `q` does not outlive this call.
            q = QuantizedTensor(scheme, self.shape, [seal(to_numpy(p)) for p in parts])
        except Error as error:
            errors.append(f"{make_printable(prefix[:-1])}: {error}")
            return
        if (
            self.activations
            and (scale := state.get(f"{prefix}activation_scale")) is not None
        ):
            self.activations = dataclasses.replace(self.activations, scale=scale.item())
        self.hadamard = int(state.get(f"{prefix}hadamard", 1))
        self.store(q, self.dtype, self.device)
