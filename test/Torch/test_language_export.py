"""`fpq export` against Transformers. `test/Models` has many more architectures."""

import importlib.util
import json

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

import decoders
import fpq
from commands import run_here
from decoders import CONTEXT, assert_same_logits, build, compile_folder
from fpq import export
from fpq.torch.exporting.language import segments
from harness import relative_rms

ONE_LAYER = {"num_hidden_layers": 1}


# Between them: experts apart and stacked, sinks, windows, soft caps, a recurrent
# state, weights that are held transposed, and attention in a model's own code.
@pytest.mark.parametrize(
    "kind", ["qwen3_moe", "gpt_oss", "gemma2", "qwen3_5_text", "gpt2", "gptj"]
)
def test_architecture(kind, tmp_path):
    decoders.check_quantized(kind, 1, tmp_path)


@pytest.mark.parametrize(
    "rope",
    [
        {"rope_type": "dynamic", "factor": 3.0},
        {
            "rope_type": "longrope",
            "short_factor": [1.5] * 16,
            "long_factor": [4.0] * 16,
            "original_max_position_embeddings": 12,
        },
    ],
    ids=lambda rope: rope["rope_type"],
)
def test_rope_that_changes_with_the_length(rope, tmp_path):
    fields = {"rope_parameters": rope | {"rope_theta": 100.0}} | ONE_LAYER
    model = build("llama", max_position_embeddings=16, **fields)
    model.save_pretrained(tmp_path)
    assert_same_logits(compile_folder(tmp_path), model)


def test_a_mask_with_no_clause(tmp_path):
    model, tokens = build("llama", is_causal=False), decoders.draw_tokens()
    model.save_pretrained(tmp_path)
    prefill = compile_folder(tmp_path, all_logits=True)["prefill"]
    caches = np.zeros((2, *prefill.arguments[2].shape), "f4")
    expected = model(torch.from_numpy(tokens)[None]).logits[0].detach().numpy()
    assert relative_rms(prefill(tokens, 0, *caches), expected) < 1e-5
    with pytest.raises(fpq.Error, match="there are no tokens"):
        prefill(tokens[:0], 0, *caches)


def test_experts_with_quantized_activations(tmp_path):
    build("mixtral", **ONE_LAYER).save_pretrained(tmp_path / "floats")
    options = "--weights=mxfp4", "--activations=int8", f"--context={CONTEXT}"
    run_here("export", tmp_path / "floats", "-o", tmp_path / "m.mlir", *options)
    weights = tmp_path / "m.weights"
    raised = fpq._native.Module((tmp_path / "m.mlir").read_bytes())
    raised.bind_weights(str(weights))
    raised.run("fpq-raise-contractions")
    lines = [line for line in str(raised).splitlines() if "fpq.grouped_matmul" in line]
    assert len(lines) == 6 and all("int8>" in line for line in lines)

    module = fpq.compile(tmp_path / "m.mlir", weights=weights)
    model, tokens = fpq.torch.load(weights, activations="int8"), decoders.draw_tokens()
    actual = decoders.run_compiled(module, tokens)
    # An activation beside a tie may round the other way.
    assert relative_rms(actual, decoders.run_transformers(model, tokens)) < 5e-3

    fpq.quantize_checkpoint(tmp_path / "floats", tmp_path / "other", "nvfp4")
    with pytest.raises(fpq.Error, match="but the module takes mxfp4"):
        fpq.compile(tmp_path / "m.mlir", weights=tmp_path / "other")


def test_equal_layers_are_lowered_once(tmp_path, monkeypatch):
    lower, counts = segments.lower, []

    def count(*arguments):
        counts[-1] += 1
        return lower(*arguments)

    monkeypatch.setattr(segments, "lower", count)
    for layers in (2, 4):
        build("llama", num_hidden_layers=layers).save_pretrained(tmp_path)
        counts.append(0)
        export.write_module(fpq.open_checkpoint(tmp_path), CONTEXT)
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize(
    "name",
    ["BertModel", "LlamaForSequenceClassification", "T5ForConditionalGeneration"],
)
def test_what_is_no_language_model(name, tmp_path):
    kind = getattr(transformers, name).config_class.model_type
    config = {"model_type": kind, "architectures": [name]}
    fpq.save(tmp_path, {"w": np.ones(4, "f4")}, config=config)
    with pytest.raises(SystemExit, match=f"{name} is no causal.*fpq.torch.export"):
        run_here("export", tmp_path, "-o", tmp_path / "m.mlir")
    assert not (tmp_path / "m.mlir").exists()


def test_bad_checkpoints(tmp_path, monkeypatch):
    build("llama", **ONE_LAYER).save_pretrained(tmp_path)
    file, config = tmp_path / "model.safetensors", tmp_path / "config.json"

    def refuse(message):
        with pytest.raises(fpq.Error, match=message):
            export.write_module(fpq.open_checkpoint(tmp_path), 8)

    tensors = safetensors.torch.load_file(file)
    del tensors["model.layers.0.self_attn.q_proj.weight"]
    safetensors.torch.save_file(tensors, file)
    refuse(r"tensor 'model.layers.0.self_attn.q_proj.weight' is missing")
    fields = json.loads(config.read_text())
    config.write_text(json.dumps(fields | {"intermediate_size": 96}))
    refuse(r"gate_proj.weight' has the shape \(.*but the model takes \(96, ")
    config.write_text(json.dumps(fields | {"num_hidden_layers": 10**9}))
    refuse("num_hidden_layers is 1000000000")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != "torch_mlir")
    refuse(r"pip install 'fpq-mlir\[export\]'")


def test_a_model_that_cannot_be_traced_is_named(tmp_path, monkeypatch):
    build("llama", **ONE_LAYER).save_pretrained(tmp_path)
    layer = transformers.models.llama.modeling_llama.LlamaMLP
    for forward, cause in (
        (lambda _, x: x if x.sum() > 0 else -x, "data-dependent"),
        (lambda _, x: x if x.shape[1] < 20 else -x, "whether length < 20"),
        (lambda self, x: vars(self).setdefault("last", x), "a state outside"),
    ):
        monkeypatch.setattr(layer, "forward", forward)
        with pytest.raises(export.Unexportable, match=f"'llama'.*{cause}"):
            export.write_module(fpq.open_checkpoint(tmp_path), CONTEXT)
