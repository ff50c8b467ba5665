"""A checkpoint's tensors, described before any is read."""

import dataclasses
import functools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._activations import Activations, choose_widest
from .._arrays import to_numpy
from .._errors import Error
from .._scheme import Scheme
from .._sealing import seal
from .._tensor import QuantizedTensor, stack
from .._types import BYTE, F32, FLOATS, Array, DType, Shape, swap_matrix
from . import companions
from .files import File, Stored
from .source import Folder

EXPERTS = r"experts\.(gate_up|up|down)_proj$|_exps\.weight$"
# The weights that each kind of model holds as [K, N].
TRANSPOSED = {
    **dict.fromkeys(
        ["gpt2", "gpt-sw3", "imagegpt", "openai-gpt", "decision_transformer"],
        r"\.(c_\w+|q_attn)\.weight$",
    ),
    **dict.fromkeys(["gpt_oss", "llama4", "llama4_text"], EXPERTS),
}
# What refinement adds to a layer: the factors of a low-rank branch, and a smoothing.
BRANCH = ".down", ".up"
ADDITIONS = *BRANCH, ".smoothing"
# What only a quantized tensor has beside it.
SATELLITE = re.compile(
    r"(weight_(packed|scale\w*|g_idx)|pre_quant_scale|qweight|\.qzeros|\.g_idx|\.absmax|_proj_scales|weight\.(data|scales))$"
)


@dataclasses.dataclass(frozen=True)
class Entry:
    """A tensor. A quantized one is always [..., N, K]."""

    name: str
    shape: Shape
    #: None if it is not quantized.
    scheme: Scheme | None
    dtype: DType
    #: What it takes in its file.
    nbytes: int
    read: Callable[[], Any]
    #: Whether the model holds it as [..., K, N].
    transposed: bool = False
    #: How the producer quantizes the input of its matmul.
    activations: Activations | None = None
    #: The name of a format that is read as the floats that it decodes to.
    foreign: str | None = None
    #: The size of the Hadamard transform of its rows, which its input needs too.
    hadamard: int = 1
    #: Whether the tensor that `read` gives has an order of columns.
    reordered: bool = False

    @classmethod
    def wrap(cls, name: str, tensor: Any) -> "Entry":
        if isinstance(tensor, Entry):
            return dataclasses.replace(tensor, name=name)
        if isinstance(tensor, QuantizedTensor):
            read = functools.partial(tensor.to, "cpu")
            entry = cls(name, tensor.shape, tensor.scheme, F32, tensor.nbytes, read)
            return dataclasses.replace(entry, reordered=tensor.order is not None)
        array = to_numpy(tensor)
        return cls(name, array.shape, None, array.dtype, array.nbytes, lambda: array)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def layer(self) -> str:
        return self.name.removesuffix(".weight")

    @property
    def format(self) -> str:
        return str(self.scheme or self.foreign or FLOATS.get(self.dtype) or self.dtype)

    @property
    def row_shape(self) -> Shape:
        """The shape as [..., N, K]."""
        swaps = self.transposed and not self.scheme
        return swap_matrix(self.shape) if swaps else self.shape

    @property
    def stored_shape(self) -> Shape:
        """The shape that a checkpoint of floats has for it."""
        swaps = self.transposed and self.scheme
        return swap_matrix(self.shape) if swaps else self.shape

    def as_written(self) -> "Entry":
        """Returns it as fpq would store it: a foreign format as its floats."""
        if not self.foreign:
            return self
        nbytes = self.size * self.dtype.itemsize
        return dataclasses.replace(self, nbytes=nbytes, foreign=None)

    def read_rows(self) -> Array:
        """Returns the floats as [..., N, K]."""
        tensor = self.read()
        if isinstance(tensor, QuantizedTensor):
            tensor = tensor.dequantize()
        elif self.transposed:
            tensor = np.ascontiguousarray(tensor.swapaxes(-1, -2))
        rows: Array = tensor
        return rows


def name_additions(name: str) -> list[str]:
    """Returns the names of the smoothing, and of the branch's two factors."""
    layer = name.removesuffix("weight")
    return [layer + addition for addition in ("smoothing", "down", "up")]


def find_additions(name: str, entries: Mapping[str, Entry]) -> list[Entry | None]:
    """Returns a layer's smoothing, `down` and `up`, having checked their shapes."""
    entry, names = entries[name], name_additions(name)
    if not name.endswith("weight") or len(entry.shape) != 2:
        return [None] * len(names)
    smoothing, down, up = map(entries.get, names)
    if bool(down) != bool(up):
        raise Error(f"tensor '{names[2 if down else 1]}' is missing")
    # Floats of these names are the model's own parameters.
    if down and up and not (down.scheme and up.scheme):
        down = up = None
    rows, length = entry.shape
    rank = up.shape[-1] if up else 0
    shapes = (length,), (rank, length), (rows, rank)
    for each, shape in zip((smoothing, down, up), shapes, strict=True):
        if each and each.shape != shape:
            raise Error(
                f"tensor '{each.name}' has the shape {each.shape}, but its layer takes"
                f" {shape}"
            )
    return [smoothing, down, up]


def stack_entries(entries: Sequence[Entry]) -> Entry | None:
    """Describes experts as one tensor, whose name has `*` in place of their numbers.

    Returns None unless they are numbered from 0, and one kernel can serve them all.
    """
    first = entries[0]
    before, _, after = first.name.rpartition(".0.")
    names = [f"{before}.{index}.{after}" for index in range(len(entries))]
    kinds = {
        (e.shape, e.scheme, e.dtype, e.transposed, e.hadamard, e.reordered, inputs)
        for e in entries
        for inputs in [e.activations and e.activations.scheme]
    }
    if names != [entry.name for entry in entries] or len(kinds) > 1:
        return None
    if first.scheme and first.scheme.nested:
        return None

    def read() -> Any:
        return (stack if first.scheme else np.stack)([e.read() for e in entries])

    return dataclasses.replace(
        first,
        name=f"{before}.*.{after}",
        shape=(len(entries), *first.shape),
        scheme=first.scheme and first.scheme.for_each_matrix(),
        nbytes=sum(entry.nbytes for entry in entries),
        read=read,
        activations=choose_widest(entry.activations for entry in entries),
    )


def describe_decoded(entries: Iterable[Entry]) -> list[str]:
    """Returns a note on those that are in formats which fpq has no scheme for."""
    foreign = [entry for entry in entries if entry.foreign]
    if not foreign:
        return []
    formats = ", ".join(sorted({str(entry.foreign) for entry in foreign}))
    stored = sum(entry.nbytes for entry in foreign)
    decoded = sum(math.prod(entry.shape) * entry.dtype.itemsize for entry in foreign)
    return [
        f"fpq has no scheme for {formats}, so those tensors are decoded to f32:"
        f" {decoded:,} bytes in place of {stored:,}"
    ]


def order_naturally(name: str) -> list[str]:
    return [
        piece.zfill(20) if piece.isdigit() else piece
        for piece in re.split(r"(\d+)", name)
    ]


class Checkpoint(Mapping[str, Entry]):
    """A mapping from tensor names to entries, as `open_checkpoint` returns it.

    An entry has the attributes `shape`, `dtype`, `nbytes` and `scheme`, which is None
    if the tensor is not quantized. Its method `read()` loads the tensor.

    Args:
        path: The checkpoint's file or folder.
        method: The `quant_method` that it was written with, or None for floats.
        config: The fields of the model's `config.json`.
        entries: The tensors.
        origin: The local folder or Hub repository that provides the files.
    """

    def __init__(
        self,
        path: Path,
        method: str | None,
        config: dict[str, Any],
        entries: Iterable[Entry],
        origin: Folder | None = None,
    ) -> None:
        self.path, self.method, self.config = path, method, config
        self.origin = origin or Folder(self.folder)
        ordered = sorted(entries, key=lambda entry: order_naturally(entry.name))
        self.entries = {entry.name: entry for entry in ordered}
        for entry in ordered:
            if self.entries[entry.name] is not entry:
                raise Error(f"{path}: tensor '{entry.name}' is stored twice")

    def __getitem__(self, name: str) -> Entry:
        return self.entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def folder(self) -> Path:
        """The checkpoint's folder, or the folder that contains its one file."""
        return self.path if self.path.is_dir() else self.path.parent

    @property
    def weight_files(self) -> list[Path]:
        """The files that hold the tensors."""
        return [path for path in self.origin.opened if path.suffix != ".json"]

    @property
    def has_companions(self) -> bool:
        """Whether the files beside the weights belong to the model."""
        return self.method != "gguf" and (self.path.is_dir() or bool(self.config))

    def list_files(self) -> list[Path]:
        """Returns the paths that belong to the model, which no output may replace."""
        paths = [self.folder, *self.origin.opened]
        if self.has_companions:
            paths += (self.folder / name for name in companions.find(self.folder))
        if self.path.is_dir():
            paths += self.path.glob("*.safetensors")
        return paths

    def for_transformers(self) -> "Checkpoint":
        """Returns the checkpoint with Transformers' tensor names and row order."""
        return self


class Arrays:
    """The arrays that no entry has taken yet."""

    def __init__(self, files: list[File]) -> None:
        self.files = files
        self.left: dict[str, Stored] = {}
        for stored in (stored for file in files for stored in file.arrays):
            if (other := self.left.setdefault(stored.name, stored)) is not stored:
                raise stored.complain(f"is also in {other.file.name}")

    def find(self, *suffixes: str) -> Iterator[tuple[str, Stored]]:
        """Takes each array whose name so ends, and gives the rest of that too."""
        for suffix in suffixes:
            for name in [name for name in self.left if name.endswith(suffix)]:
                yield name.removesuffix(suffix), self.left.pop(name)

    def take(self, name: str, owner: Stored) -> Stored:
        if name not in self.left:
            raise owner.complain(f"needs '{name}', which is missing")
        return self.left.pop(name)

    def take_number(self, name: str) -> float | None:
        if not (stored := self.left.pop(name, None)):
            return None
        number = float(stored.expect((), (1,), (1, 1)).read().item())
        if not 0 < number < math.inf:
            raise stored.complain(f"must be a positive scale, but is {number}")
        return number


def get_scale_type(scales: Stored) -> str:
    """Returns the type of float scales, as a scheme spells it."""
    return FLOATS[scales.expect(dtypes=tuple(FLOATS)).dtype]


def assemble(
    name: str,
    scheme: Scheme,
    shape: Shape,
    arrays: list[Stored],
    convert: Callable[..., list[Array]] | None = None,
    **fields: Any,
) -> Entry:
    """Describes a tensor whose parts are `arrays`, or what `convert` makes of them.

    A part with one entry may have any rank, and rows may lack their padding.
    """
    with arrays[0].blamed():
        parts = scheme.get_parts(shape)

    def pad(data: Array) -> Array:
        missing = parts[0].shape[-1] - data.shape[-1]
        widths = [(0, 0)] * (data.ndim - 1) + [(0, missing)]
        return np.pad(data, widths) if missing else data

    def read() -> QuantizedTensor:
        values = [stored.read() for stored in arrays]
        with arrays[0].blamed():
            data, *others = convert(*values) if convert else values
            others = [
                array.reshape(part.shape)
                for array, part in zip(others, parts[1:], strict=True)
            ]
            values = [pad(data.view(BYTE)), *others]
            return QuantizedTensor(scheme, shape, [*map(seal, values)])

    if not convert:
        unpadded = (*shape[:-1], -(-shape[-1] * scheme.element_bits // 8))
        for stored, part in zip(arrays, parts, strict=True):
            shapes = [part.shape, unpadded] if part is parts[0] else [part.shape]
            if part is not parts[0] and math.prod(part.shape) == 1:
                shapes += [(), (1,)]
            if part is not parts[0] and part.shape[-1:] == (1,):
                shapes.append(part.shape[:-1])
            is_byte = part.dtype == BYTE and stored.dtype.itemsize == 1
            stored.expect(*shapes, dtypes=() if is_byte else (part.dtype,))
    nbytes = sum(stored.nbytes for stored in arrays)
    return Entry(name, shape, scheme, F32, nbytes, read, **fields)


def mark_transposed(entries: list[Entry], config: dict[str, Any]) -> list[Entry]:
    """Notes which matrices, all stored as [N, K], the model holds as [K, N]."""
    transposed = TRANSPOSED.get(str(config.get("model_type")), "$^")
    return [
        dataclasses.replace(entry, transposed=bool(re.search(transposed, entry.name)))
        for entry in entries
    ]


def describe_floats(
    arrays: Arrays, config: dict[str, Any], method: str | None
) -> Iterator[Entry]:
    """Takes all that is left, of which none may be a piece of a quantized tensor."""
    transposed = TRANSPOSED.get(str(config.get("model_type")), "$^")
    for stored in arrays.left.values():
        name, shape = stored.name, stored.shape
        are_codes = (
            method not in (None, "fpq")
            and stored.dtype.itemsize == 1
            and name.endswith("weight")
        )
        if are_codes or (method != "fpq" and SATELLITE.search(name)):
            fault = ", but no config.json names the method"
            if method:
                fault = f" whose other parts are missing, or are not {method}'s"
            raise stored.complain(f"is part of a quantized tensor{fault}")
        is_transposed = len(shape) > 1 and bool(re.search(transposed, name))
        yield Entry(
            name, shape, None, stored.dtype, stored.nbytes, stored.read, is_transposed
        )
