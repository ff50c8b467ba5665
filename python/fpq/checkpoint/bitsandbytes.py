"""bitsandbytes' NF4 and FP4, with or without double quantization."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from .._bits import pack_codes, unpack_codes
from .._config import Config
from .._scheme import Scheme
from .._tensor import QuantizedTensor
from .._types import BYTE, F32, Array
from .entries import Arrays, Entry, assemble
from .files import Stored


@functools.cache
def get_nf4_values() -> list[float]:
    codes = np.arange(16, dtype=BYTE)
    q = QuantizedTensor.from_codes("nf4", codes, np.ones(1, F32))
    values: list[float] = q.dequantize().tolist()
    return values


def spell_element(book: Stored) -> str:
    values = book.expect((16,), dtypes=(F32,)).read().tolist()
    if values == get_nf4_values():
        return "!fpq.nf4"
    return f"!fpq.codebook<[{', '.join(f'{value:.9e}' for value in values)}]>"


def read_tensor(arrays: Arrays, name: str, state: Config, codes: Stored) -> Entry:
    shape, block = state.require_sizes("shape"), state.require("blocksize", int)
    size = math.prod(shape)
    if not shape or block < 1 or codes.nbytes != (size + 1) // 2:
        raise codes.complain(
            f"has {codes.nbytes} bytes, which are not {shape} in blocks of {block}"
        )
    run, blocks = state.get("nested_blocksize", int), -(-size // block)
    scales = arrays.take(f"{name}.absmax", codes).expect(
        (blocks,), dtypes=(BYTE if run else F32,)
    )
    element = spell_element(arrays.take(f"{name}.quant_map", codes))
    stored = [codes, scales]
    if run:
        offset = np.array(state.require("nested_offset", float), F32)
        for part, length in (("absmax", -(-blocks // run)), ("quant_map", 256)):
            array = arrays.take(f"{name}.nested_{part}", codes)
            stored.append(array.expect((length,), dtypes=(F32,)))
    # Blocks that cross rows are cut into pieces that do not, each with their scale.
    piece = math.gcd(block, shape[-1])
    nested = f", nested = {run}" if run and piece == block else ""

    def convert(data: Array, absmax: Array, *outer: Array) -> list[Array]:
        data = data.reshape(-1).view(BYTE)
        data = data >> 4 | data << 4
        if shape[-1] % 2:
            data = pack_codes(
                unpack_codes(data, 4, size).reshape(shape), 4, shape[-1] // 2 + 1
            )
        data = data.reshape(*shape[:-1], (shape[-1] + 1) // 2)
        if nested:
            return [data, absmax, outer[0], offset, outer[1]]
        if run:
            factors = np.repeat(outer[0], min(run, blocks))[:blocks]
            absmax = outer[1][absmax] * factors + offset
        return [data, np.repeat(absmax, min(block, size) // piece)[: size // piece]]

    with codes.blamed():
        scheme = Scheme(f"<{element}, block = [{piece}], scale = f32{nested}>")
    return assemble(name, scheme, shape, stored, convert)


def read(arrays: Arrays, config: Config) -> Iterator[Entry]:
    if config.get("load_in_8bit", bool):
        raise config.complain("fpq reads bitsandbytes' 4-bit formats, but not LLM.int8")
    for name, state in arrays.find(
        ".quant_state.bitsandbytes__nf4", ".quant_state.bitsandbytes__fp4"
    ):
        fields = Config.parse(
            f"{state.file.name}: tensor '{state.name}'", state.read().tobytes()
        )
        yield read_tensor(arrays, name, fields, arrays.take(name, state))
