"""PEFT's LoRA, fpq's, and quantization-aware training, under Transformers' Trainer."""

import peft
import pytest
import torch
import transformers
from transformers import AutoModelForCausalLM

import fpq
import fpq.torch
from fpq.torch import Weight
from tiny_transformers import TOKENS, assert_close, build, get_logits

pytestmark = pytest.mark.filterwarnings("ignore:.*(fan_in_fan_out|pin_memory)")


def train(model, folder, steps=4, resume=None, **options):
    arguments = transformers.TrainingArguments(
        folder,
        max_steps=steps,
        save_steps=2,
        learning_rate=0.01,
        lr_scheduler_type="constant",
        report_to=[],
        use_cpu=True,
        disable_tqdm=True,
        **options,
    )
    rows = [{"input_ids": TOKENS[0], "labels": TOKENS[0]}] * 2
    trainer = transformers.Trainer(model, arguments, train_dataset=rows)
    trainer.train(resume)
    trainer.save_model()
    return model.eval()


def get_loss(model):
    return model(input_ids=TOKENS, labels=TOKENS).loss.item()


@pytest.mark.parametrize("name", ["llama", "gpt2"])
@pytest.mark.parametrize("safe_merge", [False, True])
def test_peft(name, safe_merge, tmp_path):
    fpq.torch.quantize_(build(name), "nf4_dq").save_pretrained(tmp_path / "base")
    base = AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    before = get_loss(base)
    config = peft.LoraConfig(r=4, target_modules="all-linear", task_type="CAUSAL_LM")
    model = peft.get_peft_model(peft.prepare_model_for_kbit_training(base), config)
    train(model, tmp_path / "tuned", gradient_checkpointing=True)
    assert get_loss(model) < 0.9 * before
    expected = get_logits(model)

    # Transformers finds the base by the name that PEFT has noted.
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path / "tuned")
    assert_close(get_logits(loaded), expected)
    loaded = peft.PeftModel.from_pretrained(
        fpq.torch.load(tmp_path / "base"), tmp_path / "tuned"
    )
    assert torch.equal(get_logits(loaded), expected)
    with pytest.raises(fpq.Error, match="merge_and_unload"):
        fpq.torch.save(loaded, tmp_path / "refused")

    with pytest.warns(fpq.Remark, match="holds the exact result"):
        merged = loaded.merge_and_unload(safe_merge=safe_merge)
    assert_close(get_logits(merged), expected)
    merged.save_pretrained(tmp_path / "merged")
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    assert_close(get_logits(loaded), expected)
    # Only an untied head is left with codes.
    assert (fpq.open_checkpoint(tmp_path / "merged").method == "fpq") == (
        name == "llama"
    )
    assert_close(get_logits(fpq.torch.quantize_(merged, "int8")), expected, 0.05)


def test_quantizing_leaves_pefts_adapters(tmp_path):
    config = peft.LoraConfig(r=64, use_dora=True, modules_to_save=["lm_head"])
    model = peft.get_peft_model(build("llama"), config)
    trained = model.get_nb_trainable_parameters()
    fpq.torch.quantize_(model, "nf4", include="(q|k)_proj$")
    assert model.get_nb_trainable_parameters() == trained
    attention = model.base_model.model.model.layers[0].self_attn
    assert isinstance(attention.q_proj.base_layer.weight, Weight)
    before = get_loss(model)
    assert get_loss(train(model, tmp_path)) < before
    assert (tmp_path / "adapter_config.json").exists()


def build_with_adapters(name):
    return fpq.torch.add_lora_(fpq.torch.quantize_(build(name), "nvfp4"), 4, alpha=8)


@pytest.mark.parametrize("name", ["gpt2", "mixtral"])
def test_add_lora(name, tmp_path):
    model = build_with_adapters(name)
    before = get_loss(model)
    assert get_loss(train(model, tmp_path / "tuned")) < 0.9 * before
    expected = get_logits(model)

    resumed = build_with_adapters(name)
    train(resumed, tmp_path / "resumed", resume=str(tmp_path / "tuned/checkpoint-2"))
    assert_close(get_logits(resumed), expected)

    for load in (fpq.torch.load, AutoModelForCausalLM.from_pretrained):
        loaded = load(tmp_path / "tuned")
        assert torch.equal(get_logits(loaded), expected)
        trained = {key for key, w in loaded.named_parameters() if w.requires_grad}
        assert trained == {
            key for key, w in model.named_parameters() if w.requires_grad
        }

    fpq.torch.save_lora(model, tmp_path / "adapter.safetensors")
    base = fpq.torch.quantize_(build(name), "nvfp4")
    fpq.torch.load_lora_(base, tmp_path / "adapter.safetensors")
    assert torch.equal(get_logits(base), expected)

    with pytest.raises(fpq.Error, match="merge_lora_"):
        fpq.torch.save(model, tmp_path / "refused", format="compressed-tensors")
    fpq.torch.save(fpq.torch.merge_lora_(model), tmp_path / "merged")
    assert_close(get_logits(fpq.torch.load(tmp_path / "merged")), expected)
    assert not any("lora" in key for key in fpq.open_checkpoint(tmp_path / "merged"))


def test_add_lora_again_for_other_layers():
    model = fpq.torch.quantize_(build("llama"), "nf4")
    fpq.torch.add_lora_(model, rank=2, include="q_proj")
    fpq.torch.add_lora_(model, rank=4, include="v_proj")
    ranks = {
        key.partition("self_attn.")[2]: min(w.shape)
        for key, w in model.named_parameters()
        if w.requires_grad
    }
    assert ranks == {
        "q_proj.lora.down": 2,
        "q_proj.lora.up": 2,
        "v_proj.lora.down": 4,
        "v_proj.lora.up": 4,
    }
    with pytest.raises(fpq.Error, match="q_proj' has an adapter already"):
        fpq.torch.add_lora_(model)


def test_an_adapter_for_another_model_is_refused(tmp_path):
    fpq.torch.save_lora(build_with_adapters("llama"), tmp_path)
    for model, message in [
        (build("gpt2"), "has no layer"),
        (build("llama", hidden_size=32), "does not fit"),
    ]:
        with pytest.raises(fpq.Error, match=message):
            fpq.torch.load_lora_(model, tmp_path)
        assert all(w.requires_grad for w in model.parameters())


def test_quantization_aware_training(tmp_path):
    model = fpq.torch.prepare_qat_(build("llama"), "mxfp4", "int8")
    before = get_loss(model)
    assert get_loss(train(model, tmp_path / "floats")) < 0.9 * before
    expected = get_logits(model)

    loaded = fpq.torch.load(tmp_path / "floats")
    with pytest.raises(fpq.Error, match="after loading, call it again"):
        fpq.torch.finish_qat_(loaded)
    fpq.torch.finish_qat_(fpq.torch.prepare_qat_(loaded, "mxfp4", "int8"))
    loaded.save_pretrained(tmp_path / "q")
    deployed = AutoModelForCausalLM.from_pretrained(tmp_path / "q")
    assert torch.equal(get_logits(deployed), expected)


@pytest.mark.filterwarnings("ignore::fpq.Remark", "ignore:.*save_embedding_layers")
@pytest.mark.parametrize(
    "options", [{"modules_to_save": ["lm_head"]}, {"target_modules": ["lm_head"]}]
)
def test_peft_on_a_quantized_head(options, tmp_path):
    model = peft.get_peft_model(
        fpq.torch.quantize_(build("llama")), peft.LoraConfig(**options)
    )
    before = get_logits(model)
    # With the adapters elsewhere frozen, only the head can learn.
    model.base_model.model.model.requires_grad_(False)
    expected = get_logits(train(model, tmp_path))
    assert (expected - before).norm() > 0.01 * before.norm()
    loaded = peft.PeftModel.from_pretrained(
        fpq.torch.quantize_(build("llama")), tmp_path
    )
    assert_close(get_logits(loaded), expected)


def test_adapters_on_floats_are_saved(tmp_path):
    model = build_with_adapters("llama")
    torch.nn.init.normal_(model.lm_head.lora.up)
    fpq.torch.dequantize_(model).save_pretrained(tmp_path)
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path)
    assert torch.equal(get_logits(loaded), get_logits(model))


def test_layers_that_their_parents_do_not_call():
    def build_layer():
        torch.manual_seed(0)
        return torch.nn.TransformerEncoderLayer(64, 4, 64, batch_first=True).eval()

    x, aware = torch.randn(1, 5, 64), fpq.torch.prepare_qat_(build_layer(), "mxfp4")
    adapted = fpq.torch.add_lora_(fpq.torch.quantize_(build_layer()))
    with torch.no_grad():
        for w in adapted.parameters():
            if w.requires_grad:
                w.normal_(0, 0.1)
        assert_close(aware(x), fpq.torch.finish_qat_(aware)(x))
        assert_close(adapted(x), fpq.torch.merge_lora_(adapted)(x))
