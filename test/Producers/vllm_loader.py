"""Loads checkpoints with vLLM, and says where their weights differ.

It runs in vLLM's environment. Each line of its input is a JSON pair of folders: a
quantized checkpoint, and the floats that fpq decodes it to. vLLM parses both
configurations, builds both models and loads them. Only its kernels are stand-ins,
and its process groups have one member.
"""

import contextlib
import importlib
import json
import pkgutil
import re
import sys
import traceback
from unittest import mock

import torch
from compressed_tensors.compressors import unpack_from_int32
from vllm.config import ModelConfig, VllmConfig, set_current_vllm_config
from vllm.distributed import parallel_state
from vllm.model_executor.layers.quantization import compressed_tensors
from vllm.model_executor.model_loader import get_model_loader
from vllm.model_executor.models import registry
from vllm.utils.torch_utils import set_default_torch_dtype

KERNEL_CHOOSER = re.compile(r"(init|choose)_\w+_kernel")
BACKEND_CHOOSER = re.compile(r"select_\w+_moe_backend")
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def make_kernel(*args, **kwargs):
    return mock.MagicMock(__name__="kernel")


def install_stand_ins():
    package = compressed_tensors
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        # These import kernels for other chips.
        if re.search("flydsl|transform|triton", found.name):
            continue
        module = importlib.import_module(found.name)
        for name in vars(module):
            if KERNEL_CHOOSER.fullmatch(name):
                setattr(module, name, make_kernel)
            elif BACKEND_CHOOSER.fullmatch(name):
                setattr(module, name, lambda *_, **__: (make_kernel(), make_kernel()))
    wna16 = package.compressed_tensors_moe.compressed_tensors_moe_wna16
    # Its first choice on a GPU, and the only one for integer experts scaled by rows.
    marlin = wna16.WNA16MoEBackend.MARLIN, make_kernel()
    wna16.select_wna16_moe_backend = lambda *_, **__: marlin
    # It would import itself again for each architecture.
    registry._run_in_subprocess = lambda function: function()
    group = mock.MagicMock(
        world_size=1, rank=0, rank_in_group=0, is_first_rank=True, is_last_rank=True
    )
    for name in ("_WORLD", "_TP", "_PP", "_DP", "_EP", "_DCP", "_PCP"):
        setattr(parallel_state, name, group)
    torch.ops._C.gelu_new = make_kernel()


def load(folder):
    model_config = ModelConfig(
        folder, skip_tokenizer_init=True, enforce_eager=True, max_model_len=32
    )
    config = VllmConfig(model_config=model_config)
    loader = get_model_loader(config.load_config)
    with set_current_vllm_config(config), set_default_torch_dtype(model_config.dtype):
        model = loader.create_model(config, model_config)
        # So that what is never loaded shows.
        for name, parameter in model.named_parameters():
            if re.search("weight|input", name) and parameter.is_floating_point():
                parameter.data.fill_(torch.nan)
        loader.load_weights(model, model_config)
    return model


def spread(scales, shape, block):
    """Gives each element the scale of its block."""
    for axis, size in zip((-2, -1), block, strict=True):
        size = size or shape[axis] // scales.shape[axis]
        scales = scales.repeat_interleave(size, axis).narrow(axis, 0, shape[axis])
    return scales


def decode(layer, prefix, shape):
    """Returns one matrix or stack of a layer, as vLLM's kernels would take it."""
    parts = dict(layer.named_parameters(recurse=False))
    parts = {n.removeprefix(prefix): p.data for n, p in parts.items()}
    codes = parts.get("weight_packed", parts.get("weight"))
    scales, block = parts["weight_scale"], getattr(layer, "weight_block_size", None)
    if codes.dtype == torch.int32:
        bits = 32 * codes.shape[-1] // shape[-1]
        values = unpack_from_int32(codes, bits, shape).float()
        if (zeros := parts.get("weight_zero_point")) is not None:
            zeros = unpack_from_int32(zeros, bits, scales.shape, packed_dim=0)
            values -= spread(zeros, shape, (1, None))
    elif codes.dtype == torch.uint8:
        values = E2M1[torch.stack([codes & 15, codes >> 4], -1).flatten(-2).long()]
    else:
        values = codes.float()
    scales = 2 ** (scales - 127.0) if scales.dtype == torch.uint8 else scales.float()
    if scales.ndim < values.ndim:
        # One for each part. With FP8 activations, it takes the largest for all.
        scales = scales.reshape(*shape[:-2], -1)
        if prefix or "W8A8" in type(layer.scheme).__name__:
            scales = scales.amax(-1, keepdim=True)
        else:
            scales = scales.repeat_interleave(torch.tensor(layer.logical_widths))
        scales = scales[..., None]
    if "weight_global_scale" in parts and prefix:
        # An expert's up takes the divisor of its gate.
        scales /= parts["weight_global_scale"].reshape(shape[0], -1)[:, :1, None]
    elif "weight_global_scale" in parts:
        layer.scheme.process_weights_after_loading(layer)
        scales *= layer.weight_global_scale
    if not getattr(layer.quant_method, "use_a16", False):
        assert all((parts[name] > 0).all() for name in parts if "input" in name)
    return values * spread(scales, shape, block or (None, None))


def compare(quantized, decoded):
    """Returns how many weights vLLM holds quantized, and the names that differ."""
    model, count, wrong = load(quantized), 0, []
    for name, expected in load(decoded).named_parameters():
        path, _, attribute = name.rpartition(".")
        layer = model.get_submodule(path)
        if hasattr(layer, f"{attribute}_scale"):
            actual = decode(layer, attribute.removesuffix("weight"), expected.shape)
            count += expected.numel()
            # The floats were rounded to bf16 for their file.
            is_right = torch.allclose(actual.float(), expected.float(), 2**-8, 0)
        elif "weight" in attribute or "bias" in attribute:
            actual = getattr(layer, attribute)
            is_right = torch.allclose(actual, expected, 0, 0, equal_nan=True)
        else:
            continue
        if not is_right:
            wrong.append(name)
    return {"quantized": count, "wrong": wrong}


def main():
    install_stand_ins()
    for line in sys.stdin:
        try:
            with contextlib.redirect_stdout(sys.stderr), torch.no_grad():
                result = compare(*json.loads(line))
        except Exception:
            result = {"error": traceback.format_exc()}
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
