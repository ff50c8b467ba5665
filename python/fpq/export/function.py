"""What surrounds a model's own ops in `prefill` and `decode`."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from .._builder import Value, spell_operands
from ..checkpoint import Checkpoint
from .cache import CacheFormat
from .state import Layout, State
from .weights import Tables, WeightWriter


@dataclasses.dataclass(frozen=True)
class Options:
    """The arguments of `write_module`."""

    context: int
    activations: str | None
    cache: CacheFormat
    all_logits: bool
    device_position: bool


class Exported(NamedTuple):
    text: str
    #: Whether it has a state that cannot go back to an earlier position.
    is_recurrent: bool


class Function(WeightWriter):
    def __init__(
        self,
        checkpoint: Checkpoint,
        options: Options,
        tables: Tables,
        layout: Layout,
        length: int,
    ) -> None:
        super().__init__(checkpoint, options.activations, tables)
        self.options = options
        self.tokens = self.argument((length,), "i64", "%tokens")
        if options.device_position:
            self.position = self.argument((), "i64", "%position_tensor")
            number = self.op(
                f"tensor.extract %position_tensor[] : {self.position.type}"
            )
            self.lines.append(f"%position = arith.index_cast {number} : i64 to index")
        else:
            self.position = self.wrap_index(self.parameter("index", "%position"))
        self.state = State(self, layout, options.cache)
        self.length = self.get_size("%tokens", self.tokens.type, 0)
        self.lines.append(f"%end = arith.addi %position, {self.length} : index")
        self.check_room()

    def wrap_index(self, index: str) -> Value:
        number = self.op(f"arith.index_cast {index} : index to i64")
        return self.tensor(f"tensor.from_elements {number} :", (), "i64")

    def check_room(self) -> None:
        """Compares as unsigned, which also refuses a negative position."""
        context = self.index(self.options.context)
        last = self.op("arith.maxui %position, %end : index")
        fits = self.op(f"arith.cmpi ule, {last}, {context} : index")
        has_any = self.op(f"arith.cmpi ne, {self.length}, {self.index(0)} : index")
        self.lines += [
            f'cf.assert {has_any}, "there are no tokens"',
            f'fpq.assert {fits}, "the tokens run past the end of the cache",'
            ' "{} from position {}, in a context of {}"'
            f"({self.length}, %position, {context})",
        ]

    def attend(
        self,
        q: Value,
        k: Value,
        v: Value,
        mask: Value | None,
        sinks: Value | None,
        scale: float,
        soft_cap: float | None,
        is_causal: bool,
        window: int | None,
        label: str,
    ) -> Value:
        clauses = [f"scale({self.op(f'arith.constant {scale:.9e} : f32')})"]
        if soft_cap:
            clauses.append(f"soft_cap {soft_cap:.9e}")
        if mask:
            clauses.append(f"mask({spell_operands(mask)})")
        if is_causal:
            clauses.append(f"causal({self.state.start})")
        if window:
            clauses.append(f"window {window}")
        if sinks:
            clauses.append(f"sinks({spell_operands(sinks)})")
        return self.attention(q, k, v, " ".join(clauses), label)

    def for_each_token(
        self, write: Callable[[Value, Value], Value], size: int
    ) -> Value:
        """Adds a loop. `write` takes a token and its position, and returns logits."""
        keeps_all, state = self.options.all_logits, self.state
        logits = self.zeros((self.length, size) if keeps_all else (size,))
        stacks, one = state.stacks.values(), self.index(1)
        starts = [logits, *(stack.whole for stack in stacks)]
        logits, *wholes = (
            x._replace(name=f"%carried{i}") for i, x in enumerate(starts)
        )
        pairs = ", ".join(f"%carried{i} = {x.name}" for i, x in enumerate(starts))
        types = ", ".join(x.type for x in starts)
        self.lines.append(
            f"%loop:{len(starts)} = scf.for %token = {self.index(0)} to {self.length}"
            f" step {one} iter_args({pairs}) -> ({types}) {{"
        )
        for stack, whole in zip(stacks, wholes, strict=True):
            stack.whole = whole
        state.start = self.op("arith.addi %position, %token : index")
        state.end = self.op(f"arith.addi {state.start}, {one} : index")
        row = write(
            self.slice(self.tokens, ["%token"], [1]), self.wrap_index(state.start)
        )
        logits = self.insert(row, logits, ["%token", 0] if keeps_all else [0])
        ends = [logits, *(stack.whole for stack in stacks)]
        self.lines.append(f"scf.yield {spell_operands(*ends)}\n}}")
        for index, stack in enumerate(stacks, 1):
            stack.whole = stack.whole._replace(name=f"%loop#{index}")
        return logits._replace(name="%loop#0")

    def close(self, name: str, logits: Value) -> str:
        state = self.state.get_parts()
        return self.finish(logits, *state, name=name, updates=range(2, 2 + len(state)))
