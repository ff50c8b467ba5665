"""What a checkpoint would hold once it is quantized. No weight is read for that."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from .._errors import Error
from .._layers import Layer, Role, Selection, select
from .._recipe import Choice
from .._rules import Rules
from .._tensor import QuantizedTensor, quantize
from .._types import F32, FLOATS, Array
from .adaptation import adapt, get_shared_scale
from .consumers import get_model_dtype
from .entries import Checkpoint, Entry
from .structure import Structure, describe


@dataclasses.dataclass
class Plan:
    """The tensors to write, each of which is quantized when it is read."""

    #: Every tensor of the source, under its name.
    entries: list[Entry]
    #: What becomes of the source's floats.
    selection: Selection
    structure: Structure
    #: The tensors that are quantized under one global scale.
    groups: list[list[str]]

    def list_notes(self) -> list[str]:
        """Returns what is unusual about the choice of layers."""
        notes = [
            f"'{name}' stays as it is: {detail}"
            for name, detail in self.selection.details.items()
        ]
        if doubt := self.structure.doubt:
            notes.insert(0, f"layers are told by their names, since {doubt}")
        return notes


def measure_peaks(checkpoint: Checkpoint, entry: Entry, values: Array) -> Array:
    """Returns each matrix's largest magnitude, which must be finite.

    It goes by pieces, since a copy of the whole would break the bound on memory.
    """
    size, piece = values.shape[-2] * values.shape[-1], 1 << 20
    bits = values.reshape(-1).view(f"u{values.itemsize}")
    infinity = np.array(np.inf, values.dtype).view(bits.dtype)
    magnitude = np.iinfo(bits.dtype).max >> 1
    peaks = np.zeros(values.shape[:-2], bits.dtype)
    for matrix in range(peaks.size):
        end = (matrix + 1) * size
        for start in range(matrix * size, end, piece):
            found = bits[start : min(start + piece, end)] & magnitude
            peaks.flat[matrix] = max(peaks.flat[matrix], found.max())
            if peaks.flat[matrix] >= infinity:
                first = start + (found >= infinity).argmax()
                place = [*map(int, np.unravel_index(first, values.shape))]
                raise Error(
                    f"{checkpoint.path}: tensor '{entry.name}' holds a NaN or an"
                    f" infinity, at {place}"
                )
    return peaks.view(values.dtype).astype(F32)


def measure_group(checkpoint: Checkpoint, names: Sequence[str]) -> Array:
    entries = map(checkpoint.__getitem__, names)
    peaks = [measure_peaks(checkpoint, entry, entry.read()) for entry in entries]
    return np.asarray(np.max(peaks, axis=0))


def plan_entry(
    checkpoint: Checkpoint,
    entry: Entry,
    choice: Choice,
    get_group_peak: Callable[[], Array] | None,
) -> Entry:
    shape, rule = entry.row_shape, choice.scale_rule
    scheme = choice.weights.for_each_matrix() if len(shape) > 2 else choice.weights

    def read() -> QuantizedTensor:
        scale = None
        if get_group_peak:
            scale = get_shared_scale(scheme, get_group_peak(), rule)
        rows = entry.read_rows()
        if scale is None:
            measure_peaks(checkpoint, entry, rows)
        return quantize(rows, scheme, scale_rule=rule, scale=scale)

    nbytes, how = scheme.count_bytes(shape), choice.activations
    return Entry(entry.name, shape, scheme, F32, nbytes, read, entry.transposed, how)


def verify_whole_parameters(selection: Selection, structure: Structure) -> None:
    """Refuses two schemes for the tensors that load into one parameter."""
    firsts: dict[str, str] = {}
    for name in selection.layers:
        place = structure.places[name]
        if not place.is_converted:
            continue
        first = firsts.setdefault(place.parameter, name)
        choices = [selection.choices.get(each) for each in (first, name)]
        if len({choice.weights if choice else None for choice in choices}) > 1:
            raise Error(
                f"the model holds '{first}' and '{name}' in one parameter, so they need"
                f" one scheme; name them together, as '{place.parameter}'"
            )


def make_plan(
    checkpoint: Checkpoint,
    rules: Rules,
    embeddings: bool | None = None,
    format: str = "fpq",
    consumer: str | None = None,
) -> Plan:
    """Chooses the tensors to quantize. One that is quantized already is kept."""
    shapes = {name: entry.stored_shape for name, entry in checkpoint.items()}
    structure = describe(shapes, checkpoint.config)
    entries, layers = dict(checkpoint), {}
    for name, entry in checkpoint.items():
        if entry.scheme or entry.dtype not in FLOATS:
            continue
        place = structure.places[name]
        if place.transposed is not None:
            entries[name] = dataclasses.replace(entry, transposed=place.transposed)
        layers[name] = Layer(
            tuple(place.names),
            place.role if place.is_held else Role.UNUSED,
            entries[name].row_shape,
            entry.dtype.itemsize,
            entries[name].transposed,
        )
    wanted = {Role.LINEAR, Role.EXPERTS}
    if embeddings:
        wanted |= {Role.EMBEDDING, Role.TIED_HEAD}
    if not any(layer.role in wanted for layer in layers.values()):
        raise Error(
            f"{checkpoint.path}: is quantized already;"
            " without --weights its codes are kept"
            if checkpoint.method
            else "found no layer to quantize"
        )

    selection = select(layers, rules, embeddings, format)
    if rules.defaults and format == "fpq":
        # Tensors that load into one parameter need one scheme.
        for name, choice in selection.choices.items():
            first = layers[name].names[0]
            if structure.places[name].is_converted and rules.takes_default(first):
                selection.choices[name] = rules.choose(first) or choice
    config = checkpoint.config
    if not get_model_dtype(config):
        # Loaders then take the type of the weights.
        config = config | {"dtype": checkpoint[next(iter(layers))].dtype.name}
    groups = adapt(selection, config, format, consumer, structure)
    if format == "fpq" and structure.linears is not None:
        verify_whole_parameters(selection, structure)
    peaks: dict[str, Callable[[], Array]] = {}
    for group in groups:
        measure = functools.partial(measure_group, checkpoint, group)
        peaks |= dict.fromkeys(group, functools.cache(measure))
    planned = [
        plan_entry(checkpoint, entry, selection.choices[name], peaks.get(name))
        if name in selection.choices
        else entry.as_written()
        for name, entry in entries.items()
    ]
    return Plan(planned, selection, structure, groups)
