"""What all decoders share: the cache, attention, and the function around them."""

import abc

from .._config import Config
from .._types import Array
from ..checkpoint import Checkpoint
from .linalg import ADD, COPY, Size, Tensor
from .weights import WeightWriter

MASK = """%row = linalg.index 2 : index
%column = linalg.index 3 : index
%own = arith.addi %row, %position : index
%is_past = arith.cmpi ule, %column, %own : index
%factor = arith.constant {factor:.9e} : f32
%score = arith.mulf %a, %factor : f32
%never = arith.constant 0xFF800000 : f32
%r = arith.select %is_past, %score, %never : f32"""
MEAN = """%count = arith.constant {size}.0 : f32
{result} = arith.divf %a, %count : f32"""
INVERSE_ROOT = """%epsilon = arith.constant {epsilon:.9e} : f32
%variance = arith.addf %mean, %epsilon : f32
%r = math.rsqrt %variance : f32"""
SCALE = """%unit = arith.mulf %a, %b : f32
%r = arith.mulf %unit, %c : f32"""


class Decoder(WeightWriter, abc.ABC):
    #: The name of the tokens' table.
    table: str
    layers: int
    width: int
    heads: int
    kv_heads: int
    head_size: int
    epsilon: float

    def __init__(
        self,
        checkpoint: Checkpoint,
        config: Config,
        context: int,
        activations: str | None,
        length: Size,
    ) -> None:
        super().__init__(checkpoint, activations)
        self.config, self.context, self.length = config, context, length
        #: The constants that are in no checkpoint.
        self.tables: dict[str, Array] = {}
        self.configure()
        shape = self.layers, self.kv_heads, context, self.head_size
        self.caches = [Tensor("%keys", shape), Tensor("%values", shape)]

    @abc.abstractmethod
    def configure(self) -> None:
        """Sets the sizes."""

    @abc.abstractmethod
    def run_layer(self, x: Tensor, layer: int) -> Tensor: ...

    @abc.abstractmethod
    def run_last_norm(self, x: Tensor) -> Tensor: ...

    def embed(self, tokens: Tensor) -> Tensor:
        return self.look_up(self.require(self.table, None, self.width), tokens)

    def count(self, key: str, default: int | None = None) -> int:
        number = self.config.get(key, int) or default or self.config.require(key, int)
        if number < 1:
            raise self.config.complain(f"'{key}' must be positive, but is {number}")
        return number

    def expect(self, key: str, *known: object) -> None:
        """The first is the default."""
        if (value := self.config.fields.get(key, known[0])) not in known:
            raise self.config.complain(
                f"fpq does not export a model whose '{key}' is {value!r}"
            )

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        return self.generic("tk,tk->tk", [a, b], ADD)

    def rms_norm(self, x: Tensor, layer: str) -> Tensor:
        squares = self.generic("tk->t", [x], "%r = arith.mulf %a, %a : f32")
        body = (
            MEAN.format(size=x.shape[1], result="%mean")
            + "\n"
            + INVERSE_ROOT.format(epsilon=self.epsilon)
        )
        factors = self.generic("t->t", [squares], body)
        return self.generic(
            "tk,t,k->tk", [x, factors, self.vector(f"{layer}.weight", x)], SCALE
        )

    def split_heads(self, x: Tensor) -> Tensor:
        return self.generic(
            "thd->htd", [self.split_last(x, self.kv_heads, self.head_size)], COPY
        )

    def extend(self, cache: int, layer: int, x: Tensor) -> Tensor:
        """Adds `x` to a layer's cache, and returns all of that so far."""
        self.caches[cache] = self.insert(
            x, self.caches[cache], [layer, 0, "%position", 0]
        )
        sizes = [None, x.shape[0], "%end", x.shape[2]]
        return self.slice(self.caches[cache], [layer, 0, 0, 0], sizes)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, layer: int) -> Tensor:
        """All are [kv_heads, tokens, head_size]; `q` has groups after its heads."""
        k, v = self.extend(0, layer, k), self.extend(1, layer, v)
        scores = self.contract("hgtd,hsd->hgts", q, k)
        scores = self.generic(
            "hgts->hgts", [scores], MASK.format(factor=self.head_size**-0.5)
        )
        out = self.empty(scores.shape)
        softmax = f"linalg.softmax dimension(3) ins({scores.name} : {scores.type})"
        shares = self.tensor(f"{softmax} outs({out.name} : {out.type}) ->", out.shape)
        mixed = self.generic(
            "hgtd->thgd", [self.contract("hgts,hsd->hgtd", shares, v)], COPY
        )
        return self.join_last(mixed, 3, self.heads * self.head_size)

    def write(self, name: str) -> str:
        tokens = Tensor("%tokens", (self.length,), "i64")
        zero, one = (self.op(f"arith.constant {n} : index") for n in (0, 1))
        self.lines.append(f"  %length = tensor.dim %tokens, {zero} : {tokens.type}")
        self.lines.append("  %end = arith.addi %position, %length : index")
        x = self.embed(tokens)
        for layer in range(self.layers):
            x = self.run_layer(x, layer)
        last = self.op(f"arith.subi %length, {one} : index")
        x = self.run_last_norm(self.slice(x, [last, 0], [1, self.width]))
        may_be_tied = self.config.fields.get("tie_word_embeddings", True)
        if may_be_tied and not self.find("lm_head.weight"):
            logits = self.multiply(x, self.require(self.table, None, self.width))
        else:
            logits = self.linear(x, "lm_head")
        logits = self.slice(logits, [0, 0], [None, logits.shape[1]])

        cache, (keys, values) = self.caches[0].type, self.caches
        return "\n".join(
            [
                f"func.func @{name}(%tokens: {tokens.type}, %position: index,"
                f" %keys: {cache}, %values: {cache}) -> ({logits.type},"
                f" {cache} {{fpq.updates = 2}}, {cache} {{fpq.updates = 3}}) {{",
                *self.lines,
                f"  return {logits.name}, {keys.name}, {values.name}"
                f" : {logits.type}, {cache}, {cache}\n}}\n",
            ]
        )
