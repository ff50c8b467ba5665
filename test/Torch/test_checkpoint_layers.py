"""A checkpoint's layers are those of its model."""

import json
import sys

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers

import fpq
import fpq.torch
from architectures import build
from decoding import list_quantized
from fpq._layers import Role
from fpq.checkpoint import structure
from scripts import run_script
from tiny_diffusers import build_flux

pytestmark = pytest.mark.filterwarnings("ignore::fpq.Remark")
# Tied and untied, Conv1D, stacks of three kinds, routers that are linear layers,
# weights that are split on load, a bare parameter, and a base model with no prefix.
MODELS = [
    "llama",
    "gpt2",
    "mixtral",
    "granitemoe",
    "llama4_text",
    "hunyuan_v1_moe",
    "jamba",
    "nomic_bert",
    "t5",
    "gemma3",
]


def save(name, folder, **fields):
    model = build(name, **fields)
    model.save_pretrained(folder / "floats")
    return model, folder / "floats"


def edit_config(folder, **fields):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def count_floats(model):
    floats = (w for w in model.parameters() if not isinstance(w, fpq.torch.Weight))
    return sum(w.nbytes for w in floats)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("embeddings", [False, True])
def test_same_weights_as_quantize_(name, embeddings, tmp_path):
    model, floats = save(name, tmp_path)
    summary = fpq.quantize_checkpoint(
        floats, tmp_path / "q", "nvfp4", embeddings=embeddings
    )
    assert not summary.notes
    written = fpq.open_checkpoint(tmp_path / "q")
    assert list(written) == list(fpq.open_checkpoint(floats))

    fpq.torch.quantize_(model, "nvfp4", embeddings=embeddings)
    assert f"{count_floats(model):,} bytes stay in floats" in str(summary)
    fpq.torch.save(model, tmp_path / "expected")
    expected = fpq.open_checkpoint(tmp_path / "expected")
    if name == "nomic_bert":
        # Its q, k and v are one tensor in the checkpoint, under one global scale.
        assert written["encoder.layers.0.attn.Wqkv.weight"].scheme
        return
    assert list_quantized(written.path) == list_quantized(expected.path)
    for key, entry in written.items():
        assert np.array_equal(entry.read_rows(), expected[key].read_rows()), key


@pytest.mark.parametrize("name", ["gpt2", "mixtral", "granitemoe", "hunyuan_v1_moe"])
def test_names_agree_with_the_model(name, tmp_path):
    _, floats = save(name, tmp_path)
    fpq.quantize_checkpoint(floats, tmp_path / "model", "nvfp4")
    edit_config(floats, architectures=None)
    fpq.quantize_checkpoint(floats, tmp_path / "names", "nvfp4")
    by_model, by_names = (fpq.open_checkpoint(tmp_path / n) for n in ("model", "names"))
    for key, entry in by_model.items():
        assert np.array_equal(entry.read_rows(), by_names[key].read_rows()), key


def test_patterns_match_either_name(tmp_path):
    _, floats = save("mixtral", tmp_path, tie_word_embeddings=True)

    def quantize(**options):
        fpq.quantize_checkpoint(floats, tmp_path / "q", "mxfp4", **options)
        return list_quantized(tmp_path / "q")

    experts = quantize(include=r"mlp\.experts")
    assert len(experts) == 12
    assert quantize(include="block_sparse_moe") == experts
    assert quantize(exclude="lm_head") == quantize()
    assert quantize(include="lm_head") == {"model.embed_tokens.weight"}
    with pytest.raises(fpq.Error, match=r"in one parameter.*experts\.gate_up_proj"):
        quantize(exclude="w3")


def test_tensors_that_the_model_does_not_hold_stay(tmp_path):
    _, floats = save("llama", tmp_path)
    extra = np.random.default_rng(0).standard_normal((64, 128), "f4")
    arrays = {name: np.array(x) for name, x in fpq.load(floats).items()}
    path = floats / "model.safetensors"
    safetensors.numpy.save_file(arrays | {"mtp.fc.weight": extra}, path)
    with pytest.warns(fpq.Remark, match=r"32,768 in tensors that the model does not"):
        fpq.quantize_checkpoint(floats, tmp_path / "q")
    assert np.array_equal(fpq.load(tmp_path / "q")["mtp.fc.weight"], extra)


@pytest.mark.parametrize(
    "fields, cause",
    [
        ({"architectures": ["pipeline"]}, "has no model pipeline"),
        ({"intermediate_size": 64}, "has the shape"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers is 1000000000"),
        ({"num_hidden_layers": 8}, "has no tensor for"),
    ],
)
def test_names_are_the_fallback(fields, cause, tmp_path):
    _, floats = save("llama", tmp_path)
    edit_config(floats, **fields)
    with pytest.warns(fpq.Remark, match=f"told by their names, since .*{cause}"):
        assert fpq.quantize_checkpoint(floats, tmp_path / "q").quantized == 9


def test_without_transformers(tmp_path, monkeypatch):
    _, floats = save("llama", tmp_path)
    structure.ask_model.cache_clear()
    monkeypatch.setitem(sys.modules, "transformers", None)
    summary = fpq.quantize_checkpoint(floats, tmp_path / "q")
    structure.ask_model.cache_clear()
    assert summary.quantized == 9 and "not installed" in summary.notes[0]


def test_a_child_asks_the_model_and_runs_no_custom_code(tmp_path):
    _, floats = save("mixtral", tmp_path)
    (floats / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit_config(floats, auto_map={"AutoConfig": "custom.C", "AutoModel": "custom.M"})
    script = """
    import sys, fpq
    summary = fpq.quantize_checkpoint(*sys.argv[1:], include="mlp.experts")
    print(summary.quantized, summary.notes, "torch" in sys.modules)
    """
    assert run_script(script, floats, tmp_path / "q").strip() == "12 [] False"
    assert not (tmp_path / "ran").exists()


def test_weights_that_are_transposed_on_load(tmp_path):
    """Qwen3-VL's published stacks are [E, K, N], and the model's [E, N, K]."""
    model = build("qwen3_vl_moe")
    model.config.architectures = [type(model).__name__]
    arrays = {name: w.numpy() for name, w in model.state_dict().items()}
    name = "model.language_model.layers.0.mlp.experts.gate_up_proj"
    rows = arrays[name]
    arrays[name] = rows.swapaxes(1, 2)
    fpq.save(tmp_path / "floats", arrays, config=model.config.to_dict())
    fpq.quantize_checkpoint(tmp_path / "floats", tmp_path / "q", "mxfp4")
    entry = fpq.open_checkpoint(tmp_path / "q")[name]
    assert entry.transposed
    assert np.array_equal(entry.read_rows(), fpq.quantize(rows, "mxfp4").dequantize())


def test_base_model_prefix(tmp_path):
    model = build("gpt2")
    model.transformer.save_pretrained(tmp_path / "floats")
    edit_config(tmp_path / "floats", architectures=["GPT2LMHeadModel"])
    summary = fpq.quantize_checkpoint(
        tmp_path / "floats", tmp_path / "q", include=r"^transformer\.h\.0\.mlp"
    )
    assert [*summary.selection.choices] == [
        "h.0.mlp.c_fc.weight",
        "h.0.mlp.c_proj.weight",
    ]
    assert summary.selection.layers["wte.weight"].role is Role.TIED_HEAD


def test_diffusers(tmp_path):
    model = build_flux()
    model.save_pretrained(tmp_path / "floats")
    summary = fpq.quantize_checkpoint(tmp_path / "floats", tmp_path / "q")
    linears = {
        f"{name}.weight"
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear)
    }
    # Names would take `x_embedder` for an embedding table.
    assert set(summary.selection.choices) == linears


def test_special_floats_in_the_configuration(tmp_path):
    _, floats = save("bamba", tmp_path)
    assert "__float__" in (floats / transformers.CONFIG_NAME).read_text()
    assert not fpq.quantize_checkpoint(floats, tmp_path / "q").notes
