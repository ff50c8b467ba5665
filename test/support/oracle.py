"""The formats in numpy and ml_dtypes. It shares no code with fpq."""

import itertools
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


# As published, for blocks of 64.
AF4 = [
    *(-1, -0.69441008, -0.51243739, -0.3736951, -0.25607552, -0.14982478),
    *(-0.04934812, 0, 0.04273164, 0.12934483, 0.21961274, 0.31675666),
    *(0.42563882, 0.55496234, 0.72424863, 1),
]
IQ4_NL = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]
NESTED_NAN = 128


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
    def __init__(self, bits, unit=1.0, full_range=False):
        self.spelling = f"i{bits}"
        self.bits, self.unit, self.precision = bits, F32(unit), bits - 2
        self.max = F32(2 ** (bits - 1) - 1) * self.unit
        self.min = -self.max - full_range * self.unit

    def encode(self, x):
        x = np.clip(np.where(np.isnan(x), 0, x), self.min, self.max)
        return np.rint(x / self.unit).astype(np.int64) % 2**self.bits

    def decode(self, codes):
        half = 2 ** (self.bits - 1)
        return ((codes.astype(np.int64) + half) % (2 * half) - half).astype(
            F32
        ) * self.unit


class Unsigned:
    def __init__(self, bits):
        self.spelling, self.bits, self.max = f"ui{bits}", bits, F32(2**bits - 1)

    def encode(self, x):
        return np.rint(np.clip(np.nan_to_num(x), 0, self.max)).astype(np.int64)

    def decode(self, codes):
        return codes.astype(F32)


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
    # The spelling of a level above the scales.
    outer: str = ""
    name: str | None = None
    # Whether unsigned elements have offsets, in place of zero points.
    has_offsets: bool = False

    def __str__(self):
        if self.name:
            return self.name
        fields = [self.element.spelling]
        if self.scale:
            sizes = ", ".join(map(str, self.block))
            fields += [f"block = [{sizes}]", f"scale = {self.scale}"]
        if self.has_offsets:
            fields.append(f"offset = {self.scale}")
        elif isinstance(self.element, Unsigned):
            fields.append("zero_point = i8")
        return f"<{', '.join(filter(None, [*fields, self.outer]))}>"

    @property
    def nested(self):
        """Returns the scheme of nested scales, or None."""
        key, _, run = self.outer.partition(" = ")
        return Scheme(DYNAMIC_MAP, (int(run),), "f32") if key == "nested" else None

    @property
    def super_block(self):
        key, _, size = self.outer.partition(" = ")
        return int(size) if key == "super_block" else None

    @property
    def is_fitted(self):
        return bool(self.has_offsets or self.super_block or self.name == "iq4_nl")

    def apply_global(self, scales, g):
        g = np.reshape(g, np.shape(g) + (1,) * (scales.ndim - np.ndim(g)))
        return scales / g if "divisor" in self.outer else scales * g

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


def dynamic_map():
    values = [0, 1]
    for decade in range(7):
        parts = 2**decade
        index, step = np.arange(parts + 1), float((1 - F32(0.1)) / parts)
        # torch.linspace counts from the nearer end.
        edges = np.where(
            index < (parts + 1) // 2,
            float(F32(0.1)) + step * index,
            1 - step * (parts - index),
        ).astype(F32)
        centres = (edges[:-1] + edges[1:]) / 2 * F32(10.0 ** (decade - 6))
        values += [*centres, *-centres]
    return Codebook(sorted(values))


DYNAMIC_MAP = dynamic_map()
GLOBAL, SUPER_BLOCK = "global = f32", "super_block = 256"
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
        Scheme(E2M1, (16,), "f8E4M3FN", GLOBAL, name="nvfp4"),
        Scheme(E2M1, (16, 16), "f8E4M3FN", GLOBAL, name="nvfp4_2d"),
        Scheme(Codebook(NF4, "!fpq.nf4"), (64,), "f32", name="nf4"),
        Scheme(Codebook(NF4, "!fpq.nf4"), (64,), "f32", "nested = 256", name="nf4_dq"),
        Scheme(Codebook(AF4, "!fpq.af4"), (64,), "f32", name="af4"),
        Scheme(E4M3, (WHOLE, WHOLE), "f32", name="fp8_tensor"),
        Scheme(E4M3, (WHOLE,), "f32", name="fp8_row"),
        Scheme(E4M3, (128,), "f32", name="fp8_group"),
        Scheme(E4M3, (128, 128), "f32", name="fp8_block"),
        Scheme(E5M2, (WHOLE, WHOLE), "f32", name="fp8_e5m2"),
        Scheme(Integer(4), (32,), "f16", name="int4"),
        Scheme(Integer(8), (32,), "f32", name="int8"),
        Scheme(Integer(8), (WHOLE,), "f32", name="int8_row"),
        Scheme(Unsigned(4), (32,), "ui6", SUPER_BLOCK, "q4_k", has_offsets=True),
        Scheme(Unsigned(5), (32,), "ui6", SUPER_BLOCK, "q5_k", has_offsets=True),
        Scheme(Integer(6, full_range=True), (16,), "i8", SUPER_BLOCK, "q6_k"),
        Scheme(Codebook(IQ4_NL, "!fpq.iq4_nl"), (32,), "f16", name="iq4_nl"),
        Scheme(E2M1, name="e2m1"),
        Scheme(E4M3, name="e4m3"),
        Scheme(E5M2, name="e5m2"),
        Scheme(Float("bf16"), name="bf16"),
        Scheme(Float("f16"), name="f16"),
    ]
}

SPELLED_OUT = {
    "e3m2_by_16": Scheme(Float("f6E3M2FN"), (16,), "bf16"),
    "fnuz_by_24": Scheme(Float("f8E4M3FNUZ"), (24,), "f8E5M2", GLOBAL),
    "int3_tiles": Scheme(Integer(3), (3, 5), "f32"),
    "unsorted_book": Scheme(Codebook([0.0, 2.0, -0.5, -3.0, 0.75]), (64,), "f16"),
    "uint4": Scheme(Unsigned(4), (32,), "f16"),
    "uint8_columns": Scheme(Unsigned(8), (WHOLE, 1), "f32"),
    "divided": Scheme(E2M1, (16,), "f8E4M3FN", "divisor = f32"),
    "experts": Scheme(E2M1, (16,), "f8E4M3FN", "global = f32 per_matrix"),
    "int5_by_16": Scheme(Integer(5, 2**-3), (16,), E8M0, "divisor = f32"),
    "bare_e5m2fnuz": Scheme(Float("f8E5M2FNUZ")),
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


def store_scales(ideal, scheme):
    scale = Float(scheme.scale)
    if scale.bits == 8:
        info = ml_dtypes.finfo(scale.dtype)
        if "divisor" in scheme.outer:
            ideal = np.where(scale.encode(ideal) == 0, F32(info.eps), ideal)
        else:
            ideal = np.where(
                ideal == 0, F32(1), np.maximum(ideal, F32(info.smallest_subnormal))
            )
    codes = scale.encode(np.minimum(ideal, scale.max))
    return codes if scale.bits == 8 else codes.view(scale.dtype)


def candidate_scales(amax, scheme, rule, g):
    """Returns the stored scales that `rule` chooses among, ascending."""
    g = np.reshape(g, np.shape(g) + (1,) * (amax.ndim - np.ndim(g)))
    divides, top = "divisor" in scheme.outer, scheme.element.max
    if scheme.scale == E8M0:
        codes = choose_exponents(
            amax * g if divides else amax / g, scheme.element, rule
        )
        nudges = (-1, 0, 1) if rule == "mse" else (0,)
        return [np.clip(codes + nudge, 0, 254).astype(np.uint8) for nudge in nudges]

    def ideal(amax):
        return amax / top * g if divides else amax / (top * g)

    if rule != "mse":
        factors = (1, 1.5) if rule == "four_over_six" else (1,)
        return [store_scales(ideal(amax) * F32(f), scheme) for f in factors]
    scale = Float(scheme.scale)
    if scale.bits == 8:
        return [
            np.full(amax.shape, code, np.uint8)
            for code in range(1, scale.encode(scale.max) + 1)
        ]
    return [
        store_scales(ideal(amax * F32(f)), scheme) for f in np.linspace(0.25, 4, 39)
    ]


def squared_errors(x, scales, scheme, g):
    scale = scheme.spread(
        scheme.apply_global(decode_scales(scales, scheme), g), x.shape
    )
    rounded = (
        scheme.element.decode(scheme.element.encode(divide(x, scale, scheme))) * scale
    )
    return np.cumsum(scheme.gather(x.astype(float) - rounded) ** 2, -1)[..., -1]


def choose_scales(x, scheme, rule, g, given):
    blocks = scheme.gather(x)
    amax = np.abs(blocks).max(-1)
    finite = np.isfinite(amax)
    if isinstance(scheme.element, Unsigned):
        span = blocks.max(-1, initial=0) - blocks.min(-1, initial=0)
        amax = np.minimum(span, np.finfo(F32).max)
    best, *others = (
        candidate_scales(amax, scheme, rule, g) if given is None else [given]
    )
    least = squared_errors(x, best, scheme, g) if others else None
    for scales in others:
        errors = squared_errors(x, scales, scheme, g)
        best, least = np.where(errors < least, scales, best), np.fmin(errors, least)
    nan = (
        np.uint8(255)
        if scheme.scale == E8M0
        else store_scales(np.array(np.nan, F32), scheme)
    )
    return np.where(finite, best, nan)


def choose_global(x, scheme, rule):
    span = scheme.element.max
    if scheme.scale in FLOATS and Float(scheme.scale).bits == 8:
        span *= F32(256) if rule == "four_over_six" else Float(scheme.scale).max
    axes = (-2, -1) if "per_matrix" in scheme.outer else None
    amax = np.where(np.isfinite(x), np.abs(x), 0).max(axes, initial=F32(0))
    g = span / amax if "divisor" in scheme.outer else amax / span
    return np.where((g == 0) | np.isinf(g), F32(1), g)


def nest(scales, scheme):
    """Returns the scales' codes, and the three parts that decode them."""
    flat, bad = scales.ravel(), np.isnan(scales.ravel())
    offset = F32(np.cumsum([0.0, *flat[~bad]])[-1] / max(1, (~bad).sum()))
    codes, outer = quantize(np.where(bad, 0, flat - offset), scheme.nested)
    codes, values = codes[: flat.size], DYNAMIC_MAP.values.copy()
    if bad.any():
        codes[codes == NESTED_NAN] -= 1
        codes[bad], values[NESTED_NAN] = NESTED_NAN, np.nan
    return [codes.reshape(scales.shape), outer, np.array(offset), values]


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
    scale = np.where(abs(scale) < F32(1e-38), F32(1e-38), scale)
    size = scheme.blocks(x.shape)[-1][0]
    in_whole_block = np.arange(x.shape[-1]) < x.shape[-1] // size * size
    return np.where(in_whole_block, x * (F32(1) / scale), x / scale)


def get_scale_stream(scheme):
    """Returns the scheme whose rows are a super-block scheme's integer scales."""
    kind = Unsigned if scheme.has_offsets else Integer
    run = scheme.super_block // scheme.block[0]
    return Scheme(kind(int(scheme.scale.lstrip("ui"))), (run,))


def decode_fitted(parts, scheme, shape):
    """Returns each element's scale, and its offset or None."""
    kinds, decoded = 1 + scheme.has_offsets, [None, None]
    for i, entries in enumerate(parts[:kinds]):
        if scheme.super_block:
            stream, count = get_scale_stream(scheme), scheme.blocks(shape)[-1][1]
            entries = stream.element.decode(read_rows(entries, stream, count))
            entries *= stream.spread(parts[kinds + i].astype(F32), entries.shape)
        decoded[i] = scheme.spread(entries.astype(F32), shape)
    return decoded


def fit_scales(x, scheme):
    """Returns the parts after the data, by docs/formats.md's "Fitted scales"."""

    def total(terms):
        return np.cumsum(terms, -1, F32)[..., -1:]

    def nearest(element, units):
        return element.decode(element.encode(units))

    def nonzero(values):
        return np.where(abs(values) < F32(2**-40), F32(1), values)

    def to_f16(values):
        halves = np.clip(values[..., 0], -65504, 65504).astype(np.float16)
        return np.where(np.isnan(halves), np.float16("nan"), halves)

    element, kinds = scheme.element, 1 + scheme.has_offsets
    x = scheme.gather(x)
    is_finite = np.isfinite(x).all(-1, keepdims=True)
    x = np.clip(np.nan_to_num(x), F32(-(2**40)), F32(2**40))
    low, high = (f(x, -1, keepdims=True, initial=F32(0)) + 0 for f in (np.min, np.max))
    values = element.decode(np.arange(2**element.bits))
    zero, peak = np.zeros_like(low), np.where(high < -low, low, high)
    weights = (x * (1 / nonzero(peak))) ** 2 * F32(1.5 if kinds == 2 else 12) + 1
    if scheme.has_offsets:
        origin, span, best = low, high - low, [(high - low) / element.max, low, zero]
        ends, stretches = [element.max], np.arange(-6, 7, dtype=F32) / 4
    else:
        origin, span, best = zero, peak, [zero] * 3
        ends, stretches = [values.min(), values.max()], np.arange(-8, 3, dtype=F32) / 2
    for end, stretch in itertools.product(ends, stretches):
        factor = (1 + stretch / len(values)) * end / nonzero(span)
        q = nearest(element, (x - origin) * factor)
        wq = weights * q
        n, sq, sqq, sx, sqx = map(total, (weights, wq, wq * q, weights * x, wq * x))
        offset = zero
        if scheme.has_offsets:
            spread = sqq * n - sq * sq
            offset = (sqq * sx - sq * sqx) / spread
            offset = np.where((spread > sqq * n / 2**16) & (offset < 0), offset, 0)
        scale = (sqx - offset * sq) / sqq
        gain = scale * sqx + offset * sx
        best = np.where(gain > best[2], [scale, offset, gain], best)
    fitted = np.where(is_finite, best[0] + 0, np.nan), np.where(is_finite, best[1], 0)
    if not scheme.super_block:
        return [*map(to_f16, fitted[:kinds])]

    stream = get_scale_stream(scheme)
    integer = stream.element
    outer = [
        to_f16(sign * (peak / integer.max + F32(2**-25)))
        for sign, each in zip((1, -1), fitted, strict=True)
        for peak in [abs(stream.gather(each[..., 0])).max(-1, keepdims=True)]
    ]
    factors = [stream.spread(f.astype(F32), x.shape[:-1])[..., None] for f in outer]
    best = [zero, zero, zero + np.inf]
    for nudges in itertools.product((0, 1, -1), repeat=2):
        trial = [
            nearest(integer, nearest(integer, each / nonzero(factor)) + nudge)
            for each, factor, nudge in zip(fitted, factors, nudges, strict=True)
        ]
        scale, shifted = trial[0] * factors[0], x - trial[1] * factors[1]
        rounded = nearest(element, shifted * (1 / nonzero(scale))) * scale
        error = total(weights * (rounded - shifted) ** 2)
        best = np.where(error < best[2], [*trial, error], best)
    codes = [write_rows(integer.encode(each[..., 0]), stream) for each in best[:kinds]]
    return [*codes, *outer[:kinds]]


def splitmix(state):
    state = (state ^ state >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> 27) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> 31


def round_stochastically(x, element, seed, offset):
    counters = np.arange(x.size, dtype=np.uint64).reshape(x.shape) + np.uint64(
        offset + 1
    )
    noise = (
        splitmix(
            counters * np.uint64(0x9E3779B97F4A7C15) + splitmix(np.uint64(seed % 2**64))
        )
        >> 32
    )
    grid = element.decode(np.arange(2**element.bits)).astype(float)
    grid = np.unique(grid[np.isfinite(grid)])
    if isinstance(element, Integer):
        grid = grid[grid >= element.min]
    if element.bits == 16:
        grid = np.append(grid, 2 * grid[-1] - grid[-2])
    is_float = isinstance(element, Float)
    value = np.clip(np.abs(x) if is_float else x, grid[0], grid[-1]).astype(float)
    below = np.clip(np.searchsorted(grid, value, "right") - 1, 0, len(grid) - 2)
    low, high = grid[below], grid[below + 1]
    share = (value - low) / (high - low)
    goes_up = (noise >> 8) / 2**24 < share
    if is_float:
        # Where the spacing is relative, the noise is added to the mantissa.
        info = ml_dtypes.finfo(element.dtype)
        relative = (value >= float(info.smallest_normal)) | (info.nexp == 8)
        goes_up = np.where(relative, share + noise / 2**32 >= 1, goes_up)
    result = np.where(np.isnan(x), x, np.where(goes_up, high, low).astype(F32))
    return np.copysign(result, x) if is_float else result


@np.errstate(all="ignore")
def quantize(x, scheme, rule="floor", given=None, seed=None, offset=0):
    """Returns the parts of `x`, in the plain layout. A seed rounds stochastically."""
    x, parts = x.astype(F32), []
    if scheme.is_fitted and given is None:
        parts = fit_scales(x, scheme)
        scales, offsets = decode_fitted(parts, scheme, x.shape)
        x = divide(x if offsets is None else x - offsets, scales, scheme)
    elif scheme.scale:
        has_global = scheme.outer and not scheme.nested
        g = F32(1)
        if has_global:
            g, given = choose_global(x, scheme, rule) if given is None else given, None
        scales = choose_scales(x, scheme, rule, g, given)
        decoded = scheme.apply_global(decode_scales(scales, scheme), g)
        parts = (
            nest(scales, scheme) if scheme.nested else [scales, *[g] * bool(has_global)]
        )
        low = scheme.gather(x).min(-1, initial=0)
        x = divide(x, scheme.spread(decoded, x.shape), scheme)
        if isinstance(scheme.element, Unsigned):
            parts.append(
                scheme.element.encode(divide(-low, decoded, scheme)).astype("u1")
            )
            x = x + scheme.spread(parts[-1], x.shape)
    if seed is not None:
        x = round_stochastically(x, scheme.element, seed, offset)
    return [write_rows(scheme.element.encode(x), scheme), *parts]


@np.errstate(all="ignore")
def dequantize(parts, scheme, shape):
    values = scheme.element.decode(read_rows(parts[0], scheme, shape[-1]))
    if not scheme.scale:
        return values
    if scheme.is_fitted:
        scales, offsets = decode_fitted(parts[1:], scheme, shape)
        return values * scales if offsets is None else values * scales + offsets
    if isinstance(scheme.element, Unsigned):
        values -= scheme.spread(parts[2], shape)
    if scheme.nested:
        _, codes, outer, offset, table = parts
        scales = (
            table[codes]
            * scheme.nested.spread(outer, [codes.size]).reshape(codes.shape)
            + offset
        )
    else:
        scales = scheme.apply_global(
            decode_scales(parts[1], scheme), parts[2] if scheme.outer else F32(1)
        )
    return values * scheme.spread(scales, shape)


def hadamard(x, size, signs=None):
    runs = x.astype(F32).reshape(-1, size) * (1 if signs is None else signs.astype(F32))
    for stage in range(size.bit_length() - 1):
        low, high = runs.reshape(-1, 2, 2**stage).swapaxes(0, 1)
        runs = np.stack([low + high, low - high], 1)
    return (runs.reshape(x.shape) * F32(size**-0.5)).astype(x.dtype)


def round_trip(x, scheme):
    """Returns the values that `x` has in `scheme`, or `x` itself for None."""
    if scheme is None:
        return x.astype(F32)
    return dequantize(quantize(x, scheme), scheme, x.shape)
