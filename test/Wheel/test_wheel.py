"""The wheel in a clean environment. `./run wheel` runs this; CI does not.

FPQ_PACKAGE names something else to install, such as git+file:///path/to/fpq.
"""

import os
import re
import subprocess
import sys

import pytest

from harness import ROOT


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    env = {key: value for key, value in os.environ.items() if "PYTHON" not in key}

    def run(program, *arguments):
        command = folder / "bin" / program, *arguments
        return subprocess.check_output(command, cwd=folder, env=env, text=True)

    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    run(
        "pip",
        "install",
        os.environ.get("FPQ_PACKAGE") or max(ROOT.glob("build/dist/*.whl")),
    )
    return run


def test_readme(run):
    example, printed = re.search(
        r"(?s)```python\n(.*?)  # (.*?)\n```", (ROOT / "README.md").read_text()
    ).groups()
    assert run("python", "-c", example) == printed + "\n"


def test_tools(run):
    run("fpq-opt", ROOT / "docs/examples/linear.mlir", "--fpq-quantize", "-o", "q.mlir")
    run("python", "-c", "import numpy; numpy.save('x.npy', numpy.ones((2, 64)))")
    assert "best_ms" in run("fpq-run", "q.mlir", "--input=x.npy", "--benchmark")
    assert ".entry" in run("fpq-compile", "q.mlir", "--target=sm_90a", "--emit=ptx")
    run("fpq-compile", "q.mlir", "-o", "libq.so")
    assert "inspect" in run("fpq", "--help")


def test_one_hidden_copy_of_llvm(run):
    script = "import fpq; print(open('/proc/self/maps').read())"
    libraries = set(re.findall(r"/\S+\.so\S*", run("python", "-c", script)))
    assert not [path for path in libraries if re.search("LLVM|MLIR", path)]
    (own,) = (path for path in libraries if path.endswith("libFPQ.so"))
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", own], text=True)
    assert "fpqQuantize" in symbols and "4llvm" not in symbols
