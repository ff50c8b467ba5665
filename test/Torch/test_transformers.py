"""fpq's quantizer, under Transformers' own `from_pretrained` and `save_pretrained`."""

import copy
import json
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers
from torch import nn
from transformers import AutoModelForCausalLM

import architectures
import fpq
import fpq.torch
from folders import snapshot
from fpq.torch import FpqConfig, Weight
from scripts import run_script
from tiny_transformers import (
    assert_close,
    build,
    decode_weights,
    get_logits,
    list_quantized,
)

STORED = Path(__file__).parent / "Inputs/version1"


@pytest.mark.parametrize("name", ["gpt2", "mixtral"])
def test_quantizing_while_loading(name, tmp_path):
    build(name).save_pretrained(tmp_path)
    config = FpqConfig("nvfp4", embeddings=True)
    model = AutoModelForCausalLM.from_pretrained(tmp_path, quantization_config=config)
    reference = decode_weights(build(name), "nvfp4", embeddings=True)
    assert_close(get_logits(model), get_logits(reference))
    is_tied = model.lm_head.weight is model.get_input_embeddings().weight
    assert is_tied == (name == "gpt2")
    assert model.get_memory_footprint() < 0.8 * reference.get_memory_footprint()
    assert model.num_parameters() == build(name).num_parameters()


def test_a_new_head_stays_in_floats_to_be_trained(tmp_path):
    build("llama").save_pretrained(tmp_path)
    with pytest.warns(fpq.Remark, match=r"new layers.*'score\.weight'"):
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            tmp_path, quantization_config=FpqConfig("nf4")
        )
    assert model.score.weight.requires_grad and len(list_quantized(model)) == 7


def test_bad_input_while_loading(tmp_path):
    with pytest.raises(fpq.Error, match="nf5"):
        FpqConfig("nf5")
    model = build("llama")
    model.lm_head.weight.data[3, 5] = torch.inf
    model.save_pretrained(tmp_path)
    for config, message in [
        (FpqConfig(), r"'lm_head\.weight' holds a NaN or an infinity, at \[3, 5\]"),
        (FpqConfig(exclude=["head"]), "'head' matches no layer"),
    ]:
        with pytest.raises(fpq.Error, match=message):
            AutoModelForCausalLM.from_pretrained(tmp_path, quantization_config=config)


def test_without_the_import_no_folder_gives_random_weights(tmp_path):
    build("mixtral").save_pretrained(tmp_path / "floats")
    model = fpq.torch.quantize_(build("mixtral"))
    model.save_pretrained(tmp_path / "theirs")
    fpq.torch.save(model, tmp_path / "ours")
    fpq.quantize_checkpoint(tmp_path / "floats", tmp_path / "command")
    script = """
        import sys, pytest, transformers
        load = transformers.AutoModelForCausalLM.from_pretrained
        for folder in sys.argv[1:]:
            with pytest.raises(ValueError, match="import fpq.torch"):
                load(folder, ignore_mismatched_sizes=True)
            # As versions do that know no fusions.
            with pytest.raises(RuntimeError, match="mismatched"):
                load(folder, fusion_config={})
            print("refused")
        """
    folders = (tmp_path / name for name in ("theirs", "ours", "command"))
    assert run_script(script, *folders).split() == ["refused"] * 3


def test_the_options_of_save_pretrained(tmp_path):
    model = fpq.torch.quantize_(build("llama"), "nvfp4", "int8")
    other = fpq.torch.quantize_(build("llama", seed=1), "nvfp4", "int8")
    options = {"max_shard_size": "3KB", "variant": "best"}
    model.save_pretrained(tmp_path, state_dict=other.state_dict(), **options)
    assert len(list(tmp_path.glob("*best*.safetensors"))) > 5
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path, variant="best")
    assert torch.equal(get_logits(loaded), get_logits(other))


def test_a_part_of_a_model_saves_and_loads(tmp_path):
    model, tokens = fpq.torch.quantize_(build("llama")), torch.tensor([[1, 2, 3]])
    model.model.save_pretrained(tmp_path / "body")
    model.save_pretrained(tmp_path / "whole")
    for folder in ("body", "whole"):
        loaded = transformers.AutoModel.from_pretrained(tmp_path / folder)
        assert torch.equal(loaded(tokens)[0], model.model(tokens)[0])


def test_load_follows_the_architecture(tmp_path):
    model = fpq.torch.quantize_(architectures.build("roberta"))
    fpq.torch.save(model, tmp_path)
    assert type(fpq.torch.load(tmp_path)) is type(model)
    fpq.torch.save(fpq.torch.quantize_(build("llama")), tmp_path / "llama")
    with pytest.warns(fpq.Remark, match=r"no place for .* 'lm_head\.weight'"):
        fpq.torch.load(tmp_path / "llama", model_class=transformers.AutoModel)
    with pytest.raises(fpq.Error, match="has no model of the type 'llama'"):
        fpq.torch.load(
            tmp_path / "llama", model_class=transformers.AutoModelForMaskedLM
        )


def test_layers_that_transformers_keeps_in_f32(tmp_path):
    fpq.torch.save(fpq.torch.quantize_(architectures.build("t5")), tmp_path)
    model = fpq.torch.load(tmp_path, dtype=torch.float16)
    layer = model.encoder.block[0].layer[1].DenseReluDense
    assert (layer.wi.weight.dtype, layer.wo.weight.dtype) == (
        torch.float16,
        torch.float32,
    )
    assert isinstance(layer.wo.weight, Weight)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda state: state.pop("model.norm.weight"),
            "'model.norm.weight' is missing",
        ),
        (
            lambda state: state.update(
                {"lm_head.weight": fpq.quantize(torch.eye(64), "nf4")}
            ),
            r"'lm_head.weight' has the shape \(64, 64\), but .* \(96, 64\)",
        ),
    ],
)
def test_load_makes_up_no_weight(change, message, tmp_path):
    model = build("llama")
    change(state := model.state_dict())
    fpq.save(tmp_path, state, config=model.config.to_dict())
    with pytest.raises(fpq.Error, match=message):
        fpq.torch.load(tmp_path)


@pytest.mark.parametrize("save", [fpq.torch.save, lambda m, to: m.save_pretrained(to)])
def test_a_model_that_could_not_be_loaded_replaces_nothing(save, tmp_path):
    model = fpq.torch.quantize_(build("llama"))
    save(model, tmp_path)
    before = snapshot(tmp_path)
    model.lm_head = nn.Linear(64, 3, bias=False)
    with pytest.raises(
        fpq.Error, match=r"could not be loaded again: 'lm_head\.weight'"
    ):
        save(model, tmp_path)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("way", [fpq.torch.dequantize_, lambda m: m.dequantize()])
def test_the_way_back_to_floats(way, tmp_path):
    build("mixtral").save_pretrained(tmp_path / "floats")
    fpq.torch.quantize_(build("mixtral"), "nvfp4").save_pretrained(tmp_path / "q")
    model = AutoModelForCausalLM.from_pretrained(tmp_path / "q")
    model.save_pretrained(tmp_path / "q")
    way(model).save_pretrained(tmp_path / "back")
    assert all(type(w) is nn.Parameter and w.requires_grad for w in model.parameters())
    reference = decode_weights(build("mixtral"), "nvfp4")
    assert all(map(torch.equal, model.parameters(), reference.parameters()))
    folders = tmp_path / "floats", tmp_path / "back"
    configs = [json.loads((folder / "config.json").read_text()) for folder in folders]
    assert configs[0] == configs[1]
    assert fpq.load(folders[0]).keys() == fpq.load(folders[1]).keys()


def test_resizing_a_quantized_table():
    model = fpq.torch.quantize_(build("gpt2"), "int8", embeddings=True)
    expected = get_logits(model)
    model.resize_token_embeddings(100, mean_resizing=False)
    assert_close(get_logits(model)[..., :96], expected)


def test_what_stays_in_floats_is_told():
    with pytest.warns(fpq.Remark, match="bytes stay in floats") as caught:
        model = fpq.torch.quantize_(build("mixtral"), exclude=["lm_head"])
    total = sum(w.nbytes for w in model.parameters() if not isinstance(w, Weight))
    first, *lines = str(caught[0].message).splitlines()
    assert first == f"{total:,} bytes stay in floats:"
    assert any(line.startswith("  1,024 in routers") for line in lines)


def test_a_tied_head_is_quantized_only_on_request_or_by_default():
    for options, expected in [
        ({}, True),
        ({"embeddings": False}, False),
        ({"weights": "mxfp4"}, False),
        ({"embeddings": True, "exclude": "lm_head"}, False),
        ({"weights": "mxfp4", "embeddings": True}, True),
        ({"weights": {"lm_head": "int8", "": "mxfp4"}}, True),
    ]:
        model = fpq.torch.quantize_(build("gpt2"), **options)
        assert model.lm_head.weight is model.transformer.wte.weight
        assert isinstance(model.lm_head.weight, Weight) == expected


@pytest.mark.parametrize("name", ["refined", "command", "experts"])
def test_folders_of_version_1(name, tmp_path):
    """fpq 0.1 wrote them, and the logits that it computed from them."""
    expected = safetensors.torch.load_file(STORED / "results.safetensors")[name]
    tokens, model = torch.tensor([[5, 30, 3, 21, 8]]), fpq.torch.load(STORED / name)
    assert_close(get_logits(model, tokens), expected)
    stored = fpq.torch.load(
        STORED / name, activations=None if name != "refined" else "stored"
    )
    plain = AutoModelForCausalLM.from_pretrained(STORED / name)
    assert torch.equal(get_logits(plain, tokens), get_logits(stored, tokens))
    assert len(list_quantized(model)) >= 5

    copy.deepcopy(model).save_pretrained(tmp_path)
    again = fpq.torch.load(tmp_path)
    assert torch.equal(get_logits(again, tokens), get_logits(model, tokens))
    assert list_quantized(again) == list_quantized(model)


def test_a_state_dict_of_version_1():
    model = fpq.torch.quantize_(nn.Sequential(nn.Linear(64, 8)), "nf4_dq")
    fpq.torch.add_lora_(model, 2)
    model.load_state_dict(safetensors.torch.load_file(STORED / "state.safetensors"))
    expected = safetensors.torch.load_file(STORED / "results.safetensors")["state"]
    assert_close(model(torch.linspace(-1, 1, 64)[None]), expected)


def test_a_configuration_with_an_infinity(tmp_path):
    model = fpq.torch.quantize_(architectures.build("bamba"))
    model.save_pretrained(tmp_path / "theirs")
    fpq.torch.save(fpq.torch.load(tmp_path / "theirs"), tmp_path / "ours")
    json.loads((tmp_path / "ours/config.json").read_text(), parse_constant=pytest.fail)
    assert torch.equal(get_logits(fpq.torch.load(tmp_path / "ours")), get_logits(model))


def test_a_model_in_floats_on_the_same_configuration_stays_plain(tmp_path):
    floats = build("llama")
    fpq.torch.quantize_(type(floats)(floats.config)).save_pretrained(tmp_path / "q")
    floats.save_pretrained(tmp_path / "floats")
    assert "fpq" not in (tmp_path / "floats/config.json").read_text()


def test_the_parent_of_a_quantized_part(tmp_path):
    model = build("llama")
    fpq.torch.quantize_(model.model.layers)
    with pytest.warns(fpq.Remark, match="saved as floats"):
        model.save_pretrained(tmp_path / "theirs")
    assert_close(get_logits(fpq.torch.load(tmp_path / "theirs")), get_logits(model))
    fpq.torch.save(model, tmp_path / "ours")
    assert list_quantized(fpq.torch.load(tmp_path / "ours")) == list_quantized(model)


def test_loading_for_compressed_tensors(tmp_path):
    build("llama").bfloat16().save_pretrained(tmp_path)
    options = {"weights": "nvfp4", "format": "compressed-tensors"}
    config = FpqConfig(**options)
    model = AutoModelForCausalLM.from_pretrained(tmp_path, quantization_config=config)
    expected = fpq.torch.quantize_(
        AutoModelForCausalLM.from_pretrained(tmp_path), **options
    )
    assert torch.equal(get_logits(model), get_logits(expected))


@pytest.mark.parametrize(
    "call",
    [
        lambda model: fpq.torch.quantize_(model, {1: "nf4"}),
        lambda model: fpq.torch.quantize_(model, scale_rule=3),
        lambda model: fpq.torch.quantize_(model, recipe=3),
        lambda model: fpq.torch.dequantize_(model.state_dict()),
        lambda model: fpq.torch.add_lora_(fpq.torch.quantize_(model), "8"),
        lambda model: fpq.torch.refine_(model, ["text"]),
        lambda model: fpq.torch.refine_(model, [], method="gptq"),
        lambda model: fpq.torch.save(model, None),
        lambda model: fpq.quantize_checkpoint(model, "out"),
        lambda _: fpq.torch.load(STORED / "command", device="auto"),
        lambda _: fpq.torch.load(STORED / "command", dtype=torch.int8),
        lambda _: fpq.torch.load(STORED / "command", model_class="Mixtral"),
        lambda _: fpq.torch.load(
            STORED / "command", model_class=transformers.BertModel
        ),
    ],
)
def test_an_argument_of_the_wrong_kind(call):
    with pytest.raises(fpq.Error, match=r"expected|the device|is no model"):
        call(build("llama"))


def test_an_older_transformers_is_named(monkeypatch):
    monkeypatch.setattr(
        "fpq.torch.integrations.transformers.transformers.__version__", "5.17.0"
    )
    with pytest.raises(fpq.Error, match=r"needs Transformers 5\.27 or later"):
        fpq.torch.load(STORED / "command")
