"""A layer of gpt-oss's shape, as one grouped matmul and as one for each expert."""

import numpy as np

from .fpq import Fpq, FpqModule
from .problem import gaussian
from .timing import measure

EXPERTS, N, K, PER_TOKEN = 32, 5760, 2880, 4
# With one token, these take the weights from memory.
ROUTINGS = 8


def stored(*sizes: int) -> str:
    return f"!fpq.tensor<{'x'.join(map(str, sizes))}xf32, mxfp4>"


ALL, ONE = stored(EXPERTS, N, K), stored(N, K)
WEIGHTS = f"""%w = fpq.constant [
    dense_resource<codes> : tensor<{EXPERTS}x{N}x{K // 2}xi8>,
    dense<120> : tensor<{EXPERTS}x{N}x{K // 32}xi8>] : {ALL}"""


def write_grouped(name: str, sizes: list[int]) -> str:
    x, y = (f"tensor<{sum(sizes)}x{columns}xf32>" for columns in (K, N))
    a = f"!fpq.tensor<{sum(sizes)}x{K}xf32, int8>"
    return f"""func.func @{name}(%x: {x}) -> {y} {{
      {WEIGHTS}
      %sizes = arith.constant dense<{sizes}> : tensor<{EXPERTS}xi32>
      %c = arith.constant dense<0.0> : {y}
      %a = fpq.quantize %x : {x} -> {a}
      %y = fpq.grouped_matmul ins(%a, %w, %sizes : {a}, {ALL}, tensor<{EXPERTS}xi32>)
          outs(%c : {y}) -> {y}
      return %y : {y}
    }}"""


def write_plain(name: str, sizes: list[int]) -> str:
    whole, lines, results = f"tensor<{sum(sizes)}x{K}xf32>", [WEIGHTS], {}
    for e, rows in enumerate(sizes):
        if rows == 0:
            continue
        x, y = f"tensor<{rows}x{K}xf32>", f"tensor<{rows}x{N}xf32>"
        a, results[f"%y{e}"] = f"!fpq.tensor<{rows}x{K}xf32, int8>", y
        lines.append(f"""
          %s{e} = fpq.slice %w[{e}, 0, 0] [1, {N}, {K}] : {ALL} -> {stored(1, N, K)}
          %w{e} = fpq.reshape %s{e} : {stored(1, N, K)} -> {ONE}
          %x{e} = tensor.extract_slice %x[{sum(sizes[:e])}, 0] [{rows}, {K}] [1, 1]
              : {whole} to {x}
          %a{e} = fpq.quantize %x{e} : {x} -> {a}
          %c{e} = arith.constant dense<0.0> : {y}
          %y{e} = fpq.matmul ins(%a{e}, %w{e} : {a}, {ONE}) outs(%c{e} : {y}) -> {y}""")
    types = ", ".join(results.values())
    return f"""func.func @{name}(%x: {whole}) -> ({types}) {{
      {"".join(lines)}
      return {", ".join(results)} : {types}
    }}"""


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
