"""Calibration and better rounding, on PyTorch models."""

import copy
import functools
import json
import warnings

import pytest
import safetensors.torch
import torch
from torch import nn

import architectures
import fpq
from commands import run_here
from fpq._recipe import Choice
from fpq.torch import Method, fitting
from fpq.torch.inputs import Inputs
from scripts import run_fpq
from tiny_transformers import (
    TOKENS,
    assert_close,
    build,
    get_logits,
    save_with_tokenizer,
)


def draw_inputs(rows, seed):
    """Channels that move together, and a few that are outliers."""
    mixing = torch.randn(16, 64, generator=torch.Generator().manual_seed(0)) / 4
    generator = torch.Generator().manual_seed(seed)
    x = (
        torch.randn(rows, 16, generator=generator) @ mixing
        + torch.randn(rows, 64, generator=generator) / 8
    )
    x[:, ::21] *= 12
    return x


def build_layers():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(64, 96), nn.ReLU(), nn.Linear(96, 32))


def measure(model, reference, *inputs):
    with torch.no_grad():
        return (
            (model(*inputs) - reference(*inputs)).norm() / reference(*inputs).norm()
        ).item()


@pytest.mark.parametrize(
    ("method", "weights", "activations", "share"),
    [
        (Method(gptq=True), "mxfp4", None, 0.6),
        (Method(gptq=True), "nvfp4", None, 0.6),
        (Method(gptq=True), "int8_row", None, 0.6),
        (Method(search=True), "nvfp4", None, 0.8),
        (Method(search=True), "nf4", None, 0.8),
        (Method(hadamard=32), "mxfp8_e4m3", "int4", 0.8),
        (None, "mxfp4", "mxfp4", 0.5),
    ],
)
def test_each_method_beats_plain_rounding(method, weights, activations, share):
    plain = fpq.torch.quantize_(build_layers(), weights, activations)
    refined = fpq.torch.refine_(
        build_layers(), [draw_inputs(2000, 1)], weights, activations, method=method
    )
    errors = [
        measure(model, build_layers(), draw_inputs(500, 2))
        for model in (refined, plain)
    ]
    assert errors[0] < share * errors[1]


def test_no_method_is_plain_rounding():
    x = draw_inputs(50, 1)
    refined = fpq.torch.refine_(build_layers(), [x], "nvfp4", method=Method())
    assert torch.equal(refined(x), fpq.torch.quantize_(build_layers(), "nvfp4")(x))


@pytest.mark.parametrize("kept", [0, 1, 60])
def test_dead_channels_and_singular_hessians(kept):
    x = draw_inputs(3, 1).repeat(11, 1) * (torch.arange(64) < kept)
    refined = fpq.torch.refine_(build_layers(), [x], "nvfp4", "nvfp4", rank=4)
    assert measure(refined, build_layers(), x) < 0.3
    assert refined(draw_inputs(9, 2)).isfinite().all()


def test_a_few_huge_rows_do_not_decide_the_fit():
    """As in attention sinks, whose size the layers before have already changed."""
    exact, actual, layer = draw_inputs(2000, 1), draw_inputs(2000, 1), build_layers()[0]
    exact[::100, 5], actual[::100, 5] = 3000, torch.linspace(2000, 4000, 20)
    choice = Choice(fpq.Scheme("nvfp4"), fpq.Activations("nvfp4"))
    method = Method.get_best(choice)
    with torch.no_grad():
        inputs = Inputs([exact], [actual], [layer.weight], choice.activations, method)
        fitted = fitting.fit("layer", layer, inputs, choice, method, 0)
    multiply = functools.partial(nn.functional.linear, weight=fitted, bias=layer.bias)
    assert measure(multiply, layer, draw_inputs(500, 2)) < 0.15


@pytest.mark.parametrize(
    ("format", "rule"), [("fpq", "four_over_six"), ("compressed-tensors", None)]
)
def test_activations_are_rounded_as_their_loader_can(format, rule):
    how = fpq.Activations("nvfp4", scale=0.02)
    model = fpq.torch.refine_(
        build_layers(), [draw_inputs(99, 1)], "nvfp4", how, format=format
    )
    assert model[0].weight.activations.scale_rule == rule


def test_a_static_scale_follows_the_rotation():
    x = draw_inputs(500, 1)
    how = fpq.Activations("fp8_tensor", scale=x.abs().max().item() / 448)
    model = fpq.torch.refine_(
        build_layers(), [x], "fp8_row", how, method=Method(hadamard=64)
    )
    largest = fpq.torch.ops.rotate(x, 64).abs().max().item()
    assert model[0].weight.activations.scale == pytest.approx(largest / 448, rel=1e-5)


class DiffusionBlock(nn.Module):
    """A transformer block whose norms a condition shifts, scales and gates."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.modulation, self.qkv, self.out = (
            nn.Linear(64, 384),
            nn.Linear(64, 192),
            nn.Linear(64, 64),
        )
        self.mlp = nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 64))

    def forward(self, x, condition):
        a, b, c, d, e, f = self.modulation(nn.functional.silu(condition))[
            :, None
        ].chunk(6, -1)
        heads = self.qkv(nn.functional.layer_norm(x, [64]) * (1 + a) + b).unflatten(
            -1, (3, 4, 16)
        )
        mixed = nn.functional.scaled_dot_product_attention(
            *heads.permute(2, 0, 3, 1, 4)
        )
        change = c * self.out(mixed.transpose(1, 2).flatten(2))
        return change + f * self.mlp(
            nn.functional.layer_norm(x + change, [64]) * (1 + d) + e
        )


def test_svdquant_on_a_diffusion_block():
    samples, inputs = (
        (draw_inputs(4096, seed).view(256, 16, 64), draw_inputs(256, seed + 9) / 4)
        for seed in (1, 2)
    )
    models = [fpq.torch.quantize_(DiffusionBlock(), "nvfp4", "nvfp4")]
    for rank in (0, 16):
        models.append(
            fpq.torch.refine_(
                DiffusionBlock(),
                [samples],
                "nvfp4",
                "nvfp4",
                method=Method(smoothing=True),
                rank=rank,
            )
        )
    plain, smoothed, branched = (
        measure(model, DiffusionBlock(), *inputs) for model in models
    )
    assert branched < 0.8 * smoothed < 0.8 * plain


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_a_refined_model_is_saved_and_exported(name, tmp_path):
    model, samples = build(name), torch.randint(96, (4, 8, 32))
    plain = fpq.torch.quantize_(build(name), "mxfp4", "mxfp6_e2m3")
    fpq.torch.refine_(model, samples, "mxfp4", "mxfp6_e2m3", rank=4)
    divergences = [
        fpq.torch.evaluate(
            each, torch.randint(96, (2, 8, 32)), build(name)
        ).kl_divergence
        for each in (model, plain)
    ]
    assert 0 < divergences[0] < 0.7 * divergences[1]

    fpq.torch.save(model, tmp_path / "q")
    assert torch.equal(
        get_logits(fpq.torch.load(tmp_path / "q", activations="stored")),
        get_logits(model),
    )
    with pytest.raises(fpq.Error, match="need fpq's own layout"):
        fpq.torch.save(model, tmp_path / "other", format="compressed-tensors")
    if name == "llama":
        run_fpq("export", tmp_path / "q", "-o", tmp_path / "m.mlir", "--context=8")
        prefill = fpq.compile(tmp_path / "m.mlir", weights=tmp_path / "q")["prefill"]
        logits = prefill(TOKENS[0], 0, *torch.zeros(2, *prefill.arguments[2].shape))
        assert_close(logits, get_logits(fpq.torch.load(tmp_path / "q"))[0, -1])


def test_sensitivity_predicts_the_divergence():
    model, samples = build("llama"), torch.randint(96, (8, 16, 32))
    layers = fpq.torch.calibrate(model, samples, ["nvfp4"], include="mlp|lm_head")
    assert len(layers) == 4
    for name, layer in layers.items():
        quantized = fpq.torch.quantize_(copy.deepcopy(model), "nvfp4", include=name)
        divergence = fpq.torch.evaluate(quantized, samples, model).kl_divergence
        assert layer.losses[fpq.Scheme("nvfp4")] / samples.numel() == pytest.approx(
            divergence, rel=0.3
        )
    recipe = fpq.mix(layers, activations="fp8_tensor")
    fpq.torch.quantize_(model, recipe=recipe)
    assert model.lm_head.weight.activations.scale == pytest.approx(
        layers["lm_head"].amax / 448, rel=1e-5
    )


def test_perplexity_is_transformers():
    model = build("gpt2")
    expected = model(TOKENS, labels=TOKENS).loss.exp().item()
    assert fpq.torch.evaluate(model, [TOKENS], model) == pytest.approx(
        (expected, expected, 0), rel=1e-5
    )


@pytest.mark.filterwarnings("default::fpq.Remark")
def test_the_commands(tmp_path):
    save_with_tokenizer(build("llama"), tmp_path / "m")
    model, text, recipe = tmp_path / "m", tmp_path / "text", tmp_path / "r.json"
    text.write_text(" ".join(map(str, torch.randint(96, (500,)).tolist())))
    assert "has 500 tokens, but a window takes 512; pass --window 500" in run_fpq(
        "eval", model, text, status=1
    )
    run_fpq("calibrate", model, text, "--bits=5", "--window=50", "-o", recipe)
    _, notes = run_here("eval", model, text, "--window=50", "--weights=nvfp4")
    assert "fpq: " in notes and "stay in floats" in notes and "Remark" not in notes
    run_fpq(
        "quantize",
        model,
        "--recipe",
        recipe,
        "--calibration",
        text,
        "--window=50",
        "-o",
        tmp_path / "q",
    )
    plain, refined = (
        json.loads(run_fpq("eval", *source, text, "--window=50", "--json"))[
            "kl_divergence"
        ]
        for source in (
            ["--recipe", recipe, model],
            ["--reference", model, tmp_path / "q"],
        )
    )
    assert 0 < refined < plain
    assert len(run_fpq("generate", tmp_path / "q", "5 6", "--tokens=3").split()) == 5


@pytest.mark.parametrize("format", ["fpq", "compressed-tensors"])
def test_calibration_keeps_the_layers_and_names_of_plain_rounding(format, tmp_path):
    """Of a model with a vision tower, experts, and a tensor that it does not hold."""
    floats, text = tmp_path / "floats", tmp_path / "text.txt"
    save_with_tokenizer(architectures.build("qwen3_vl_moe").bfloat16(), floats)
    path = floats / "model.safetensors"
    tensors = safetensors.torch.load_file(path) | {"mtp.fc.weight": torch.ones(64, 64)}
    safetensors.torch.save_file(tensors, path, {"format": "pt"})
    text.write_text(" ".join(str(i * 7 % 96) for i in range(64)))

    quantize = functools.partial(
        fpq.quantize_checkpoint, floats, weights="nvfp4", format=format
    )
    quantize(tmp_path / "plain")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "(?s).*rounded again", fpq.Remark)
        quantize(tmp_path / "fitted", calibration=text, tokens=64, window=32)
    plain, fitted = (fpq.open_checkpoint(tmp_path / n) for n in ("plain", "fitted"))
    assert [(e.name, e.scheme) for e in plain.values()] == [
        (e.name, e.scheme) for e in fitted.values()
    ]
    changed = [
        n for n in plain if (plain[n].read_rows() != fitted[n].read_rows()).any()
    ]
    assert ("lm_head.weight" in changed) == (format == "fpq")
    experts = [name for name in changed if ".experts." in name]
    assert len(experts) == (2 if format == "fpq" else 0)
    changed = [name for name in changed if name not in ("lm_head.weight", *experts)]
    assert [name.split(".")[-2] for name in changed] == [f"{x}_proj" for x in "koqv"]
    scales = {float(fitted[n].read().parts[2]) for n in changed if "o_proj" not in n}
    assert len(scales) == (3 if format == "fpq" else 1)
