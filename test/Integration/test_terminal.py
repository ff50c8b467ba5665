"""The tools print no control character of a user's, and always come to an end."""

import os
import resource
import signal
import subprocess

import pytest

from harness import BIN, call

CLEAR = "\x1b[2J"
MATMUL = """func.func @"{name}"(%x: tensor<2x32xf32>, %z: tensor<2x8xf32>)
    -> tensor<2x8xf32> {{
  %w = arith.constant dense<{value}> : tensor<32x8xf32> loc("{weight}")
  %y = linalg.matmul ins(%x, %w : tensor<2x32xf32>, tensor<32x8xf32>) // {comment}
      outs(%z : tensor<2x8xf32>) -> tensor<2x8xf32> {location}
  return %y : tensor<2x8xf32> }}"""
PLAIN = {"name": "f", "value": "1.0", "weight": "w", "comment": "", "location": ""}
HOSTILE = {
    "a function": {"name": r"\1B[2J"},
    "a weight": {"weight": r"\1B[2J"},
    "a weight in an error": {"weight": r"\1B[2J", "value": "0x7FC00000"},
    "a location": {"location": r'loc("\1B[2J.py":1:1)'},
    "a parser's error": {"value": "x", "weight": CLEAR},
    "a verifier's error": {"location": r'func.call @"\1B[2J"() : () -> ()'},
    "an error's source line": {"comment": CLEAR, "value": "0x7FC00000"},
}


@pytest.mark.parametrize("place", HOSTILE)
@pytest.mark.parametrize(
    "command",
    [("fpq-opt", "--fpq-quantize"), ("fpq-compile", "--emit=llvm", "--quantize=")],
    ids=lambda command: command[0],
)
def test_diagnostics(command, place):
    errors = call(*command, "-", text=MATMUL.format(**PLAIN | HOSTILE[place])).stderr
    assert r"\1B[2J" in errors and "\x1b" not in errors


def test_only_what_a_terminal_acts_on_is_escaped():
    text = MATMUL.format(**PLAIN | {"weight": r"é层\0A\C2\9B\E2\80\AE\FF"})
    errors = call("fpq-opt", "--fpq-quantize", text=text).stderr
    assert r"é层\0A\C2\9B\E2\80\AE\FF: quantized" in errors


@pytest.mark.parametrize("tool", ["fpq-opt", "fpq-compile", "fpq-run"])
def test_file_names(tool):
    flags = ["--emit=llvm"] if tool == "fpq-compile" else []
    errors = call(tool, f"absent{CLEAR}.mlir", *flags).stderr
    assert r"absent\1B[2J.mlir" in errors and "\x1b" not in errors


def test_function_names():
    errors = call("fpq-run", "-", text=MATMUL.format(**PLAIN | HOSTILE["a function"]))
    assert r"it has \1B[2J" in errors.stderr


@pytest.mark.unsanitized
def test_a_tool_that_runs_out_of_memory(tmp_path):
    w = "tensor<32768x32768xf32>"
    text = f"""func.func @main(%x: {w}) -> {w} {{
      %w = arith.constant dense<1.0> : {w}
      %y = linalg.matmul ins(%x, %w : {w}, {w}) outs(%x : {w}) -> {w}
      return %y : {w} }}"""
    process = subprocess.run(
        [BIN / "fpq-opt", "--fpq-quantize", "-o", tmp_path / "out"],
        input=text,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 29, 1 << 29)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 1 and "error: out of memory" in process.stderr
    assert os.listdir(tmp_path) == []


@pytest.mark.unsanitized
def test_a_crash_whose_report_never_ends(tmp_path):
    symbolizer, source = tmp_path / "symbolizer", tmp_path / "m.mlir"
    symbolizer.write_text("#!/bin/sh\nexec sleep 1000\n")
    symbolizer.chmod(0o700)
    os.mkfifo(source)
    process = subprocess.Popen(
        [BIN / "fpq-run", source],
        env=os.environ | {"LLVM_SYMBOLIZER_PATH": str(symbolizer)},
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    # Once it reads its input, its handlers are in place.
    with source.open("w"):
        process.send_signal(signal.SIGSEGV)
        try:
            assert process.wait(timeout=200) == -signal.SIGKILL
        finally:
            os.killpg(process.pid, signal.SIGKILL)
