"""fpq.torch, against the same models with the oracle's decoded weights."""

import copy
import re

import pytest
import torch
import transformers
from torch import nn

import fpq
import layouts
import oracle
from scripts import run_fpq
from tiny_transformers import (
    ARCHITECTURES,
    TOKENS,
    assert_close,
    build,
    decode_weights,
    get_logits,
    save_with_tokenizer,
)


def test_tensors():
    w, x = torch.randn(64, 40).bfloat16().T, torch.randn(2, 64, 3).mT
    q = fpq.quantize(w.requires_grad_(), "nvfp4")
    expected = oracle.round_trip(w.detach().float().numpy(), oracle.SCHEMES["nvfp4"])
    assert (q.dequantize() == expected).all()
    assert_close(fpq.matmul(x, q), x @ torch.from_numpy(expected).T)
    codes, scales, outer = q.to_torch()
    assert (codes.dtype, scales.dtype) == (torch.float4_e2m1fn_x2, torch.float8_e4m3fn)
    assert (
        fpq.QuantizedTensor.from_codes("nvfp4", codes, scales, outer).dequantize()
        == expected
    ).all()
    codes, scales = fpq.quantize(w[:, :32], "mxfp8_e5m2").to_torch()
    assert (codes.float() * scales.float()).tolist() == fpq.quantize(
        w[:, :32], "mxfp8_e5m2"
    ).dequantize().tolist()


@pytest.mark.parametrize("scheme", ["fp8_row", "nvfp4"])
def test_tensors_share_no_memory_with_stored_parts(scheme):
    q = fpq.quantize(torch.randn(8, 64), scheme)
    expected, tensors = q.dequantize(), q.to_torch()
    other = fpq.QuantizedTensor.from_codes(scheme, *tensors)
    for tensor in tensors:
        tensor.view(-1).view(torch.uint8).zero_()
    assert (q.dequantize() == expected).all() and (other.dequantize() == expected).all()


@pytest.mark.filterwarnings("ignore::fpq.Remark")
@pytest.mark.parametrize("scheme", ["fp8_tensor", str(oracle.SCHEMES["int3_tiles"])])
def test_a_loaded_state_is_a_copy(scheme):
    """The second scheme has no packed layout, so its parts are used as they are."""
    q, x = fpq.quantize(torch.randn(8, 64), scheme), torch.randn(2, 64)
    how = fpq.Activations("fp8_tensor", scale=0.01)
    saved, loaded = (nn.Linear(64, 8, bias=False) for _ in range(2))
    saved.weight, loaded.weight = fpq.torch.Weight(q, how), fpq.torch.Weight(q, how)
    expected = saved(x)
    loaded.load_state_dict(saved.state_dict())
    saved.weight.zero_()
    assert not saved(x).any() and torch.equal(loaded(x), expected)


def test_generated_text_is_escaped(tmp_path):
    save_with_tokenizer(build("llama"), tmp_path)
    vocabulary = tmp_path / "tokenizer.json"
    vocabulary.write_text(re.sub(r'"(\d+)"', r'"\\u001b[\1J"', vocabulary.read_text()))
    text = run_fpq("generate", tmp_path, "5", "--tokens=2")
    assert r"\x1b[0J" in text and "\x1b" not in text


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_quantize_save_and_load(name, tmp_path):
    model = build(name)
    reference = decode_weights(copy.deepcopy(model), "nvfp4")
    fpq.torch.quantize_(model, "nvfp4")
    assert_close(get_logits(model), get_logits(reference))
    generated = [
        m.generate(TOKENS, max_new_tokens=5, do_sample=False)
        for m in (model, reference)
    ]
    assert torch.equal(*generated)

    fpq.torch.save(model, tmp_path / "saved")
    assert torch.equal(
        get_logits(fpq.torch.load(tmp_path / "saved")), get_logits(model)
    )
    other = fpq.torch.quantize_(build(name, seed=1), "nvfp4")
    other.load_state_dict(model.state_dict())
    assert torch.equal(get_logits(other), get_logits(model))
    assert torch.equal(get_logits(copy.deepcopy(model)), get_logits(model))


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_command_then_load(name, tmp_path):
    model = build(name)
    model.save_pretrained(tmp_path / "floats")
    options = "--weights=mxfp4", "--embeddings"
    run_fpq("quantize", tmp_path / "floats", "-o", tmp_path / "q", *options)
    loaded = fpq.torch.load(tmp_path / "q")
    assert_close(
        get_logits(loaded), get_logits(decode_weights(model, "mxfp4", embeddings=True))
    )
    floats = [
        name
        for name, w in loaded.named_parameters()
        if w.ndim > 1 and not isinstance(w, fpq.torch.Weight)
    ]
    assert all(re.search(r"wpe|router|gate\.|bias", name) for name in floats)
    if name == "gpt2":
        assert loaded.lm_head.weight is loaded.transformer.wte.weight


def test_gpt_oss_as_published(tmp_path):
    model = build("gpt_oss")
    arrays = {name: w.numpy() for name, w in model.state_dict().items()}
    for name in [name for name in arrays if name.endswith("_proj")]:
        data, scales = oracle.quantize(
            arrays.pop(name).swapaxes(1, 2), oracle.SCHEMES["mxfp4"]
        )
        arrays |= {
            f"{name}_blocks": data.reshape(*scales.shape, 16),
            f"{name}_scales": scales,
        }
    config = {"quant_method": "mxfp4", "dequantize": True}
    layouts.write(tmp_path, arrays, config, **model.config.to_dict())
    options = {
        "quantization_config": transformers.Mxfp4Config(dequantize=True),
        "dtype": torch.float32,
    }
    reference = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path, **options
    ).float()
    loaded = fpq.torch.load(tmp_path)
    assert isinstance(loaded.model.layers[0].mlp.experts.down_proj, fpq.torch.Weight)
    assert_close(get_logits(loaded), get_logits(reference))


def test_stored_scale_of_activations(tmp_path):
    model = fpq.torch.quantize_(
        build("llama"), "fp8_tensor", fpq.Activations("fp8_tensor", scale=0.002)
    )
    fpq.torch.save(model, tmp_path / "q", format="compressed-tensors")
    for activations in ("stored", "fp8_tensor"):
        assert torch.equal(
            get_logits(fpq.torch.load(tmp_path / "q", activations=activations)),
            get_logits(model),
        )
    assert not torch.allclose(
        get_logits(fpq.torch.load(tmp_path / "q")), get_logits(model), atol=1e-3
    )


def test_transformers_own_methods(tmp_path):
    model, calls = build("gpt2"), []
    model.lm_head.register_forward_hook(lambda *_: calls.append("hook"))
    model.generation_config.eos_token_id = [2, 7]
    logits = get_logits(fpq.torch.quantize_(model))
    model.tie_weights()
    model.save_pretrained(tmp_path / "q")
    loaded = fpq.torch.load(tmp_path / "q")
    assert torch.equal(get_logits(loaded), logits) and calls == ["hook"]
    assert (
        loaded.generation_config.eos_token_id,
        loaded.config.tie_word_embeddings,
    ) == ([2, 7], True)


def build_layers():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(64, 40), nn.ReLU(), nn.Linear(40, 16, bias=False))


def test_schemes_by_name():
    model = fpq.torch.quantize_(
        build("llama"), {"lm_head": None, "mlp": "nf4_dq", "": "int8"}
    )
    layer = model.model.layers[0]
    assert type(model.lm_head.weight) is nn.Parameter
    assert (
        str(layer.mlp.up_proj.weight.scheme),
        str(layer.self_attn.q_proj.weight.scheme),
    ) == ("nf4_dq", "int8")
    with pytest.raises(RuntimeError, match="the state has nf4, but the model has af4"):
        fpq.torch.quantize_(build_layers(), "af4").load_state_dict(
            fpq.torch.quantize_(build_layers(), "nf4").state_dict()
        )
    with pytest.raises(fpq.Error, match="'typo' matches no layer"):
        fpq.torch.quantize_(build_layers(), exclude="typo")
    broken = build_layers()
    broken[2].weight.data[3, 5] = torch.nan
    with pytest.raises(fpq.Error, match=r"'2\.weight' holds a NaN .* \[3, 5\]"):
        fpq.torch.quantize_(broken)
    assert type(broken[0].weight) is nn.Parameter


def test_types_and_gradients():
    model = fpq.torch.quantize_(build_layers(), "nf4_dq")
    reference = decode_weights(build_layers(), "nf4_dq")
    x = torch.randn(2, 3, 64, requires_grad=True)
    for actual, expected in zip(
        *(
            torch.autograd.grad(m(x).square().sum(), [x, m[0].bias])
            for m in (model, reference)
        ),
        strict=True,
    ):
        assert_close(actual, expected)
    values = model[0].weight.dequantize()
    assert_close(model.bfloat16()(x.bfloat16()).float(), reference(x), 2e-2)
    assert torch.equal(model.float()[0].weight.dequantize(), values)


def test_layers_that_read_their_childrens_weights():
    layer = nn.TransformerEncoderLayer(64, 4, 64, batch_first=True).eval()
    reference, x = decode_weights(copy.deepcopy(layer), "mxfp4"), torch.randn(1, 5, 64)
    with torch.no_grad():
        assert_close(fpq.torch.quantize_(layer, "mxfp4")(x), reference(x))


@pytest.mark.parametrize("name", ["gpt2", "gpt_oss"])
def test_compiling_a_quantized_model(name):
    model = fpq.torch.quantize_(build(name), "nvfp4")
    assert_close(
        get_logits(torch.compile(model, backend="aot_eager", fullgraph=True)),
        get_logits(model),
    )


@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_backend(name):
    from fpq.torch.backend import compile_graph

    model = build(name)
    for options in (None, {"weights": "nvfp4"}):
        torch.compiler.reset()
        compiled = torch.compile(model, backend=compile_graph, options=options)
        for _ in range(2):
            reference = model
            if options:
                # A graph does not show that a head is tied, so this takes it too.
                reference = decode_weights(
                    copy.deepcopy(model), "nvfp4", tied_head=True
                )
            assert_close(get_logits(compiled), get_logits(reference))
            model.lm_head.weight.data.mul_(1.3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a card")
@pytest.mark.parametrize("name", ["llama", "gpt_oss"], ids="sm_any-{}".format)
def test_on_the_card(name):
    model = fpq.torch.quantize_(build(name).bfloat16(), "nvfp4")
    expected, state = get_logits(model).float(), copy.deepcopy(model.state_dict())
    with torch.cuda.stream(torch.cuda.Stream()):
        actual = get_logits(model.cuda(), TOKENS.cuda()).float().cpu()
    assert_close(actual, expected, 3e-2)
    assert all(part.is_cuda for part in model.lm_head.weight.list_tensors())
    assert all(
        torch.equal(w.cpu(), state[key]) for key, w in model.state_dict().items()
    )


def test_an_edit_through_dlpack_reaches_no_part():
    q = fpq.quantize(torch.randn(8, 64), "mxfp4")
    before = q.dequantize()
    for part in q.parts:
        torch.from_dlpack(part).add_(1)
    assert (q.dequantize() == before).all()
