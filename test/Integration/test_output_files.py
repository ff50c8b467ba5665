"""How fpq-opt, fpq-run and fpq-compile treat the files that they write."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from folders import ACL, grant, mode_of, snapshot, spell_differently, umask
from harness import TOOLS, call

MODULE = """func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %y = arith.addf %x, %x : tensor<4xf32>
  return %x, %y : tensor<4xf32>, tensor<4xf32>
}"""
NAMED = """func.func @main() -> tensor<4xf32> {
  %a = arith.constant dense_resource<a> : tensor<4xf32>
  %b = arith.constant dense_resource<b> : tensor<4xf32>
  %y = arith.addf %a, %b : tensor<4xf32>
  return %y : tensor<4xf32>
}"""
X = np.arange(4, dtype="f4")
INDEX = "model.safetensors.index.json"
# Each takes its output's name after the last word.
WRITERS = {
    "fpq-opt": "fpq-opt module -o=",
    "fpq-run": "fpq-run module --input=x --output=/dev/null --output=",
    "fpq-compile": "fpq-compile module --emit=llvm -o=",
    "side file": "fpq-compile module --emit=llvm -o=/dev/null --side-file=",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The inputs have no extensions, so that no name is refused for its format."""
    monkeypatch.chdir(tmp_path)
    with umask(0o022):
        Path("module").write_text(MODULE)
        Path("named").write_text(NAMED)
        with open("x", "wb") as file:
            np.save(file, X)
        yield


def succeed(*words):
    process = call(*words)
    assert process.returncode == 0, process.stderr


def refuse(message, *words):
    before = snapshot()
    process = call(*words)
    assert process.returncode == 1 and message in process.stderr, process.stderr
    assert snapshot() == before


def command(writer, output):
    *words, last = WRITERS[writer].split()
    return *words, last + str(output)


def write_shards():
    """As in the hub's cache, each file is a link to a blob."""
    Path("blobs").mkdir()
    Path("weights").mkdir()
    save_file({"a": X}, "blobs/1")
    save_file({"b": X}, "blobs/2")
    listing = {"a": "one.safetensors", "b": "two.safetensors"}
    Path("blobs/3").write_text(json.dumps({"weight_map": listing}))
    for blob, name in enumerate([*listing.values(), INDEX], 1):
        Path("weights", name).symlink_to(f"../blobs/{blob}")


@pytest.mark.parametrize("writer", WRITERS)
def test_the_module_is_not_replaced(writer):
    for output in spell_differently("module"):
        refuse("would replace its own source, module", *command(writer, output))


def test_an_argument_is_not_replaced():
    refuse("would replace its own source, x", *command("fpq-run", "./x"))


def test_standard_input_is_not_replaced():
    with open("module") as module:
        process = subprocess.run(
            [TOOLS / "fpq-opt", "-o", "module"], stdin=module, capture_output=True
        )
    assert process.returncode == 1 and b"standard input" in process.stderr
    assert Path("module").read_text() == MODULE


@pytest.mark.parametrize("blob", ["blobs/2", "blobs/3"])
@pytest.mark.parametrize(
    "words", ["fpq-run --output", "fpq-compile --emit=llvm --side-file"]
)
def test_bound_weights_are_not_replaced(words, blob):
    write_shards()
    refuse(
        "its own source, weights/", *words.split(), blob, "named", "--weights=weights"
    )


@pytest.mark.parametrize("name", ["recipe", "my recipe", "Ann's recipe"])
def test_a_recipe_is_not_replaced(name):
    Path(name).write_text('{"version": 1, "layers": {"w": {"weights": "nf4"}}}')
    option = f'recipe="{name}"'
    for words in (
        ["fpq-opt", f"--fpq-quantize={option}"],
        ["fpq-opt", f"--pass-pipeline=builtin.module(cse,fpq-quantize{{{option}}})"],
        ["fpq-compile", "--emit=llvm", f"--quantize={option}"],
    ):
        refuse(f"its own source, {name}", *words, "module", "-o", name)


@pytest.mark.parametrize(
    "flags",
    [
        "--transform-preload-library=transform-library-paths=a,s.mlir -o=s.mlir",
        "--transform-preload-library=transform-library-paths=. -o=s.mlir",
        "--irdl-file=s.mlir -o=s.mlir",
        "--snapshot-op-locations=filename=module",
        "--mlir-generate-reproducer=module",
        "--log-actions-to=module",
    ],
)
def test_files_of_upstreams_flags(flags):
    Path("s.mlir").write_text("module {}")
    refuse("would replace its own source", "fpq-opt", "module", *flags.split())


def test_two_outputs_are_not_one_file():
    run = "fpq-run", "module", "--input=x", "--output=y"
    Path("dangling").symlink_to("y")
    refuse("would be written twice, also as y", *run, "--output=dangling")
    Path("y").touch()
    for output in spell_differently("y"):
        refuse("would be written twice", *run, f"--output={output}")
    Path("header").symlink_to("q.h")
    refuse("twice", "fpq-compile", "module", "-o", "q.o", "--side-file=header")
    succeed(*command("fpq-run", "/dev/null"))


@pytest.mark.parametrize("writer", WRITERS)
def test_odd_names(writer):
    Path("100%").mkdir()
    for name in ("100%/%%", "n" * 255):
        succeed(*command(writer, name))
        assert Path(name).stat().st_size > 0
    assert os.listdir("100%") == ["%%"]
    Path("loop").symlink_to("loop")
    refuse("Too many levels", *command(writer, "loop"))
    refuse("Is a directory", *command(writer, "."))
    refuse("No such file", *command(writer, "absent/out"))


@pytest.mark.unsanitized
def test_a_temporary_folder_with_a_percent_sign(monkeypatch):
    Path("50%").mkdir()
    monkeypatch.setenv("TMPDIR", "50%")
    succeed("fpq-compile", "module", "-o", "50%/libq.so")
    assert sorted(os.listdir("50%")) == ["libq.h", "libq.so"]


def test_a_link_stays_a_link():
    Path("latest").symlink_to("first")
    for _ in ("dangling", "existing"):
        succeed(*command("fpq-opt", "latest"))
        assert Path("latest").is_symlink() and "addf" in Path("first").read_text()


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_a_log_is_appended_to(name):
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        subprocess.run(
            [TOOLS / "fpq-opt", "module", "-o", name], stdout=log, check=True
        )
    assert Path("log").read_text().startswith("earlier\nmodule {")


@pytest.mark.parametrize("writer", WRITERS)
def test_permissions(writer):
    with umask(0o027):
        succeed(*command(writer, "out"))
    assert mode_of("out") == 0o640
    for mode in (0o600, 0o775):
        os.chmod("out", mode)
        succeed(*command(writer, "out"))
        assert mode_of("out") == mode
    os.chmod("module", 0o600)
    succeed(*command(writer, "new"))
    assert mode_of("new") == 0o600


def test_a_side_file_is_as_private_as_the_weights():
    write_shards()
    for blob, mode in (("1", 0o644), ("2", 0o640)):
        Path("blobs", blob).chmod(mode)
    succeed("fpq-compile", "named", "--weights=weights", "--side-file=w", "-o=q.ll")
    assert mode_of("w") == 0o640


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may give a file away")
def test_owner_and_group():
    Path("out").touch(0o640)
    os.chown("out", 1234, 5678)
    succeed(*command("fpq-opt", "out"))
    assert (os.stat("out").st_uid, os.stat("out").st_gid) == (1234, 5678)
    succeed("fpq-opt", "out", "-o", "other-group")
    assert mode_of("other-group") == 0o600


def test_access_list():
    Path("out").touch()
    entries = grant("out", user=1234)
    succeed(*command("fpq-opt", "out"))
    assert os.getxattr("out", ACL) == entries
    succeed("fpq-opt", "out", "-o", "copy")
    assert mode_of("copy") == 0o600


@pytest.mark.parametrize("exists", [False, True])
def test_a_file_that_arrives_during_the_write(exists):
    """The tool opens its output first, so it has once it takes its input."""
    if exists:
        Path("out").write_text("old")
    words = TOOLS / "fpq-compile", "-", "--emit=llvm", "-o=out"
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, text=True, **pipes) as process:
        process.stdin.write(" " * (4 << 20))  # More than a pipe holds.
        process.stdin.flush()
        Path("out").write_text("my own")
        errors = process.communicate(MODULE)[1]
    assert process.returncode == 1 and "changed during the write" in errors
    assert [path.read_text() for path in Path().glob("out*")] == ["my own"]


def test_an_edited_header_is_kept():
    words = "fpq-compile", "module", "-o", "q.o"
    Path("q.h").write_text("/* Written by fpq-compile. */\n/* By fpq 0.1. */\n")
    succeed(*words)
    succeed(*words)
    Path("q.h").write_text(Path("q.h").read_text() + "#define MINE 1\n")
    refuse("which was edited", *words)


@pytest.mark.parametrize("writer", WRITERS)
def test_names_of_other_formats(writer):
    for name in ("m.gguf", "m.ONNX", "m.pt", "m.npz", "m.safetensors", "m.so"):
        refuse(f"promises a {name[1:].lower()} file", *command(writer, name))
    Path("link").symlink_to("m.gguf")
    refuse("promises a .gguf file", *command(writer, "link"))
    succeed(*command(writer, "m.v1.5"))


def test_names_of_mlir():
    refuse("without --emit-bytecode", "fpq-opt", "module", "-o", "q.mlirbc")
    succeed("fpq-opt", "module", "--emit-bytecode", "-o", "q.mlir")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_weights_follow_the_index(encoding):
    write_shards()
    Path("blobs/3").write_text(Path("blobs/3").read_text(), encoding)
    save_file({"a": -X, "b": -X}, "weights/model.fp16.safetensors")
    for checkpoint in ("weights", f"weights/{INDEX}"):
        succeed("fpq-run", "named", f"--weights={checkpoint}", "--output=y.npy")
        np.testing.assert_array_equal(np.load("y.npy"), 2 * X)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ('{"weight_map": {"a": "gone"}}', "the shard gone is missing, with tensor 'a'"),
        ('{"weight_map": {"a": "../blobs/1"}}', "the shard ../blobs/1 is missing"),
        ('{"weight_map": {"a": 1}}', "tensor 'a' has no shard's name"),
        ("[]", f"{INDEX}': expected an object"),
    ],
)
def test_bad_index(index, message):
    write_shards()
    Path("blobs/3").write_text(index)
    refuse(message, "fpq-run", "named", "--weights=weights")
    save_file({"a": X, "b": X}, "weights/model.safetensors")
    succeed("fpq-run", "named", "--weights=weights")


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    ("mode", "expected"), [(0o700, 0o600), (0o750, 0o640), (0o711, 0o644)]
)
def test_a_folder_above_the_source_limits_a_copy(writer, mode, expected):
    Path("above/between").mkdir(parents=True)
    Path("module").rename("above/between/module")
    Path("module").symlink_to("above/between/module")
    Path("above").chmod(mode)
    for output in ("outside", "above/inside"):
        succeed(*command(writer, output))
    assert (mode_of("outside"), mode_of("above/inside")) == (expected, 0o644)


def test_weights_in_a_private_folder():
    Path("private").mkdir(0o700)
    save_file({"a": X, "b": X}, "private/model.safetensors")
    Path("private/model.safetensors").chmod(0o644)
    flags = "--weights=private", "--emit=llvm", "--side-file=side", "-o=code"
    succeed("fpq-compile", "named", *flags)
    assert mode_of("side") == mode_of("code") == 0o600


PRINT_TREE = "--cse", "--mlir-print-ir-after-all", "--mlir-print-ir-tree-dir=out/tree"


@pytest.mark.parametrize("mode", [0o600, 0o644])
@pytest.mark.parametrize(
    "flags",
    [
        PRINT_TREE,
        ["--cse", "--mlir-generate-reproducer=out/file"],
        ["--snapshot-op-locations=filename=out/file"],
        ["--snapshot-op-locations"],
        ["--cse", "--log-actions-to=out/file"],
    ],
)
def test_what_mlir_writes_is_as_private_as_the_module(flags, mode, monkeypatch):
    Path("out").mkdir()
    monkeypatch.setenv("TMPDIR", os.path.abspath("out"))
    Path("module").chmod(mode)
    succeed("fpq-opt", "module", *flags)
    assert {mode_of(path) for path in Path("out").rglob("*") if path.is_file()} == {
        mode
    }


def test_a_printed_tree_does_not_replace_an_input():
    Path("out").mkdir()
    for _ in range(2):
        succeed("fpq-opt", "module", *PRINT_TREE)
    (printed,) = Path("out").rglob("*.mlir")
    printed.write_text(MODULE)
    os.link(printed, "alias")
    for name in (printed, "alias"):
        refuse("would replace its own source", "fpq-opt", name, *PRINT_TREE)


def test_a_crash_reproducer_does_not_replace_an_input():
    flag = "--mlir-pass-pipeline-crash-reproducer=module"
    refuse("would replace its own source", "fpq-opt", "module", flag)
