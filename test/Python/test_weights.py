"""Which constants `fpq-quantize` takes, by which recipe, and whose blobs it frees."""

import ctypes
import json
import re
from ctypes import byref, c_bool, c_char_p, c_size_t, c_void_p

import numpy as np
import pytest

import fpq
import oracle
from gpu import BUILD
from harness import call, literal
from scripts import run_script

WEIGHT = np.random.default_rng(0).standard_normal((64, 8), np.float32)


def write_matmuls(w, count=1):
    x, y = f"tensor<{len(w)}x{len(w)}xf32>", f"tensor<{len(w)}x{w.shape[1]}xf32>"
    product = f"linalg.matmul ins(%x, %w : {x}, {y}) outs(%z : {y}) -> {y}"
    types = ", ".join([y] * count)
    return f"""func.func @main(%x: {x}) -> ({types}) {{
      %w = arith.constant {literal(w)}
      %z = arith.constant dense<0.0> : {y}
      {" ".join(f"%y{n} = {product}" for n in range(count))}
      return {", ".join(f"%y{n}" for n in range(count))} : {types} }}"""


def test_a_shared_weight_gets_each_recipe(tmp_path):
    recipes = [("mxfp4", "floor"), ("mxfp4", "ceil"), ("mxfp6_e2m3", "ceil")] * 2
    layers = {
        f"main#{n}": {"weights": scheme, "scale_rule": rule}
        for n, (scheme, rule) in enumerate(recipes)
    }
    (tmp_path / "r.json").write_text(json.dumps({"version": 1, "layers": layers}))
    options, text = f"recipe={tmp_path}/r.json remarks=false", write_matmuls(WEIGHT, 6)
    results = fpq.compile(text, quantize=options)(np.eye(64, dtype="f4"))
    for actual, (scheme, rule) in zip(results, recipes, strict=True):
        parts = oracle.quantize(WEIGHT.T, oracle.SCHEMES[scheme], rule=rule)
        expected = oracle.dequantize(parts, oracle.SCHEMES[scheme], WEIGHT.T.shape)
        np.testing.assert_array_equal(actual, expected.T)
    assert fpq.optimize(text, f"fpq-quantize{{{options}}}").count("fpq.constant") == 3


@pytest.mark.parametrize(
    ("depth", "scheme", "reason"),
    [
        (1, "mxfp4", "it is an outer product"),
        (1, "fp8_tensor", "it is an outer product"),
        (4, "mxfp4", "its weight of 128 bytes would take 136 in mxfp4"),
        (3, "nf4", r"its weight of 96 bytes would take \d+ in nf4"),
    ],
)
def test_what_would_not_shrink_stays_in_float(depth, scheme, reason):
    with pytest.warns(fpq.Remark) as remarks:
        module = fpq.compile(
            write_matmuls(WEIGHT[:depth]), quantize=f"weights={scheme}"
        )
    assert re.search(f"left in float, since {reason}", str(remarks[0].message))
    np.testing.assert_array_equal(module(np.eye(depth, dtype="f4")), WEIGHT[:depth])


def test_a_broadcast_counts_as_what_it_stores():
    y = "tensor<64x8xf32>"
    broadcast = f"""%row = arith.constant {literal(WEIGHT[:, 0].copy())}
      %e = tensor.empty() : {y}
      %w = linalg.broadcast ins(%row : tensor<64xf32>) outs(%e : {y})
          dimensions = [1]"""
    text = write_matmuls(WEIGHT).replace(
        f"%w = arith.constant {literal(WEIGHT)}", broadcast
    )
    with pytest.warns(fpq.Remark) as remarks:
        fpq.optimize(text, "fpq-quantize{weights=mxfp4}")
    assert "its weight of 256 bytes would take 272" in str(remarks[0].message)


def test_bytecode_at_any_address(tmp_path):
    x, path = np.eye(64, dtype="f4"), tmp_path / "q.mlirbc"
    flags = "--fpq-quantize=weights=mxfp4 remarks=false", "--emit-bytecode", "-o", path
    assert call("fpq-opt", *flags, text=write_matmuls(WEIGHT)).returncode == 0
    expected = oracle.round_trip(WEIGHT.T, oracle.SCHEMES["mxfp4"]).T
    np.testing.assert_array_equal(fpq.compile(path)(x), expected)
    # Those that are held at once lie at many alignments.
    for source in [path.read_bytes() for _ in range(16)]:
        assert "fpq.constant" in fpq.optimize(source, "canonicalize")


class Text(ctypes.Structure):
    _fields_ = (("data", c_char_p), ("size", c_size_t))


def call_c(name, *arguments, result=c_void_p):
    function = ctypes.CDLL(BUILD / "lib/libFPQ.so")[name]
    function.restype = result
    value = function(
        *(Text(x, len(x)) if isinstance(x, bytes) else x for x in arguments)
    )
    return c_void_p(value) if result is c_void_p else value


def test_compiling_leaves_other_modules_whole():
    registry = call_c("mlirDialectRegistryCreate")
    call_c("fpqRegisterDialects", registry)
    context = call_c("mlirContextCreateWithRegistry", registry, c_bool(False))

    def parse_and_quantize():
        module = call_c(
            "mlirModuleCreateParse", context, write_matmuls(WEIGHT).encode()
        )
        assert not call_c("fpqRunPipeline", module, b"fpq-quantize{remarks=false}")
        return module

    def print_module(module):
        pieces = []
        collect = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, c_void_p)(
            lambda data, size, _: pieces.append(ctypes.string_at(data, size))
        )
        call_c(
            "mlirOperationPrint",
            call_c("mlirModuleGetOperation", module),
            collect,
            None,
        )
        return b"".join(pieces)

    first, twin = parse_and_quantize(), parse_and_quantize()
    copy = call_c("mlirOperationClone", call_c("mlirModuleGetOperation", first))
    clone, before = call_c("mlirModuleFromOperation", copy), print_module(first)
    assert b"dialect_resources" in before
    for module in (first, twin, clone):
        assert print_module(module) == before
        executable = c_void_p()
        assert not call_c("fpqExecutableCreate", module, b"cpu", byref(executable))
        call_c("fpqExecutableDestroy", executable)
    call_c("mlirContextDestroy", context)


def test_running_out_of_memory_is_an_error():
    script = """
        import resource
        import numpy as np
        import fpq

        x, w = "tensor<1x32768xf32>", "tensor<32768x32768xf32>"
        matmul = f'''func.func @main(%x: {x}) -> {x} {{
          %w = arith.constant dense<1.0> : {w}
          %y = linalg.matmul ins(%x, %w : {x}, {w}) outs(%x : {x}) -> {x}
          return %y : {x} }}'''
        folded = f'''func.func @main() -> !fpq.{w[:-1]}, mxfp4> {{
          %w = arith.constant dense<1.0> : {w}
          %q = fpq.quantize %w : {w} -> !fpq.{w[:-1]}, mxfp4>
          return %q : !fpq.{w[:-1]}, mxfp4> }}'''
        with open("/proc/self/statm") as sizes:
            limit = int(sizes.read().split()[0]) * resource.getpagesize() + (400 << 20)
        fpq.set_threads(1)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        for attempt in (
            lambda: fpq.compile(matmul),
            lambda: fpq.optimize(matmul, "fpq-quantize"),
            lambda: fpq.compile(folded)(),
        ):
            try:
                attempt()
            except fpq.Error as error:
                print("out of memory" in str(error))
        print(fpq.quantize(np.ones((2, 32), "f4"), "mxfp4").dequantize().sum())
        """
    assert run_script(script).split() == ["True", "True", "True", "64.0"]
