"""The ops around the matmuls mean the same in IREE as in a library."""

import numpy as np
import pytest

from harness import DTYPES, assert_same_bits, call
from hosts import compile_for_iree, run_in_iree
from scripts import finish, start

pytestmark = pytest.mark.unsanitized

SUM = """
func.func @main(%x: tensor<?xf32>) -> tensor<f32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<f32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<f32>) -> tensor<f32>
  %y = linalg.reduce {arith.addf} ins(%x : tensor<?xf32>) outs(%start : tensor<f32>)
      dimensions = [0]
  return %y : tensor<f32>
}"""


def write_main(body, tensor):
    return f"func.func @main(%x: T) -> T {{ {body} return %y : T }}".replace(
        "T", tensor
    )


def test_a_reduction_to_a_scalar(tmp_path):
    assert run_in_iree(SUM, [np.arange(100, dtype="f4")], tmp_path) == 4950
    assert compile_for_iree(SUM, tmp_path, "--target=sm_89")


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_f64_keeps_its_precision(target, tmp_path):
    text = write_main("%y = arith.mulf %x, %x : T", "tensor<5xf64>")
    x = np.linspace(0.1, 0.9, 5)
    assert_same_bits(run_in_iree(text, [x], tmp_path, f"--target={target}"), x * x)


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_library_math_on_f64_says_that_it_takes_f32(target, tmp_path):
    text, x = write_main("%y = math.sin %x : T", "tensor<5xf64>"), np.arange(5.0)
    flags = f"--target={target}", "-o", tmp_path / "m.vmfb"
    remark = "'math.sin' is computed in f32"
    assert remark in call("fpq-compile", "-", *flags, text=text).stderr
    actual = run_in_iree(text, [x], tmp_path, flags[0])
    np.testing.assert_allclose(actual, np.sin(x), atol=1e-6)


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_f64_rounds_once_to_f16(target, tmp_path):
    """Each of the first three is a tie once it is rounded to f32."""
    text = """func.func @main(%x: tensor<6xf64>) -> tensor<6xf16> {
        %y = arith.truncf %x : tensor<6xf64> to tensor<6xf16>
        return %y : tensor<6xf16> }"""
    tie, hair = 1 + 2.0**-11, 2.0**-40
    x = np.array([tie + hair, -tie - 2.0**-10 + hair, tie, 1e300, -1e-300, 0.1])
    expected = np.array([1 + 2.0**-10, -1 - 2.0**-10, 1, np.inf, -0.0, 0.1], "f2")
    assert_same_bits(run_in_iree(text, [x], tmp_path, f"--target={target}"), expected)


def test_a_processor_without_fma(tmp_path):
    """A kernel of fpq's would call the C library here."""
    text = write_main("%y = math.exp %x : T", "tensor<64xf16>")
    flags = "--triple=x86_64-linux-gnu", "--cpu=x86-64-v2"
    assert b"fpq_linalg" not in compile_for_iree(text, tmp_path, *flags)
    assert b"fpq_linalg" in compile_for_iree(text, tmp_path, flags[0], "--cpu=haswell")


def test_roundings_and_subnormals_are_kept(tmp_path):
    body = """%narrow = arith.truncf %x : T to tensor<3xbf16>
        %wide = arith.extf %narrow : tensor<3xbf16> to T
        %y = arith.addf %wide, %wide : T"""
    x = np.array([1.001, 2.0**-130, -3.3], "f4")
    actual = run_in_iree(write_main(body, "tensor<3xf32>"), [x], tmp_path)
    assert_same_bits(actual, x.astype(DTYPES["bf16"]).astype("f4") * 2)


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_an_insertion_changes_one_element(target, tmp_path):
    body = """%one = arith.constant 1 : index
        %nine = arith.constant 9 : i32
        %y = tensor.insert %nine into %x[%one, %one] : T"""
    text, x = write_main(body, "tensor<?x4xi32>"), np.zeros((3, 4), "i4")
    actual = run_in_iree(text, [x], tmp_path, f"--target={target}")
    assert actual.tolist() == [[0, 0, 0, 0], [0, 9, 0, 0], [0, 0, 0, 0]]


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_a_constant_mask(target, tmp_path):
    mask, x = np.tri(16, dtype=bool), np.ones((16, 16), "f4")
    body = f"""%mask = arith.constant dense<{str(mask.tolist()).lower()}>
            : tensor<16x16xi1>
        %zero = arith.constant dense<0.0> : T
        %y = arith.select %mask, %x, %zero : tensor<16x16xi1>, T"""
    text = write_main(body, "tensor<16x16xf32>")
    assert_same_bits(run_in_iree(text, [x], tmp_path, f"--target={target}"), x * mask)


def test_a_slice_moves_within_its_tensor(tmp_path):
    body = """%part = tensor.extract_slice %x[0][200][1] : T to tensor<200xi32>
        %y = tensor.insert_slice %part into %x[50][200][1] : tensor<200xi32> into T"""
    x = np.arange(250, dtype="i4")
    actual = run_in_iree(write_main(body, "tensor<250xi32>"), [x], tmp_path)
    assert actual.tolist() == [*range(50), *range(200)]


def test_an_empty_reduction_keeps_its_start(tmp_path):
    text = """func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
        %zero = arith.constant 0 : index
        %rows = tensor.dim %x, %zero : tensor<?xf32>
        %terms = tensor.empty(%rows) : tensor<?x0xf32>
        %y = linalg.reduce {arith.addf} ins(%terms : tensor<?x0xf32>)
            outs(%x : tensor<?xf32>) dimensions = [1]
        return %y : tensor<?xf32> }"""
    x = np.arange(9000, dtype="f4")
    assert_same_bits(run_in_iree(text, [x], tmp_path), x)


@pytest.mark.parametrize("seed", [0, 20])
def test_random_programs(seed):
    options = f"--seed={seed}", "--programs=20", "--jobs=1", "--targets=iree"
    process = start("-m", "campaign.programs", *options, "--no-shrink")
    report, _ = process.communicate()
    assert report.endswith("0 of 20 programs failed on iree.\n")
    finish(process)
