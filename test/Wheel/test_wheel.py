"""The package in a clean environment. `./run wheel` runs this; CI does not.

It installs the wheel in build/dist. With FPQ_FROM_GIT=1, it runs the README's own
`pip install` line instead, which builds the last commit.
"""

import os
import re
import shlex
import subprocess

import pytest

from harness import ROOT

README = (ROOT / "README.md").read_text()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    env = {key: value for key, value in os.environ.items() if "PYTHON" not in key}

    def run(program, *arguments):
        command = folder / "bin" / program, *arguments
        return subprocess.check_output(command, cwd=folder, env=env, text=True)

    # The environment gets the system's own pip, which may be years old.
    subprocess.run(["/usr/bin/python3", "-m", "venv", folder], env=env, check=True)
    (folder / "docs").symlink_to(ROOT / "docs")
    if os.environ.get("FPQ_FROM_GIT"):
        (line,) = re.findall(r"(?m)^pip install .*", README)
        run(*(word.replace("$PWD", str(ROOT)) for word in shlex.split(line)))
    else:
        run("pip", "install", max(ROOT.glob("build/dist/*.whl")))
    return run


def test_readme_python(run):
    example, printed = re.search(r"(?s)```python\n(.*?)  # (.*?)\n```", README).groups()
    assert run("python", "-c", example) == printed + "\n"


def test_readme_commands(run):
    commands = re.findall(r"(?m)^build/bin/(.*)", README)
    assert commands
    for command in commands:
        run(*shlex.split(command, comments=True))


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
