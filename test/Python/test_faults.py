"""A full disk and Ctrl-C end each writer cleanly, and leave the old output."""

import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import fpq
from harness import BIN, Module

WRITERS = {
    "fpq-opt": [BIN / "fpq-opt", "m.mlir", "-o", "out"],
    "fpq-compile": [BIN / "fpq-compile", "m.mlir", "--emit=asm", "-o", "out"],
    "side file": [BIN / "fpq-compile", "m.mlir", "--emit=asm", "--side-file=out"],
    "fpq-run": [BIN / "fpq-run", "m.mlir", "--output=out"],
    "report": [sys.executable, "-m", "fpq", "report", "in", "-o", "out"],
    "quantize": [
        sys.executable,
        "-m",
        "fpq",
        "quantize",
        "in",
        "-o",
        "out.safetensors",
    ],
}


@pytest.fixture
def folder(tmp_path):
    x, module = np.random.default_rng(0).random((128, 128), "f4"), Module()
    module.result(module.constant(x), "tensor<128x128xf32>")
    (tmp_path / "m.mlir").write_text(str(module))
    fpq.save(tmp_path / "in", {"l.weight": x})
    for name in ("out", "out.safetensors"):
        (tmp_path / name).write_text("precious")
    before = sorted(os.listdir(tmp_path))
    yield tmp_path
    assert sorted(os.listdir(tmp_path)) == before
    assert {path.read_text() for path in tmp_path.glob("out*")} == {"precious"}


def start(command, folder, **options):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(command, cwd=folder, env=env, text=True, **pipes, **options)


@pytest.mark.parametrize("writer", WRITERS)
def test_no_room_for_the_output(writer, folder):
    def cap():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    process = start(WRITERS[writer], folder, preexec_fn=cap)
    (line,) = process.communicate()[1].splitlines()
    assert process.returncode == 1 and "File too large" in line


@pytest.mark.parametrize("tool", ["fpq-opt", "fpq-compile", "fpq-run"])
def test_a_full_device(tool, folder):
    *command, last = WRITERS[tool]
    process = start([*command, last.removesuffix("out") + "/dev/full"], folder)
    assert "No space left" in process.communicate()[1] and process.returncode == 1


def is_asleep(process):
    with open(f"/proc/{process.pid}/stat") as status:
        return status.read().split()[2] == "S"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_compiler(number, folder):
    """It has opened its output, and waits for its input."""

    def restore_signal():
        """A shell's background job ignores SIGINT, and its children inherit that."""
        signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])

    command = [BIN / "fpq-compile", "-", "--emit=asm", "-o", "out"]
    with start(command, folder, preexec_fn=restore_signal) as process:
        while not [*folder.glob("out.tmp*")] or not is_asleep(process):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(number)
        assert process.wait() == -number


def test_output_through_a_loop_of_links(folder, tmp_path_factory):
    link = tmp_path_factory.mktemp("links") / "loop"
    link.symlink_to(link)
    process = start([*WRITERS["quantize"][:-1], link], folder)
    assert process.communicate()[1].startswith("fpq: error:")
