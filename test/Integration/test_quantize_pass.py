"""--fpq-quantize on contractions of every layout, against numpy's einsum."""

import numpy as np
import pytest

import oracle
from harness import (
    DTYPES,
    Module,
    optimize,
    relative_rms,
    run,
    shape_prefix,
    tensor_type,
)

F32 = np.float32
MXFP4 = oracle.SCHEMES["mxfp4"]
SIZES = dict(b=2, c=3, m=5, p=2, n=7, o=3, k=40, l=2)

# The operands' and the result's indices. The weight's are in upper case.
LAYOUTS = [
    "mk,KN->mn",
    "mk,NK->mn",
    "km,KN->mn",
    "km,NK->nm",
    "NK,km->nm",
    "KN,mk->mn",
    "NK,k->n",
    "k,KN->n",
    "mk,K->m",
    "k,K->",
    "bmk,BKN->bmn",
    "BNK,bkm->bnm",
    "mbk,KBN->nbm",
    "bcmpk,CBNK->bcmpn",
    "pmk,KN->pmn",
    "mlk,LKN->mn",
    "mlk,NLOK->mno",
    "bk,BK->b",
]


def dequantized(w, indices):
    """Returns `w` after MXFP4, with its blocks along the summed indices."""
    summed = [i for i, index in enumerate(indices) if index in "lk"]
    last = range(-len(summed), 0)
    moved = np.moveaxis(w.astype(F32), summed, last)
    rows = moved.reshape(*moved.shape[: -len(summed)], -1)
    return np.moveaxis(
        oracle.round_trip(rows, MXFP4).reshape(moved.shape), last, summed
    )


def quantize_and_run(module, folder, options="", target="cpu"):
    text = optimize(str(module), f"--fpq-quantize=weights=mxfp4 {options}")
    assert text.count("fpq.matmul") == len(module.results)
    return run(folder, text, module.inputs, len(module.results), f"--target={target}")


@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_every_layout(dynamic, target, tmp_path):
    rng, module, expected = np.random.default_rng(0), Module(), []
    for layout in LAYOUTS:
        groups = layout.replace("->", ",").split(",")
        loops = ", ".join(sorted(set("".join(groups).lower())))
        values, types, maps, exact = [], [], [], []
        for group in groups:
            array = rng.standard_normal([SIZES[i] for i in group.lower()], F32)
            is_weight = group.isupper()
            values.append(
                module.constant(array) if is_weight else module.argument(array, dynamic)
            )
            types.append(tensor_type(array, dynamic and not is_weight))
            maps.append(f"affine_map<({loops}) -> ({', '.join(group.lower())})>")
            exact.append(dequantized(array, group.lower()) if is_weight else array)
        product = module.op(
            f"linalg.contract indexing_maps = [{', '.join(maps)}]"
            f" ins({values[0]}, {values[1]} : {types[0]}, {types[1]})"
            f" outs({values[2]} : {types[2]}) -> {types[2]}"
        )
        module.result(product, types[2])
        expected.append(exact[2] + np.einsum(layout.lower(), *exact[:2], dtype=float))

    results = quantize_and_run(module, tmp_path, target=target)
    for layout, actual, exact in zip(LAYOUTS, results, expected, strict=True):
        assert relative_rms(actual, exact) < 1e-5, layout


class View:
    """A constant and its numpy twin, on which the frontends' ops are played."""

    def __init__(self, module, array):
        self.module, self.array, self.value = module, array, module.constant(array)

    def apply(self, array, template):
        source, result = tensor_type(self.array), tensor_type(array)
        empty = self.module.op(f"tensor.empty() : {result}")
        self.value = self.module.op(
            template.replace("VALUE", self.value)
            .replace("SOURCE", source)
            .replace("RESULT", result)
            .replace("INTO", f"outs({empty} : {result})")
        )
        self.array = array
        return self

    def transpose(self, *order):
        return self.apply(
            self.array.transpose(order),
            f"linalg.transpose ins(VALUE : SOURCE) INTO permutation = {list(order)}",
        )

    def broadcast(self, size):
        return self.apply(
            np.broadcast_to(self.array, (size, *self.array.shape)),
            "linalg.broadcast ins(VALUE : SOURCE) INTO dimensions = [0]",
        )

    def collapse(self, groups, *shape):
        return self.apply(
            self.array.reshape(shape),
            f"tensor.collapse_shape VALUE {groups} : SOURCE into RESULT",
        )

    def expand(self, groups, *shape):
        return self.apply(
            self.array.reshape(shape),
            f"tensor.expand_shape VALUE {groups} output_shape {list(shape)}"
            " : SOURCE into RESULT",
        )

    def reshape(self, *shape):
        sizes = self.module.constant(np.array(shape))
        return self.apply(
            self.array.reshape(shape),
            f"tensor.reshape VALUE({sizes}) : (SOURCE, tensor<{len(shape)}xi64>)"
            " -> RESULT",
        )

    def columns(self, start, count, step):
        return self.apply(
            self.array[:, start::step][:, :count],
            f"tensor.extract_slice VALUE[0, {start}] [{len(self.array)}, {count}]"
            f" [1, {step}] : SOURCE to RESULT",
        )

    def cast(self, op, name):
        return self.apply(
            self.array.astype(DTYPES[name]), f"arith.{op} VALUE : SOURCE to RESULT"
        )

    def times_one(self):
        ones = self.module.constant(np.ones_like(self.array))
        return self.apply(
            self.array, f"linalg.mul ins({ones}, VALUE : SOURCE, SOURCE) INTO -> RESULT"
        )


VIEWS = [
    ((6, 48), lambda w: w.transpose(1, 0).times_one()),
    ((6, 48), lambda w: w.transpose(1, 0).broadcast(2)),
    (
        (48, 6),
        lambda w: w.broadcast(2).broadcast(3).collapse([[0, 1], [2], [3]], 6, 48, 6),
    ),
    ((4, 6, 12), lambda w: w.transpose(2, 0, 1).collapse([[0, 1], [2]], 48, 6)),
    ((6, 96), lambda w: w.expand([[0], [1, 2]], 6, 2, 48).transpose(1, 2, 0)),
    ((12, 24), lambda w: w.transpose(1, 0).reshape(48, 6)),
    ((48, 20), lambda w: w.columns(3, 6, 2)),
    ((48, 6), lambda w: w.cast("truncf", "bf16").cast("extf", "f32")),
    ((48, 6), lambda w: w.cast("truncf", "f16")),
]


def test_seeing_through_frontend_ops(tmp_path):
    rng, module, expected = np.random.default_rng(1), Module(), []
    for shape, play in VIEWS:
        view = play(View(module, rng.standard_normal(shape, F32)))
        batch = view.array.shape[:-2]
        x = rng.standard_normal((*batch, 5, 48)).astype(view.array.dtype)
        result = f"tensor<{shape_prefix((*batch, 5, 6))}f32>"
        zeros = module.op(f"arith.constant dense<0.0> : {result}")
        product = module.op(
            f"linalg.{'batch_' * len(batch)}matmul ins({module.argument(x)},"
            f" {view.value} : {tensor_type(x)}, {tensor_type(view.array)})"
            f" outs({zeros} : {result}) -> {result}"
        )
        module.result(product, result)
        expected.append(
            x.astype(float) @ dequantized(view.array, "b" * len(batch) + "kn")
        )
    for actual, exact in zip(quantize_and_run(module, tmp_path), expected, strict=True):
        assert relative_rms(actual, exact) < 1e-5


def test_runtime_weights_and_activations(tmp_path):
    rng, module = np.random.default_rng(2), Module()
    x, w, c = (rng.standard_normal(s, F32) for s in ((5, 70), (70, 9), (5, 9)))
    values = [module.argument(array, dynamic=True) for array in (x, w, c)]
    any_shape = tensor_type(x, dynamic=True)
    product = module.op(
        f"linalg.matmul ins({values[0]}, {values[1]} : {any_shape}, {any_shape})"
        f" outs({values[2]} : {any_shape}) -> {any_shape}"
    )
    module.result(product, any_shape)
    (actual,) = quantize_and_run(
        module, tmp_path, "activations=int8 runtime-weights=true"
    )
    a = oracle.round_trip(x, oracle.SCHEMES["int8"]).astype(float)
    assert relative_rms(actual, c + a @ dequantized(w, "kn")) < 1e-5
