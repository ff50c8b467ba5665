"""The formats in numpy and ml_dtypes. It shares no code or algorithm with fpq."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

F32 = np.float32
WHOLE = "*"

FLOATS = {
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
    "f6E2M3FN": ml_dtypes.float6_e2m3fn,
    "f6E3M2FN": ml_dtypes.float6_e3m2fn,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "bf16": ml_dtypes.bfloat16,
    "f16": np.float16,
    "f32": np.float32,
}
E8M0 = "f8E8M0FNU"

NF4 = np.frombuffer(
    bytes.fromhex(
        "BF800000 BF3239B1 BF066B30 BECA32A0 BE91A24D BE3D353F BDBA7871 00000000"
        "3DA2FAFF 3E24CAE3 3E7C04DD 3EAD033A 3EE1A4B8 3F1007AB 3F3913B3 3F800000"
    ),
    ">f4",
).astype(F32)


class Float:
    def __init__(self, name):
        self.spelling = name
        self.dtype = FLOATS[name]
        info = ml_dtypes.finfo(self.dtype)
        self.bits, self.max, self.precision = info.bits, F32(info.max), info.nmant
        self.storage = np.dtype(f"u{np.dtype(self.dtype).itemsize}")

    def encode(self, x):
        if self.bits <= 8:
            x = np.clip(x, -self.max, self.max)
        if self.bits < 8:
            x = np.where(np.isnan(x), F32(0), x)
        return x.astype(self.dtype).view(self.storage)

    def decode(self, codes):
        return codes.astype(self.storage).view(self.dtype).astype(F32)


class Integer:
    def __init__(self, bits, unit=1.0):
        self.spelling = f"i{bits}"
        self.bits, self.unit, self.precision = bits, F32(unit), bits - 2
        self.max = F32(2 ** (bits - 1) - 1) * self.unit

    def encode(self, x):
        x = np.clip(np.where(np.isnan(x), 0, x), -self.max, self.max)
        return np.rint(x / self.unit).astype(np.int64) % 2**self.bits

    def decode(self, codes):
        half = 2 ** (self.bits - 1)
        return ((codes.astype(np.int64) + half) % (2 * half) - half).astype(
            F32
        ) * self.unit


class Codebook:
    def __init__(self, values, name=None):
        self.values = np.array(values, F32)
        listed = ", ".join(f"{v:.9e}" for v in self.values)
        self.spelling = name or f"!fpq.codebook<[{listed}]>"
        self.bits = max(1, (len(values) - 1).bit_length())
        self.max = np.abs(self.values).max()

    def encode(self, x):
        order = np.argsort(self.values, kind="stable")
        midpoints = (self.values[order][:-1] + self.values[order][1:]) / F32(2)
        return order[np.searchsorted(midpoints, np.where(np.isnan(x), 0, x))]

    def decode(self, codes):
        spare = np.full(2**self.bits - len(self.values), np.nan, F32)
        return np.concatenate([self.values, spare])[codes]


@dataclass
class Scheme:
    element: object
    block: tuple = ()
    scale: str | None = None
    has_global: bool = False
    name: str | None = None

    def __str__(self):
        if self.name:
            return self.name
        fields = [self.element.spelling]
        if self.scale:
            sizes = ", ".join(map(str, self.block))
            fields += [f"block = [{sizes}]", f"scale = {self.scale}"]
        if self.has_global:
            fields.append("global = f32")
        return f"<{', '.join(fields)}>"

    def blocks(self, shape):
        """Returns the size and the number of the blocks along each dimension."""
        sizes = (1,) * (len(shape) - len(self.block)) + self.block
        return [
            (max(n, 1), 1) if b == WHOLE else (b, -(-n // b))
            for n, b in zip(shape, sizes, strict=True)
        ]

    def spread(self, scales, shape):
        """Returns each element's entry of a per-block array."""
        indices = [
            np.arange(n) // size
            for n, (size, _) in zip(shape, self.blocks(shape), strict=True)
        ]
        return scales[np.ix_(*indices)]

    def gather(self, x):
        """Returns `x` as [blocks..., elements of a block], padded with zeros."""
        blocks = self.blocks(x.shape)
        padding = [(0, s * c - n) for n, (s, c) in zip(x.shape, blocks, strict=True)]
        x = np.pad(x, padding).reshape([n for s, c in blocks for n in (c, s)])
        x = x.transpose([*range(0, x.ndim, 2), *range(1, x.ndim, 2)])
        return x.reshape([c for _, c in blocks] + [np.prod([s for s, _ in blocks])])

    def row_bytes(self, length):
        block = self.block[-1] if self.block and self.block[-1] != WHOLE else 1
        return -(-(-(-length // block) * block * self.element.bits) // 8)


E2M1, E4M3, E5M2 = Float("f4E2M1FN"), Float("f8E4M3FN"), Float("f8E5M2")

NAMED = {
    scheme.name: scheme
    for scheme in [
        Scheme(E2M1, (32,), E8M0, name="mxfp4"),
        Scheme(Float("f6E2M3FN"), (32,), E8M0, name="mxfp6_e2m3"),
        Scheme(Float("f6E3M2FN"), (32,), E8M0, name="mxfp6_e3m2"),
        Scheme(E4M3, (32,), E8M0, name="mxfp8_e4m3"),
        Scheme(E5M2, (32,), E8M0, name="mxfp8_e5m2"),
        Scheme(Integer(8, 2**-6), (32,), E8M0, name="mxint8"),
        Scheme(E2M1, (16,), "f8E4M3FN", True, name="nvfp4"),
        Scheme(E2M1, (16, 16), "f8E4M3FN", True, name="nvfp4_2d"),
        Scheme(Codebook(NF4, "!fpq.nf4"), (64,), "f32", name="nf4"),
        Scheme(E4M3, (WHOLE, WHOLE), "f32", name="fp8_tensor"),
        Scheme(E4M3, (WHOLE,), "f32", name="fp8_row"),
        Scheme(E4M3, (128,), "f32", name="fp8_group"),
        Scheme(E4M3, (128, 128), "f32", name="fp8_block"),
        Scheme(E5M2, (WHOLE, WHOLE), "f32", name="fp8_e5m2"),
        Scheme(Integer(4), (32,), "f16", name="int4"),
        Scheme(Integer(8), (32,), "f32", name="int8"),
        Scheme(Integer(8), (WHOLE,), "f32", name="int8_row"),
        Scheme(E2M1, name="e2m1"),
        Scheme(E4M3, name="e4m3"),
        Scheme(E5M2, name="e5m2"),
        Scheme(Float("bf16"), name="bf16"),
        Scheme(Float("f16"), name="f16"),
    ]
}

SPELLED_OUT = {
    "e3m2_by_16": Scheme(Float("f6E3M2FN"), (16,), "bf16"),
    "fnuz_by_24": Scheme(Float("f8E4M3FNUZ"), (24,), "f8E5M2", True),
    "int3_tiles": Scheme(Integer(3), (3, 5), "f32"),
    "unsorted_book": Scheme(Codebook([0.0, 2.0, -0.5, -3.0, 0.75]), (64,), "f16"),
}

SCHEMES = NAMED | SPELLED_OUT


def choose_exponents(amax, element, rule):
    mantissa, exponent = np.frexp(amax.astype(np.float64))
    mantissa, exponent = mantissa * 2, exponent - 1
    exponent -= int(np.floor(np.log2(element.max)))
    if rule == "ceil":
        exponent += mantissa > 1
    elif rule == "even":
        exponent += mantissa >= 2 - 2.0 ** -(element.precision + 1)
    elif rule == "rceil":
        amax = amax * (F32(1) / element.max)
        mantissa, exponent = np.frexp(amax.astype(np.float64))
        exponent -= mantissa == 0.5
    return np.where(amax == 0, 0, np.clip(exponent + 127, 0, 254))


def choose_scales(amax, scheme, rule, g):
    finite = np.isfinite(amax)
    if scheme.scale == E8M0:
        codes = choose_exponents(amax / g, scheme.element, rule)
        return np.where(finite, codes, 255).astype(np.uint8)
    scale = Float(scheme.scale)
    ideal = amax / (scheme.element.max * g)
    if scale.bits == 8:
        least = F32(ml_dtypes.finfo(scale.dtype).smallest_subnormal)
        ideal = np.where(ideal == 0, F32(1), np.maximum(ideal, least))
    codes = scale.encode(np.where(finite, np.minimum(ideal, scale.max), F32("nan")))
    return codes if scale.bits == 8 else codes.view(scale.dtype)


def decode_scales(scales, scheme):
    if scales.dtype.kind not in "iu":
        return scales.astype(F32)
    dtype = ml_dtypes.float8_e8m0fnu if scheme.scale == E8M0 else FLOATS[scheme.scale]
    return scales.view(dtype).astype(F32)


def write_rows(codes, scheme):
    bits = (codes[..., None].astype(np.uint32) >> np.arange(scheme.element.bits)) & 1
    bits = bits.reshape(*codes.shape[:-1], codes.shape[-1] * scheme.element.bits)
    spare = 8 * scheme.row_bytes(codes.shape[-1]) - bits.shape[-1]
    bits = np.pad(bits, [(0, 0)] * (codes.ndim - 1) + [(0, spare)])
    return np.packbits(bits.astype(np.uint8), axis=-1, bitorder="little")


def read_rows(data, scheme, length):
    width = scheme.element.bits
    bits = np.unpackbits(data.view(np.uint8), axis=-1, bitorder="little")
    bits = bits[..., : length * width].reshape(*data.shape[:-1], length, width)
    return (bits.astype(np.int64) << np.arange(width)).sum(-1)


def divide(x, scale, scheme):
    if not isinstance(scheme.element, Codebook):
        quotient = x / np.where(scale == 0, F32(1), scale)
        return np.where(np.isnan(scale), F32("nan"), quotient)
    scale = np.maximum(scale, F32(1e-38))
    size = scheme.blocks(x.shape)[-1][0]
    in_whole_block = np.arange(x.shape[-1]) < x.shape[-1] // size * size
    return np.where(in_whole_block, x * (F32(1) / scale), x / scale)


@np.errstate(all="ignore")
def quantize(x, scheme, rule="floor"):
    """Returns the parts of `x`, in the plain layout."""
    x = x.astype(F32)
    if not scheme.scale:
        return [write_rows(scheme.element.encode(x), scheme)]
    g = F32(1)
    if scheme.has_global:
        narrow = scheme.scale in FLOATS and Float(scheme.scale).bits == 8
        span = scheme.element.max * (Float(scheme.scale).max if narrow else F32(1))
        g = np.abs(x[np.isfinite(x)]).max(initial=F32(0)) / span or F32(1)
    scales = choose_scales(np.abs(scheme.gather(x)).max(-1), scheme, rule, g)
    scale = scheme.spread(decode_scales(scales, scheme) * g, x.shape)
    data = write_rows(scheme.element.encode(divide(x, scale, scheme)), scheme)
    return [data, scales] + [np.array(g)] * scheme.has_global


@np.errstate(all="ignore")
def dequantize(parts, scheme, shape):
    values = scheme.element.decode(read_rows(parts[0], scheme, shape[-1]))
    if not scheme.scale:
        return values
    g = parts[2] if scheme.has_global else F32(1)
    return values * scheme.spread(decode_scales(parts[1], scheme) * g, shape)


def round_trip(x, scheme):
    """Returns the values that `x` has in `scheme`, or `x` itself for None."""
    if scheme is None:
        return x.astype(F32)
    return dequantize(quantize(x, scheme), scheme, x.shape)
