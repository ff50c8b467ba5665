"""What all decoders share: the cache, attention, and the function around them."""

import abc

from .._builder import ADD, MULTIPLY, Value, spell_list, spell_operands
from .._config import Config
from .._types import Array
from ..checkpoint import Checkpoint
from .weights import WeightWriter

COPY = "%r = arith.bitcast %a : f32 to f32"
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
    #: The name of the embedding table.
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
        length: int,
    ) -> None:
        super().__init__(checkpoint, activations)
        self.config, self.context = config, context
        #: The constants that are in no checkpoint.
        self.tables: dict[str, Array] = {}
        self.configure()
        shape = self.layers, self.kv_heads, context, self.head_size
        self.tokens = self.argument((length,), "i64", "%tokens")
        self.length = self.tokens.shape[0]
        self.parameter("index", "%position")
        self.caches = [self.argument(shape, name=name) for name in ("%keys", "%values")]

    @abc.abstractmethod
    def configure(self) -> None:
        """Sets the sizes."""

    @abc.abstractmethod
    def run_layer(self, x: Value, layer: int) -> Value: ...

    @abc.abstractmethod
    def run_last_norm(self, x: Value) -> Value: ...

    def embed(self, tokens: Value) -> Value:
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

    def add(self, a: Value, b: Value) -> Value:
        return self.generic("tk,tk->tk", [a, b], ADD)

    def rms_norm(self, x: Value, layer: str) -> Value:
        squares = self.generic("tk->t", [x], "%r = arith.mulf %a, %a : f32")
        mean = MEAN.format(size=x.shape[1], result="%mean")
        root = INVERSE_ROOT.format(epsilon=self.epsilon)
        factors = self.generic("t->t", [squares], f"{mean}\n{root}")
        weight = self.vector(f"{layer}.weight", x)
        return self.generic("tk,t,k->tk", [x, factors, weight], SCALE)

    def split_last(self, x: Value, *sizes: int) -> Value:
        shape, last = (*x.shape[:-1], *sizes), len(x.shape) - 1
        groups = [[dim] for dim in range(last)] + [list(range(last, len(shape)))]
        text = f"tensor.expand_shape {x.name} {groups} output_shape {spell_list(shape)}"
        return self.tensor(f"{text} : {x.type} into", shape)

    def join_last(self, x: Value, count: int, size: int) -> Value:
        kept = len(x.shape) - count
        groups = [[dim] for dim in range(kept)] + [list(range(kept, len(x.shape)))]
        text = f"tensor.collapse_shape {x.name} {groups} : {x.type} into"
        return self.tensor(text, (*x.shape[:kept], size))

    def split_heads(self, x: Value) -> Value:
        heads = self.split_last(x, self.kv_heads, self.head_size)
        return self.generic("thd->htd", [heads], COPY)

    def extend(self, cache: int, layer: int, x: Value) -> Value:
        """Adds `x` to a layer's cache, and returns all of that so far."""
        whole = self.caches[cache]
        box = f"[{layer}, 0, %position, 0]{spell_list([1, *x.shape])}[1, 1, 1, 1]"
        text = f"tensor.insert_slice {x.name} into {whole.name}{box} : {x.type} into"
        self.caches[cache] = self.tensor(text, whole.shape)
        sizes = [None, x.shape[0], "%end", x.shape[2]]
        return self.slice(self.caches[cache], [layer, 0, 0, 0], sizes)

    def attend(self, q: Value, k: Value, v: Value, layer: int) -> Value:
        """All are [kv_heads, tokens, head_size]; `q` has groups after its heads."""
        k, v = self.extend(0, layer, k), self.extend(1, layer, v)
        scores = self.generic("hgtd,hsd->hgts", [q, k], MULTIPLY)
        mask = MASK.format(factor=self.head_size**-0.5)
        scores = self.generic("hgts->hgts", [scores], mask)
        out = self.empty(scores.shape)
        softmax = f"linalg.softmax dimension(3) ins({spell_operands(scores)})"
        shares = self.tensor(f"{softmax} outs({spell_operands(out)}) ->", out.shape)
        mixed = self.generic("hgts,hsd->hgtd", [shares, v], MULTIPLY)
        mixed = self.generic("hgtd->thgd", [mixed], COPY)
        return self.join_last(mixed, 3, self.heads * self.head_size)

    def write(self, name: str) -> str:
        zero, one = (self.op(f"arith.constant {n} : index") for n in (0, 1))
        length = self.op(f"tensor.dim %tokens, {zero} : {self.tokens.type}")
        self.lines.append(f"%end = arith.addi %position, {length} : index")
        x = self.embed(self.tokens)
        for layer in range(self.layers):
            x = self.run_layer(x, layer)
        last = self.op(f"arith.subi {length}, {one} : index")
        x = self.run_last_norm(self.slice(x, [last, 0], [1, self.width]))
        may_be_tied = self.config.fields.get("tie_word_embeddings", True)
        if may_be_tied and not self.find("lm_head.weight"):
            logits = self.multiply(x, self.require(self.table, None, self.width))
        else:
            logits = self.linear(x, "lm_head")
        logits = self.slice(logits, [0, 0], [None, logits.shape[1]])
        return self.finish(logits, *self.caches, name=name, updates=(2, 3))
