"""The command `fpq`."""

import html.parser
import json
import math
import os
import re

import ml_dtypes
import numpy as np
import pytest

import fpq
import layouts
import oracle
import tiny
from harness import assert_same_bits, call, relative_rms
from scripts import run_fpq, run_script


def write_sparse(path, tensors):
    """Writes a header, and a hole in place of the data."""
    header, end = {}, 0
    for name, (dtype, shape) in tensors.items():
        size = math.prod(shape) * {"U8": 1, "BF16": 2}[dtype]
        header[name] = {
            "dtype": dtype,
            "shape": shape,
            "data_offsets": [end, end + size],
        }
        end += size
    text = json.dumps(header).encode().ljust(1 << 17)
    path.write_bytes(len(text).to_bytes(8, "little") + text)
    os.truncate(path, 8 + len(text) + end)
    return path


def test_inspect_gpt_oss_20b(tmp_path):
    floats = {
        "embed_tokens.weight": (201088, 2880),
        "lm_head.weight": (201088, 2880),
        "norm.weight": (2880,),
    }
    tensors = {}
    for layer in range(24):
        sizes = {
            "q": (4096, 2880),
            "k": (512, 2880),
            "v": (512, 2880),
            "o": (2880, 4096),
            "router": (32, 2880),
        }
        for name, shape in sizes.items():
            floats |= {
                f"{layer}.{name}.weight": shape,
                f"{layer}.{name}.bias": shape[:1],
            }
        floats |= {f"{layer}.norms": (2, 2880), f"{layer}.sinks": (64,)}
        for name, rows in (("gate_up", 5760), ("down", 2880)):
            stem = f"{layer}.experts.{name}_proj"
            tensors |= {
                f"{stem}_blocks": ("U8", (32, rows, 90, 16)),
                f"{stem}_scales": ("U8", (32, rows, 90)),
            }
            floats[f"{stem}_bias"] = 32, rows
    path = write_sparse(
        tmp_path / "m.safetensors",
        tensors | {name: ("BF16", shape) for name, shape in floats.items()},
    )
    total = json.loads(run_fpq("inspect", path, "--json"))["total"]
    assert (total["bytes"], total["weights"]) == (13_761_264_768, 20_914_757_184)
    assert run_fpq("inspect", path).split()[-3:] == ["12.81", "GiB", "5.26"]


def test_quantize_needs_little_memory(tmp_path):
    """Each of the eight is 200 MB, and all of them would pass the limit."""
    path = write_sparse(
        tmp_path / "m.safetensors",
        {f"{i}.weight": ("BF16", (25000, 4000)) for i in range(8)},
    )
    script = """
    import re, fpq.cli
    fpq.cli.main()
    print(re.search(r"VmHWM:(.*)kB", open("/proc/self/status").read())[1])
    """
    peak = run_script(
        script, "quantize", path, "-o", tmp_path / "out", "--weights=nvfp4"
    ).split()[-1]
    assert int(peak) * 1024 < 2 * 200e6 + 500e6
    assert len(list(tmp_path.glob("out/*.safetensors"))) == 3


def test_quantize(tmp_path):
    weights, source = tiny.write_checkpoint(tiny.gpt2, tmp_path / "in")
    (source / "tokenizer.json").write_text("{}")
    options = "--weights=nf4", "--exclude=c_attn"
    assert "3 of 16 tensors" in run_fpq(
        "quantize", source, "-o", tmp_path / "out", *options
    )
    result = fpq.open_checkpoint(tmp_path / "out")
    expected = oracle.round_trip(weights["c_fc.weight"].T, oracle.SCHEMES["nf4"])
    assert_same_bits(result["transformer.h.0.mlp.c_fc.weight"].read_rows(), expected)
    assert (result.folder / "tokenizer.json").exists()
    assert run_fpq("inspect", source, *options) == run_fpq("inspect", result.path)

    for arguments, message in (
        ([source, "-o", source], "would replace its own source"),
        ([source, "-o", tmp_path / "x", "--include=typo"], "'typo' matches no layer"),
        (
            [
                source,
                "-o",
                tmp_path / "x",
                "--format=compressed-tensors",
                "--weights=nf4",
            ],
            "no layout for nf4",
        ),
    ):
        assert message in run_fpq("quantize", *arguments, status=1)
    for command, name in (("report", "config.json"), ("export", "model.safetensors")):
        assert f"{source / name}: " in run_fpq(
            command, source, "-o", source / name, status=1
        )
    broken = np.ones((2, 32), ml_dtypes.bfloat16)
    broken[1, 0] = np.inf
    layouts.write(source, {"w.weight": broken})
    message = run_fpq("quantize", source, "-o", tmp_path / "out", status=1)
    assert "tensor 'w.weight' holds a NaN or an infinity, at [1, 0]" in message
    assert len(fpq.load(tmp_path / "out")) == 16


def expand(pattern):
    """Returns the names that a row of `inspect` stands for."""
    if not (match := re.search(r"\{(.*?)\}", pattern)):
        return [pattern]
    runs = [run.split("..") for run in match[1].split(",")]
    return [
        f"{pattern[: match.start()]}{number}{rest}"
        for run in runs
        for number in range(int(run[0]), int(run[-1]) + 1)
        for rest in expand(pattern[match.end() :])
    ]


def test_inspect_folds_repeated_layers(tmp_path):
    w = np.ones((2, 32), "f4")
    tensors = {f"layers.{i}.up.weight": w for i in range(12)}
    tensors |= {f"layers.{i}.experts.{e}.w1": w for i in (1, 2, 4) for e in range(3)}
    tensors |= {"layers.5.up.weight": w.astype("f2"), "layers.7.up.weight": w[:1]}
    tensors |= dict.fromkeys(["layers.6.experts.0.w1", "fc1", "fc2", "a.1", "a.01"], w)
    fpq.save(tmp_path / "m", tensors)

    def list_rows(*options):
        table = run_fpq("inspect", tmp_path / "m", *options).split("\n\n")[0]
        return {row.split()[0]: row.split()[1:] for row in table.splitlines()[1:]}

    rows = list_rows()
    assert rows["layers.{0..4,6,8..11}.up.weight"][:3] == ["2x32", "f32", "640"]
    assert rows["layers.{1..2,4}.experts.{0..2}.w1"][3:] == ["2.25", "KiB", "32.00"]
    assert len(rows) == 9
    assert sorted(name for row in rows for name in expand(row)) == sorted(tensors)
    assert list_rows("--all").keys() == tensors.keys()


def test_report(tmp_path):
    name = '</td><script>alert("\x1b")</script>.weight'
    w = np.random.default_rng(0).standard_normal((256, 512), "f4")
    source = layouts.write(tmp_path / "in", {name: w})
    studies = json.loads(run_fpq("report", source, "--json"))["studies"]
    assert [round(study["total"]["snr_db"], 1) for study in studies] == pytest.approx(
        [18.8, 20.4, 20.7], abs=0.11
    )
    (grid,) = studies[0]["grids"]
    assert grid["values"] == pytest.approx(np.unique(layouts.E2M1) / 6)
    # The floor rule clips the weights past 6, and none is past 8.
    beyond = [
        count
        for edge, count in zip(grid["edges"], grid["counts"], strict=False)
        if edge >= 1
    ]
    assert min(beyond[:15]) > 0 == max(beyond[17:])

    run_fpq("quantize", source, "--weights=mxfp4", "-o", tmp_path / "q")
    run_fpq("report", tmp_path / "q", "--reference", source, "-o", tmp_path / "r.html")
    parser, tags, texts = html.parser.HTMLParser(), [], []
    parser.handle_starttag = lambda *tag: tags.append(tag)
    parser.handle_data = texts.append
    parser.feed((tmp_path / "r.html").read_text())
    assert name.replace("\x1b", r"\x1b") in texts
    assert f"{100 * studies[0]['total']['relative_rms']:.2f}%" in texts
    assert not [
        tag
        for tag in tags
        if tag[0] == "script" or {"src", "href"} & dict(tag[1]).keys()
    ]
    assert "\x1b" not in run_fpq("inspect", source)


@pytest.mark.parametrize("model", tiny.CONFIGS)
def test_export(model, tmp_path):
    weights, source = tiny.write_checkpoint(model, tmp_path / "in")
    module, tokens = tmp_path / "m.mlir", tiny.TOKENS[0]
    run_fpq(
        "export",
        source,
        "-o",
        module,
        "--weights=mxfp4",
        "--embeddings",
        "--context=16",
    )
    table = weights["lm_head.weight"]
    table[:] = oracle.round_trip(table, tiny.MXFP4)
    expected = model(weights, tokens)

    compiled = fpq.compile(module, weights=tmp_path / "m.weights")
    caches = np.zeros((2, *compiled["decode"].arguments[2].shape), "f4")
    assert (
        relative_rms(compiled["prefill"](tokens[:-1], 0, *caches), expected[-2]) < 1e-5
    )
    inputs = []
    for index, array in enumerate([tokens[-1:], len(tokens) - 1, *caches]):
        np.save(tmp_path / f"{index}.npy", array)
        inputs.append(f"--input={tmp_path}/{index}.npy")

    def decode(checkpoint):
        return call(
            "fpq-run",
            module,
            "--entry=decode",
            f"--weights={checkpoint}",
            *inputs,
            f"--output={tmp_path}/y.npy",
        )

    assert decode(tmp_path / "m.weights").returncode == 0
    assert relative_rms(np.load(tmp_path / "y.npy"), expected[-1]) < 1e-5
    assert "it has no tensor '" in decode(source).stderr
    run_fpq(
        "quantize",
        source,
        "-o",
        tmp_path / "other",
        "--embeddings",
        "--weights=<i4, block = [32], scale = f8E8M0FNU>",
    )
    assert "but the module takes mxfp4" in decode(tmp_path / "other").stderr
    os.truncate(tmp_path / "m.weights/model.safetensors", 5000)
    assert "is cut off" in decode(tmp_path / "m.weights").stderr
