"""Attentions as modules, and what exact arithmetic says of them."""

from dataclasses import dataclass
from typing import NamedTuple

import ml_dtypes
import numpy as np

import oracle
from harness import DTYPES, Module, shape_prefix


class Case(NamedTuple):
    q: np.ndarray
    k: np.ndarray
    v: np.ndarray
    mask: np.ndarray
    sinks: np.ndarray
    offset: int


def attend(q, k, v, scale, bias=0, soft_cap=None, sinks=-np.inf, empty=0.0):
    """Returns the result in f64, and the bound of docs/attention.md on its error."""
    group = q.shape[-3] // max(k.shape[-3], 1)
    q = q.astype(float) * scale
    k, v = (np.repeat(x.astype(float), group, -3) for x in (k, v))
    scores = q @ k.swapaxes(-1, -2)
    if soft_cap:
        scores = soft_cap * np.tanh(scores / soft_cap)
    scores = scores + bias
    sinks = np.broadcast_to(np.reshape(sinks, (-1, 1, 1)), (*scores.shape[:-1], 1))
    top = np.concatenate([scores, sinks], -1).max(-1, keepdims=True)
    shift = np.where(np.isneginf(top), 0, top)
    weights = np.exp(scores - shift)
    total = weights.sum(-1, keepdims=True) + np.exp(sinks - shift)
    exact = np.where(total == 0, empty, weights @ v / np.where(total == 0, 1, total))

    sizes = np.where(weights > 0, abs(q) @ abs(k).swapaxes(-1, -2) + abs(bias), 0)
    drift = (q.shape[-1] + 8) * 2.0**-23 * sizes.max(-1, keepdims=True, initial=0)
    largest = abs(v).max(-2, keepdims=True, initial=0)
    return exact, (2 * drift + (k.shape[-2] + 32) * 2.0**-23) * largest


def assert_within(actual, exact, bound, dtype="f32"):
    if dtype != "f32":
        info = ml_dtypes.finfo(DTYPES[dtype])
        bound = bound + float(info.eps) / 2 * (abs(exact) + bound)
        bound = bound + float(info.smallest_subnormal) / 2
    actual = actual.astype(float)
    assert actual.shape == exact.shape
    wrong = np.where(
        np.isnan(exact), ~np.isnan(actual), ~(abs(actual - exact) <= bound)
    )
    assert not wrong.any(), (
        f"at {np.argwhere(wrong)[0]}: {actual[wrong][0]} is not {exact[wrong][0]}"
    )


@dataclass(frozen=True)
class Attention:
    """One `fpq.attention`. Its letters are b, h, t and s, and d for both head sizes."""

    batch: tuple = ()
    key_heads: int = 2
    group: int = 3
    depth: int = 32
    width: int = 32
    dtype: str = "f32"
    #: Each is a float type's name, or a scheme of the oracle.
    keys: object = "f32"
    values: object = "f32"
    #: The letters that the mask varies along, if there is one.
    mask: str = ""
    is_causal: bool = False
    window: int | None = None
    scale: float | None = None
    soft_cap: float | None = None
    has_sinks: bool = False
    nan_if_all_masked: bool = False
    dynamic: str = "ts"
    #: Whether keys and values are the first rows of a longer cache.
    is_sliced: bool = False
    plan: str = ""

    def draw_case(self, rng, tokens, length, offset=None):
        def draw(*shape, dtype):
            dtype = dtype if isinstance(dtype, str) else "f32"
            return (rng.standard_normal(shape) * rng.choice([0.3, 1, 2])).astype(
                DTYPES[dtype]
            )

        heads, rows = self.key_heads * self.group, length + 3 * self.is_sliced
        sizes = (*self.batch, heads, tokens, length)
        letters = "b" * len(self.batch) + "hts"
        shape = [
            n if c in self.mask else 1 for c, n in zip(letters, sizes, strict=True)
        ]
        mask = draw(*shape, dtype=self.dtype)
        # Single keys, whole rows, and a run that is longer than a kernel's block.
        mask[rng.random(shape) < 0.2] = -np.inf
        mask[rng.random(shape[:-1]) < 0.1] = -np.inf
        mask[..., slice(*sorted(rng.integers(0, length + 1, 2)))] = -np.inf
        return Case(
            draw(*self.batch, heads, tokens, self.depth, dtype=self.dtype),
            draw(*self.batch, self.key_heads, rows, self.depth, dtype=self.keys),
            draw(*self.batch, self.key_heads, rows, self.width, dtype=self.values),
            mask,
            draw(heads, dtype=self.dtype),
            length - tokens if offset is None else offset,
        )

    def list_inputs(self, case):
        numbers = np.array([case.offset, case.k.shape[-2] - 3 * self.is_sliced])
        return [*case[:-1], numbers]

    def spell(self, shape, letters, unit=""):
        letters = "b" * len(self.batch) + letters
        sizes = zip(letters, shape, strict=True)
        return shape_prefix(
            "?" if c in self.dynamic and c not in unit else n for c, n in sizes
        )

    def write_cache(self, module, x, storage, length):
        """Returns the operand and its type."""
        shape = self.spell(x.shape, "hsd")
        floats = f"tensor<{shape}{storage if isinstance(storage, str) else 'f32'}>"
        value, kind = module.parameter(floats, []), floats
        if self.is_sliced:
            sizes = []
            for dim, size in enumerate(shape.split("x")[:-1]):
                index = module.op(f"arith.constant {dim} : index")
                text = f"tensor.dim {value}, {index} : {floats}"
                sizes.append(module.op(text) if size == "?" else size)
            sizes[-2] = length if "s" in self.dynamic else str(x.shape[-2] - 3)
            box = f"{[0] * x.ndim}[{', '.join(sizes)}]"
            cut = shape_prefix("?" if size[0] == "%" else size for size in sizes)
        if not isinstance(storage, str):
            kind = f"!fpq.tensor<{shape}f32, {storage}>"
            value = module.op(f"fpq.quantize {value} : {floats} -> {kind}")
        if not self.is_sliced:
            return value, kind
        result = kind.replace(shape, cut, 1)
        if isinstance(storage, str):
            text = f"tensor.extract_slice {value}{box}{[1] * x.ndim} : {kind} to"
        else:
            text = f"fpq.slice {value}{box} : {kind} ->"
        return module.op(f"{text} {result}"), result

    def write(self, case):
        """Returns a module for all cases with the static sizes of `case`."""
        module = Module()
        module.lines += [
            f"%n{i} = tensor.extract %arg5[%c{i}] : tensor<2xi64>" for i in range(2)
        ]
        module.lines[:0] = [f"%c{i} = arith.constant {i} : index" for i in range(2)]
        offset, length = (
            module.op(f"arith.index_cast %n{i} : i64 to index") for i in range(2)
        )
        q_type = f"tensor<{self.spell(case.q.shape, 'htd')}{self.dtype}>"
        q = module.parameter(q_type, [])
        k, k_type = self.write_cache(module, case.k, self.keys, length)
        v, v_type = self.write_cache(module, case.v, self.values, length)
        unit = "".join(set("bht") - set(self.mask)) if self.mask else "bhts"
        mask_type = f"tensor<{self.spell(case.mask.shape, 'hts', unit)}{self.dtype}>"
        heads = "?" if "h" in self.dynamic else len(case.sinks)
        sinks_type = f"tensor<{heads}x{self.dtype}>"
        mask, sinks = (module.parameter(kind, []) for kind in (mask_type, sinks_type))
        module.parameter("tensor<2xi64>", [])

        scale = module.op(f"arith.constant {self.scale or 1.0} : f32")
        clauses = {
            f"scale({scale})": self.scale,
            f"soft_cap {self.soft_cap}": self.soft_cap,
            f"mask({mask} : {mask_type})": self.mask,
            f"causal({offset})": self.is_causal,
            f"window {self.window}": self.window,
            f"sinks({sinks} : {sinks_type})": self.has_sinks,
            "nan_if_all_masked": self.nan_if_all_masked,
            f"{{fpq.plan = #fpq.plan<{self.plan}>}}": self.plan,
        }
        text = " ".join(clause for clause, is_given in clauses.items() if is_given)
        shape = self.spell((*case.q.shape[:-1], self.width), "htd")
        result = f"tensor<{shape}{self.dtype}>"
        types = f"{q_type}, {k_type}, {v_type} -> {result}"
        module.result(
            module.op(f"fpq.attention {q}, {k}, {v} {text} : {types}"), result
        )
        return module

    @np.errstate(all="ignore")
    def check(self, case, actual):
        length = case.k.shape[-2] - 3 * self.is_sliced
        k, v = (
            (x if isinstance(how, str) else oracle.round_trip(x, how))[..., :length, :]
            for x, how in ((case.k, self.keys), (case.v, self.values))
        )
        bias = case.mask.astype(float) if self.mask else 0
        if self.is_causal:
            ahead = np.arange(length) - np.arange(case.q.shape[-2])[:, None]
            seen = ahead <= case.offset
            if self.window:
                seen &= ahead.astype(object) > case.offset - self.window
            bias = np.where(seen, bias, -np.inf)
        exact, bound = attend(
            case.q,
            k,
            v,
            self.scale or self.depth**-0.5,
            bias,
            self.soft_cap,
            case.sinks.astype(float) if self.has_sinks else -np.inf,
            np.nan if self.nan_if_all_masked else 0.0,
        )
        assert_within(actual, exact, bound, self.dtype)

    def run(self, target, folder, cases):
        calls = [self.list_inputs(case) for case in cases]
        return [y for (y,) in target.run_each(self.write(cases[0]), folder, calls)]
