"""Attention in linalg computes the same whether or not it is raised."""

import numpy as np
import pytest

import tiny
from attention import assert_within, attend
from fpq._builder import MULTIPLY, Builder, spell_operands
from harness import optimize, run

B, H, G, T, D = 2, 2, 3, 11, 8
LOWEST, MINUS_INFINITY = "-3.40282347E+38", "0xFF800000"
RAISE = "--fpq-import-attention", "--fpq-raise-attention", "--canonicalize"


def binary(op):
    return f"%r = arith.{op} %a, %b : f32"


def by_constant(op, number):
    return f"%n = arith.constant {number} : f32\n%r = arith.{op} %a, %n : f32"


def fill_unless(test, fill):
    """`test` compares the index %s of a key with %t, and sets %keep."""
    return f"""%t = linalg.index 3 : index
      %s = linalg.index 4 : index
      %three = arith.constant 3 : index
      %back = arith.subi %t, %three : index
      {test}
      %fill = arith.constant {fill} : f32
      %r = arith.select %keep, %a, %fill : f32"""


CAUSAL = "%keep = arith.cmpi sle, %s, %t : index"
WINDOW = """%past = arith.cmpi sle, %s, %t : index
  %near = arith.cmpi sgt, %s, %back : index
  %keep = arith.andi %past, %near : i1"""
STRICT = "%keep = arith.cmpi slt, %s, %t : index"
FUTURE = "%keep = arith.cmpi sge, %s, %t : index"
HOLE = "%keep = arith.cmpi ne, %s, %back : index"
TANH = "%r = math.tanh %a : f32"


class Program(Builder):
    """Scores are [b, h, g, t, s]. Each keyword of `write` changes one step."""

    def __init__(self):
        super().__init__()
        self.q = self.argument((B, H, G, T, D))
        self.k, self.v = (self.argument((B, H, T, D)) for _ in range(2))
        self.bias = self.argument((B, T))

    def find_maximum(self, x, loops, start):
        dim = next(i for i, loop in enumerate("bhgts") if loop not in loops)
        empty = self.empty(x.shape[:4])
        first = self.op(f"arith.constant {start} : f32")
        text = f"linalg.fill ins({first} : f32) outs({spell_operands(empty)}) ->"
        out = self.tensor(text, empty.shape)
        operands = f"ins({spell_operands(x)}) outs({spell_operands(out)})"
        text = f"linalg.reduce {{arith.maximumf}} {operands} dimensions = [{dim}]"
        return out._replace(name=self.op(text))

    def write(
        self,
        steps=(),
        triangle=None,
        maximum="bhgt",
        start=MINUS_INFINITY,
        power="exp",
        total="bhgt",
        after=None,
        mix="bhgts,bhsd->bhgtd",
        returns_weights=False,
    ):
        x = self.generic("bhgtd,bhsd->bhgts", [self.q, self.k], MULTIPLY)
        for step in steps:
            if "%b " in step:
                x = self.generic("bhgts,bs->bhgts", [x, self.bias], step)
            else:
                x = self.generic("bhgts->bhgts", [x], step)
        if triangle is not None:
            data = triangle.astype(np.float32).tobytes().hex()
            mask = self.tensor(f'arith.constant dense<"0x{data}"> :', (T, T))
            x = self.generic("bhgts,ts->bhgts", [x, mask], binary("addf"))
        top = self.find_maximum(x, maximum, start)
        body = f"%d = arith.subf %a, %b : f32\n%r = math.{power} %d : f32"
        e = self.generic(f"bhgts,{maximum}->bhgts", [x, top], body)
        sums = self.generic(
            f"bhgts->{total}", [e], "%r = arith.bitcast %a : f32 to f32"
        )
        weights = self.generic(f"bhgts,{total}->bhgts", [e, sums], binary("divf"))
        if after:
            weights = self.generic("bhgts->bhgts", [weights], after)
        y = self.generic(mix, [weights, self.v], MULTIPLY)
        return self.finish(y, *[weights] * returns_weights)


TRIANGLE = np.triu(np.full((T, T), -np.inf), 1)
DENTED = TRIANGLE.copy()
DENTED[7, 2] = -1

# Each has its changes, what the op must have, and what it must not.
RAISED = {
    "plain": ({}, "tensor<2x6x11x8xf32>, tensor<2x2x11x8xf32>", "mask("),
    "transposed result": ({"mix": "bhgts,bhsd->bdthg"}, "fpq.attention", "mask("),
    "causal": ({"steps": [fill_unless(CAUSAL, LOWEST)]}, "causal(%c0)", "mask("),
    "constant triangle": ({"triangle": TRIANGLE}, "causal(%c0)", "mask("),
    "dented triangle": ({"triangle": DENTED}, "mask(", "causal"),
    "window": ({"steps": [fill_unless(WINDOW, -1.0e9)]}, "window 3", "mask("),
    "first row is NaN": (
        {"steps": [fill_unless(STRICT, MINUS_INFINITY)]},
        "causal(%c-1)",
        "mask(",
    ),
    "first row is a mean": (
        {"steps": [fill_unless(STRICT, LOWEST)]},
        "mask(",
        "causal",
    ),
    "only the future": ({"steps": [fill_unless(FUTURE, LOWEST)]}, "mask(", "causal"),
    "a hole": ({"steps": [fill_unless(HOLE, LOWEST)]}, "mask(", "causal"),
    "causal and padding": (
        {"steps": [binary("addf"), fill_unless(CAUSAL, MINUS_INFINITY)]},
        "tensor<2x1x1x11xf32>) causal",
        "window",
    ),
    "scaled after its mask": (
        {"steps": [binary("subf"), by_constant("divf", 3.0)]},
        "mask(",
        "causal",
    ),
    "soft cap": (
        {"steps": [by_constant("divf", 8.0), TANH, by_constant("mulf", 4.0)]},
        "soft_cap 4.0",
        "mask(",
    ),
}
NEAR_MISSES = {
    "maximum over the queries": {"maximum": "bhgs"},
    "sum over the queries": {"total": "bhgs"},
    "softmax over the queries": {"maximum": "bhgs", "total": "bhgs"},
    "values mixed over the queries": {"mix": "bhgts,bhtd->bhgsd"},
    "maximum from a number": {"start": "100.0"},
    "base two": {"power": "exp2"},
    "weights changed": {"after": by_constant("addf", 0.5)},
    "weights returned": {"returns_weights": True},
    "scale by key": {"steps": [binary("mulf")]},
    "mild fill": {"steps": [fill_unless(CAUSAL, -2.0)]},
    "clamped scores": {"steps": [by_constant("minimumf", 1.0)]},
    "cap over a mask": {"steps": [binary("addf"), TANH]},
    "negated mask": {"steps": [binary("addf"), by_constant("mulf", -1.0)]},
}


def compare_with_reference(text, folder, outputs=1):
    rng = np.random.default_rng(0)
    shapes = (B, H, G, T, D), (B, H, T, D), (B, H, T, D), (B, T)
    inputs = [rng.standard_normal(shape, np.float32) for shape in shapes]
    actual = run(folder, text, inputs, outputs)[0]
    expected = run(folder, text, inputs, outputs, "--target=reference")[0]
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


def write(changes):
    # A copy that is summed must be the element itself, as a frontend has it.
    return optimize(Program().write(**changes), "--canonicalize")


@pytest.mark.parametrize("name", RAISED)
def test_raised(name, tmp_path):
    changes, present, absent = RAISED[name]
    raised = optimize(text := write(changes), *RAISE)
    (op,) = (line for line in raised.splitlines() if "fpq.attention" in line)
    assert present in op and absent not in op and "math.exp" not in raised
    compare_with_reference(text, tmp_path)


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_miss_is_left_alone(name, tmp_path):
    text = write(NEAR_MISSES[name])
    assert optimize(text, "--fpq-raise-attention") == optimize(text)
    if name != "maximum from a number":
        compare_with_reference(text, tmp_path, 1 + (name == "weights returned"))


@pytest.mark.parametrize("model", ["gpt2", "llama", "llama-bf16"])
def test_models_of_torch_mlir(model):
    raised = optimize((tiny.INPUTS / f"{model}.mlir").read_text(), *RAISE)
    (op,) = (line for line in raised.splitlines() if "fpq.attention" in line)
    assert "causal(%c0)" in op and "mask(" not in op
    assert ("tensor<2x13x12x" in op) == model.startswith("llama")


FOREIGN = {
    "torch-mlir": """"tm_tensor.attention"(%q, %k, %v, %mask, %q)
        <{operandSegmentSizes = array<i32: 4, 1>}> : (!q, !k, !k, !mask, !q) -> !q""",
    "IREE": """"iree_linalg_ext.attention"(%q, %k, %v, %scale, %mask, %q) <{
          indexing_maps = [affine_map<(b, t, n, d, s) -> (b, t, d)>,
            affine_map<(b, t, n, d, s) -> (b, s, d)>,
            affine_map<(b, t, n, d, s) -> (b, s, n)>, affine_map<(b, t, n, d, s) -> ()>,
            affine_map<(b, t, n, d, s) -> (b, t, s)>,
            affine_map<(b, t, n, d, s) -> (b, t, n)>]}> ({
        ^bb0(%score: f32):
          "iree_linalg_ext.yield"(%score) : (f32) -> ()
        }) : (!q, !k, !k, f32, !mask, !q) -> !q""",
}


@pytest.mark.parametrize("target", ["cpu", "reference", "sm_89"])
@pytest.mark.parametrize("frontend", FOREIGN)
def test_foreign_ops(frontend, target, tmp_path):
    text = f"""!q = tensor<2x?x16xf32>
      !k = tensor<2x?x16xf32>
      !mask = tensor<2x?x?xi1>
      func.func @main(%q: !q, %k: !k, %v: !k, %mask: !mask) -> !q {{
        %scale = arith.constant 0.25 : f32
        %y = {FOREIGN[frontend]}
        return %y : !q
      }}"""
    assert "fpq.attention" in optimize(text, *RAISE)
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((2, n, 16), np.float32) for n in (5, 7, 7))
    mask = rng.random((2, 5, 7)) < 0.6
    mask[1, 3] = False
    (actual,) = run(tmp_path, text, [q, k, v, mask], 1, f"--target={target}")
    assert_within(actual, *attend(q, k, v, 0.25, np.where(mask, 0, -np.inf)))
    assert not actual[1, 3].any()
