"""A weight's contents as tensors and plain data, which `torch.load` reads safely.

Distributed checkpoints hold this too, so later releases must keep reading it.
"""

from typing import Any

from torch import Tensor

from ..._activations import Activations
from ..._errors import Error
from ..._scheme import Scheme
from .encoded import Encoded, Slot
from .matrix import Matrix
from .shard import Shard

# Only a weight with an order of columns takes version 2. Earlier releases refuse it.
VERSION, REORDERED_VERSION = 1, 2


def describe_matrix(matrix: Matrix) -> dict[str, Any]:
    how = matrix.activations
    return {
        "scheme": matrix.scheme.spelling,
        "shape": matrix.shape,
        "parts": matrix.parts,
        "activations": how and (Scheme(how.scheme).spelling, how.scale_rule, how.scale),
        "scale": matrix.scale,
        "hadamard": matrix.hadamard,
        "smoothing": matrix.smoothing,
        "down": matrix.down and describe_matrix(matrix.down),
        "up": matrix.up and describe_matrix(matrix.up),
        "order": matrix.order,
    }


def restore_matrix(fields: dict[str, Any]) -> Matrix:
    scheme, how = Scheme(fields["scheme"]), fields["activations"]
    return Matrix(
        scheme,
        scheme.spell_type(fields["shape"]),
        tuple(fields["parts"]),
        how and Activations(*how),
        fields["scale"],
        fields["hadamard"],
        smoothing=fields["smoothing"],
        down=fields["down"] and restore_matrix(fields["down"]),
        up=fields["up"] and restore_matrix(fields["up"]),
        order=fields.get("order"),
    )


def describe(contents: Encoded | Shard | Tensor) -> dict[str, Any]:
    if isinstance(contents, Tensor):
        return {"version": VERSION, "floats": contents}
    if isinstance(contents, Shard):
        encoded = contents.skeleton.map(tuple)
        fields = {"rows": contents.rows, "is_blank": contents.is_blank}
    else:
        encoded, fields = contents.to_plain(), {}
    pieces = [*map(describe_matrix, encoded.pieces)]
    is_reordered = any(piece.order is not None for piece in encoded.pieces)
    version = REORDERED_VERSION if is_reordered else VERSION
    header = {"version": version, "pieces": pieces, "transposed": encoded.transposed}
    return header | fields


def restore(state: dict[str, Any]) -> Encoded | Shard | Tensor:
    if state["version"] not in (VERSION, REORDERED_VERSION):
        raise Error(
            f"a pickled weight has version {state['version']},"
            f" but this release reads {VERSION} and {REORDERED_VERSION}"
        )
    if "floats" in state:
        floats: Tensor = state["floats"]
        return floats
    encoded = Encoded(tuple(map(restore_matrix, state["pieces"])), state["transposed"])
    if "rows" not in state:
        return encoded
    skeleton = encoded.map(lambda slot: Slot(*slot))
    return Shard(skeleton, state["rows"], state["is_blank"])
