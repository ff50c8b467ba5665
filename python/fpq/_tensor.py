"""Quantized tensors in the plain layout."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._arrays import (
    HOST,
    Cuda,
    DeviceArray,
    Place,
    find_place,
    get_torch_host,
    to_numpy,
)
from ._bits import pack_codes, unpack_codes
from ._builder import Builder
from ._errors import Error
from ._objects import get_kernel
from ._order import make_identity, restore_columns, take_order
from ._scheme import Part, Scheme
from ._sealing import seal, seal_or_copy
from ._types import (
    BYTE,
    ELEMENTS,
    F32,
    FLOATS,
    NARROW,
    SIGNED,
    Array,
    DType,
    Shape,
    get_tensor_type,
)


def take_part(array: Any, part: Part) -> Array | DeviceArray:
    """Checks an array, and seals it. Any type of one byte stands for bytes."""
    if not isinstance(array, DeviceArray):
        array = to_numpy(array)
    if array.shape != part.shape or (
        array.dtype.itemsize > 1 if part.dtype == BYTE else array.dtype != part.dtype
    ):
        raise Error(
            f"expected {part.name} of shape {part.shape} in {part.dtype},"
            f" but got {array.shape} in {array.dtype}"
        )
    return seal_or_copy(
        array if isinstance(array, DeviceArray) else array.view(part.dtype)
    )


def get_dtype(element: str | None) -> DType:
    """Codes that NumPy has no type for are bytes."""
    return (ELEMENTS | NARROW).get(element or "", BYTE)


@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class QuantizedTensor:
    """An immutable quantized tensor, stored in NumPy arrays or `DeviceArray`s.

    `quantize` and `load` make one. The constructor wraps arrays that are already in
    fpq's plain layout, and each of its arguments becomes a read-only attribute.

    Args:
        scheme: A `Scheme`, or its name.
        shape: The shape of the dequantized tensor.
        parts: The packed codes, the scales and any further arrays, in the layout that
            docs/formats.md describes. A writable array is copied.
        order: The column permutation of GPTQ's activation order, of shape [..., K]:
            stored column `j` is column `order[j]` of the tensor. None if the columns
            are not permuted.
    """

    scheme: Scheme
    shape: Shape
    parts: tuple[Any, ...]
    #: It stays on the host. `parts`, `codes` and `scales` are in this order.
    order: Array | None
    #: What `matmul` has packed and compiled for it.
    products: dict[Any, Any] = dataclasses.field(init=False)

    def __init__(
        self,
        scheme: str | Scheme,
        shape: Sequence[int],
        parts: Sequence[Any],
        order: Any = None,
    ) -> None:
        scheme, shape = Scheme(scheme), tuple(map(int, shape))
        layout = scheme.get_parts(shape)
        if len(parts) != len(layout):
            names = ", ".join(part.name for part in layout)
            raise Error(f"{scheme} has the parts {names}, but got {len(parts)}")
        parts = tuple(map(take_part, parts, layout))
        order = None if order is None else take_order(order, shape)
        vars(self).update(scheme=scheme, shape=shape, parts=parts, order=order)
        vars(self).update(products={})

    @classmethod
    def from_codes(
        cls, scheme: str | Scheme, codes: Any, *others: Any
    ) -> "QuantizedTensor":
        """Builds a tensor from unpacked codes and their scales.

        The arrays may have the low-precision dtypes of ml_dtypes or PyTorch, or hold
        the same bits as bytes.

        Args:
            scheme: A `Scheme`, or its name.
            codes: One code per element, or pairs in `torch.float4_e2m1fn_x2`.
            others: The scales, and then any further parts of the scheme.
        """
        scheme, is_paired = Scheme(scheme), str(codes.dtype).endswith("_x2")
        codes, arrays = to_numpy(codes), [*map(to_numpy, others)]
        if is_paired:
            codes = unpack_codes(codes, 4, 2 * codes.shape[-1]).view(NARROW["f4E2M1FN"])
        for array, element in zip(
            [codes, *arrays], (scheme.element, scheme.scale), strict=False
        ):
            if array.dtype not in (get_dtype(element), BYTE, np.int8):
                raise Error(f"{scheme} stores {element}, but got {array.dtype}")
        bits = scheme.element_bits
        row_bytes = scheme.get_parts(codes.shape)[0].shape[-1]
        if codes.dtype in (BYTE, np.int8) and codes.size:
            is_signed = scheme.element in SIGNED and codes.dtype == np.int8
            low = -(2 ** (bits - 1)) if is_signed else 0
            if bits < 8 and not low <= codes.min() <= codes.max() < low + 2**bits:
                raise Error(f"a code does not fit the {bits} bits of {scheme}")
        data = pack_codes(np.ascontiguousarray(codes).view(BYTE), bits, row_bytes)
        return cls(scheme, codes.shape, [seal(data), *arrays])

    def __repr__(self) -> str:
        note = "" if self.order is None else ", reordered"
        return f"QuantizedTensor({self.scheme.name!r}, shape={self.shape}{note})"

    def __getstate__(self) -> dict[str, Any]:
        # These views are new objects, so nothing else in a pickle refers to them.
        parts = [part.view() for part in self.to("cpu").parts]
        state = {"scheme": self.scheme, "shape": self.shape}
        if self.order is None:
            return state | {"parts": parts}
        # A release that knows no order then fails, where it would drop it.
        return state | {"sorted_parts": parts, "order": self.order}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A writable part is a copy that was made for this tensor alone.
        order = state.get("order")
        arrays = state["parts" if order is None else "sorted_parts"]
        parts = [seal(p) if p.flags.writeable else p for p in arrays]
        QuantizedTensor.__init__(self, state["scheme"], state["shape"], parts, order)

    @property
    def nbytes(self) -> int:
        """The size in bytes of all the parts, and of `order` if there is one."""
        extra = 0 if self.order is None else self.order.nbytes
        return self.scheme.count_bytes(self.shape) + extra

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def device(self) -> str:
        """Where the parts are: "cpu" or "cuda"."""
        return "cuda" if isinstance(self.parts[0], DeviceArray) else "cpu"

    def to(self, device: str) -> "QuantizedTensor":
        """Returns a copy of the tensor on a device, or itself if it is already there.

        Args:
            device: "cpu", or "cuda" for the current GPU.
        """
        if device not in ("cpu", "cuda"):
            raise Error(f"expected the device 'cpu' or 'cuda', but got '{device}'")
        if device == self.device:
            return self
        move = to_numpy if device == "cpu" else Cuda().upload
        parts = [seal(move(part)) for part in self.parts]
        return QuantizedTensor(self.scheme, self.shape, parts, self.order)

    def with_order(self, order: Any) -> "QuantizedTensor":
        """Returns a tensor with the same parts and a different column permutation.

        Args:
            order: The new `order`, or None for the columns as they are stored.
        """
        return QuantizedTensor(self.scheme, self.shape, self.parts, order)

    @property
    def codes(self) -> Array:
        """One code per element, in a dtype of ml_dtypes if one fits, else in bytes."""
        rows = self.to("cpu").parts[0]
        codes = unpack_codes(rows, self.scheme.element_bits, self.shape[-1])
        return seal(codes.view(get_dtype(self.scheme.element)))

    @property
    def scales(self) -> Array | None:
        """The scale of each block in the scheme's scale type, or None if unscaled.

        Scales that are themselves quantized come as stored: as bytes for `nf4_dq`, and
        as rows of packed bits for GGUF's K-quants.
        """
        if not self.scheme.scale:
            return None
        scales: Array = self.to("cpu").parts[1]
        if self.scheme.nested or self.scheme.super_block:
            return scales
        return scales.view(get_dtype(self.scheme.scale))

    def to_torch(self) -> tuple[Any, ...]:
        """Returns the codes, scales and further parts as a tuple of PyTorch tensors.

        They have PyTorch's low-precision dtypes where those exist, and `from_codes`
        takes them back. They are copies, since PyTorch has no read-only tensors. A
        tensor that has an `order` raises `fpq.Error`.
        """
        import torch

        if self.order is not None:
            raise Error(
                "from_codes takes no order of columns, which this tensor has;"
                " with_order(None) gives the columns as they are stored"
            )
        parts = self.to("cpu").parts
        is_paired = self.scheme.element == "f4E2M1FN" and self.shape[-1] % 2 == 0
        if is_paired:
            codes = parts[0][..., : self.shape[-1] // 2]
        elif get_dtype(self.scheme.element).name.startswith("int"):
            codes = self.codes.astype(np.int8)
        else:
            codes = (
                self.codes.view(BYTE) if self.scheme.element_bits < 8 else self.codes
            )
        arrays: list[Any] = [codes, self.scales, *parts[2:]][: len(parts)]
        first, *others = (get_torch_host().upload(array) for array in arrays)
        return first.view(torch.float4_e2m1fn_x2) if is_paired else first, *others

    def dequantize(self) -> Any:
        """Returns the exact decoded values as an f32 array, on the tensor's device."""
        stored, place = self.scheme.spell_type(self.shape), find_place(self.parts[0])
        if self.order is not None:
            values = self.to("cpu").with_order(None).dequantize()
            return place.upload(restore_columns(values, self.order))
        parts = [*map(place.lend, self.parts)]
        if place is HOST:
            return get_tensor_type(stored).dequantize(parts)
        b = Builder()
        kernel = get_kernel(b.finish(b.dequantize(b.weight(stored))), place.target)
        return place.take(place.call(kernel, parts)[0])


def round_to_f32(x: Array, scheme: Scheme) -> Array:
    """Rounds f64 to f32. It rounds to odd where double rounding would follow."""
    with np.errstate(over="ignore"):
        rounded = x.astype(F32, order="C")
    if scheme.scale in (None, "f8E8M0FNU") and scheme.element != "f32":
        bits = rounded.view(np.uint32)
        bits -= abs(rounded) > abs(x)
        bits |= (rounded != x) & ~np.isnan(x)
    return rounded


def quantize_on_device(
    x: Any,
    place: Place,
    scheme: Scheme,
    options: tuple[str, str, int],
    scale: Array | None,
) -> list[DeviceArray]:
    b, arguments, given = Builder(), [x], None
    values = b.argument(tuple(x.shape), FLOATS[place.get_dtype(x)])
    if scale is not None:
        arguments.append(place.upload(scale))
        given = b.argument(scale.shape, FLOATS.get(scale.dtype, "i8"))
    text = b.finish(b.quantize(values, scheme.name, *options, given))
    kernel, count = get_kernel(text, place.target), len(scheme.get_parts(x.shape))
    results = place.call(kernel, [*map(place.lend, arguments)], count)
    # The parts may next be used on any stream.
    place.delivery.synchronize()
    return [Cuda().adopt(place.take(result)) for result in results]


def quantize(
    values: Any,
    scheme: str | Scheme,
    *,
    scale_rule: str | None = None,
    rounding: str | None = None,
    seed: int = 0,
    scale: Any = None,
) -> QuantizedTensor:
    """Quantizes a float array, in blocks along its last dimension.

    Args:
        values: A NumPy array, a PyTorch tensor or any other DLPack array.
        scheme: A `Scheme`, or a name such as "nvfp4". See docs/formats.md.
        scale_rule: How scales are chosen. For example, "mse" searches for the least
            squared error. The default depends on the scheme.
        rounding: "nearest", which is the default, or "stochastic".
        seed: The seed for stochastic rounding.
        scale: Scales to use instead of computing them: the global scale if the scheme
            has one, and otherwise the block scales. One value may stand for all.

    Returns:
        A `QuantizedTensor`, on the same device as `values`.

    Example:
        w = np.random.default_rng(0).standard_normal((256, 512), np.float32)
        q = fpq.quantize(w, "nvfp4", scale_rule="mse")
        print(q.nbytes, abs(q.dequantize() - w).max())
    """
    scheme, place = Scheme(scheme), find_place(values)
    x = place.adopt(values)
    if place.device < 0:
        x, place = place.download(x), HOST
    dtype = place.get_dtype(x)
    if dtype == np.float64:
        x = round_to_f32(x, scheme) if place is HOST else place.convert(x, F32)
    elif dtype not in FLOATS:
        raise Error(f"expected floats of 16 bits or more, but got {dtype}")
    if scale is not None:
        stored = get_dtype("f32" if scheme.outer else scheme.scale)
        scale = to_numpy(scale)
        scale = scale if scale.dtype == BYTE else scale.astype(stored)
        scale = scale.view(BYTE) if scale.itemsize == 1 else scale

    options = scale_rule or "", rounding or "", seed % 2**64
    if place is not HOST:
        parts: list[Any] = quantize_on_device(x, place, scheme, options, scale)
    else:
        given = None if scale is None else HOST.lend(scale)
        parts = get_tensor_type(scheme.spell_type(x.shape)).quantize(
            HOST.lend(x), *options, given
        )
        parts = [*map(HOST.take, parts)]
    return QuantizedTensor(scheme, x.shape, [*map(seal, parts)])


def stack(tensors: Sequence[QuantizedTensor]) -> QuantizedTensor:
    """Joins matrices as experts, each with its own global scale."""
    first = tensors[0]
    if first.scheme.nested or any(
        (q.scheme, q.shape) != (first.scheme, first.shape) for q in tensors
    ):
        raise Error("experts must have one shape, and one scheme with no nested scales")
    parts = [
        seal(np.stack(arrays))
        for arrays in zip(*(q.parts for q in tensors), strict=True)
    ]
    order = None
    if any(q.order is not None for q in tensors):
        identity = make_identity(first.shape)
        order = np.stack([identity if q.order is None else q.order for q in tensors])
    return QuantizedTensor(
        first.scheme.for_each_matrix(), (len(tensors), *first.shape), parts, order
    )
