"""Layers that AutoAWQ, AutoGPTQ and GPTQModel pack, against their own decoders."""

import importlib
import importlib.util
import sys
from unittest import mock

import pytest
import safetensors.torch
import torch

import fpq
import layouts
from awq_gptq import Layer, configure

N, K = 64, 320


def import_part(name):
    """Skips the package's `__init__`, which imports all of its dependencies."""
    package = name.partition(".")[0]
    if package not in sys.modules:
        spec = importlib.util.find_spec(package)
        sys.modules[package] = importlib.util.module_from_spec(spec)
    return importlib.import_module(name)


def write(folder, module, config):
    state = {f"l.{k}": x.contiguous() for k, x in module.state_dict().items()}
    layouts.write(folder, {}, config)
    safetensors.torch.save_file(state, folder / "model.safetensors")
    return fpq.load(folder)["l.weight"]


def assert_decodes_as(q, theirs):
    """Rounded once to the library's type, the weight has the library's bits."""
    ours = torch.from_numpy(q.dequantize()).to(theirs.dtype)
    assert torch.equal(ours.view(torch.uint8), theirs.contiguous().view(torch.uint8))


def draw(**options):
    """Returns a layer whose weight is on its grid, its scales, zeros and g_idx."""
    layer, linear = Layer.draw((N, K), **options), torch.nn.Linear(K, N, bias=False)
    linear.weight.data = torch.from_numpy(layer.values)
    scales, zeros, g_idx = map(torch.tensor, (layer.scales, layer.zeros, layer.g_idx))
    return linear, scales.float(), zeros.float(), g_idx


@pytest.mark.parametrize("group_size", [32, 64, -1])
def test_autoawq_gemm(group_size, tmp_path):
    pack = import_part("awq.modules.linear.gemm").WQLinear_GEMM.from_linear
    decode = import_part("awq.utils.packing_utils").dequantize_gemm
    linear, scales, zeros, _ = draw(group_size=group_size)
    size = K if group_size == -1 else group_size
    module = pack(linear, 4, size, scales=scales.T, zeros=zeros.T)
    q = write(tmp_path, module, configure("awq", group_size=group_size))
    theirs = decode(module.qweight, module.qzeros, module.scales, 4, size)
    assert_decodes_as(q, theirs.T)


@pytest.mark.parametrize("group_size", [32, 64, K])
def test_autoawq_gemv(group_size, tmp_path):
    """Only a CUDA kernel decodes this layout, so the packer's input is the oracle."""
    pack = import_part("awq.modules.linear.gemv").WQLinear_GEMV.from_linear
    linear, scales, zeros, _ = draw(group_size=group_size)
    module = pack(linear, 4, group_size, scales=scales, zeros=zeros)
    q = write(tmp_path, module, configure("awq", group_size=group_size, version="gemv"))
    assert_decodes_as(q, linear.weight.data)


@pytest.mark.parametrize(
    ("group_size", "desc_act"), [(32, False), (32, True), (128, True), (-1, True)]
)
@pytest.mark.parametrize("sym", [False, True])
@pytest.mark.parametrize("bits", [2, 3, 4, 8])
def test_autogptq(bits, sym, group_size, desc_act, tmp_path):
    """AutoGPTQ's own algorithm chooses the codes and the order."""
    gptq = import_part("auto_gptq.quantization.gptq")
    kernels = import_part("auto_gptq.nn_modules.qlinear.qlinear_cuda")
    torch.manual_seed(0)
    linear = torch.nn.Linear(K, N, bias=False).half()
    solver = gptq.GPTQ(linear)
    solver.quantizer.configure(bits, perchannel=True, sym=sym)
    solver.add_batch(torch.randn(512, K) * torch.rand(K), None)
    with mock.patch.object(torch.cuda, "synchronize"):
        found = solver.fasterquant(group_size=group_size, actorder=desc_act)
    module = kernels.QuantLinear(bits, group_size, K, N, bias=False)
    module.pack(linear, *found)

    fields = {"bits": bits, "group_size": group_size, "sym": sym, "desc_act": desc_act}
    q = write(tmp_path, module, configure("gptq", **fields))
    assert (q.order is not None) == (desc_act and group_size != -1)
    assert q.scheme.has_zero_points != sym
    assert_decodes_as(q, module(torch.eye(K, dtype=torch.half)).T)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_autogptq_with_zero_points_of_0(bits, tmp_path):
    """Its decoders differ here. This is the one that gives such a zero point back."""
    kernels = import_part("auto_gptq.nn_modules.qlinear.qlinear_cuda_old")
    linear, scales, zeros, g_idx = draw(bits=bits)
    assert (zeros == 0).any()
    module = kernels.QuantLinear(bits, 32, K, N, False, weight_dtype=torch.float32)
    module.pack(linear, scales, zeros, g_idx)
    q = write(tmp_path, module, configure("gptq", bits=bits, sym=False))
    assert_decodes_as(q, module(torch.eye(K)).T)


@pytest.mark.parametrize("format", ["gptq", "gptq_v2"])
@pytest.mark.parametrize("sym", [False, True])
@pytest.mark.parametrize("bits", [2, 3, 4, 8])
def test_gptqmodel(bits, sym, format, tmp_path):
    """The configuration is the library's too, and gives the bits by a dynamic rule."""
    gptqmodel = pytest.importorskip("gptqmodel")
    from gptqmodel.nn_modules.qlinear.torch import TorchLinear
    from gptqmodel.utils import model as formats

    fields = {"bits": bits, "group_size": 32, "sym": sym, "desc_act": True}
    config = gptqmodel.QuantizeConfig(
        format=format, dynamic={"+:l": fields}, offload_to_disk=False
    )
    config.meta_set_versionable("quantizer", [f"gptqmodel:{gptqmodel.__version__}"])
    config.save_pretrained(tmp_path)
    module = TorchLinear(**fields, in_features=K, out_features=N)
    module.pack_original(*draw(**fields))
    if format == "gptq":
        formats.convert_gptq_v2_to_v1_format_module(module, config)
    q = write(tmp_path, module, None)
    if format == "gptq":
        formats.convert_gptq_v1_to_v2_format_module(module, bits, torch.int32)
    assert_decodes_as(q, module.dequantize_weight().T)
