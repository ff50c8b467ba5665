"""Every schedule of the GPU's matmuls, and what NVIDIA's assembler makes of them."""

import itertools
import os
import re
import subprocess

import numpy as np
import pytest

import gpu
import oracle
from fpq._builder import Builder
from fpq._scheme import Scheme
from fpq.tuning.candidates import ANY_ROWS, add_product, list_for_shapes
from harness import (
    BIN,
    DTYPES,
    Module,
    call,
    named_schemes,
    quantized_type,
    relative_rms,
)
from products import Products
from targets import Gpu

F32 = np.float32
MX = ["mxfp4", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp8_e4m3", "mxfp8_e5m2"]
# For each table of schedules, pairings that stage different things.
PAIRINGS = [
    ("sm_89", "mxfp4", "bf16"),
    ("sm_89", "uint4", "int8"),
    ("sm_89", "fp8_block", "fp8_group"),
    ("sm_90a", "nvfp4", "bf16"),
    ("sm_90a", "mxfp6_e2m3", "int8"),
    ("sm_90a", "fp8_block", "fp8_group"),
    ("sm_90a", "fp8_row", "fp8_e5m2"),
    ("sm_100a", "nvfp4", "nvfp4"),
    ("sm_100a", "mxfp4", "mxfp6_e2m3"),
    ("sm_120a", "nvfp4", "nvfp4"),
    ("sm_120a", "mxfp6_e3m2", "mxfp4"),
    ("sm_100a", "mxfp4", "bf16"),
    ("sm_100a", "fp8_block", "fp8_group"),
    ("sm_103a", "nvfp4", "nvfp4"),
    ("sm_121a", "nvfp4", "nvfp4"),
]


def count_schedules(module, chip):
    flag = f"--fpq-lower-to-nvvm=chip={chip} schedule=99"
    refusal = call("fpq-opt", flag, text=str(module)).stderr
    return int(re.search(r"has only (\d+) schedules", refusal)[1])


@pytest.mark.parametrize(("chip", "weights", "activations"), PAIRINGS)
def test_every_schedule(chip, weights, activations, tmp_path):
    """K is long enough to wrap each ring of stages. Every other one is split."""
    products = Products(weights, activations)
    products.add_random(19, 70, 2100, dynamic=False)
    for index in range(count_schedules(products.module, chip)):
        flags = f"--schedule={index}", f"--splits={1 + index % 2 * 2}"
        (actual,) = products.check(Gpu(chip, flags), tmp_path)
        a, w, c = products.operands[0]
        limit = 5e-3 if weights == "uint4" else 5e-4 if "fp8" in weights else 1e-5
        assert relative_rms(actual, c + a.astype(float) @ w.T) < limit


@pytest.mark.parametrize(
    ("chip", "weights", "activations"), [PAIRINGS[i] for i in (0, 2, 3, 5, 7, 10)]
)
def test_rows_pick_the_schedule(chip, weights, activations, tmp_path):
    products = Products(weights, activations)
    for m in (1, 8, 9, 17, 65, 129, 259):
        products.add_random(m, 131, 75, constant=False)
    products.add_random(3, 5, 1100, constant=False)
    products.add_random(21, 35, 70, (2, 3), batched=True, constant=False)
    for empty in ((0, 3, 32), (3, 0, 32), (3, 3, 0)):
        products.add_random(*empty, constant=False)
    products.check(chip, tmp_path)


@pytest.mark.parametrize("chip", ["sm_75", "sm_80"])
def test_older_chips(chip, tmp_path):
    products = Products("fp8_block", "fp8_group")
    products.add_random(19, 70, 300)
    products.check(chip, tmp_path)


@pytest.mark.parametrize("chip", ["sm_100a", "sm_120a"])
@pytest.mark.parametrize("weights", MX)
def test_every_mix_of_mx(weights, chip, tmp_path):
    products = Products(weights, None)
    for activations in MX:
        products.activations = oracle.SCHEMES[activations]
        products.add_random(5, 37, 300, dynamic=False)
    products.activations = products.weights
    products.check(chip, tmp_path)


@pytest.mark.parametrize(
    ("chip", "weights", "activations"), [PAIRINGS[i] for i in (3, 5, 7, 11)]
)
def test_persistent_tiles(chip, weights, activations, tmp_path, monkeypatch):
    """The chip has fewer multiprocessors than tiles, so each block takes several."""
    monkeypatch.setenv("PTX_EMULATOR_SMS", "2")
    products = Products(weights, activations)
    products.add_random(261, 300, 260, dynamic=False)
    (matmul,) = list_for_shapes([(300, 260, weights, activations)], chip).matmuls
    indices = [
        i
        for i, each in enumerate(matmul.schedules)
        if re.search("persistent|multicast|tcgen05", each.name) and each.tile[0] >= 128
    ]
    assert len(indices) >= 2
    for index in indices:
        products.check(Gpu(chip, (f"--schedule={index}",)), tmp_path)


def test_negative_scales_are_never_misread_on_sm_120a(tmp_path):
    scheme, x = oracle.SCHEMES["nvfp4"], np.ones((2, 32), F32)
    parts = oracle.quantize(x, scheme)
    parts[1] |= 0x80

    def multiply(supply):
        module = Module()
        weight = module.assemble(parts, x, scheme, getattr(module, supply))
        lhs = module.operand(x, scheme)
        module.matmul(lhs, (weight, lhs[1]), np.zeros((2, 2), F32))
        return module

    (product,) = multiply("constant").run(tmp_path, "--target=sm_120a")
    np.testing.assert_allclose(product, -32, rtol=1e-6)
    refusal = multiply("argument").refusal(tmp_path, "--target=sm_120a")
    assert "no negative block scale" in refusal


def test_tiny_scales_under_a_huge_global_one(tmp_path):
    products = Products("int5_by_16", "bf16")
    w = np.array([[2.0**126] * 16, [1.3] * 16], F32)
    products.add(np.full((1, 16), 1e-4, F32), w, np.zeros((1, 2), F32))
    products.check("sm_89", tmp_path)


@pytest.mark.parametrize("chip", ["sm_89", "sm_120a"])
@pytest.mark.parametrize("scheme", ["nvfp4", "fp8_tensor"])
def test_two_global_scales_whose_product_overflows(scheme, chip, tmp_path):
    products = Products(scheme, scheme)
    a, w = np.zeros((2, 2, 32), F32)
    a[0, 0] = w[0, 16] = 2.0**80
    a[1, 1] = w[1, 1] = 2.0**63
    products.add(a, w, np.zeros((2, 2), F32))
    products.check(chip, tmp_path)


def take_share(cases, chip, period=2):
    """CI assembles each case for one chip in `period`. `./run compare` takes all."""
    if chip not in gpu.CHIPS or os.environ.get("FPQ_ALL_KERNELS"):
        return cases
    return [
        case
        for i, case in enumerate(cases)
        if (i + i // period + gpu.CHIPS.index(chip)) % period == 0
    ]


def build_every_kernel(chip):
    """M is dynamic, so each matmul brings the kernel of each of its schedules."""
    pairings = [*itertools.product(named_schemes(), ["bf16", "f16"])]
    pairings += [
        (name, name) for name in named_schemes() if re.search("fp8|e[45]m", name)
    ]
    pairings += [("fp8_block", "fp8_group"), ("int8", "int8"), ("mxfp4", "fp8_row")]
    if gpu.capability(chip) >= 100:
        pairings += itertools.product(MX, MX)
    pairings = [*take_share(pairings, chip, 4), ("nvfp4", "nvfp4")]
    # Their other kernels are sm_89's.
    if chip == "sm_80":
        pairings = [("mxfp4", "bf16"), ("fp8_block", "f16")]
    # These are sm_100a's and sm_120a's.
    if chip in ("sm_103a", "sm_121a"):
        pairings = [("nvfp4", "nvfp4"), ("mxfp4", "mxfp8_e4m3")]
    module = Module()
    for weights, activations in pairings:
        dtype = activations if activations in DTYPES else "bf16"
        x = np.zeros((1, 1), DTYPES[dtype])
        lhs = module.operand(x, None if dtype == activations else activations, True)
        # One pairing is enough to bring the kernels that quantize these weights.
        stored = quantized_type(x, weights, True)
        rhs = module.parameter(stored, []), stored
        rhs = module.operand(x, weights, True) if activations == "bf16" else rhs
        module.matmul(lhs, rhs, x, dynamic=True)
    return module


def assemble(text, chip, folder, *flags):
    flags = "-", f"--target={chip}", "--emit=ptx", "-o", "-", *flags
    ptx = call("fpq-compile", *flags, text=text).stdout
    cubin = folder / "kernels.cubin"
    command = BIN / "ptxas", "-v", f"--gpu-name={chip}", "-o", cubin, "-"
    process = subprocess.run(command, input=ptx, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    spills = re.findall(r"for (\w+)\n.* (\d+) bytes spill stores", process.stderr)
    assert len(spills) == ptx.count(".entry") > 0
    assert [name for name, size in spills if size != "0"] == []
    assert not re.search("serialized|ignored", process.stderr)
    assert b"__cuda_syscall" not in cubin.read_bytes()


@pytest.mark.assembles
@pytest.mark.unsanitized
@pytest.mark.parametrize("chip", ["sm_80", *gpu.CHIPS, "sm_103a", "sm_121a"])
def test_no_kernel_spills_or_is_serialized(chip, tmp_path):
    assemble(str(build_every_kernel(chip)), chip, tmp_path)


@pytest.mark.assembles
@pytest.mark.parametrize(("chip", "weights", "activations"), PAIRINGS)
def test_no_candidate_spills(chip, weights, activations, tmp_path):
    weights = str(oracle.SCHEMES[weights])
    candidates = list_for_shapes([(4096, 4096, weights, activations)], chip)
    (matmul,) = candidates.matmuls
    others = [each for each in matmul.schedules if not each.default_rows]
    limits = {each: rows + 1 for rows, each in enumerate(others)}
    plan = matmul.spell_plan(limits | {matmul.get_default(ANY_ROWS): ANY_ROWS})
    (tmp_path / "plans.json").write_bytes(candidates.write_file({matmul.key: plan}))
    b = Builder()
    y = add_product(
        b, Scheme(weights).spell_type((4096, 4096)), 4096, activations, chip
    )
    assemble(b.finish(y), chip, tmp_path, f"--plans={tmp_path}/plans.json")


@pytest.mark.assembles
@pytest.mark.parametrize("chip", gpu.CHIPS)
def test_no_attention_spills(chip, tmp_path):
    """The tokens are dynamic, so each brings the kernels for prefill and decode."""
    caches = [
        (64, "f32", None),
        (128, "bf16", None),
        (256, "f16", None),
        (128, "f32", "int8"),
        (128, "bf16", "fp8_row"),
        (64, "f32", "mxfp4"),
        (128, "bf16", "nvfp4"),
    ]
    b, results = Builder(), []
    offset = b.parameter("index")
    for size, element, scheme in take_share(caches, chip):
        q = b.argument((1, 32, "?", size), element)
        k = b.argument((1, 8, "?", size), element)
        k = b.quantize(k, scheme) if scheme else k
        results.append(b.attention(q, k, k, f"causal({offset})", "attention"))
    assemble(b.finish(*results), chip, tmp_path)
