"""Which weights to quantize, by one rule for models and for checkpoints."""

import collections
import dataclasses
import enum
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from . import _native
from ._gain import explain_no_gain
from ._recipe import Choice
from ._rules import Rules
from ._scheme import Scheme
from ._types import Shape

NOT_CHOSEN = "layers that the options leave out"
NO_GAIN = "layers that would not shrink"


class Role(enum.Enum):
    """What a tensor is to its model. The value describes those that stay in floats."""

    LINEAR = "linear layers"
    EXPERTS = "experts"
    EMBEDDING = "embedding tables, which the option `embeddings` takes"
    TIED_HEAD = "a head tied to its embedding table, which `embeddings` takes"
    ROUTER = "routers, whose choice of experts rounding would change"
    ADAPTER = "adapters, which are there to be trained"
    OTHER = "weights of no linear layer, such as convolutions and position tables"
    UNUSED = "tensors that the model does not hold"
    VECTOR = "norms, biases and other vectors"


class Layer(NamedTuple):
    """A float tensor, as the layers that hold it see it."""

    #: The names that patterns are searched in. A tied head's comes first.
    names: tuple[str, ...]
    role: Role
    #: As [..., N, K].
    shape: Shape
    itemsize: int
    #: Whether it is held as [..., K, N].
    transposed: bool = False

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.itemsize


def list_some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 1} more" if names[1:] else ""
    return f"'{names[0]}'{more}"


@dataclasses.dataclass
class Selection:
    """What becomes of each tensor, by its name."""

    layers: Mapping[str, Layer]
    choices: dict[str, Choice] = dataclasses.field(default_factory=dict)
    #: Why each of the others stays in floats.
    reasons: dict[str, str] = dataclasses.field(default_factory=dict)
    #: For those that would not shrink, a sentence with the sizes.
    details: dict[str, str] = dataclasses.field(default_factory=dict)

    #: The tensors that are to share one global scale.
    groups: list[list[str]] = dataclasses.field(default_factory=list)

    def choose_if_smaller(self, name: str, choice: Choice) -> None:
        """Leaves the layer in floats if the scheme would save nothing."""
        layer = self.layers[name]
        if detail := explain_no_gain(choice.weights, layer.shape, layer.itemsize):
            self.leave(name, NO_GAIN)
            self.details[name] = detail
        else:
            self.choices[name] = choice

    def leave(self, name: str, reason: str) -> None:
        """Leaves a tensor in floats. `reason` is a noun phrase for all such."""
        self.choices.pop(name, None)
        self.reasons[name] = reason

    @property
    def leaves_matrices(self) -> bool:
        """Whether a matrix stays in floats though the options did not ask for that."""
        return bool({*self.reasons.values()} - {NOT_CHOSEN, NO_GAIN, Role.VECTOR.value})

    def summarize(self) -> list[str]:
        """Returns lines that say how many bytes stay in floats, and why."""
        groups = collections.defaultdict(list)
        for name, reason in self.reasons.items():
            groups[reason].append(name)

        def count_bytes(names: Iterable[str]) -> int:
            return sum(self.layers[name].nbytes for name in names)

        lines = [f"{count_bytes(self.reasons):,} bytes stay in floats:"]
        for reason in sorted(groups, key=lambda each: -count_bytes(groups[each])):
            names = groups[reason]
            lines.append(f"  {count_bytes(names):,} in {reason} ({list_some(names)})")
        return lines if groups else []


def is_wanted(layer: Layer, rules: Rules, embeddings: bool) -> bool:
    """Returns whether a tensor of this role is quantized, if the rules match it."""
    match layer.role:
        case Role.LINEAR | Role.EXPERTS:
            return True
        case Role.EMBEDDING:
            return embeddings
        case Role.TIED_HEAD:
            return embeddings or rules.asks_for(layer.names[0])
        case Role.ROUTER:
            return rules.recipe is not None and any(map(rules.asks_for, layer.names))
        case _:
            return False


def choose_default_schemes(
    layers: Mapping[str, Layer], format: str
) -> dict[str, Scheme]:
    """Returns the default's scheme for the layers where that may not be the usual."""
    if format != "fpq":
        # compressed-tensors has no q6_k, and Transformers loads no experts in NVFP4.
        has_experts = any(layer.role is Role.EXPERTS for layer in layers.values())
        return dict.fromkeys(layers, Scheme("mxfp4")) if has_experts else {}
    matrices = {
        name: (layer.shape[0], layer.shape[1], layer.role is not Role.LINEAR)
        for name, layer in layers.items()
        if layer.role in (Role.LINEAR, Role.EMBEDDING, Role.TIED_HEAD)
        and len(layer.shape) == 2
    }
    names = _native.choose_default_schemes([*matrices.values()])
    return dict(zip(matrices, map(Scheme, names), strict=True))


def select(
    layers: Mapping[str, Layer],
    rules: Rules,
    embeddings: bool | None = None,
    format: str = "fpq",
) -> Selection:
    """Chooses a scheme for each tensor, or says why it stays in floats."""
    selection = Selection(layers)
    defaults = choose_default_schemes(layers, format) if rules.defaults else {}
    rules.verify(
        name
        for layer in layers.values()
        if layer.role is not Role.VECTOR
        for name in layer.names
    )
    for name, layer in layers.items():
        # A pattern that names the layer goes before the scheme for all.
        names = sorted(layer.names, key=rules.asks_for, reverse=True)
        choice = next(filter(None, map(rules.choose, names)), None)
        is_default = all(map(rules.takes_default, names))
        scheme = defaults.get(name) if is_default else None
        if choice and scheme and scheme != choice.weights:
            rule = _native.DEFAULT_SCALE_RULE
            choice = choice._replace(weights=scheme, scale_rule=rule)
        takes_tables = is_default and format == "fpq"
        if not is_wanted(
            layer, rules, takes_tables if embeddings is None else embeddings
        ):
            selection.leave(name, layer.role.value)
        elif not choice or any(map(rules.refuses, layer.names)):
            selection.leave(name, NOT_CHOSEN)
        else:
            selection.choose_if_smaller(name, choice)
    return selection
