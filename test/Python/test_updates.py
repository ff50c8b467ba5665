"""Only the arguments that `fpq.updates` names change, whatever else reads them."""

import numpy as np
import pytest

import fpq

TYPES = "!t = tensor<?xf32>\n"
UPDATE_BOTH = "(!t {fpq.updates = 0}, !t {fpq.updates = 1})"
RETURN_AND_UPDATE = "(!t, !t {fpq.updates = 0})"
HELPER = """func.func private @twice(%x: !t) -> !t {
  %y = arith.addf %x, %x : !t
  return %y : !t }"""
# Each takes %a = [1, 2] and %b = [10, 20], and has its result, %a and %b after a call.
CASES = {
    "the old value is returned": (
        RETURN_AND_UPDATE,
        "%s = arith.addf %a, %b : !t return %a, %s : !t, !t",
        ([1, 2], [11, 22], [10, 20]),
    ),
    "a result folds to the old value": (
        RETURN_AND_UPDATE,
        "%n = arith.negf %a : !t %o = arith.negf %n : !t return %o, %b : !t, !t",
        ([1, 2], [10, 20], [10, 20]),
    ),
    "a view of the old value is returned": (
        "(tensor<1xf32>, !t {fpq.updates = 0})",
        """%v = tensor.extract_slice %a[0][1][1] : !t to tensor<1xf32>
        return %v, %b : tensor<1xf32>, !t""",
        ([1], [10, 20], [10, 20]),
    ),
    "the old value is read after the new one is made": (
        RETURN_AND_UPDATE,
        """%c0 = arith.constant 0 : index
        %seven = arith.constant 7.0 : f32
        %s = tensor.insert %seven into %a[%c0] : !t
        %d = arith.subf %s, %a : !t
        return %d, %s : !t, !t""",
        ([6, 0], [7, 2], [10, 20]),
    ),
    "the new value is returned too": (
        RETURN_AND_UPDATE,
        """%s = linalg.add ins(%a, %b : !t, !t) outs(%a : !t) -> !t
        return %s, %s : !t, !t""",
        ([11, 22], [11, 22], [10, 20]),
    ),
    "a loop carries it": (
        RETURN_AND_UPDATE,
        """%c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c2 = arith.constant 2 : index
        %s = scf.for %i = %c0 to %c2 step %c1 iter_args(%state = %a) -> !t {
          %j = arith.subi %c1, %i : index
          %v = tensor.extract %a[%j] : !t
          %next = tensor.insert %v into %state[%i] : !t
          scf.yield %next : !t }
        return %b, %s : !t, !t""",
        ([10, 20], [2, 1], [10, 20]),
    ),
    "two are swapped": (
        UPDATE_BOTH,
        "return %b, %a : !t, !t",
        (None, [10, 20], [1, 2]),
    ),
    "each is computed in the other": (
        UPDATE_BOTH,
        """%x = call @twice(%a) : (!t) -> !t
        %y = linalg.negf ins(%b : !t) outs(%b : !t) -> !t
        return %y, %x : !t, !t""",
        (None, [-10, -20], [2, 4]),
    ),
}


def write(results, body):
    return f"{TYPES}{HELPER} func.func @main(%a: !t, %b: !t) -> {results} {{ {body} }}"


@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize("name", CASES)
def test_updates(name, target):
    results, body, expected = CASES[name]
    a, b = np.array([1, 2], "f4"), np.array([10, 20], "f4")
    result = fpq.compile(write(results, body), target)(a, b)
    assert result is None or not np.shares_memory(result, a)
    assert (
        result if result is None else result.tolist(),
        a.tolist(),
        b.tolist(),
    ) == expected


def test_a_call_within_the_module_updates_nothing():
    results, body, _ = CASES["the old value is returned"]
    module = fpq.compile(
        write(results, body)
        + """func.func @step(%a: !t, %b: !t) -> !t {
          %old, %new = call @main(%a, %b) : (!t, !t) -> (!t, !t)
          return %new : !t }"""
    )
    a, b = np.array([1, 2], "f4"), np.array([10, 20], "f4")
    assert (module["step"](a, b).tolist(), a.tolist()) == ([11, 22], [1, 2])
    assert (module(a, b).tolist(), a.tolist()) == ([1, 2], [11, 22])


def test_an_updated_argument_overlaps_no_other():
    results, body, _ = CASES["the old value is returned"]
    module, x = fpq.compile(write(results, body)), np.arange(4, dtype="f4")
    for a, b in ((x, x), (x[:2], x[1:3]), (x[1:3], x[:2])):
        with pytest.raises(fpq.Error, match=r"argument 0 .* overlaps argument 1"):
            module(a, b)
    module(x[:2], x[2:])
    assert x.tolist() == [2, 4, 2, 3]


def test_arguments_after_a_quantized_one():
    """The parts of a quantized argument move the others to later positions."""
    module = fpq.compile(
        """!q = !fpq.tensor<1x32xf32, nvfp4>
        !t = tensor<1x32xf32>
        func.func @main(%q: !q, %state: !t, %x: !t) -> (!q, !t {fpq.updates = 1}, !t) {
          %w = fpq.dequantize %q : !q -> !t
          %s = linalg.add ins(%state, %w : !t, !t) outs(%state : !t) -> !t
          %y = linalg.add ins(%x, %s : !t, !t) outs(%x : !t) -> !t
          return %q, %s, %y : !q, !t, !t }"""
    )
    state, x = np.ones((2, 1, 32), "f4")
    q = fpq.quantize(np.full((1, 32), 3, "f4"), "nvfp4")
    same, y = module(q, state, x)
    np.testing.assert_array_equal(same.dequantize(), q.dequantize())
    np.testing.assert_array_equal(state, 1 + q.dequantize())
    np.testing.assert_array_equal(y, 1 + state)
    assert (x == 1).all()
