"""How a matmul's input is quantized."""

import dataclasses
import math
from collections.abc import Iterable

import numpy as np

from ._errors import Error
from ._scheme import Scheme
from ._tensor import quantize
from ._types import F32


@dataclasses.dataclass(frozen=True)
class Activations:
    """How a matmul quantizes its input activations at run time.

    Wherever an option takes an `Activations`, the name of a scheme works too.

    Args:
        scheme: The scheme to quantize the input to, such as "int8".
        scale_rule: How its scales are chosen. See docs/formats.md.
        scale: A static per-tensor scale, in the form that the scheme stores. By
            default, the scale is computed from each input.
    """

    scheme: str
    scale_rule: str | None = None
    scale: float | None = None

    def __post_init__(self) -> None:
        scheme = Scheme(self.scheme)
        object.__setattr__(self, "scheme", scheme.name)
        if self.scale is None:
            return
        if not scheme.has_tensor_scale:
            raise Error(f"{scheme} has no f32 scale for a whole tensor")
        if not 0 < self.scale < math.inf:
            raise Error(f"expected a positive scale, but got {self.scale}")

    @classmethod
    def get(cls, how: "ActivationsLike") -> "Activations | None":
        """Converts the value of an `activations` option, to None if it means floats.

        Args:
            how: An `Activations`, a scheme, "none" or None.
        """
        if isinstance(how, Activations) or how is None:
            return how
        return None if how == "none" else cls(str(how))

    def fix_scale(self, amax: float) -> "Activations":
        """Returns a copy with a static scale, if the scheme has a per-tensor scale.

        Args:
            amax: The largest magnitude that the input is expected to have.
        """
        if not Scheme(self.scheme).has_tensor_scale or not 0 < amax < math.inf:
            return self
        q = quantize(
            np.full((1, 1), amax, F32), self.scheme, scale_rule=self.scale_rule
        )
        return dataclasses.replace(self, scale=float(f"{q.parts[-1].item():.6g}"))


ActivationsLike = Activations | Scheme | str | None


def choose_activations(
    asked: ActivationsLike, stored: Activations | None
) -> Activations | None:
    """Takes a checkpoint's scale rule and static scale if its scheme is asked for."""
    if asked == "stored":
        return stored
    how = Activations.get(asked)
    if not how or not stored or how != Activations(how.scheme):
        return how
    schemes = {Scheme(each.scheme).with_global(divides=False) for each in (how, stored)}
    return stored if len(schemes) == 1 else how


def choose_widest(experts: Iterable[Activations | None]) -> Activations | None:
    """Returns one static scale for all experts: the one that clips none."""
    if not (kinds := [*filter(None, experts)]):
        return None
    widest = min if Scheme(kinds[0].scheme).outer == "divisor" else max
    scales = (how.scale for how in kinds if how.scale is not None)
    return dataclasses.replace(kinds[0], scale=widest(scales, default=None))
