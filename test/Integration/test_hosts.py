"""fpq inside other compilers: upstream's passes, a CMake project, and IREE."""

import re
import subprocess

import numpy as np
import pytest

import gpu
import tiny
from harness import (
    BIN,
    DTYPES,
    ROOT,
    Module,
    assert_product,
    call,
    optimize,
    relative_rms,
    run,
)
from hosts import compile_for_iree, run_in_iree
from products import Products

EXAMPLES = ROOT / "docs" / "examples"
# A host's own way from tensors to LLVM, with no pass of fpq's.
UPSTREAM = [
    "--inline",
    "--cse",
    "--convert-elementwise-to-linalg",
    "--one-shot-bufferize=bufferize-function-boundaries"
    " function-boundary-type-conversion=identity-layout-map",
    "--buffer-deallocation-pipeline",
    "--convert-bufferization-to-memref",
    "--convert-linalg-to-loops",
    "--convert-scf-to-cf",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]
CALLER = """
func.func @check() -> f32 {
  CONSTANTS
  %c0 = arith.constant 0 : index
  %y = call @main(ARGUMENTS) : (TYPES) -> tensor<9x20xf32>
  %r = tensor.extract %y[%c0, %c0] : tensor<9x20xf32>
  return %r : f32
}"""


def test_kernels_only_under_upstreams_passes():
    products = Products("nvfp4", "int8")
    products.add_random(9, 20, 70, dynamic=False)
    module, caller = products.module, Module()
    arguments = ", ".join(map(caller.constant, module.inputs))
    types = ", ".join(text.partition(": ")[2] for text in module.parameters)
    check = CALLER.replace("CONSTANTS", "\n".join(caller.lines))
    check = check.replace("ARGUMENTS", arguments).replace("TYPES", types)
    text = optimize(str(module) + check, "--fpq-lower-to-cpu=kernels-only=true")
    for command in (["mlir-opt-22", *UPSTREAM], ["mlir-runner-22", "-e", "check"]):
        text = subprocess.check_output(command, input=text, text=True)
    a, w, c = products.operands[0]
    assert float(text) == pytest.approx(c[0, 0] + a[0] @ w[0], rel=1e-5)


@pytest.mark.parametrize("cpu", ["haswell", "znver4"])
@pytest.mark.parametrize("pairing", [("q6_k", "int8"), ("nvfp4", "nvfp4")])
def test_kernels_keep_within_the_documented_stack(pairing, cpu):
    products = Products(*pairing)
    products.add_random(9, 20, 4096, dynamic=True)
    flags = "--triple=x86_64-linux-gnu", f"--cpu={cpu}", "--emit=asm"
    assembly = call("fpq-compile", "-", *flags, text=str(products.module)).stdout
    frames = re.findall(r"subq\s+\$(\d+), %rsp", assembly)
    # Nothing recurses, so no chain of calls takes more than all the frames.
    assert 0 < sum(map(int, frames)) < 32 << 10


@pytest.mark.parametrize("dynamic", [False, True])
def test_tiled_by_the_transform_dialect(dynamic, tmp_path):
    products = Products("nvfp4", "int8")
    products.add_random(9, 20, 150, dynamic=dynamic, constant=not dynamic)
    script = f"--transform-preload-library=transform-library-paths={EXAMPLES}/tile.mlir"
    text = optimize(str(products.module), script, "--transform-interpreter")
    assert text.count("scf.for") == 3
    assert_product(
        *run(tmp_path, text, products.module.inputs, 1), *products.operands[0]
    )


def test_installed_cmake_package(tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    compilers = "-DCMAKE_C_COMPILER=clang-22", "-DCMAKE_CXX_COMPILER=clang++-22"
    for arguments in (
        ["--install", gpu.BUILD, "--prefix", prefix],
        [
            "-GNinja",
            "-S",
            EXAMPLES / "cmake",
            "-B",
            build,
            f"-DCMAKE_PREFIX_PATH={prefix}",
            *compilers,
        ],
        ["--build", build, "--target", "check"],
    ):
        subprocess.run(["cmake", *arguments], check=True)
    assert str(gpu.BUILD) not in (build / "build.ninja").read_text()
    # The installed compiler finds its own runtime.
    source, library = EXAMPLES / "linear.mlir", tmp_path / "libq.so"
    subprocess.run([prefix / "bin" / "fpq-compile", source, "-o", library], check=True)


@pytest.mark.parametrize(
    ("target", "activations"), [("cpu", "int8"), ("reference", "none")]
)
def test_a_model_in_iree(target, activations, tmp_path):
    _, process = tiny.quantize(tiny.llama, activations, None)
    (expected,) = run(tmp_path, process.stdout, [tiny.TOKENS], 1, "--target=reference")
    logits = run_in_iree(process.stdout, [tiny.TOKENS], tmp_path, f"--target={target}")
    assert relative_rms(logits, expected) < (1e-3 if activations == "int8" else 1e-5)
    assert (b"fpq_matmul" in (tmp_path / "m.vmfb").read_bytes()) == (target == "cpu")


@pytest.mark.parametrize("activations", [None, "bf16"])
def test_dynamic_rows_and_subnormal_codes_in_iree(activations, tmp_path):
    """IREE's threads flush subnormal f32, which no decoder may rely on."""
    products = Products("mxfp8_e4m3", activations)
    a, w, c = (
        products.rng.standard_normal(s, np.float32)
        for s in ((37, 64), (70, 64), (37, 70))
    )
    a[:, ::32], w[:, ::32] = 0, 2.0**16
    products.add(a, w, c)
    actual = run_in_iree(str(products.module), products.module.inputs, tmp_path)
    assert_product(actual, *products.operands[0])


@pytest.mark.parametrize("target", ["cpu", "reference"])
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("dynamic", [False, True])
def test_the_least_scale_in_iree(dynamic, side, target, tmp_path):
    """The elements are normal floats, but their scale of 2^-127 is not."""
    products = Products("mxfp8_e4m3", "mxfp8_e4m3")
    operands = [products.rng.uniform(1, 2, (n, 64)).astype("f4") for n in (3, 20)]
    operands[side] *= 2.0**-121
    operands[1 - side] *= 2.0**60
    products.add(*operands, np.zeros((3, 20), "f4"), dynamic=dynamic)
    text, inputs = str(products.module), products.module.inputs
    actual = run_in_iree(text, inputs, tmp_path, f"--target={target}")
    assert_product(actual, *products.operands[0])


def test_epilogue_needs_no_c_library_in_iree(tmp_path):
    products = Products("mxfp4", None)
    products.add_random(3, 40, 64, dtype="f32", dynamic=False)
    module, result = products.module, "tensor<3x40xf32>"
    value = module.results.pop()[0]
    for name in ("sin", "exp", "log1p"):
        value = module.op(f"math.{name} {value} : {result}")
    module.result(value, result)
    a, w, c = products.operands[0]
    expected = np.log1p(np.exp(np.sin(c + a @ w.T)))
    assert (
        relative_rms(run_in_iree(str(module), module.inputs, tmp_path), expected) < 1e-5
    )


def test_one_command_from_floats(tmp_path):
    text, x = (EXAMPLES / "linear.mlir").read_text(), np.ones((2, 64), np.float32)
    (expected,) = run(tmp_path, optimize(text, "--fpq-quantize=weights=nf4"), [x], 1)
    actual = run_in_iree(text, [x], tmp_path, "--quantize=weights=nf4")
    assert relative_rms(actual, expected) < 1e-6


def test_a_function_of_irees_own_dialect(tmp_path):
    """As iree-turbine writes it."""
    text, x = (EXAMPLES / "linear.mlir").read_text(), np.ones((2, 64), np.float32)
    (expected,) = run(tmp_path, optimize(text, "--fpq-quantize"), [x], 1)
    text = optimize(text, "--mlir-print-op-generic").replace('"func.', '"util.')
    assert (
        relative_rms(run_in_iree(text, [x], tmp_path, "--quantize="), expected) < 1e-6
    )


def build_matmul(activations):
    module, x = Module(), np.random.default_rng(0).standard_normal((256, 1024))
    x = x.astype(DTYPES["bf16"])
    operands = module.operand(x, activations), module.operand(x, "mxfp4", constant=True)
    module.matmul(*operands, np.zeros((256, 256), np.float32))
    return str(module)


def test_iree_carries_the_ptx(tmp_path):
    vmfb = compile_for_iree(build_matmul(None), tmp_path, "--target=sm_90a")
    (ptx,) = (p for p in re.findall(rb"\.version[^\0]*", vmfb) if b"fpq_matmul" in p)
    assert b"mma.sync" in ptx
    command = BIN / "ptxas", "--gpu-name=sm_90", "-o", "/dev/null", "-"
    subprocess.run(command, input=ptx, check=True)


@pytest.mark.parametrize("target", ["sm_90a", "gfx950"])
@pytest.mark.parametrize("options", ["", "weights=mxfp6_e2m3 activations=mxfp4"])
def test_iree_compiles_the_plain_kernel_for_a_gpu(options, target, tmp_path):
    text = (EXAMPLES / "linear.mlir").read_text()
    flags = f"--quantize={options}", f"--target={target}"
    assert compile_for_iree(text, tmp_path, *flags)


def test_iree_finds_amds_scaled_instruction(tmp_path):
    dump = f"--iree-flag=--iree-hal-dump-executable-intermediates-to={tmp_path}"
    compile_for_iree(build_matmul("mxfp4"), tmp_path, "--target=gfx950", dump)
    assert any("v_mfma_scale" in p.read_text() for p in tmp_path.glob("*.rocmasm"))


@pytest.mark.parametrize(
    ("banner", "message"),
    [(None, "found no iree-compile"), ("IREE compiler version 3.1.0", "'3.1.0'")],
)
def test_iree_that_does_not_fit(banner, message, tmp_path):
    (tmp_path / "fpq-compile").write_bytes((BIN / "fpq-compile").read_bytes())
    if banner:
        (tmp_path / "iree-compile").write_text(f"#!/bin/sh\necho {banner}\n")
    for path in tmp_path.iterdir():
        path.chmod(0o755)
    flags = EXAMPLES / "linear.mlir", "-o", tmp_path / "m.vmfb"
    process = call(tmp_path / "fpq-compile", *flags, env={"PATH": str(tmp_path)})
    assert process.returncode == 1 and not flags[-1].exists()
    assert message in process.stderr and "pip install" in process.stderr
