"""What NVIDIA's own tools say of fpq's kernels. `./run compare` runs this."""

import subprocess

import numpy as np
import pytest

import gpu
import oracle
from harness import BIN, DTYPES, Module, assert_same_bits, call


@pytest.mark.parametrize(
    ("chip", "weights", "activations", "instructions"),
    [
        ("sm_89", "mxfp4", None, ["HMMA.16816.F32.BF16", "LDGSTS"]),
        ("sm_89", "fp8_block", "fp8_group", ["QMMA.16832.F32.E4M3.E4M3"]),
        ("sm_90a", "mxfp4", None, ["HGMMA.64x256x16.F32.BF16", "UTMALDG"]),
        ("sm_90a", "fp8_block", "fp8_group", ["QGMMA.64x128x32.F32.E4M3.E4M3"]),
        ("sm_100a", "nvfp4", "nvfp4", ["UTCOMMA.4X", "F2FP.SATFINITE.E2M1"]),
        ("sm_100a", "mxfp4", "mxfp4", ["UTCOMMA", "UTCCP", "UTMALDG"]),
        ("sm_100a", "mxfp4", "mxfp6_e2m3", ["UTCQMMA", "F2FP.SATFINITE.E2M3"]),
        ("sm_120a", "nvfp4", "nvfp4", ["OMMA.SF.16864.F32.E2M1.E2M1.UE4M3.4X"]),
        ("sm_120a", "mxfp4", "mxfp4", ["OMMA.SF.16864.F32.E2M1.E2M1.E8"]),
        ("sm_120a", "mxfp4", "mxfp8_e4m3", ["QMMA.SF.16832.F32.E2M1.E4M3.E8"]),
    ],
)
def test_native_instructions(chip, weights, activations, instructions, tmp_path):
    module, x = Module(), np.zeros((512, 512), DTYPES["bf16"])
    module.matmul(module.operand(x, activations), module.operand(x, weights), x)
    flags = "-", f"--target={chip}", "--emit=cubin", "-o", tmp_path / "kernels.cubin"
    assert call("fpq-compile", *flags, text=str(module)).returncode == 0
    sass = subprocess.check_output([BIN / "nvdisasm", flags[-1]], text=True)
    assert [name for name in instructions if name not in sass] == []


CONVERT = """
#include <cuda_fp4.h>
extern "C" __global__ void convert(float2 *x, unsigned short *codes, __half2_raw *y) {{
  int i = threadIdx.x;
  codes[i] = __nv_cvt_float2_to_fp{bits}x2(x[i], {modes});
  y[i] = __nv_cvt_fp{bits}x2_to_halfraw2(codes[i], __NV_{name});
}}
"""


@pytest.mark.parametrize(
    "element", ["f4E2M1FN", "f6E2M3FN", "f6E3M2FN", "f8E4M3FN", "f8E5M2"]
)
def test_the_emulator_on_nvccs_conversions(element, tmp_path, monkeypatch):
    element, name = oracle.Float(element), element[2:6]
    modes = f"__NV_{name}, cudaRoundNearest"
    modes = f"__NV_SATFINITE, __NV_{name}" if element.bits == 8 else modes
    source = tmp_path / "convert.cu"
    source.write_text(CONVERT.format(bits=element.bits, modes=modes, name=name))
    nvcc = (BIN / "ptxas").resolve().with_name("nvcc")
    subprocess.run([nvcc, "-ptx", "-arch=sm_100a", source], cwd=tmp_path, check=True)
    ptx = source.with_suffix(".ptx").read_text()
    assert f"cvt.rn.satfinite.{name.lower()}x2.f32" in ptx

    x = np.random.default_rng(0).integers(-64, 64, (256, 2)).astype(np.float32) / 8
    codes, y = np.zeros(256, np.uint16), np.zeros(x.shape, np.float16)
    gpu.Emulator("sm_100a", tmp_path, monkeypatch).run(ptx, [x, codes, y], threads=256)
    low, high = element.encode(x).astype(np.uint16).T
    assert_same_bits(codes, low | high << (4 if element.bits == 4 else 8))
    assert_same_bits(y, element.decode(element.encode(x)))
