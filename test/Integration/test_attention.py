"""fpq.attention and fpq.insert_slice, against exact arithmetic and the oracle."""

import dataclasses

import numpy as np
import pytest

import fpq
import gpu
import oracle
from attention import Attention
from campaign.attention import __main__ as campaign
from harness import Module, assert_same_bits, call, save_inputs
from targets import CPU_TARGETS, TARGETS

SCHEMES = oracle.NAMED
# Tokens and keys around a vector, a block, a split and a strip, and none at all.
SIZES = [
    (1, 1),
    (1, 63),
    (1, 700),
    (2, 130),
    (7, 49),
    (22, 22),
    (180, 200),
    (0, 5),
    (3, 0),
]


def check(attention, target, folder, sizes=SIZES):
    rng = np.random.default_rng(0)
    cases = [attention.draw_case(rng, *each) for each in sizes]
    results = attention.run(TARGETS[target], folder, cases)
    for case, actual in zip(cases, results, strict=True):
        attention.check(case, actual)


@pytest.mark.parametrize("target", ["reference", *CPU_TARGETS, *gpu.CHIPS])
def test_every_target_with_every_clause(target, tmp_path):
    attention = Attention(
        key_heads=1,
        depth=40,
        width=19,
        keys=SCHEMES["nvfp4"],
        values="f16",
        mask="hts",
        is_causal=True,
        window=100,
        soft_cap=5.0,
        has_sinks=True,
        is_sliced=True,
    )
    check(attention, target, tmp_path)


@pytest.mark.parametrize(
    "cache",
    ["f32", "bf16", "e4m3", "fp8_tensor", "int8", "mxfp4", "nf4_dq", "mxfp6_e2m3"],
)
@pytest.mark.parametrize("target", ["host", "sm_89"])
def test_caches(cache, target, tmp_path):
    storage = SCHEMES.get(cache) if cache not in ("f32", "bf16") else cache
    attention = Attention(depth=64, keys=storage, values=storage, is_causal=True)
    check(attention, target, tmp_path)


@pytest.mark.parametrize("plan", ["streaming", "tiled"])
@pytest.mark.parametrize("target", ["host", "sm_90a"])
def test_either_schedule_takes_any_number_of_tokens(plan, target, tmp_path):
    schedules = f'schedules = [#fpq.schedule<name = "{plan}">]'
    check(Attention(group=7, is_causal=True, plan=schedules), target, tmp_path)


@pytest.mark.parametrize(
    ("chip", "dtype", "depth"),
    [
        ("sm_75", "f32", 32),
        ("sm_80", "f16", 128),
        ("sm_89", "f32", 256),
        ("sm_90a", "bf16", 200),
        ("sm_90a", "bf16", 23),
    ],
)
def test_operands_of_tensor_cores(chip, dtype, depth, tmp_path):
    attention = Attention(
        depth=depth, width=depth, dtype=dtype, keys=dtype, values=dtype, is_causal=True
    )
    check(attention, chip, tmp_path, [(1, 150), (21, 70)])


@pytest.mark.parametrize("target", ["reference", "host", "sm_89"])
@pytest.mark.parametrize("is_nan", [False, True])
def test_queries_that_see_no_key(is_nan, target, tmp_path):
    attention = Attention(is_causal=True, window=3, nan_if_all_masked=is_nan)
    rng = np.random.default_rng(0)
    offsets = -(2**63), -40, 60, 2**63 - 1
    cases = [attention.draw_case(rng, t, 50, at) for t in (1, 40) for at in offsets]
    for result in attention.run(TARGETS[target], tmp_path, cases):
        assert_same_bits(result, np.full_like(result, np.nan if is_nan else 0))


def test_a_row_of_finite_masks_is_a_mean(tmp_path):
    """Transformers masks by the least float, and its padding rows are then this."""
    attention = Attention(mask="ts")
    case = attention.draw_case(np.random.default_rng(0), 70, 200)
    case.mask[:] = np.finfo(np.float32).min
    (result,) = attention.run(TARGETS["host"], tmp_path, [case])
    means = np.repeat(case.v.mean(-2, keepdims=True), attention.group, 0)
    np.testing.assert_allclose(result, np.broadcast_to(means, result.shape), atol=1e-5)


def test_a_nan_reaches_its_own_rows(tmp_path):
    attention, rng = Attention(is_causal=True), np.random.default_rng(0)
    cases = [attention.draw_case(rng, tokens, 300) for tokens in (1, 40)]
    for case in cases:
        case.q[0, 0, 5] = case.k[1, 100, 0] = np.nan
    for case, y in zip(
        cases, attention.run(TARGETS["host"], tmp_path, cases), strict=True
    ):
        expected = np.zeros(case.q.shape[:2], bool)
        expected[0, 0] = expected[3:] = True
        np.testing.assert_array_equal(np.isnan(y).all(-1), expected)
        np.testing.assert_array_equal(np.isnan(y).any(-1), expected)


@pytest.mark.parametrize("tokens", [1, 150])
def test_threads_change_no_bit(tokens, tmp_path):
    attention = Attention(is_causal=True)
    case = attention.draw_case(np.random.default_rng(0), tokens, 1500)
    module = attention.write(case)
    module.inputs = attention.list_inputs(case)
    (one,), (five,) = (module.run(tmp_path, f"--threads={n}") for n in (1, 5))
    assert_same_bits(five, one)


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_sizes_are_checked(target, tmp_path):
    attention = Attention(dynamic="hts", mask="s")
    case = attention.draw_case(np.random.default_rng(0), 4, 9)
    for changes, message in [
        ({"q": case.q[:5]}, "do not divide its query heads: 2 and 5"),
        ({"v": case.v[:, :8]}, "disagree on S: 9 and 8"),
        ({"mask": case.mask[..., :3]}, "disagree on S: 9 and 3"),
    ]:
        module = attention.write(case)
        module.inputs = attention.list_inputs(case._replace(**changes))
        assert message in module.refusal(tmp_path, f"--target={target}")


def test_dynamic_head_sizes_take_linalg_with_a_remark(tmp_path):
    attention = Attention(dynamic="tsd", is_causal=True)
    case = attention.draw_case(np.random.default_rng(0), 9, 12)
    flags = (
        *save_inputs(tmp_path, attention.list_inputs(case)),
        f"--output={tmp_path}/y.npy",
    )
    process = call("fpq-run", "-", *flags, text=str(attention.write(case)))
    assert "slow path: the attention stores every score" in process.stderr
    attention.check(case, np.load(tmp_path / "y.npy"))


@pytest.mark.parametrize("path", campaign.PATHS[2:])
def test_random_attentions(path):
    seed = campaign.PATHS.index(path)
    if reason := TARGETS[path].find_skip_reason():
        pytest.skip(reason)
    assert campaign.try_program(seed, 6, ["host", path], longest=300) == ""


def test_the_campaign_finds_a_planted_fault(monkeypatch):
    class OffByOne:
        def run_each(self, module, folder, calls):
            shifted = [[*rest, numbers + np.array([1, 0])] for *rest, numbers in calls]
            return TARGETS["host"].run_each(module, folder, shifted)

    causal = dataclasses.replace(Attention(), is_causal=True)
    monkeypatch.setattr(campaign, "draw_attention", lambda rng: causal)
    monkeypatch.setitem(TARGETS, "faulty", OffByOne())
    assert "fails on faulty" in campaign.try_program(0, 8, ["faulty"])


def write_insertion(scheme, whole, part, corner, scale=""):
    module = Module()
    operands = []
    for x in (part, whole):
        value, floats = module.argument(x, dynamic=True), "tensor<?x?xf32>"
        given = module.op(f"arith.constant dense<{scale or 1.0}> : tensor<f32>")
        clause = f"scale({given} : tensor<f32>)" if scale else ""
        kind = f"!fpq.tensor<?x?xf32, {scheme}>"
        operands.append(
            module.op(f"fpq.quantize {value} {clause} : {floats} -> {kind}")
        )
    text = f"fpq.insert_slice {operands[0]} into {operands[1]}{corner}"
    text += f" : {kind} into {kind}"
    module.result(
        module.op(f"fpq.dequantize {module.op(text)} : {kind} -> {floats}"), floats
    )
    return module


@pytest.mark.parametrize("target", ["reference", "cpu", "sm_89"])
@pytest.mark.parametrize(
    ("name", "corner", "shape", "scale"),
    [
        ("mxfp4", [3, 32], (2, 38), ""),
        ("int8", [0, 0], (0, 32), ""),
        ("nvfp4", [1, 16], (3, 32), 0.25),
        ("fp8_row", [4, 0], (2, 70), ""),
    ],
)
def test_insert_slice(name, corner, shape, scale, target, tmp_path):
    rng, scheme = np.random.default_rng(0), SCHEMES[name]
    whole, part = (rng.standard_normal(s, np.float32) for s in ((6, 70), shape))
    module = write_insertion(scheme, whole, part, corner, scale)
    (actual,) = module.run(tmp_path, f"--target={target}")
    whole[corner[0] : corner[0] + shape[0], corner[1] : corner[1] + shape[1]] = part
    parts = oracle.quantize(whole, scheme, given=np.float32(scale) if scale else None)
    assert_same_bits(actual, oracle.dequantize(parts, scheme, whole.shape))


@pytest.mark.parametrize(
    ("name", "corner", "shape", "message"),
    [
        ("mxfp4", [5, 0], (2, 32), "offset 5 and size 2, in a dimension of 6"),
        ("mxfp4", [0, 0], (2, 20), "must cut dimension 1 at multiples of 32"),
        ("nvfp4", [0, 0], (2, 32), "would change a scale that other elements"),
        ("fp8_row", [0, 0], (2, 32), "would change a scale that other elements"),
    ],
)
def test_insert_slice_refuses(name, corner, shape, message, tmp_path):
    whole, part = np.ones((6, 70), np.float32), np.full(shape, 3, np.float32)
    assert message in write_insertion(name, whole, part, corner).refusal(tmp_path)


def test_a_quantized_argument_is_updated_in_place():
    append = fpq.compile("""
      !row = !fpq.tensor<1x32xf32, int8>
      !all = !fpq.tensor<?x32xf32, int8>
      func.func @main(%cache: !all, %x: tensor<1x32xf32>, %at: index)
          -> (!all {fpq.updates = 0}) {
        %q = fpq.quantize %x : tensor<1x32xf32> -> !row
        %new = fpq.insert_slice %q into %cache[%at, 0] : !row into !all
        return %new : !all
      }""")
    x = np.random.default_rng(0).standard_normal((3, 32), np.float32)
    parts = [np.zeros((3, 32), np.int8), np.zeros((3, 1), np.float32)]
    for row in range(3):
        append(parts, x[row : row + 1], row)
    expected = oracle.quantize(x, SCHEMES["int8"])
    for actual, wanted in zip(parts, expected, strict=True):
        assert_same_bits(actual, wanted)
    with pytest.raises(fpq.Error, match="offset 3 and size 1"):
        append(parts, x[:1], 3)
    with pytest.raises(fpq.Error, match="must be a list of its data, scales"):
        append(fpq.quantize(x, "int8"), x[:1], 0)
