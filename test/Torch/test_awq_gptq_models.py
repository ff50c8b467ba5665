"""Whole AWQ and GPTQ models, against Transformers with the floats that they mean."""

import io

import pytest
import safetensors.torch
import torch
import transformers

import decoders
import fpq
from awq_gptq import Layer, configure, write_model
from commands import run_here
from layouts import write
from tiny_transformers import assert_close, build, get_logits, list_quantized

load_floats = transformers.AutoModelForCausalLM.from_pretrained


@pytest.fixture(scope="module")
def mixtral(tmp_path_factory):
    """Each expert, and each of its three matrices, has an order of its own."""
    folder = tmp_path_factory.mktemp("mixtral")
    # Matrices of one shape share their kernels, which keeps the tests short.
    model = build("mixtral", intermediate_size=64, num_key_value_heads=4)
    write_model(model, folder, "gptq", sym=True, desc_act=True)
    return folder


def test_experts_stay_quantized_through_a_round_trip(mixtral, tmp_path):
    model, expected = fpq.torch.load(mixtral / "q"), load_floats(mixtral / "floats")
    assert len(list_quantized(model)) == 6
    assert_close(get_logits(model), get_logits(expected))
    for name, w in expected.named_parameters():
        assert torch.equal(model.get_parameter(name), w), name

    model.save_pretrained(tmp_path)
    source, saved = map(fpq.open_checkpoint, (mixtral / "q", tmp_path))
    assert {(e.name, e.scheme, e.reordered) for e in source.values()} == {
        (e.name, e.scheme, e.reordered) for e in saved.values()
    }
    assert torch.equal(get_logits(load_floats(tmp_path)), get_logits(model))


def test_export(mixtral, tmp_path):
    path = tmp_path / "m.mlir"
    run_here("export", mixtral / "q", "-o", path, f"--context={decoders.CONTEXT}")
    raised = fpq._native.Module(path.read_bytes())
    raised.bind_weights(str(tmp_path / "m.weights"))
    raised.run("fpq-raise-contractions")
    assert str(raised).count("fpq.grouped_matmul") == 6
    module = fpq.compile(path, weights=tmp_path / "m.weights")
    decoders.assert_same_logits(module, load_floats(mixtral / "floats"))


def test_awq_of_transposed_weights(tmp_path):
    write_model(build("gpt2", n_inner=64), tmp_path, "awq")
    model = fpq.torch.load(tmp_path / "q")
    assert len(list_quantized(model)) == 4
    assert_close(get_logits(model), get_logits(load_floats(tmp_path / "floats")))


def test_a_reordered_weight(tmp_path):
    def make_linear(seed):
        layer = Layer.draw((64, 64), sym=True, desc_act=True, seed=seed)
        q = fpq.load(write(tmp_path / str(seed), layer.as_gptq(), configure("gptq")))
        linear = fpq.torch.quantize_(torch.nn.Linear(64, 64, bias=False), "int4")
        linear.weight = fpq.torch.Weight(q["l.weight"])
        return linear, q["l.weight"], torch.from_numpy(layer.values)

    (linear, q, values), (other, _, other_values) = make_linear(0), make_linear(1)
    x, gradient = torch.randn(3, 64, requires_grad=True), torch.randn(3, 64)
    for y in (linear(x), fpq.matmul(x, q)):
        assert_close(y, x @ values.T)
        assert_close(*torch.autograd.grad(y, x, gradient), gradient @ values)
    assert_close(torch.func.functionalize(fpq.matmul)(x.detach(), q), x @ values.T)
    assert torch.equal(linear.weight[8:24].dequantize(), values[8:24])
    joined = torch.cat([linear.weight, linear.weight, other.weight])
    assert torch.equal(joined.dequantize(), torch.cat([values, values, other_values]))

    torch.save(linear.state_dict(), stream := io.BytesIO())
    assert torch.equal(torch.load(io.BytesIO(stream.getvalue()))["weight"], values)
    fpq.torch.save(linear, tmp_path / "w.safetensors")
    other.load_state_dict(safetensors.torch.load_file(tmp_path / "w.safetensors"))
    assert torch.equal(other.weight, values)
