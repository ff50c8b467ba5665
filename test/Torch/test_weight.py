"""A quantized weight as a tensor, against the same ops on its decoded floats."""

import copy
import io
import pickle
import random
import warnings

import pytest
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from torch import nn

import fpq
import fpq.torch
import oracle
from fpq.torch import Weight
from tiny_transformers import assert_close

# Blocks in rows, a global scale, tiles, one scale, nested scales and zero points.
SCHEMES = ["mxfp4", "nvfp4", "nvfp4_2d", "fp8_tensor", "nf4_dq", "uint4"]


def draw_weight(scheme, *shape, transposed=False):
    scheme = fpq.Scheme(str(oracle.SCHEMES[scheme]))
    scheme = scheme.for_each_matrix() if len(shape) > 2 else scheme
    q = fpq.quantize(torch.randn(shape) * torch.rand(*shape[:-2], 1, 1), scheme)
    floats = torch.from_numpy(q.dequantize())
    return Weight(q, transposed=transposed), floats.mT if transposed else floats


def is_encoded(w):
    return isinstance(w, Weight) and w.get_encoded() is not None


def build_model(scheme="nvfp4", **options):
    layers = nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 64)
    return fpq.torch.quantize_(nn.Sequential(*layers), scheme, **options)


def draw_view(rng, x):
    axis = rng.randrange(x.ndim)
    start = rng.randrange(x.shape[axis])
    length = rng.randint(1, x.shape[axis] - start)
    return rng.choice(
        [
            lambda w: w.narrow(axis, start, length),
            lambda w: w.select(axis, start) if w.ndim > 1 else w,
            lambda w: w.transpose(axis, -1),
            lambda w: w.chunk(2, axis)[-1],
            lambda w: w.unsqueeze(axis),
            lambda w: w.contiguous(),
            lambda w: w.flatten(0, axis),
            lambda w: w.clone(),
        ]
    )


@pytest.mark.parametrize("scheme", SCHEMES)
def test_any_chain_of_views_has_the_values_of_the_floats(scheme):
    rng = random.Random(0)
    for shape in [(32, 64), (2, 32, 64)]:
        for transposed in (False, True):
            whole = draw_weight(scheme, *shape, transposed=transposed)
            for _ in range(12):
                w, floats = whole
                for _ in range(3):
                    view = draw_view(rng, floats)
                    w, floats = view(w), view(floats)
                # What is saved of a view must have its values too.
                if is_encoded(w):
                    rows = [piece.unpack() for piece in w.get_encoded().pieces]
                    saved = torch.cat([torch.tensor(q.dequantize()) for q in rows], -2)
                    w = saved.mT if w.get_encoded().transposed else saved
                assert torch.equal(w, floats)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_stacking_joining_and_permuting_rows_keep_the_codes(scheme):
    pairs = [draw_weight(scheme, 16, 64) for _ in range(4)]

    def fuse(a, b, c, d):
        return torch.cat([torch.stack([a, b]), torch.stack([c, d])], 1)

    w, floats = (fuse(*each) for each in zip(*pairs, strict=True))
    assert is_encoded(w) and torch.equal(w, floats)
    assert is_encoded(w[1, 8:24]) and torch.equal(w[1, 8:24], floats[1, 8:24])

    def interleave(x):
        return x.view(2, 8, 64).transpose(0, 1).reshape(16, 64)

    w, floats = map(interleave, pairs[0])
    assert is_encoded(w) and torch.equal(w, floats)


PRODUCTS = {
    "linear": lambda w, x: nn.functional.linear(x, w[0], x[0, 0, :32]),
    "matmul": lambda w, x: x @ w[1].T,
    "from the left": lambda w, x: w[1] @ x.mT,
    "addmm": lambda w, x: torch.addmm(x[0, 0, :32], x[0], w[0].t()),
    "bmm": lambda w, x: torch.bmm(x, w.mT),
    "grouped": lambda w, x: nn.functional.grouped_mm(
        x.flatten(0, 1), w.mT, offs=torch.tensor([4, 6], dtype=torch.int32)
    ),
}


@pytest.mark.filterwarnings("error::fpq.Remark")
@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("transposed", [False, True])
def test_products_run_on_the_kernels(name, transposed):
    """Only a kernel rounds the activations, so decoding would not agree."""
    q = fpq.quantize(torch.randn(2, 32, 64), "mxfp4")
    w = Weight(q, fpq.Activations("int8"), transposed=transposed)
    x = torch.randn(2, 3, 64)
    rounded = torch.from_numpy(oracle.round_trip(x.numpy(), oracle.SCHEMES["int8"]))
    floats = torch.from_numpy(q.dequantize())
    # The bias, which is cut from the input, is not rounded.
    bias = PRODUCTS[name](0 * floats, x) - PRODUCTS[name](0 * floats, rounded)
    expected = PRODUCTS[name](floats, rounded) + bias
    assert_close(PRODUCTS[name](w.mT if transposed else w, x), expected)


def test_rounding_for_nothing_says_so():
    w = Weight(fpq.quantize(torch.randn(7, 192), "nf4"), fpq.Activations("int8"))
    with pytest.warns(fpq.Remark, match="rounded to int8 and still multiplied in f32"):
        nn.functional.linear(torch.randn(3, 192), w)


def test_a_product_that_decodes_says_so():
    (w, floats), x = draw_weight("mxfp4", 32, 64), torch.randn(3, 32)
    with pytest.warns(fpq.Remark, match="decoded for each product"):
        assert_close(x @ w, x @ floats)


@pytest.mark.parametrize(
    "write",
    [
        lambda w: w.data.add_(0.001),
        lambda w: w[3].zero_(),
        lambda w: w.detach().T[5:9].copy_(torch.ones(4, 32)),
        lambda w: w.__setitem__((torch.tensor([1, 7]), 2), 3.0),
        lambda w: torch.mul(w, 1.01, out=w),
        lambda w: torch._foreach_mul_([w], 1.01),
    ],
)
def test_no_write_is_lost_or_rounded(write):
    w, floats = draw_weight("mxfp4", 32, 64)
    view, before, x = w.T, w.clone(), torch.randn(2, 64)
    with pytest.warns(fpq.Remark, match="now holds the exact result"):
        write(w)
    assert torch.equal(before, floats)
    write(floats)
    assert torch.equal(w, floats) and torch.equal(view, floats.T)
    assert_close(nn.functional.linear(x, w), x @ floats.T)


def test_a_write_of_the_same_values_keeps_the_codes():
    w, floats = draw_weight("nvfp4", 32, 64)
    assert is_encoded(w.copy_(floats)) and is_encoded(w.add_(0))
    with pytest.raises(fpq.Error, match="cannot change the shape"):
        w.t_()


def test_it_is_a_frozen_parameter_of_the_models_own_layer():
    model = build_model()
    w = model[0].weight
    assert type(model[0]) is nn.Linear and isinstance(w, nn.Parameter)
    assert list(model.state_dict()) == ["0.weight", "0.bias", "2.weight", "2.bias"]
    assert (w.shape, w.dtype, w.requires_grad) == ((64, 64), torch.float32, False)
    assert w.numel() * w.element_size() == w.nbytes == 64 * 64 * 4.5 / 8 + 4
    assert repr(w) == "Weight(64x64, torch.float32, nvfp4, cpu)"
    assert str(model[0].weight.scheme) == "nvfp4"


def test_a_weight_that_is_thawed_trains_as_its_floats_would():
    model, x = build_model().requires_grad_(True), torch.randn(3, 64)
    models = copy.deepcopy(model), fpq.torch.dequantize_(model)
    with pytest.warns(fpq.Remark, match="exact result"):
        for each in models:
            optimizer = torch.optim.SGD(each.parameters(), 0.01, momentum=0.9)
            for _ in range(3):
                optimizer.zero_grad()
                each(x).square().sum().backward()
                optimizer.step()
    assert_close(models[0][0].weight.dequantize(), models[1][0].weight)
    assert_close(copy.deepcopy(models[0])(x), models[1](x))


def test_safetensors_gets_the_decoded_floats():
    model, x = build_model(), torch.randn(3, 64)
    with pytest.warns(fpq.Remark, match="saved as floats"):
        state = safetensors.torch.load(safetensors.torch.save(model.state_dict()))
    assert torch.equal(state["0.weight"], model[0].weight)
    expected = model(x)
    model.load_state_dict(state)
    assert is_encoded(model[0].weight) and torch.equal(model(x), expected)


def test_a_bias_at_an_odd_address():
    """As it is when it is mapped from a file whose header has an odd length."""
    model, x = build_model(), torch.randn(3, 64)
    expected, bias = model(x), model[0].bias
    odd = torch.frombuffer(bytearray(260), dtype=torch.float32, offset=1, count=64)
    bias.data = odd.copy_(bias.detach())
    assert torch.equal(model(x), expected)


@pytest.mark.parametrize("strict", [False, True])
def test_exporting(strict):
    model, x, file = build_model(activations="int8"), torch.randn(3, 64), io.BytesIO()
    program = torch.export.export(model, (x,), strict=strict)
    assert torch.equal(program.module()(x), model(x))
    torch.export.save(program, file)
    assert torch.equal(torch.export.load(file).module()(x), model(x))


def test_types_and_devices():
    model, x = build_model("nf4_dq"), torch.randn(3, 64)
    expected, values = model(x), model[0].weight.dequantize()
    for dtype in (torch.bfloat16, torch.float16):
        moved = copy.deepcopy(model).to(dtype)
        assert is_encoded(moved[0].weight) and moved[0].weight.dtype == dtype
        assert_close(moved(x.to(dtype)).float(), expected, 2e-2)
        assert torch.equal(moved.float()[0].weight, values)
    assert_close(copy.deepcopy(model).double()(x.double()).float(), expected)
    assert copy.deepcopy(model).to("meta")[0].weight.is_meta
    assert torch.equal(model.share_memory()(x), expected)


def test_autocast():
    model, x = build_model(), torch.randn(3, 64, requires_grad=True)
    floats = fpq.torch.dequantize_(copy.deepcopy(model))
    with torch.autocast("cpu", torch.bfloat16):
        actual, expected = model(x), floats(x)
    assert actual.dtype == expected.dtype == torch.bfloat16
    assert_close(actual.float(), expected.float(), 2e-2)
    gradients = [torch.autograd.grad(y.sum(), x)[0] for y in (actual, expected)]
    assert_close(*gradients, 2e-2)


def test_inference_mode():
    model, x = build_model(), torch.randn(3, 64)
    with torch.inference_mode():
        assert torch.equal(model[0].weight.T.contiguous().T, model[0].weight)
        inside = copy.deepcopy(model)
        assert torch.equal(inside(x), model(x))
        assert is_encoded(build_model().bfloat16()[0].weight)


def test_pickles_hold_codes_and_load_safely():
    x = torch.randn(64, 64)
    model = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 64))
    other = fpq.torch.refine_(copy.deepcopy(model), [-x], "nvfp4", "nvfp4", rank=2)
    fpq.torch.refine_(model, [x], "nvfp4", "nvfp4", rank=2)
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    assert file.tell() < 64 * 64 * 4
    file.seek(0)
    other.load_state_dict(torch.load(file, weights_only=True))
    assert torch.equal(other(x), model(x))
    assert torch.equal(pickle.loads(pickle.dumps(model))(x), model(x))


def test_distributed_checkpoint_in_one_process(tmp_path):
    from torch.distributed.checkpoint import state_dict

    model, other, x = build_model(), build_model(), torch.randn(3, 64)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "torch.distributed is disabled")
        dcp.save(state_dict.get_model_state_dict(model), checkpoint_id=tmp_path)
        state = state_dict.get_model_state_dict(other)
        dcp.load(state, checkpoint_id=tmp_path)
    state_dict.set_model_state_dict(other, state)
    assert is_encoded(other[0].weight) and torch.equal(other(x), model(x))


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_compiling(backend):
    model, x = build_model(activations="int8"), torch.randn(3, 64, requires_grad=True)
    torch.compiler.reset()
    compiled = torch.compile(model, backend=backend, fullgraph=True)
    results = compiled(x), model(x)
    assert_close(*results)
    assert_close(*(torch.autograd.grad(y.sum(), x)[0] for y in results))
    model.load_state_dict(build_model(activations="int8").state_dict())
    assert_close(compiled(x), model(x))
    assert not torch.equal(model(x), results[1])


def test_fpq_takes_a_weight_as_any_tensor():
    (w, floats), q = draw_weight("mxfp4", 32, 64), fpq.quantize(torch.eye(64), "bf16")
    assert torch.equal(fpq.matmul(w, q), floats)
    assert (fpq.quantize(w, "mxfp4").dequantize() == floats.numpy()).all()
