"""No name reaches a terminal with the characters that it would obey."""

import pickle

import numpy as np
import pytest

import fpq
from scripts import run_fpq, start

# It clears the screen, sets the title, starts a line and reverses the text.
NAME = "a\x1b[2J\x9d0;b\x07\r\n\u202ec"
ESCAPED = r"a\x1b[2J\x9d0;b\x07\r\n\u202ec"


def assert_printable(text):
    assert all(map(str.isprintable, text.split("\n"))), ascii(text)


def assert_escaped(text):
    assert_printable(text)
    assert ESCAPED in text


def test_errors(tmp_path):
    module = fpq.compile("func.func @main() { return }")
    (tmp_path / f"{NAME}.safetensors").write_text("junk")
    for call in (
        lambda: module[NAME],
        lambda: fpq.load(tmp_path / NAME),
        lambda: fpq.load(tmp_path / f"{NAME}.safetensors"),
    ):
        with pytest.raises(fpq.Error) as caught:
            call()
        assert_escaped(str(caught.value))
        assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_other_alphabets_stay_readable(tmp_path):
    with pytest.raises(fpq.Error, match="模型 é: no such file"):
        fpq.load(tmp_path / "模型 é")


@pytest.mark.parametrize("symbol", [r"a\1B[2J", r"a\9B2J\FF"])
def test_the_compilers_errors(symbol):
    with pytest.raises(fpq.Error, match="does not reference a valid") as caught:
        fpq.compile(f'func.func @main() {{ call @"{symbol}"() : () -> ()\nreturn }}')
    assert_printable(str(caught.value))


def test_the_compilers_remarks():
    text = r"""
    func.func @"a\1B[2J"(%x: tensor<2x32xf32>, %y: tensor<2x8xf32>) -> tensor<2x8xf32> {
      %w = arith.constant dense<1.0> : tensor<32x8xf32> loc("b\1B[2J.weight")
      %z = linalg.matmul ins(%x, %w : tensor<2x32xf32>, tensor<32x8xf32>)
                         outs(%y : tensor<2x8xf32>) -> tensor<2x8xf32>
      return %z : tensor<2x8xf32> }"""
    with pytest.warns(fpq.Remark) as remarks:
        fpq.optimize(text, "fpq-quantize")
    said = "".join(str(remark.message) for remark in remarks)
    assert "[2J" in said and said.isprintable()


@pytest.fixture
def model(tmp_path):
    path = tmp_path / f"{NAME}.safetensors"
    fpq.save(path, {f"{NAME}.weight": np.ones((8, 32), "f4")})
    return path


def test_reprs(model):
    assert_escaped(repr(list(fpq.open_checkpoint(model).values())))


def test_commands(model):
    assert_escaped(run_fpq("inspect", model))
    assert_escaped(run_fpq("quantize", model, "-o", model.with_name(f"{NAME} q")))
    assert_escaped(run_fpq("report", model, "-o", model.with_suffix(".html")))
    assert_escaped(run_fpq("inspect", model.with_name(NAME), status=1))
    assert_escaped(run_fpq("inspect", model, model, status=2))


def test_another_librarys_error_in_a_command(model):
    script = """if True:
    import fpq.cli
    def fail(arguments):
        raise RuntimeError("a\\x1b[2J")
    fpq.cli.inspect.run = fail
    fpq.cli.main()"""
    process = start("-c", script, "inspect", model)
    errors = process.communicate()[1]
    assert process.returncode == 1 and r"RuntimeError: a\x1b[2J" in errors
    assert_printable(errors)
