"""What all decoders share: the cache, attention, and the function around them."""

import abc

from .._builder import ADD, Value, spell_list
from .._config import Config
from .._types import Array
from ..checkpoint import Checkpoint
from .cache import Cache, CacheFormat
from .weights import WeightWriter

COPY = "%r = arith.bitcast %a : f32 to f32"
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
        cache: CacheFormat,
        length: int,
        device_position: bool,
    ) -> None:
        super().__init__(checkpoint, activations)
        self.config, self.context = config, context
        #: The constants that are in no checkpoint.
        self.tables: dict[str, Array] = {}
        self.configure()
        if self.heads % self.kv_heads:
            raise config.complain(
                f"{self.kv_heads} heads of keys do not divide {self.heads} of queries"
            )
        shape = self.layers, self.kv_heads, context, self.head_size
        self.tokens = self.argument((length,), "i64", "%tokens")
        self.length = self.tokens.shape[0]
        if device_position:
            given = self.argument((), "i64", "%position_tensor")
            position = self.op(f"tensor.extract {given.name}[] : {given.type}")
            self.lines.append(f"%position = arith.index_cast {position} : i64 to index")
        else:
            self.parameter("index", "%position")
        self.keys, self.values = (Cache(self, shape, cache) for _ in range(2))
        self.rotation = cache.get_rotation(self.head_size)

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
        heads = self.split_last(x, int(x.shape[1]) // self.head_size, self.head_size)
        return self.generic("thd->htd", [heads], COPY)

    def add_batch(self, x: Value) -> Value:
        shape = (1, *x.shape)
        text = f"tensor.expand_shape {x.name} [[0, 1], [2], [3]] output_shape"
        return self.tensor(f"{text} {spell_list(shape)} : {x.type} into", shape)

    def attend(self, q: Value, k: Value, v: Value, layer: int) -> Value:
        """All are [heads, tokens, head_size]. Returns [tokens, heads * head_size]."""
        q, k, v = map(self.add_batch, (q, k, v))
        # Rotating both keeps their products.
        q, k = self.hadamard(q, self.rotation), self.hadamard(k, self.rotation)
        keys, values = self.keys.extend(layer, k), self.values.extend(layer, v)
        mixed = self.attention(
            q, keys, values, "%position", f"layers.{layer}.attention"
        )
        text = (
            f"tensor.collapse_shape {mixed.name} [[0, 1], [2], [3]] : {mixed.type} into"
        )
        mixed = self.generic("htd->thd", [self.tensor(text, mixed.shape[1:])], COPY)
        return self.join_last(mixed, 2, self.heads * self.head_size)

    def check_room(self, length: str) -> None:
        """Compares as unsigned, which also refuses a negative position."""
        context = self.op(f"arith.constant {self.context} : index")
        last = self.op("arith.maxui %position, %end : index")
        fits = self.op(f"arith.cmpi ule, {last}, {context} : index")
        self.lines.append(
            f'fpq.assert {fits}, "the tokens run past the end of the cache",'
            ' "{} from position {}, in a context of {}"'
            f"({length}, %position, {context})"
        )

    def write(self, name: str, all_logits: bool = False) -> str:
        zero, one = (self.op(f"arith.constant {n} : index") for n in (0, 1))
        length = self.op(f"tensor.dim %tokens, {zero} : {self.tokens.type}")
        self.lines.append(f"%end = arith.addi %position, {length} : index")
        self.check_room(length)
        x = self.embed(self.tokens)
        for layer in range(self.layers):
            x = self.run_layer(x, layer)
        if not all_logits:
            last = self.op(f"arith.subi {length}, {one} : index")
            x = self.slice(x, [last, 0], [1, self.width])
        x = self.run_last_norm(x)
        may_be_tied = self.config.fields.get("tie_word_embeddings", True)
        if may_be_tied and not self.find("lm_head.weight"):
            logits = self.multiply(x, self.require(self.table, None, self.width))
        else:
            logits = self.linear(x, "lm_head")
        if not all_logits:
            logits = self.slice(logits, [0, 0], [None, logits.shape[1]])
        state = [*self.keys.get_parts(), *self.values.get_parts()]
        updates = range(2, 2 + len(state))
        return self.finish(logits, *state, name=name, updates=updates)
