"""Writes the fuzzer's first inputs, and its dictionary, to a folder."""

import io
import json
import re
import sys
from pathlib import Path

import numpy as np
import safetensors.numpy

import oracle

PACKINGS = [
    "packed<columns = 16, word = 32, step = 32>",
    "packed<fragments, columns = 16, word = 32, step = 128>",
    "packed<swizzled, columns = 128, word = 8, step = 256>",
]
# A codebook, af4, mxfp4, nf4_dq and a packed tensor, as Fuzzer.cpp spells bytecode.
RECORDS = [
    "00 02 00 EF0000803F00000000",
    "02",
    "01 01 02 06 50 F0 F3 01 40 F7",
    "01 41 01 80 F1 F8 01 80 F0 08",
    "01 87 02 06 40 F0 F3 01 20 F5 20 40 40 00",
]


def list_seeds():
    for scheme in oracle.SCHEMES.values():
        yield f"S{scheme}"
        yield f"Ttensor<2x3x40xf32, {scheme}>"
    for packing in PACKINGS:
        for name in ("mxfp4", "nvfp4", "mxfp6_e2m3", "fp8_block"):
            yield f"Ttensor<5x70xbf16, {name}, {packing}>"
    yield from ("Ttensor<?x?xf16, int4>", "Tcodebook<[-1.0, 0.5]>", "Tnf4", "Te2m1")
    yield from (b"B" + bytes.fromhex(record) for record in RECORDS)

    x = np.arange(12).reshape(3, 2, 2)
    arrays = x[0] / 3, x.ravel().astype(">f2"), np.asfortranarray(x), np.array(True)
    for version, array in enumerate(arrays):
        file = io.BytesIO()
        np.lib.format.write_array(file, array, (version % 3 + 1, 0))
        yield b"A" + file.getvalue()

    layer = {"weights": "nvfp4", "activations": "fp8_tensor", "activation_scale": 0.5}
    for layers in (
        {"mlp.up": layer},
        {"mlp.up": layer | {"activation_scale_rule": "mse"}},
        {"main#0": {"weights": "nf4", "scale_rule": "mse"}},
    ):
        yield "R" + json.dumps({"version": 1, "layers": layers})

    tensors = {"w.data": np.ones((2, 2), np.uint8), "b": np.ones(2, np.float32)}
    layout = {"version": 1, "tensors": {"w": {"scheme": "<f4E2M1FN>"}}}
    yield b"C" + safetensors.numpy.save(tensors, {"fpq": json.dumps(layout)})


folder, words = Path(sys.argv[1]), {"1048576", "4294967296", "9223372036854775807"}
(folder / "corpus").mkdir(parents=True, exist_ok=True)
for index, seed in enumerate(list_seeds()):
    data = seed.encode() if isinstance(seed, str) else seed
    (folder / "corpus" / f"seed{index}").write_bytes(data)
    words |= {*re.findall(r"(?a)\w{2,}(?: = \w+)?", data[1:].decode("latin1"))}
(folder / "words").write_text("".join(f'"{word}"\n' for word in sorted(words)))
