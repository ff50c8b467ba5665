"""The matmuls of a module, and the plans that a target has for them."""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .. import _native
from .._builder import Builder, Value
from .._scheme import Scheme
from .._types import DYNAMIC, FLOATS

ANY_ROWS = 2**31 - 1


@dataclasses.dataclass(frozen=True)
class Schedule:
    name: str
    tile: tuple[int, ...]
    warps: tuple[int, ...]
    stages: int
    #: The largest M that it can take, and that it takes by default.
    max_rows: int
    default_rows: int

    def __str__(self) -> str:
        warps = f" on {'x'.join(map(str, self.warps))} warps" if self.warps else ""
        return f"{self.name} {'x'.join(map(str, self.tile))}{warps}"

    def spell(self, rows: int) -> str:
        """Returns the attribute that takes it up to an M of `rows`."""
        fields = [f'name = "{self.name}"', f"tile = {list(self.tile)}"]
        if self.warps:
            fields += [f"warps = {list(self.warps)}", f"stages = {self.stages}"]
        if rows < ANY_ROWS:
            fields.append(f"max_rows = {rows}")
        return f"#fpq.schedule<{', '.join(fields)}>"


@dataclasses.dataclass(frozen=True)
class Matmul:
    """The products of one shape of weight, in one pairing of schemes."""

    #: What a plan file calls them.
    key: str
    n: int
    k: int
    weights: str
    activations: str
    engine: str
    can_split: bool
    schedules: tuple[Schedule, ...]

    def get_default(self, rows: int) -> Schedule:
        return next(each for each in self.schedules if each.default_rows >= rows)

    def spell_plan(self, limits: Mapping[Schedule, int], splits: int = 0) -> str:
        """Returns the plan that takes each schedule up to its limit on M."""
        schedules = ", ".join(each.spell(rows) for each, rows in limits.items())
        parts = f" splits = {splits}," if splits else ""
        return f'#fpq.plan<engine = "{self.engine}",{parts} schedules = [{schedules}]>'

    def spell_plan_for_any_rows(
        self, choices: Sequence[tuple[Schedule, int]], splits: int = 0
    ) -> str:
        """Returns the plan that takes the default schedules past the last choice."""
        defaults = [
            (each, each.default_rows)
            for each in self.schedules
            if each.default_rows > choices[-1][1]
        ]
        limits: dict[Schedule, int] = {}
        for schedule, rows in [*choices, *defaults]:
            # A plan names a schedule once, so its last range of M is the one kept.
            limits.pop(schedule, None)
            limits[schedule] = rows
        return self.spell_plan(limits, splits)


@dataclasses.dataclass
class Candidates:
    version: str
    target: str
    #: The M that each matmul has in the module. None is a dynamic one.
    matmuls: dict[Matmul, set[int | None]]

    def write_file(self, plans: Mapping[str, str], **notes: str) -> bytes:
        """Returns a plan file."""
        fields = {
            "version": self.version,
            "target": self.target,
            **notes,
            "plans": plans,
        }
        return json.dumps(fields, indent=2).encode() + b"\n"


def list_candidates(module: _native.Module, target: str) -> Candidates:
    def freeze(fields: dict[str, Any]) -> Any:
        values: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()
        }
        return Schedule(**values) if "tile" in values else values

    listed = json.loads(module.list_candidates(target), object_hook=freeze)
    matmuls: dict[Matmul, set[int | None]] = {}
    for fields in listed["matmuls"]:
        rows = fields.pop("m")
        if rows != 0:
            matmuls.setdefault(Matmul(**fields), set()).add(rows)
    return Candidates(listed["version"], listed["target"], matmuls)


def get_input_type(activations: str, target: str) -> str:
    """Returns the floats that a matmul's input arrives in."""
    if activations in FLOATS.values():
        return activations
    return "bf16" if target.startswith("sm") else "f32"


def add_product(
    b: Builder, weight: str, k: int, activations: str, target: str
) -> Value:
    """Adds parameters for an input and for a weight, and returns their product."""
    element = get_input_type(activations, target)
    x, w = b.argument((DYNAMIC, k), element), b.weight(weight)
    return b.matmul(x if activations == element else b.quantize(x, activations), w)


def list_for_shapes(
    shapes: Iterable[tuple[int, int, str, str]], target: str
) -> Candidates:
    """Takes the N, the K and the schemes of the weights and activations of each."""
    text = ""
    for index, (n, k, weights, activations) in enumerate(shapes):
        b = Builder()
        y = add_product(b, Scheme(weights).spell_type((n, k)), k, activations, target)
        text += b.finish(y, name=f"f{index}")
    return list_candidates(_native.Module(text.encode()), target)
