"""Small inputs on which other quantizers and compilers have gone wrong."""

import numpy as np
import pytest

from harness import (
    DTYPES,
    PATHS,
    Module,
    assert_same_bits,
    optimize,
    quantized_type,
    run_on,
    tensor_type,
)

F32 = np.float32
ONE = np.array(1, F32)
E4M3FNUZ, E5M2FNUZ = "<f8E4M3FNUZ>", "<f8E5M2FNUZ>"
NVFP4_DIVIDED = "<f4E2M1FN, block = [16], scale = f8E4M3FN, divisor = f32>"
NVFP4_PER_MATRIX = "<f4E2M1FN, block = [16], scale = f8E4M3FN, global = f32 per_matrix>"


def floats(*values, dtype=F32):
    return np.array(values, dtype)


def data(text, length=0):
    """Returns the bytes in `text`, filled up with zeros."""
    return np.frombuffer(bytes.fromhex(text).ljust(length, b"\0"), np.uint8)


# The input, the scheme, what follows the op's operand, and the parts.
ENCODINGS = {
    "infinity saturates": (floats(-np.inf), "e2m1", "", [data("0F")]),
    "a scale rounds down": (floats(28), "mxfp4", "", [data("07", 16), data("81")]),
    "a scale rounds up": (
        floats(28),
        "mxfp4",
        '{scale_rule = "ceil"}',
        [data("06", 16), data("82")],
    ),
    "a scale rounds to nearest": (
        floats(28),
        "mxfp4",
        '{scale_rule = "even"}',
        [data("06", 16), data("82")],
    ),
    "E5M2 ties go to even": (
        floats(4.5, 5.5, dtype=np.float16),
        "e5m2",
        "",
        [data("44 46")],
    ),
    "the mantissa carries": (floats(7.9), "e4m3", "", [data("50")]),
    "E2M1 ties go to even": (
        floats(6, 0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5),
        "mxfp4",
        "",
        [data("07 22 44 66", 16), data("7F")],
    ),
    "a scale saturates": (
        floats(6000),
        "nvfp4",
        "scale(ONE)",
        [data("07", 8), data("7E"), ONE],
    ),
    "the stored scale divides": (
        floats(6.36, 2.6),
        "nvfp4",
        "scale(ONE)",
        [data("57", 8), data("38"), ONE],
    ),
    "zeros get finite scales": (
        np.zeros(16, F32),
        "nvfp4",
        "",
        [data("", 8), data("38"), ONE],
    ),
    "a search on zeros": (
        np.zeros(32, F32),
        "int4",
        '{scale_rule = "mse"}',
        [data("", 16), floats(0, dtype=np.float16)],
    ),
    "a short block has its own amax": (
        floats(*[1] * 64, 1, -0.5, 0.25),
        "nf4",
        "",
        [data("FF" * 32 + "2F 0A", 64), floats(1, 1)],
    ),
}

# The parts, the scheme, and the values.
DECODINGS = {
    "nibbles are half a byte": (
        [data("10 32 54 76")],
        "e2m1",
        floats(0, 0.5, 1, 1.5, 2, 3, 4, 6),
    ),
    "E4M3FNUZ has a NaN": ([data("80")], E4M3FNUZ, floats(np.nan)),
    "E5M2FNUZ has a NaN": ([data("80")], E5M2FNUZ, floats(np.nan)),
    "E4M3 has a negative zero": ([data("80")], "e4m3", floats(-0.0)),
    "the largest NVFP4": ([data("07", 8), data("7E"), ONE], "nvfp4", floats(2688)),
    "NVFP4 scales are E4M3FN": ([data("02", 8), data("7C"), ONE], "nvfp4", floats(384)),
    "a divisor divides": (
        [data("07", 8), data("7E"), np.array(896, F32)],
        NVFP4_DIVIDED,
        floats(3),
    ),
    "fused matrices keep their global scales": (
        [
            np.tile(data("02", 8), (2, 1, 1)),
            np.tile(data("38"), (2, 1, 1)),
            floats(1, 3),
        ],
        NVFP4_PER_MATRIX,
        floats([[1]], [[3]]),
    ),
    "nested scales are decoded": (
        [
            data("0F", 32),
            data("FF"),
            floats(0.5),
            np.array(1.5, F32),
            np.linspace(-1, 1, 256, dtype=F32),
        ],
        "nf4_dq",
        floats(2),
    ),
}


@pytest.mark.parametrize("path", PATHS)
def test_encodings(path, tmp_path):
    module = Module()
    supply = module.constant if path == "folder" else module.argument
    for x, scheme, more, parts in ENCODINGS.values():
        more = more.replace("ONE", f"{supply(ONE)} : tensor<f32>")
        value = module.quantize(supply(x), x, scheme, attributes=more)
        module.result(value, quantized_type(x, scheme), len(parts))
    results = iter(run_on(path, module, tmp_path))
    for name, (*_, parts) in ENCODINGS.items():
        for part in parts:
            assert next(results).tobytes() == part.tobytes(), name


@pytest.mark.parametrize("path", PATHS)
def test_decodings(path, tmp_path):
    module = Module()
    supply = module.constant if path == "folder" else module.argument
    for parts, scheme, values in DECODINGS.values():
        stored = module.assemble(parts, values, scheme, supply)
        module.result(module.dequantize(stored, values, scheme), tensor_type(values))
    results = run_on(path, module, tmp_path)
    for actual, (*_, values) in zip(results, DECODINGS.values(), strict=True):
        assert_same_bits(actual, values)


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_run_time_casts_are_lowered(target, tmp_path):
    module, x = Module(), floats(0.3)
    for scheme in ("e4m3", "<f6E2M3FN>", "<f6E3M2FN>"):
        value = module.quantize(module.argument(x), x, scheme)
        module.result(module.dequantize(value, x, scheme), tensor_type(x))
    results = module.run(tmp_path, f"--target={target}")
    assert np.concatenate(results).tolist() == [0.3125, 0.25, 0.3125]


def test_offsets_into_nibbles(tmp_path):
    module, like = Module(), np.zeros(4, F32)
    stored = module.assemble(
        [data("10 32 54 76")], np.zeros(8, F32), "e2m1", module.argument
    )
    types = "!fpq.tensor<8xf32, e2m1> -> !fpq.tensor<4xf32, e2m1>"
    part = module.op(f"fpq.slice {stored}[4] [4] : {types}")
    module.result(module.dequantize(part, like, "e2m1"), tensor_type(like))
    assert module.run(tmp_path)[0].tolist() == [2, 3, 4, 6]


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_sums_pass_through_no_narrow_type(target, tmp_path):
    module = Module()
    threes, fours = (module.operand(np.full((1, 32), n, F32), E4M3FNUZ) for n in (3, 4))
    module.matmul(threes, fours, np.zeros((1, 1), DTYPES["bf16"]))

    x = np.full((1, 16), 4, np.float16)
    parts = [data("77" * 8)[None], data("7E")[None], np.array(2**-10, F32)]
    weight = (
        module.assemble(parts, x, "nvfp4", module.constant),
        quantized_type(x, "nvfp4"),
    )
    module.matmul(module.operand(x, None), weight, np.zeros((1, 1), np.float16))
    assert [y.item() for y in module.run(tmp_path, f"--target={target}")] == [384, 168]


def test_sizes_past_32_bits():
    huge = "!fpq.tensor<256x4096x4096xf32, e2m1>"
    text = f"""func.func @last(%q: {huge}) -> !fpq.tensor<2xf32, e2m1> {{
      %flat = fpq.reshape %q : {huge} -> !fpq.tensor<4294967296xf32, e2m1>
      %last = fpq.slice %flat[4294967294] [2]
          : !fpq.tensor<4294967296xf32, e2m1> -> !fpq.tensor<2xf32, e2m1>
      return %last : !fpq.tensor<2xf32, e2m1>
    }}"""
    lowered = optimize(text, "--fpq-lower-to-linalg")
    assert "[2147483647] [1] [1] : tensor<2147483648xi8>" in lowered
