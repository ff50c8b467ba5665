"""Reading and writing checkpoints. test/Producers has files from the real libraries."""

import dataclasses
import json
import os
import struct
from pathlib import Path

import gguf
import numpy as np
import pytest

import fpq
import layouts
import oracle
from fpq import _tensor
from fpq.checkpoint import Entry, writer
from harness import assert_same_bits
from layouts import E4M3, F32, U8

Kind = gguf.GGMLQuantizationType


def load_one(path):
    (tensor,) = fpq.load(path).values()
    return tensor.dequantize()


@pytest.mark.parametrize("name", layouts.ALL)
def test_layouts(name, tmp_path):
    arrays, config, values = layouts.ALL[name]()
    checkpoint = fpq.open_checkpoint(layouts.write(tmp_path / "in", arrays, config))
    assert_same_bits(load_one(checkpoint.path), values)
    (entry,) = checkpoint.values()
    has_scale = any("input" in key for key in arrays)
    assert (entry.activations and entry.activations.scale) == (
        0.5 if has_scale else None
    )

    for format in ["fpq"] + ["compressed-tensors"] * name.startswith("comp"):
        fpq.save(tmp_path / format, checkpoint, format=format)
        assert_same_bits(load_one(tmp_path / format), values)
        assert (
            fpq.open_checkpoint(tmp_path / format)[entry.name].activations
            == entry.activations
        )


@pytest.mark.parametrize("name", layouts.ALL)
def test_missing_and_misshapen_parts(name, tmp_path):
    arrays, config, _ = layouts.ALL[name]()
    for key in (key for key in arrays if "input" not in key and "g_idx" not in key):
        without = {other: x for other, x in arrays.items() if other != key}
        for broken in (without, arrays | {key: np.append(arrays[key], arrays[key])}):
            with pytest.raises(
                fpq.Error, match=r"model.safetensors: tensor '(l\.|up_)"
            ):
                fpq.open_checkpoint(layouts.write(tmp_path, broken, config))


def write_gguf(path, kind, blocks, **floats):
    file = gguf.GGUFWriter(path, "test")
    file.add_tensor("l.weight", blocks, raw_dtype=kind)
    for name, array in floats.items():
        file.add_tensor(f"l.{name}", array)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
    return path


GGUF_TYPES = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 IQ4_NL IQ4_XS MXFP4 NVFP4 Q2_K Q4_K Q5_K Q6_K"


@pytest.mark.parametrize("name", [*GGUF_TYPES.split(), "Q3_K"])
def test_gguf(name, tmp_path):
    size = gguf.GGML_QUANT_SIZES[Kind[name]][1]
    blocks = layouts.draw(256, 5, 6, size)
    blocks[..., :4] &= 0x7B if "FP4" in name else 0xBF
    if name in ("Q2_K", "Q3_K", "Q6_K"):
        # These end in their f16 scales, which must be finite too.
        blocks[..., -3::2] &= 0xBF
    blocks[0, 0, :4] = 0x7F if name == "NVFP4" else 0
    path = write_gguf(tmp_path / "m.gguf", Kind[name], blocks.reshape(5, -1))
    entry = fpq.open_checkpoint(path)["l.weight"]
    assert_same_bits(
        entry.read_rows(), gguf.dequantize(blocks.reshape(5, -1), Kind[name])
    )
    assert (entry.nbytes, entry.scheme is None) == (blocks.nbytes, name == "Q3_K")
    if entry.scheme:
        assert entry.read().nbytes == blocks.nbytes

    os.truncate(path, path.stat().st_size - 40)
    with pytest.raises(fpq.Error, match=r"m.gguf: tensor 'l.weight' is cut off"):
        fpq.open_checkpoint(path)


def test_faults_of_other_tools(tmp_path):
    def fill(byte, *shape):
        return np.full(shape, byte, U8)

    arrays = {
        "l.weight_packed": fill(0x77, 1, 8),
        "l.weight_scale": fill(0x7E, 1, 1).view(E4M3),
        "l.weight_global_scale": F32([896]),
    }
    config = layouts.configure("float", 4, "tensor_group", group_size=16)
    assert load_one(layouts.write(tmp_path, arrays, config))[0, 0] == 3

    block = np.hstack([fill(0x7C, 1, 4), fill(0x22, 1, 32)])
    assert load_one(write_gguf(tmp_path / "a.gguf", Kind.NVFP4, block))[0, 0] == 384
    assert (
        load_one(write_gguf(tmp_path / "b.gguf", Kind.NVFP4, block, scale=F32([0.5])))[
            0, 0
        ]
        == 192
    )

    rows = [
        fpq.QuantizedTensor(
            "nvfp4", (1, 16), [fill(0x22, 1, 8), fill(0x38, 1, 1), F32(g)]
        )
        for g in (1, 3)
    ]
    assert _tensor.stack(rows).dequantize()[:, 0, 0].tolist() == [1, 3]

    arrays, config, _ = layouts.bitsandbytes((1, 67))
    arrays |= {
        "l.weight": np.vstack([fill(0xFF, 32, 1), U8([[0xF2], [0xA7]])]),
        "l.weight.absmax": F32([1, 1]),
    }
    values = F32([[1] * 65 + [-0.5, 0.25]])
    assert_same_bits(
        load_one(layouts.write(tmp_path, arrays, config)),
        fpq.quantize(values, "nf4").dequantize(),
    )

    arrays, config, _ = layouts.bitsandbytes((1, 64), nested=True)
    arrays |= {
        "l.weight": fill(0xFF, 32, 1),
        "l.weight.absmax": U8([255]),
        "l.weight.nested_absmax": F32([0.5]),
    }
    assert load_one(layouts.write(tmp_path, arrays, config))[0, 0] == 2


def build_tensors():
    x = np.linspace(-2, 3, 3 * 70, dtype=F32).reshape(3, 70)
    x = x * x * x  # numpy's power rounds differently from one processor to the next.
    tensors = {
        name: fpq.quantize(x, str(scheme)) for name, scheme in oracle.SCHEMES.items()
    }
    return tensors | {"floats": x, "counts": np.arange(3)}


def assert_same_tensors(actual, expected):
    assert actual.keys() == expected.keys()
    for name, tensor in expected.items():
        if isinstance(tensor, np.ndarray):
            assert_same_bits(actual[name], tensor)
        else:
            assert actual[name].scheme == tensor.scheme
            assert_same_bits(actual[name].dequantize(), tensor.dequantize())


def test_version_1_opens():
    stored = fpq.load(Path(__file__).parent / "Inputs" / "version1.safetensors")
    assert len(stored) == 36
    assert_same_tensors(
        stored, {name: x for name, x in build_tensors().items() if name in stored}
    )


def test_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SHARD_BYTES", 2000)
    fpq.save(tmp_path / "m", build_tensors())
    assert_same_tensors(fpq.load(tmp_path / "m"), build_tensors())
    _, second, third, *_ = sorted(tmp_path.glob("m/*.safetensors"))
    os.truncate(third, third.stat().st_size - 1)
    with pytest.raises(fpq.Error, match=f"{third.name}: tensor '.+' is cut off"):
        fpq.load(tmp_path / "m")
    second.unlink()
    with pytest.raises(fpq.Error, match=f"{second.name} is missing, with tensor '"):
        fpq.load(tmp_path / "m")
    (tmp_path / "m" / "model.safetensors.index.json").unlink()
    with pytest.raises(fpq.Error, match=f"{second.name} is missing"):
        fpq.load(tmp_path / "m")


@pytest.mark.parametrize("name", ["m", "m.safetensors"])
def test_interrupted_write(name, tmp_path, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(writer, "SHARD_BYTES", 2000)
    fpq.save(tmp_path / name, {"first.absmax": F32([0])})
    assert fpq.load(tmp_path / name) == {"first.absmax": 0}
    fpq.save(tmp_path / name, {"old": F32([1])})
    last = Entry("last", (1,), None, np.dtype(F32), 4, interrupt)
    with pytest.raises(KeyboardInterrupt):
        fpq.save(tmp_path / name, build_tensors() | {"last": last})
    assert (fpq.load(tmp_path / name), os.listdir(tmp_path)) == ({"old": 1}, [name])


def test_refusals(tmp_path):
    def refuses(path, message):
        with pytest.raises(fpq.Error, match=message):
            fpq.load(path)

    arrays, _, _ = layouts.compressed_int4()
    refuses(layouts.write(tmp_path, arrays), "no config.json names the method")
    refuses(
        layouts.write(tmp_path, arrays, {"quant_method": "hqq"}),
        "config.json: unknown quantization method 'hqq'",
    )
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    refuses(tmp_path, "unpickles nothing")
    refuses(tmp_path / "pytorch_model.bin", "unpickles nothing")
    refuses(tmp_path / "none", "no such file or folder")
    with pytest.raises(fpq.Error, match=r"'l\.weight': .* no layout for nf4"):
        fpq.save(
            tmp_path / "out",
            {"l.weight": fpq.quantize(F32([[1] * 16]), "nf4")},
            format="compressed-tensors",
        )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_configuration_as_editors_save_it(encoding, tmp_path):
    arrays, config, values = layouts.modelopt_nvfp4()
    text = json.dumps({"quantization": {"quant_algo": config["quant_algo"]}}, indent=1)
    (layouts.write(tmp_path, arrays) / "hf_quant_config.json").write_text(
        text, encoding, newline="\r\n"
    )
    assert_same_bits(load_one(tmp_path), values)


def write_header(path, header, data=bytes(16)):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path


def describe(dtype, shape, *offsets):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (
            {"a": describe("U8", [13], 0, 13), "b": describe("F4", [2, 3], 13, 16)},
            "'b' has rows of F4 that are no whole bytes",
        ),
        ({"a": describe("U8", [1] * 64 + [16], 0, 16)}, "the limits of rank 16"),
        (b'{"a":' + b"[" * 500_000, "is no safetensors file"),
    ],
    ids=["odd F4", "rank", "nesting"],
)
def test_odd_headers(header, message, tmp_path):
    with pytest.raises(fpq.Error, match=message):
        fpq.load(write_header(tmp_path / "m.safetensors", header))


def test_a_whole_file_goes_before_an_old_index(tmp_path):
    fpq.save(tmp_path / "m", {"w": F32([1])})
    index = {"weight_map": {"w": "gone.safetensors"}}
    (tmp_path / "m/model.safetensors.index.json").write_text(json.dumps(index))
    assert fpq.load(tmp_path / "m") == {"w": 1}


def test_a_rotated_weight_does_not_pass_for_a_plain_one(tmp_path):
    entry = Entry.wrap("w", fpq.quantize(np.ones((1, 32), F32), "mxfp4"))
    fpq.save(tmp_path / "m", {"w": dataclasses.replace(entry, hadamard=32)})
    with pytest.raises(fpq.Error, match="'w' is rotated"):
        fpq.load(tmp_path / "m")


def build_gguf(fields=(), tensors=()):
    """A field is its key and its bytes. A tensor is its name, size, type and offset."""

    def spell(name):
        return struct.pack("<Q", len(name)) + name.encode()

    parts = [b"GGUF", struct.pack("<IQQ", 3, len(tensors), len(fields))]
    parts += [spell(key) + value for key, value in fields]
    parts += [spell(name) + struct.pack("<IQIQ", 1, *rest) for name, *rest in tensors]
    return b"".join(parts)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (build_gguf([("a", struct.pack("<IIQ", 9, 0, 2**60))]), "amid its header"),
        (build_gguf([], [("a", 8, 99, 0)]), "'a' has type 99"),
        (build_gguf([], [("a", 8, 0, 0), ("b", 8, 0, 0)]), "'b' does not start where"),
    ],
    ids=["endless array", "unknown type", "overlap"],
)
def test_damaged_gguf(content, message, tmp_path):
    (tmp_path / "m.gguf").write_bytes(content + bytes(96))
    with pytest.raises(fpq.Error, match=message):
        fpq.load(tmp_path / "m.gguf")


def test_gguf_past_4_gib(tmp_path):
    alignment = "general.alignment", struct.pack("<II", 4, 32)
    path = tmp_path / "m.gguf"
    path.write_bytes(build_gguf([alignment], [("a", 2**30, 0, 0), ("b", 8, 0, 2**32)]))
    os.truncate(path, 2**32 + 256)
    assert fpq.open_checkpoint(path)["b"].read().tolist() == [0] * 8
