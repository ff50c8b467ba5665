"""Ops on weights that the module only names."""

import hashlib

import numpy as np

from .._activations import choose_activations
from .._builder import ADD, MULTIPLY, Builder, Value
from .._order import get_order_shape
from .._types import FLOATS, Array
from ..checkpoint import Checkpoint, Entry, own
from ..checkpoint.entries import find_additions
from .errors import Unexportable

LOOK_UP = """%row = arith.index_cast %a : {index} to index
%rows = arith.constant {table.shape[0]} : index
%is_row = arith.cmpi ult, %row, %rows : index
cf.assert %is_row, "{what} is out of range"
{indices}
{result} = tensor.extract {table.name}[%row, {others}] : {table.type}"""


class Tables:
    """The constants that are in no checkpoint, each stored once."""

    def __init__(self) -> None:
        self.blobs: dict[str, bytes] = {}

    def add(self, array: Array) -> str:
        """Returns the name of its resource."""
        data = array.tobytes()
        name = f"table_{hashlib.sha256(data).hexdigest()[:16]}"
        self.blobs[name] = data
        return name

    def spell(self) -> str:
        # A blob starts with its alignment.
        blobs = (f'{name}: "0x08000000{x.hex()}"' for name, x in self.blobs.items())
        text = ",\n".join(blobs)
        return (
            text and f"\n{{-# dialect_resources: {{ builtin: {{\n{text}\n}} }} #-}}\n"
        )


class WeightWriter(Builder):
    def __init__(
        self, checkpoint: Checkpoint, activations: str | None, tables: Tables
    ) -> None:
        super().__init__()
        self.checkpoint, self.activations = checkpoint, activations
        self.tables = tables

    def constant(self, array: Array, element: str) -> Value:
        if array.size > 1:
            return self.resource(self.tables.add(array), array.shape, element)
        # Passes can fold a number that they see.
        number = f'"0x{array.tobytes().hex()}"' if array.size else ""
        number = str(array.item()).lower() if number and element == "i1" else number
        return self.tensor(f"arith.constant dense<{number}> :", array.shape, element)

    def refuse(self, entry: Entry, cause: str) -> Unexportable:
        return Unexportable(self.checkpoint, f"tensor '{entry.name}' {cause}")

    def stored(self, entry: Entry) -> Value:
        if entry.scheme:
            name = own.get_stored_name(entry)
            return self.quantized_resource(name, entry.shape, entry.scheme)
        if entry.dtype not in FLOATS:
            raise self.refuse(entry, f"holds {entry.dtype}")
        return self.resource(entry.name, entry.shape, FLOATS[entry.dtype])

    def find_additions(self, entry: Entry) -> list[Entry | None]:
        """Returns the smoothing, and the two factors of the low-rank branch."""
        return (
            find_additions(entry.name, self.checkpoint) if entry.scheme else [None] * 3
        )

    def verify_plain(self, entry: Entry) -> None:
        if any(self.find_additions(entry)):
            raise self.refuse(entry, "is refined, but is not only multiplied by")
        if entry.reordered:
            cause = "has an activation order, but is not only multiplied by"
            raise self.refuse(entry, cause)

    def floats(self, entry: Entry) -> Value:
        """Returns it as a checkpoint of floats holds it."""
        x = self.stored(entry)
        if not entry.scheme:
            return self.convert(x, "f32")
        self.verify_plain(entry)
        x = self.hadamard(self.dequantize(x), entry.hadamard)
        if not entry.transposed:
            return x
        loops = "nk->kn" if len(x.shape) == 2 else "enk->ekn"
        return self.generic(loops, [x], "%r = arith.bitcast %a : f32 to f32")

    def select(self, entry: Entry, indices: Value, what: str) -> Value:
        """Returns a slice of the tensor for each index, in f32."""
        table = self.stored(entry)
        if entry.scheme:
            return self.gather(table, indices)
        outer = "abcd"[: len(indices.shape)]
        inner = dict(zip("jk", table.shape[1:], strict=False))
        body = LOOK_UP.format(
            index=indices.element,
            table=table,
            what=what,
            indices="\n".join(
                f"%{loop} = linalg.index {dim} : index"
                for dim, loop in enumerate(inner, len(outer))
            ),
            result="%r" if table.element == "f32" else "%narrow",
            others=", ".join(f"%{loop}" for loop in inner),
        )
        if table.element != "f32":
            body += f"\n%r = arith.extf %narrow : {table.element} to f32"
        loops = f"{outer}->{outer}{''.join(inner)}"
        return self.generic(loops, [indices], body, "f32", **inner)

    def look_up(self, entry: Entry, indices: Value) -> Value:
        self.verify_plain(entry)
        return self.hadamard(self.select(entry, indices, "a token"), entry.hadamard)

    def prepare_input(self, x: Value, entry: Entry) -> Value:
        """Rotates and quantizes the rows that a quantized weight multiplies."""
        x = self.hadamard(x, entry.hadamard)
        if not (how := choose_activations(self.activations, entry.activations)):
            return x
        scale = None
        if how.scale is not None:
            scale = self.constant(np.array(how.scale, np.float32), "f32")
        return self.quantize(x, how.scheme, how.scale_rule, scale=scale)

    def multiply(self, x: Value, entry: Entry, experts: Value | None) -> Value:
        weight = "kn" if entry.transposed and not entry.scheme else "nk"
        if entry.reordered:
            shape = get_order_shape(entry.shape)
            order = self.resource(entry.name + own.ORDER, shape, "i32")
            x = self.take_columns(x, order, experts)
        rows = self.prepare_input(x, entry) if entry.scheme else x
        if experts:
            # The compiler sorts the rows by their experts, and gathers nothing.
            rows = rows if rows.type == x.type else self.dequantize(rows)
            chosen = self.select(entry, experts, "an expert")
            return self.generic(f"tk,t{weight}->tn", [rows, chosen], MULTIPLY)
        if entry.scheme:
            return self.matmul(rows, self.stored(entry))
        return self.generic(f"tk,{weight}->tn", [x, self.floats(entry)], MULTIPLY)

    def linear(self, x: Value, entry: Entry, experts: Value | None = None) -> Value:
        """Returns `x @ entry.T`. Of a stack, each row takes its own expert."""
        smoothing, down, up = [None] * 3 if experts else self.find_additions(entry)
        if smoothing:
            x = self.generic("tk,k->tk", [x, self.floats(smoothing)], MULTIPLY)
        y = self.multiply(x, entry, experts)
        if not (down and up):
            return y
        branch = self.matmul(self.matmul(x, self.stored(down)), self.stored(up))
        return self.generic("tn,tn->tn", [y, branch], ADD)
