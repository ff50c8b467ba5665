"""Ops on weights that the module only names."""

import numpy as np

from .._activations import choose_activations
from .._builder import ADD, MULTIPLY, Builder, Value
from .._errors import Error
from .._types import FLOATS, Shape
from ..checkpoint import Checkpoint, Entry

LOOK_UP = """%row = arith.index_cast %a : i64 to index
%rows = arith.constant {table.shape[0]} : index
%is_row = arith.cmpi ult, %row, %rows : index
cf.assert %is_row, "a token is out of range"
%column = linalg.index 1 : index
{result} = tensor.extract {table.name}[%row, %column] : {table.type}"""


class WeightWriter(Builder):
    #: What a checkpoint may put before its names.
    prefix = ""

    def __init__(self, checkpoint: Checkpoint, activations: str | None) -> None:
        super().__init__()
        self.checkpoint, self.activations = checkpoint, activations

    def find(self, name: str) -> Entry | None:
        return self.checkpoint.get(self.prefix + name) or self.checkpoint.get(name)

    def require(self, name: str, *shape: int | None) -> Entry:
        """A size of None may be any."""
        if not (entry := self.find(name)) or entry.dtype not in FLOATS:
            raise Error(
                f"{self.checkpoint.path}: has no tensor '{self.prefix}{name}' of floats"
            )
        sizes: Shape = entry.row_shape
        if len(sizes) != len(shape) or any(
            s not in (None, t) for s, t in zip(shape, sizes, strict=True)
        ):
            fit = ", ".join(str(size or "any") for size in shape)
            raise Error(
                f"{self.checkpoint.path}: tensor '{entry.name}' has the shape"
                f" {sizes}, where ({fit}) would fit"
            )
        return entry

    def stored(self, entry: Entry) -> Value:
        if entry.scheme:
            return self.quantized_resource(entry.name, entry.shape, entry.scheme)
        return self.resource(entry.name, entry.shape, FLOATS[entry.dtype])

    def floats(self, entry: Entry) -> Value:
        x = self.stored(entry)
        return self.dequantize(x) if entry.scheme else self.convert(x, "f32")

    def vector(self, name: str, x: Value) -> Value:
        """Returns a weight with an entry for each column of `x`."""
        return self.floats(self.require(name, int(x.shape[1])))

    def look_up(self, entry: Entry, tokens: Value) -> Value:
        table, width = self.stored(entry), entry.shape[1]
        if entry.scheme:
            return self.gather(table, tokens)
        result = "%r" if table.element == "f32" else "%narrow"
        body = LOOK_UP.format(table=table, result=result)
        if table.element != "f32":
            body += f"\n%r = arith.extf %narrow : {table.element} to f32"
        return self.generic("t->tk", [tokens], body, k=width)

    def multiply(self, x: Value, entry: Entry) -> Value:
        if not entry.scheme:
            loops = "tk,kn->tn" if entry.transposed else "tk,nk->tn"
            return self.generic(loops, [x, self.floats(entry)], MULTIPLY)
        x = self.hadamard(x, entry.hadamard)
        if how := choose_activations(self.activations, entry.activations):
            scale = None
            if how.scale is not None:
                bits = np.float32(how.scale).view(np.uint32)
                scale = self.tensor(f"arith.constant dense<0x{bits:08X}> :", ())
            x = self.quantize(x, how.scheme, how.scale_rule, scale=scale)
        return self.matmul(x, self.stored(entry))

    def linear(self, x: Value, layer: str, size: int | None = None) -> Value:
        if self.find(f"{layer}.lora.down"):
            raise Error(
                f"{self.checkpoint.path}: layer '{layer}' has an adapter, which"
                " fpq.torch.merge_lora_ must take in first"
            )
        if self.find(f"{layer}.smoothing"):
            smoothing = self.vector(f"{layer}.smoothing", x)
            x = self.generic("tk,k->tk", [x, smoothing], MULTIPLY)
        y = self.multiply(x, self.require(f"{layer}.weight", size, int(x.shape[1])))
        if self.find(f"{layer}.down") or self.find(f"{layer}.up"):
            for factor, rows in (("down", None), ("up", int(y.shape[1]))):
                entry = self.require(f"{layer}.{factor}", rows, int(x.shape[1]))
                x = self.matmul(x, self.stored(entry))
            y = self.generic("tn,tn->tn", [y, x], ADD)
        if not self.find(f"{layer}.bias"):
            return y
        return self.generic("tn,n->tn", [y, self.vector(f"{layer}.bias", y)], ADD)
