"""Runs the examples of a page, in order, in a folder that has what they name."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import fpq
import gpu
from harness import BIN, ROOT, optimize

PAGES = {path.name: path for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}
NEED_TORCH = [
    "accuracy.md",
    "checkpoints.md",
    "generation.md",
    "getting-started-models.md",
    "models.md",
    "pytorch.md",
    "training.md",
]
# These install or build fpq, start a server whose loader test/Producers runs, or need
# a frontend that test/Models runs.
ELSEWHERE = re.compile(
    r"\./run|sudo|pip|python3 -m venv|cmake|tar |vllm serve"
    r"|iree-opt jax|exported = iree|torch-mlir-"
)
LINEAR = (ROOT / "docs/examples/linear.mlir").read_text()


def list_blocks(page):
    """Returns the language and the text of each fenced block."""
    return re.findall(r"(?ms)^```(\S*)\n(.*?)^```$", PAGES[page].read_text())


def is_excerpt(excerpt, module):
    """Whole lines must match in order, but for spacing. `...` stands for any text."""
    lines = (
        r"\s+".join(map(re.escape, line.split())).replace(re.escape("..."), ".*")
        for line in excerpt.splitlines()
    )
    pattern = r"(?:\n.*)*?\n".join(f"^ *{line}$" for line in lines)
    return bool(re.search(pattern, module, re.MULTILINE))


def list_commands(text):
    lines = text.replace("\\\n", "").splitlines()
    return [command for command in lines if not ELSEWHERE.match(command)]


def has_work(language, text):
    if language == "sh":
        return bool(list_commands(text))
    return not ELSEWHERE.match(text) if language == "python" else bool(language)


class Reader:
    """`prepare` returns the variables that a block of Python takes for granted."""

    def __init__(self, folder, prepare=dict):
        self.folder, self.prepare = folder, prepare
        for name, target in {"docs": ROOT / "docs", "build": gpu.BUILD}.items():
            (folder / name).symlink_to(target)
        (folder / "model.mlir").write_text(LINEAR)
        (folder / "q.mlir").write_text(optimize(LINEAR, "--fpq-quantize"))
        np.save(folder / "x.npy", np.ones((2, 64), "f4"))

    def run_shell(self, command):
        env = gpu.emulating(90) | {"PYTHONPATH": os.pathsep.join(sys.path)}
        env["PATH"] = f"{BIN}:{os.path.dirname(sys.executable)}:{env['PATH']}"
        process = subprocess.run(
            [
                "bash",
                "-eo",
                "pipefail",
                "-c",
                f'fpq() {{ python3 -m fpq "$@"; }}\n{command}',
            ],
            cwd=self.folder,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert process.returncode == 0, f"{command}\n{process.stdout[-2000:]}"
        return process.stdout

    def follow_sh(self, text):
        for command in list_commands(text):
            self.run_shell(command)

    def follow_console(self, text):
        for exchange in re.split(r"(?m)^\$ ", text)[1:]:
            command, *lines = exchange.splitlines()
            output = self.run_shell(command)
            assert all(line in output for line in lines), output

    def follow_python(self, text):
        exec(text.replace('device="cuda"', 'device="cpu"'), self.prepare())

    def follow_mlir(self, text):
        """It is types, lines of LINEAR, or ops and symbols that fpq must write."""
        if is_excerpt(text, LINEAR):
            return
        if text.startswith("!"):
            optimize(f"func.func private @f({', '.join(text.splitlines())})")
            return
        quantized = optimize(LINEAR, "--fpq-quantize=activations=int8")
        written = quantized + optimize(
            quantized, "--fpq-lower-to-cpu=kernels-only=true"
        )
        for name in re.findall(r"\b[a-z]+\.[a-z]+|@\w+", text):
            assert name in written

    def follow_c(self, text):
        """A whole program is only saved, since its page then builds and runs it."""
        if "int main(" in text:
            (self.folder / "main.c").write_text(text)
            return
        include, body = text.split("\n", 1)
        (self.folder / "main.c").write_text(
            f"{include}\nint main() {{ float floats[128] = {{0}};"
            f"{body}return !!error; }}"
        )
        self.run_shell("cc main.c -L. -lq -Wl,-rpath,. && ./a.out")

    def follow_json(self, text):
        (path := self.folder / "example.json").write_text(text)
        if "layers" in (fields := json.loads(text)):
            assert fpq.Recipe.load(path).layers
            return
        (example,) = fields["tensors"].values()
        q = fpq.quantize(np.ones(example["shape"], "f4"), example["scheme"])
        fpq.save(self.folder / "example.safetensors", {"NAME": q})
        written = json.dumps({key: example[key] for key in ("scheme", "shape")})
        assert (
            json.dumps(written)[1:-1].encode()
            in (self.folder / "example.safetensors").read_bytes()
        )

    def follow_excerpt(self, text):
        """Each line is in a project that the tests build, or is a row of a scheme."""
        sources = ROOT.glob("docs/examples/cmake/*.[ct]*")
        built = "".join(path.read_text() for path in sources)
        for line in text.splitlines():
            if row := re.fullmatch(
                r'row\("\w+", "(\w+)", \{level\("(\w+)", \{(\d+)\}\)\}\),', line
            ):
                fpq.Scheme(f"<!fpq.{row[1]}, block = [{row[3]}], scale = {row[2]}>")
            else:
                assert re.split("#|//", line)[0].strip() in built

    def follow(self, page):
        examples = [block for block in list_blocks(page) if has_work(*block)]
        if not examples:
            pytest.skip(f"{page} has no example that these tests can run")
        for language, text in examples:
            kind = "excerpt" if language in ("cmake", "c++") else language
            getattr(self, f"follow_{kind}")(text)
