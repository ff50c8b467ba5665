"""How the command `fpq` and `fpq.save` treat the files that they write."""

import dataclasses
import itertools
import json
import os
import re
import shlex
import signal
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest

import fpq
import layouts
import tiny
from folders import (
    ACL,
    grant,
    list_files,
    mode_of,
    snapshot,
    spell_differently,
    umask,
    write_files,
)
from fpq._output import formats
from fpq.checkpoint import Entry, writer
from fpq.cli import export, main
from fpq.cli.text import spell_bytes
from harness import ROOT, call
from scripts import finish, start

W = np.random.default_rng(0).standard_normal((32, 64), "f4")
ONE = {"old": np.float32([1])}
SHARDED = {name: W for name in "abc"}
WHOLE = {"config.json", "fpq.files", "model.safetensors"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(writer, "SHARD_BYTES", W.nbytes)
    with umask(0o022):
        layouts.write(Path("in"), {"l.weight": W})
        Path("in/model.safetensors").chmod(0o644)
        Path("in/tokenizer.json").write_text("theirs")
        yield


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs the command in this process, and returns what it prints."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["fpq", *map(str, words)])
        monkeypatch.setattr(signal, "signal", lambda *_: None)
        main()
        return capsys.readouterr()

    return run


@pytest.fixture
def refuse(run):
    def refuse(message, *words):
        before = snapshot()
        with pytest.raises(SystemExit, match=re.escape(message)):
            run(*words)
        assert snapshot() == before

    return refuse


def save_while(action, path):
    def read():
        action()
        return W

    fpq.save(path, {"w": dataclasses.replace(Entry.wrap("w", W), read=read)})


# An output never replaces an input.


def test_weights_are_not_replaced(refuse):
    for output in spell_differently("in/model.safetensors"):
        refuse("would replace its own source", "quantize", "in", "-o", output)
    Path("link").symlink_to("in")
    for output in ("link", "in/absent/..", "here/in/"):
        refuse("would replace its own source", "quantize", "in", "-o", output)
    with pytest.raises(fpq.Error, match="would replace its own source"):
        fpq.save("soft.safetensors", fpq.open_checkpoint("in"))


def test_a_source_that_links_into_the_output(refuse):
    fpq.save("store", {"l.weight": W})
    Path("store/config.json").write_text("{}")
    Path("in/model.safetensors").unlink()
    Path("in/model.safetensors").symlink_to("../store/model.safetensors")
    refuse("its own source, in/model.safetensors", "quantize", "in", "-o", "store")


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
def test_blobs_of_the_hubs_cache_are_not_replaced(name, refuse):
    Path("in", name).rename("blob")
    Path("in", name).symlink_to("../blob")
    refuse(f"its own source, in/{name}", "report", "in", "-o", "blob")


def test_other_inputs_are_not_replaced(run, refuse):
    Path("r.json").write_text('{"version": 1, "layers": {"l": {"weights": "nf4"}}}')
    report = "report", "--json", "-o"
    refuse("its own source", *report, "r.json", "in", "--recipe=r.json")
    Path("r.safetensors").symlink_to("r.json")
    for flag in ("--recipe", "--calibration"):
        refuse("its own source", "quantize", "in", flag, "r.json", "-o=r.safetensors")
    run("quantize", "in", "-o", "q")
    refuse("its own source", *report, "in/config.json", "q", "--reference=in")
    for _ in range(2):
        run(*report, "in/figures.json", "in")


def test_a_new_file_does_not_join_the_source(refuse):
    Path("in/model.safetensors").rename("in/part.safetensors")
    refuse("part of its own source", "quantize", "in", "-o", "in/q.safetensors")
    fpq.save("shards", {f"{name}.weight": W for name in "ab"})
    refuse("part of its own", "quantize", "shards", "-o", "shards/model.safetensors")


def test_export_writes_both_outputs_or_neither(run, refuse):
    tiny.write_checkpoint(tiny.gpt2, Path("m.weights"))
    words = "export", "m.weights", "--weights=nf4", "--context=8", "-o"
    refuse("would replace its own source", *words, "m.mlir")
    Path("folder.mlir").mkdir()
    refuse("is a folder", *words, "folder.mlir")
    Path("link.mlir").symlink_to("link.weights/config.json")
    refuse("promises a .json file", *words, "link.mlir")
    Path("one.mlir").symlink_to("one.weights")
    refuse("would be written over", *words, "one.mlir")


def test_loaded_tensors_may_be_saved_back():
    fpq.save("out", SHARDED)
    fpq.save("out", fpq.load("out") | ONE)
    np.testing.assert_array_equal(fpq.load("out")["c"], W)


# Permissions.


def test_new_outputs_follow_the_umask(run):
    with umask(0o027):
        run("quantize", "in", "-o", "new/out")
        run("report", "in")
    assert {mode_of(path) for path in Path("new/out").iterdir()} == {0o640}
    assert (mode_of("new/out"), mode_of("report.html")) == (0o750, 0o640)


def test_replaced_outputs_keep_their_modes(run):
    modes = {"out": 0o2710, "out/model.safetensors": 0o660, "out/tokenizer.json": 0o600}
    modes |= {"q.safetensors": 0o604, "report.html": 0o600}
    for is_first in (True, False):
        run("quantize", "in", "-o", "out")
        run("quantize", "in", "-o", "q.safetensors")
        run("report", "in")
        if is_first:
            for name, mode in modes.items():
                os.chmod(name, mode)
    assert {name: mode_of(name) for name in modes} == modes


@pytest.mark.parametrize(
    ("output", "protected"),
    [
        ("q.safetensors", "q.safetensors"),
        ("out", "out/model.safetensors"),
        ("out", "out/tokenizer.json"),
    ],
)
def test_write_protected_files_stay(output, protected, run, refuse, monkeypatch):
    run("quantize", "in", "-o", output)
    os.chmod(protected, 0o444)
    # Root may write to any file, so this answers as for another user.
    monkeypatch.setattr(os, "access", lambda path, mode: mode_of(path) >> 6 & mode)
    refuse(f"{protected}: is write-protected", "quantize", "in", "-o", output)


def test_new_shards_are_as_private_as_the_old_weights():
    fpq.save("out", ONE)
    os.chmod("out/model.safetensors", 0o600)
    fpq.save("out", SHARDED)
    assert {mode_of(path) for path in Path("out").glob("*.safetensors")} == {0o600}


def test_a_copy_is_no_more_readable_than_its_source(run):
    run("quantize", "in", "-o", "old")
    modes = {"tokenizer.json": 0o600, "model.safetensors": 0o640, "config.json": 0o604}
    for name, mode in modes.items():
        Path("in", name).chmod(mode)
    for output in ("old", "new", "q.safetensors"):
        run("quantize", "in", "-o", output)
    assert {name: mode_of(f"new/{name}") for name in modes} == modes
    assert (mode_of("old/tokenizer.json"), mode_of("q.safetensors")) == (0o600, 0o640)
    os.chmod("in", 0o700)
    run("quantize", "in", "-o", "private")
    assert (mode_of("private"), mode_of("private/config.json")) == (0o700, 0o600)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may give a file away")
def test_owner_and_group(run):
    os.mkdir("team")
    os.chown("team", 1234, 5678)
    os.chmod("team", 0o2770)
    os.chmod("in/tokenizer.json", 0o640)
    run("quantize", "in", "-o", "team")
    assert {path.stat().st_gid for path in Path("team").iterdir()} == {5678}
    assert mode_of("team/tokenizer.json") == 0o600
    os.chown("team/config.json", 11, 22)
    run("quantize", "in", "-o", "team")
    status = os.stat("team/config.json")
    assert (status.st_uid, status.st_gid, os.stat("team").st_uid) == (11, 22, 1234)


def test_access_list(run):
    Path("q.safetensors").touch()
    entries = grant("q.safetensors", user=1234)
    fpq.save("q.safetensors", ONE)
    assert os.getxattr("q.safetensors", ACL) == entries
    grant("in/tokenizer.json", user=1234)
    run("quantize", "in", "-o", "out")
    assert mode_of("out/tokenizer.json") == 0o600


def test_the_kernel_cache_is_private(monkeypatch):
    monkeypatch.setenv("FPQ_CACHE_DIR", "cache")
    with umask(0):
        fpq.compile("func.func @main(%x: f32) -> f32 { return %x : f32 }")
    assert [*map(mode_of, ["cache", *Path("cache").iterdir()])] == [0o700, 0o600]


# Nothing of the user's is deleted.


def test_other_files_stay(run, monkeypatch):
    mine = {"notes.txt": "1", ".git/HEAD": "2", "lora.safetensors": "3"}
    write_files("out", mine)
    before = snapshot("out")
    monkeypatch.chdir("out")
    for _ in range(2):
        run("quantize", "../in", "-o", ".")
    assert list_files(".") == {*mine, *WHOLE, "tokenizer.json"}
    assert snapshot().items() >= before.items()


def test_an_edited_companion_stays(run):
    assert "kept" not in run("quantize", "in", "-o", "out").err
    status = os.stat("out/tokenizer.json")
    Path("out/tokenizer.json").write_text("my own")
    os.utime("out/tokenizer.json", ns=(status.st_atime_ns, status.st_mtime_ns))
    for _ in range(2):
        assert "source's: tokenizer.json" in run("quantize", "in", "-o", "out").err
        assert Path("out/tokenizer.json").read_text() == "my own"


def test_links_in_the_output_are_not_written_through(run):
    write_files("in", {"additional_chat_templates/a.jinja": "theirs"})
    write_files("elsewhere", {"tokenizer.json": "mine"})
    os.mkdir("out")
    Path("out/tokenizer.json").symlink_to("../elsewhere/tokenizer.json")
    Path("out/additional_chat_templates").symlink_to("../elsewhere")
    run("quantize", "in", "-o", "out")
    assert snapshot("elsewhere") == {"tokenizer.json": b"mine"}


@pytest.mark.parametrize("name", [*sorted(WHOLE), "model.safetensors.index.json"])
@pytest.mark.parametrize("is_edit", [False, True])
def test_a_model_of_the_users_is_refused(name, is_edit, refuse):
    if is_edit:
        fpq.save("out", ONE)
    write_files("out", {name: "mine"})
    refuse("move it away", "quantize", "in", "-o", "out")


@pytest.mark.parametrize("exists", [False, True])
def test_files_that_arrive_during_the_write(exists):
    if exists:
        fpq.save("out", ONE)
    save_while(lambda: write_files("out", {"a/b": "mine"}), "out")
    assert list_files("out") == {*WHOLE, "a/b"} and list(fpq.load("out")) == ["w"]


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("name", ["out/config.json", "out.safetensors"])
def test_an_edit_during_the_write(name, exists):
    output = Path(name).parts[0]
    if exists:
        fpq.save(output, ONE)
    with pytest.raises(fpq.Error, match=r"was edited|changed during the write"):
        save_while(lambda: write_files(".", {name: "mine"}), output)
    assert Path(name).read_text() == "mine"


def test_another_run_that_ends_during_the_write():
    fpq.save("out", ONE)
    save_while(lambda: fpq.save("out", SHARDED), "out")
    assert list_files("out") == WHOLE and list(fpq.load("out")) == ["w"]


def test_stale_files_go(run):
    write_files("in", {"additional_chat_templates/a.jinja": ""})
    run("quantize", "in", "-o", "out")
    fpq.save("out", SHARDED)
    assert list(fpq.load("out")) == list(SHARDED)
    assert Path("out/tokenizer.json").exists()
    edited = "model-00002-of-00003.safetensors"
    Path("out", edited).write_text("mine")
    run("quantize", layouts.write(Path("bare"), {"l.weight": W}), "-o", "out")
    assert set(os.listdir("out")) == {*WHOLE, edited}


def test_a_manifest_reaches_nothing_outside():
    fpq.save("out", ONE)
    Path("out/link").symlink_to("../in")
    names = ["../in/config.json", os.path.abspath("in/config.json"), "link/config.json"]
    Path("out/fpq.files").write_text("\n".join([*WHOLE, *names, "\0", ""]))
    before = snapshot("in")
    fpq.save("out", ONE)
    assert snapshot("in") == before


def test_a_folder_of_the_first_release(run, refuse):
    """Its fpq.files has the names alone."""
    fpq.save("out", SHARDED)
    os.remove("out/fpq.files")
    write_files("out", {"tokenizer.json": "old", "README.md": "edited"})
    Path("out/fpq.files").write_text("\n".join(sorted(os.listdir("out"))) + "\n")
    written = os.stat("out/fpq.files").st_mtime
    for name in ("README.md", "config.json"):
        os.utime(f"out/{name}", (written + 1, written + 1))
    refuse("holds config.json", "quantize", "in", "-o", "out")
    os.utime("out/config.json", (written - 1, written - 1))
    run("quantize", "in", "-o", "out")
    assert list_files("out") == {*WHOLE, "tokenizer.json", "README.md"}
    assert Path("out/tokenizer.json").read_text() == "theirs"


def test_a_log_is_appended_to(run):
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        run("report", "in", "--json", "-o", f"/dev/fd/{log.fileno()}")
    first, rest = Path("log").read_text().split("\n", 1)
    assert first == "earlier" and json.loads(rest)["model"] == "in"


# Interruption.


def test_interrupted_after_each_move(monkeypatch):
    fpq.save("out", SHARDED)
    before, rename = snapshot(), Path.rename
    for last in itertools.count():
        moves = itertools.count()

        def interrupt(source, target, moves=moves, last=last):
            rename(source, target)
            if next(moves) == last:
                raise KeyboardInterrupt

        monkeypatch.setattr(Path, "rename", interrupt)
        try:
            fpq.save("out", ONE)
            break
        except KeyboardInterrupt:
            assert snapshot() == before
    assert last > len(SHARDED) and list_files("out") == WHOLE


def test_no_reader_finds_a_mix(monkeypatch):
    """Between two moves is where a run that is killed would stop."""
    fpq.save("out", SHARDED, config={"sum": 0})
    seen, rename = set(), Path.rename

    def look(source, target):
        rename(source, target)
        try:
            checkpoint = fpq.open_checkpoint("out")
        except fpq.Error:
            return
        sums = [entry.read().sum() - W.sum() for entry in checkpoint.values()]
        seen.add((checkpoint.config["sum"], *map(bool, sums)))

    monkeypatch.setattr(Path, "rename", look)
    fpq.save("out", dict.fromkeys(SHARDED, W + 1), config={"sum": 1})
    assert seen == {(0, False, False, False), (1, True, True, True)}


def test_the_next_run_clears_up_after_a_killed_one():
    fpq.save("out", ONE)
    script = """if True:
        import os, numpy, fpq
        read = lambda: os.kill(os.getpid(), 9)
        entry = fpq.checkpoint.Entry("w", (), None, numpy.dtype("f4"), 4, read)
        fpq.save("out", {"w": entry})
    """
    finish(start("-c", script), -signal.SIGKILL)
    assert fpq.load("out") == {"old": 1}
    fpq.save("out", ONE)
    assert set(os.listdir("out")) == WHOLE


# Names and sizes.


@pytest.mark.parametrize("name", ["m.gguf", "m.ONNX", "m.pt", "m.bin", "m.npz"])
def test_names_of_other_formats(name, refuse):
    message = f"promises a {name[1:].lower()} file"
    for command in ("quantize", "report"):
        refuse(message, command, "in", "-o", name)
    with pytest.raises(fpq.Error, match=message):
        fpq.save(name, ONE)


def test_names_of_reports(refuse):
    refuse("without --json", "report", "in", "-o", "r.json")
    refuse("would hold JSON", "report", "in", "--json", "-o", "r.html")


def test_the_tools_know_the_same_extensions():
    source = (ROOT / "lib/Support/Output/Outputs.cpp").read_text()
    literals = re.search(r"kKnownExtensions =([^;]*);", source)[1]
    assert literals.replace('"', "").split() == formats.KNOWN_EXTENSIONS.split()


@pytest.mark.parametrize("name", ["Qwen2.5-0.5B", "100%/%s", "n" * 255, "\x1b[2J"])
def test_odd_names(name, run):
    assert "\x1b" not in run("quantize", "in", "-o", name).out
    assert list(fpq.load(name)) == ["l.weight"]


def test_printed_sizes_are_those_written(run):
    file, kinds = gguf.GGUFWriter("m.gguf", "llama"), gguf.GGMLQuantizationType
    for name in "ab":
        blocks = gguf.quantize(np.tile(W, 8), kinds.TQ2_0)
        file.add_tensor(f"{name}.weight", blocks, raw_dtype=kinds.TQ2_0)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()

    printed = run("quantize", "m.gguf", "-o", "out")
    sizes = [path.stat().st_size for path in Path("out").glob("*.safetensors")]
    before, after = spell_bytes(os.path.getsize("m.gguf")), spell_bytes(sum(sizes))
    assert f"{before} -> {after}, 32.00 bits" in printed.out and len(sizes) == 2
    assert "no scheme for TQ2_0" in printed.err
    assert f"{16 * W.size * 4:,} bytes in place of {2 * blocks.nbytes:,}" in printed.err

    options = "--weights=nf4", "--include=a"
    run("quantize", "m.gguf", "-o", "out", *options)
    assert run("inspect", "m.gguf", *options).out == run("inspect", "out").out


@pytest.mark.parametrize(
    ("mode", "expected"), [(0o700, 0o600), (0o750, 0o640), (0o711, 0o644)]
)
def test_a_folder_above_the_source_limits_a_copy(run, mode, expected):
    Path("above/between").mkdir(parents=True)
    Path("in").rename("above/between/in")
    Path("in").symlink_to("above/between/in")
    Path("above").chmod(mode)
    run("quantize", "in/model.safetensors", "-o", "one.safetensors")
    run("quantize", "in", "-o", "out")
    for name in ("one.safetensors", "out/model.safetensors", "out/tokenizer.json"):
        assert mode_of(name) == expected
    run("quantize", "in", "-o", "above/out")
    assert mode_of("above/out/model.safetensors") == 0o644


@pytest.mark.parametrize("is_large", [False, True])
def test_the_command_that_export_prints(run, monkeypatch, is_large):
    tiny.write_checkpoint(tiny.gpt2, Path("m"))
    if is_large:
        monkeypatch.setattr(export, "MAX_EMBEDDED_BYTES", 0)
    printed = run("export", "m", "--weights=nf4", "--context=8", "-o", "libmodel.mlir")
    process = call(*shlex.split(printed.out.splitlines()[-1]))
    assert process.returncode == 0, process.stderr
    assert Path("libmodel.so").exists()
    assert Path("libmodel.bin").exists() == is_large


def test_weights_that_would_not_shrink_stay_in_floats(run):
    weights = {"a.weight": W[:, :1], "b.weight": W[:, :2], "c.weight": W}
    layouts.write(Path("short"), {name: w.copy() for name, w in weights.items()})
    notes = run("quantize", "short", "--weights=mxfp4", "-o", "out").err
    assert "'a.weight' stays as it is: it is an outer product" in notes
    assert "'b.weight' stays as it is: its weight of 256 bytes would take 544" in notes
    written = fpq.load("out")
    assert [n for n in weights if isinstance(written[n], np.ndarray)] == [*weights][:2]
    planned = run("inspect", "short", "--weights=mxfp4", "--json").out
    assert json.loads(planned) == json.loads(run("inspect", "out", "--json").out)

    run(
        "quantize", "short", "--weights=fp8_row", "--format=compressed-tensors", "-o=ct"
    )
    config = json.loads(Path("ct/config.json").read_text())["quantization_config"]
    assert config["ignore"] == ["a", "lm_head"]
