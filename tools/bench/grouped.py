"""A layer of gpt-oss's shape, as one grouped matmul and as one for each expert."""

import numpy as np

from fpq._builder import Builder, Value, spell_operands

from .fpq import Fpq, FpqModule
from .problem import gaussian
from .timing import measure

EXPERTS, N, K, PER_TOKEN = 32, 5760, 2880, 4
# With one token, these take the weights from memory.
ROUTINGS = 8


def add_weights(b: Builder) -> Value:
    codes = f"dense_resource<codes> : tensor<{EXPERTS}x{N}x{K // 2}xi8>"
    scales = f"dense<120> : tensor<{EXPERTS}x{N}x{K // 32}xi8>"
    text = f"fpq.constant [{codes}, {scales}] :"
    return b.tensor(text, (EXPERTS, N, K), scheme="mxfp4")


def write_grouped(name: str, sizes: list[int]) -> str:
    b = Builder()
    x = b.quantize(b.argument((sum(sizes), K)), "int8")
    groups = b.tensor(f"arith.constant dense<{sizes}> :", (EXPERTS,), "i32")
    return b.finish(b.matmul(x, add_weights(b), groups), name=name)


def write_plain(name: str, sizes: list[int]) -> str:
    b, results = Builder(), []
    whole, weights = b.argument((sum(sizes), K)), add_weights(b)
    for e, rows in enumerate(sizes):
        if rows == 0:
            continue
        text = f"fpq.slice {weights.name}[{e}, 0, 0] [1, {N}, {K}] : {weights.type} ->"
        w = b.tensor(text, (1, N, K), scheme="mxfp4")
        w = b.tensor(f"fpq.reshape {spell_operands(w)} ->", (N, K), scheme="mxfp4")
        x = b.slice(whole, [sum(sizes[:e]), 0], [rows, K])
        results.append(b.matmul(b.quantize(x, "int8"), w))
    return b.finish(*results, name=name)


def report(fpq: Fpq) -> None:
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 256, EXPERTS * N * K // 2, np.uint8)
    print("\n| Tokens | Grouped, ms | Plain, ms | Speed |\n|--:|--:|--:|--:|")
    for tokens in (1, 16, 512):
        routings = []
        for _ in range(ROUTINGS if tokens == 1 else 1):
            choices = rng.random((tokens, EXPERTS)).argsort()[:, :PER_TOKEN]
            routings.append(np.bincount(choices.ravel(), minlength=EXPERTS).tolist())
        x, calls, products = gaussian(tokens * PER_TOKEN, K, 1), {}, []
        modules = []
        for write in (write_grouped, write_plain):
            text = "".join(write(f"f{i}", sizes) for i, sizes in enumerate(routings))
            modules.append(FpqModule(fpq, text, codes))
            calls[write.__name__] = modules[-1].rotate(x, len(routings))
            products.append(modules[-1].evaluate(x, len(x) * N))
        first_group = next(filter(None, routings[0])) * N
        if not np.array_equal(products[0][:first_group], products[1][:first_group]):
            raise SystemExit("bench: the grouped matmul differs from the plain one")
        grouped, plain = (time * 1e3 for time in measure(calls).values())
        print(f"| {tokens} | {grouped:.2f} | {plain:.2f} | **{plain / grouped:.0%}** |")
        for module in modules:
            module.close()
