"""compressed-tensors is fitted to its consumers. Names alone tell the layers here."""

import dataclasses
import re

import gguf
import numpy as np
import pytest

import fpq
import layouts
from decoding import list_quantized, read_quantization
from harness import relative_rms

pytestmark = pytest.mark.filterwarnings("ignore::fpq.Remark")
FORMAT = "compressed-tensors"
Q, K, V, OUT = (f"model.layers.0.self_attn.{x}_proj.weight" for x in "qkvo")
BF16 = {"model_type": "llama", "dtype": "bfloat16"}


def draw(sizes, shape=(128, 128)):
    rng = np.random.default_rng(0)
    return {
        name: size * rng.standard_normal(shape, "f4") for name, size in sizes.items()
    }


ATTENTION = draw({Q: 1, K: 3, V: 0.3, OUT: 2})


@pytest.fixture
def quantize(tmp_path):
    def run(*schemes, arrays=ATTENTION, **options):
        source = layouts.write(tmp_path / "floats", arrays, **BF16)
        summary = fpq.quantize_checkpoint(
            source, tmp_path / "q", *schemes, **{"format": FORMAT} | options
        )
        return summary, fpq.open_checkpoint(tmp_path / "q")

    return run


@pytest.mark.parametrize("scheme", ["nvfp4", "fp8_tensor"])
def test_fused_layers_share_a_scale(scheme, quantize):
    _, written = quantize(scheme)
    scales = {name: entry.read().parts[-1].item() for name, entry in written.items()}
    assert scales[Q] == scales[K] == scales[V] != scales[OUT]
    alone = fpq.quantize(ATTENTION[K], written[K].scheme)
    assert np.array_equal(written[K].read_rows(), alone.dequantize())


def test_fused_layers_share_a_scheme(quantize):
    with pytest.warns(fpq.Remark, match="widest of each group goes to .*q_proj"):
        _, written = quantize({"v_proj": "mxfp8_e4m3", "": "mxfp4"})
    assert [written[name].format for name in (Q, K, V)] == ["mxfp8_e4m3"] * 3
    assert written[OUT].format == "mxfp4"

    summary, written = quantize(exclude="v_proj")
    assert list_quantized(written.path) == {OUT}
    assert "131,072 in layers that vLLM fuses with others in floats" in str(summary)
    assert (
        "model.layers.0.self_attn.qkv_proj" in read_quantization(written.path)["ignore"]
    )


@pytest.mark.parametrize(
    "schemes", [["fp8_group"], ["nvfp4", "int8"], ["int8", "int8"]], ids=" ".join
)
def test_what_vllm_rejects_is_refused(schemes, quantize):
    with pytest.raises(fpq.Error, match=r"vLLM does not load .* to 'transformers'"):
        quantize(*schemes)
    assert quantize(*schemes, consumer="transformers")[0].quantized == 4


def test_bad_options(quantize):
    for options, message in (
        ({"consumer": "sglang"}, "unknown consumer 'sglang'"),
        ({"consumer": "vllm", "format": "fpq"}, "goes with the format"),
        ({"format": "gguf"}, "unknown format 'gguf'"),
        ({"weights": "nvfp4", "activations": "nvfp4"}, "needs a static scale"),
        ({"rank": 4}, "needs --calibration"),
    ):
        with pytest.raises(fpq.Error, match=message):
            quantize(**options)


@pytest.mark.parametrize(
    "activations, format", [(None, "pack-quantized"), ("int8_row", "int-quantized")]
)
def test_int8(activations, format, quantize):
    _, written = quantize("int8_row", activations)
    assert read_quantization(written.path)["format"] == format
    assert relative_rms(written[Q].read_rows(), ATTENTION[Q]) < 0.01


def test_float_experts_are_ignored(quantize):
    stack = draw({"model.layers.0.mlp.experts.down_proj": 1}, (4, 64, 64))
    _, written = quantize(arrays=ATTENTION | stack)
    ignored = read_quantization(written.path)["ignore"]
    patterns = [name[3:] for name in ignored if name.startswith("re:")]
    assert any(re.match(p, "model.layers.0.mlp.experts.0.gate_proj") for p in patterns)
    assert not any(re.match(p, Q) for p in patterns)


def test_layers_that_vllm_builds_in_floats(quantize):
    indexer = draw({"model.layers.0.self_attn.indexer.wk.weight": 1})
    for consumer, count in ((None, 4), ("transformers", 5)):
        summary, _ = quantize(arrays=ATTENTION | indexer, consumer=consumer)
        assert summary.quantized == count


def test_gguf_of_an_unknown_model_is_refused(tmp_path):
    file = gguf.GGUFWriter(tmp_path / "m.gguf", "gpt2")
    file.add_tensor("blk.0.ffn_up.weight", ATTENTION[Q])
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
    with pytest.raises(fpq.Error, match="but not 'gpt2'"):
        fpq.quantize_checkpoint(tmp_path / "m.gguf", tmp_path / "q", format=FORMAT)
    with pytest.raises(fpq.Error, match="which a GGUF file lacks"):
        fpq.save(
            tmp_path / "q", fpq.open_checkpoint(tmp_path / "m.gguf"), format=FORMAT
        )
    assert not (tmp_path / "q").exists()


def save(path, tensors, **options):
    fpq.save(path, tensors, format=FORMAT, config=BF16, **options)
    return fpq.load(path)


def test_standard_nvfp4_keeps_its_codes(tmp_path):
    tensors = {name: fpq.quantize(w, "nvfp4") for name, w in ATTENTION.items()}
    with pytest.warns(fpq.Remark, match="block scales are rounded again") as remarks:
        written = save(tmp_path, tensors)
    assert len({written[name].parts[2].item() for name in (Q, K, V)}) == 1
    changes = {}
    for name, q in tensors.items():
        assert np.array_equal(written[name].parts[0], q.parts[0])
        changes[name] = relative_rms(written[name].dequantize(), q.dequantize())
    assert changes[K] < 2e-7 and changes[OUT] < 2e-7
    (text,) = (str(r.message) for r in remarks if "again" in str(r.message))
    said = float(re.search(r"up to ([\d.]+)%", text)[1]) / 100
    assert said == pytest.approx(max(changes.values()), rel=0.1)
    assert "quantize from the floats" in text


def test_scales_that_would_underflow_are_refused(tmp_path):
    floats = draw({Q: 1, K: 1e6})
    with pytest.raises(fpq.Error, match=r"q_proj.* would change it by"):
        save(tmp_path / "q", {n: fpq.quantize(w, "nvfp4") for n, w in floats.items()})
    assert not (tmp_path / "q").exists()


@pytest.mark.parametrize("scheme", ["fp8_block", "int4"])
def test_scales_take_the_models_type(scheme, tmp_path):
    q = fpq.quantize(draw({OUT: 1}, (130, 256))[OUT], scheme)
    with pytest.warns(fpq.Remark, match="scales are rounded to it"):
        written = save(tmp_path / "bf16", {OUT: q})[OUT]
    assert written.scheme.scale == "bf16"
    assert np.array_equal(written.parts[0], q.parts[0])
    assert np.array_equal(written.scales, q.scales.astype(written.scales.dtype))
    fpq.save(tmp_path / "any", {OUT: q}, format=FORMAT)
    assert np.array_equal(fpq.load(tmp_path / "any")[OUT].dequantize(), q.dequantize())


def test_static_scales_of_fused_layers(tmp_path):
    """vLLM would round FP8 codes again, and clip to the narrowest input."""
    how = {Q: 0.5, K: 2.0, V: 1.0}
    entries = {
        name: fpq.checkpoint.Entry.wrap(
            name, fpq.quantize(ATTENTION[name], "fp8_tensor")
        )
        for name in how
    }
    for name, scale in how.items():
        activations = fpq.Activations("fp8_tensor", scale=scale)
        entries[name] = dataclasses.replace(entries[name], activations=activations)
    save(tmp_path, entries, consumer="vllm")
    for name, entry in fpq.open_checkpoint(tmp_path).items():
        assert (entry.format, entry.activations.scale) == ("fp8_row", 2.0)
        assert np.array_equal(entry.read_rows(), entries[name].read_rows())


def test_what_the_layout_cannot_hold_is_decoded(tmp_path):
    tensors = {name: fpq.quantize(w, "mxfp4") for name, w in ATTENTION.items()}
    tensors[V] = fpq.quantize(ATTENTION[V], "mxfp8_e4m3")
    tensors["model.embed_tokens.weight"] = tensors["lm_head.weight"] = tensors[Q]
    with pytest.warns(fpq.Remark, match="as decoded values in bf16"):
        written = save(tmp_path, tensors)
    assert list_quantized(tmp_path) == {OUT, "lm_head.weight"}
    for name in tensors.keys() - list_quantized(tmp_path):
        assert np.array_equal(written[name].astype("f4"), tensors[name].dequantize())
