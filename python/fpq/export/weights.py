"""Ops on weights that the module only names."""

import numpy as np

from .._activations import Activations, choose_activations
from .._errors import Error
from .._scheme import Scheme
from .._tensor import spell_recipe
from .._types import FLOATS, Shape, spell_tensor
from ..checkpoint import Checkpoint, Entry
from .linalg import ADD, Tensor, Writer

LOOK_UP = """%row = arith.index_cast %a : i64 to index
%rows = arith.constant {table.shape[0]} : index
%is_row = arith.cmpi ult, %row, %rows : index
cf.assert %is_row, "a token is out of range"
%column = linalg.index 1 : index
{result} = tensor.extract {table.name}[%row, %column] : {table.type}"""


def spell_resource(name: str, kind: str) -> str:
    """Any byte of a name that could end its string is escaped."""
    text = "".join(
        chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}"
        for b in name.encode()
    )
    return f'dense_resource<"{text}"> : {kind}'


class WeightWriter(Writer):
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

    def stored(self, entry: Entry) -> Tensor:
        if not entry.scheme:
            result = Tensor("", entry.shape, FLOATS[entry.dtype])
            return result._replace(
                name=self.op(
                    f"arith.constant {spell_resource(entry.name, result.type)}"
                )
            )
        parts = (
            spell_resource(
                f"{entry.name}.{part.name}",
                spell_tensor(part.shape, FLOATS.get(part.dtype, "i8")),
            )
            for part in entry.scheme.get_parts(entry.shape)
        )
        result = Tensor("", entry.shape, f"f32, {entry.scheme}")
        return result._replace(
            name=self.op(f"fpq.constant [{', '.join(parts)}] : {result.type}")
        )

    def floats(self, entry: Entry) -> Tensor:
        x = self.stored(entry)
        if x.element == "f32":
            return x
        if entry.scheme:
            return self.tensor(f"fpq.dequantize {x.name} : {x.type} ->", x.shape)
        return self.tensor(f"arith.extf {x.name} : {x.type} to", x.shape)

    def vector(self, name: str, x: Tensor) -> Tensor:
        """Returns a weight with an entry for each column of `x`."""
        return self.floats(self.require(name, int(x.shape[1])))

    def look_up(self, entry: Entry, tokens: Tensor) -> Tensor:
        table, width = self.stored(entry), entry.shape[1]
        if entry.scheme:
            gather = (
                f"fpq.gather {table.name}[{tokens.name}] : {table.type},"
                f" {tokens.type} ->"
            )
            return self.tensor(gather, (tokens.shape[0], width))
        body = LOOK_UP.format(
            table=table, result="%r" if table.element == "f32" else "%narrow"
        )
        if table.element != "f32":
            body += f"\n%r = arith.extf %narrow : {table.element} to f32"
        return self.generic("t->tk", [tokens], body, k=width)

    def quantize(self, x: Tensor, how: Activations) -> Tensor:
        given = ""
        if how.scale is not None:
            bits = np.float32(how.scale).view(np.uint32)
            scale = self.op(f"arith.constant dense<0x{bits:08X}> : tensor<f32>")
            given = f"scale({scale} : tensor<f32>)"
        result = x._replace(element=f"f32, {Scheme(how.scheme)}")
        text = (
            f"fpq.quantize {x.name} {given} {spell_recipe(how.scale_rule)} :"
            f" {x.type} -> {result.type}"
        )
        return result._replace(name=self.op(text))

    def multiply(self, x: Tensor, entry: Entry) -> Tensor:
        if not entry.scheme:
            return self.contract(
                "tk,kn->tn" if entry.transposed else "tk,nk->tn", x, self.floats(entry)
            )
        if entry.hadamard > 1:
            x = self.tensor(f"fpq.hadamard {x.name} size {entry.hadamard} :", x.shape)
        if how := choose_activations(self.activations, entry.activations):
            x = self.quantize(x, how)
        return self.multiply_stored(x, entry)

    def multiply_stored(self, x: Tensor, entry: Entry) -> Tensor:
        w, out = self.stored(entry), self.zeros((x.shape[0], entry.shape[0]))
        operands = (
            f"ins({x.name}, {w.name} : {x.type}, {w.type}) outs({out.name} :"
            f" {out.type})"
        )
        return self.tensor(f"fpq.matmul {operands} ->", out.shape)

    def linear(self, x: Tensor, layer: str, size: int | None = None) -> Tensor:
        if self.find(f"{layer}.lora.down"):
            raise Error(
                f"{self.checkpoint.path}: layer '{layer}' has an adapter, which"
                " fpq.torch.merge_lora_ must take in first"
            )
        if self.find(f"{layer}.smoothing"):
            smoothing = self.vector(f"{layer}.smoothing", x)
            x = self.generic("tk,k->tk", [x, smoothing], "%r = arith.mulf %a, %b : f32")
        y = self.multiply(x, self.require(f"{layer}.weight", size, int(x.shape[1])))
        if self.find(f"{layer}.down") or self.find(f"{layer}.up"):
            for factor, rows in (("down", None), ("up", int(y.shape[1]))):
                x = self.multiply_stored(
                    x, self.require(f"{layer}.{factor}", rows, int(x.shape[1]))
                )
            y = self.generic("tn,tn->tn", [y, x], ADD)
        if not self.find(f"{layer}.bias"):
            return y
        return self.generic("tn,n->tn", [y, self.vector(f"{layer}.bias", y)], ADD)
