"""A small DeepSeek-V4 with FP4 experts, against Transformers' decoder."""

import json
import re

import safetensors.torch
import torch
import transformers
from transformers.integrations.finegrained_fp8 import Fp8Dequantize

import decoders
import fpq
from tiny_transformers import assert_close, get_logits, list_quantized


def test_fp4_experts(tmp_path):
    floats, quantized = tmp_path / "floats", tmp_path / "q"
    model = decoders.build("deepseek_v4", mlp_layer_types=["moe", "moe"])
    for folder in (floats, quantized):
        model.save_pretrained(folder)
    values = safetensors.torch.load_file(floats / "model.safetensors")
    arrays = dict(values)
    experts = [name for name in values if re.search(r"\.experts\.\d+\.w\d\.", name)]
    for name in experts:
        n, k = values[name].shape
        codes = torch.randint(-128, 128, (n, k // 2), dtype=torch.int8)
        scales = torch.randint(120, 125, (n, k // 32), dtype=torch.uint8)
        scales = scales.view(torch.float8_e8m0fnu)
        arrays |= {name: codes, name.replace(".weight", ".scale"): scales}
        values[name] = Fp8Dequantize(None)._dequantize_one(codes, scales, torch.float32)
    safetensors.torch.save_file(values, floats / "model.safetensors")
    safetensors.torch.save_file(arrays, quantized / "model.safetensors")
    config = json.loads((floats / "config.json").read_text())
    method = {"quant_method": "fp8", "scale_fmt": "ue8m0"}
    config |= {"expert_dtype": "fp4", "quantization_config": method}
    (quantized / "config.json").write_text(json.dumps(config))

    checkpoint = fpq.open_checkpoint(quantized)
    for name in experts:
        ours = torch.from_numpy(checkpoint[name].read_rows())
        assert torch.equal(ours.view(torch.int32), values[name].view(torch.int32))
    loaded = fpq.torch.load(quantized)
    assert len(list_quantized(loaded)) == 4
    expected = transformers.AutoModelForCausalLM.from_pretrained(floats)
    assert_close(get_logits(loaded), get_logits(expected))
