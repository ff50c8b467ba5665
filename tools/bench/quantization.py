"""How fast f32 weights are taken in, by the host codec and by generated code."""

import functools
import itertools

from fpq._builder import Builder

from .fpq import Fpq, FpqModule
from .problem import COLD_BYTES, gaussian
from .timing import Call, measure

SIZE = 4096


def in_turn(calls: list[Call]) -> Call:
    turns = itertools.cycle(calls)
    return lambda: next(turns)()


def report(fpq: Fpq) -> None:
    size = 4 * SIZE * SIZE
    copies = [gaussian(SIZE, SIZE, seed) for seed in range(COLD_BYTES // size)]
    calls = {"read": fpq.reader(size)}
    for scheme in ("mxfp4", "nvfp4"):
        b = Builder()
        text = b.finish(b.quantize(b.argument((SIZE, SIZE)), scheme), name="f0")
        module = FpqModule(fpq, text, copies[0])
        calls[f"{scheme} | at compile time"] = in_turn(
            [functools.partial(fpq.quantize, scheme, x) for x in copies]
        )
        calls[f"{scheme} | at run time"] = in_turn(
            [module.rotate(x, 1) for x in copies]
        )

    times = measure(calls)
    read = times.pop("read")
    print("\n| Scheme | When | GB/s | Of a plain read |\n|---|---|--:|--:|")
    for name, time in times.items():
        print(f"| {name} | {size / time / 1e9:.1f} | **{read / time:.0%}** |")
