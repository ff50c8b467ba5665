"""Whether a layer gains from being quantized.

The rule is that of the pass `fpq-quantize`, in lib/Frontend.
"""

import math
from collections.abc import Sequence

from ._scheme import Scheme


def explain_no_gain(scheme: Scheme, shape: Sequence[int], itemsize: int) -> str | None:
    """Says why a weight [..., N, K], in floats of `itemsize` bytes, should stay so."""
    if shape[-1] == 1:
        return "it is an outer product, which sums nothing"
    # A bare element is a cast that was asked for by name, and has no blocks.
    if not scheme.scale or len(shape) < len(scheme.block):
        return None
    scheme = scheme.for_each_matrix() if len(shape) > 2 else scheme
    # Blocks are stored whole, so a weight with short rows would grow.
    before, after = math.prod(shape) * itemsize, scheme.count_bytes(shape)
    if after < before or before == 0:
        return None
    return f"its weight of {before} bytes would take {after} in {scheme}"
