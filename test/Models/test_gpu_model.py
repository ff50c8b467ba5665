"""A random Llama on the GPU against PyTorch. On a card it is a large one."""

import numpy as np
import pytest
import torch
import transformers

import fpq
import gpu
import oracle
from fpq import export
from harness import relative_rms, run
from scripts import run_fpq

WIDTH, LAYERS, TOKENS = (1024, 4, 300) if gpu.DEVICE else (128, 1, 20)


@pytest.mark.parametrize("chip", gpu.CHIPS)
def test_logits(chip, tmp_path):
    pytest.importorskip("torch_mlir")
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(
            vocab_size=1001,
            hidden_size=WIDTH,
            intermediate_size=WIDTH * 11 // 4,
            num_hidden_layers=LAYERS,
            num_attention_heads=WIDTH // 64,
            num_key_value_heads=WIDTH // 128,
        )
    )
    model.save_pretrained(tmp_path / "floats")
    run_fpq("quantize", tmp_path / "floats", "--weights=mxfp4", "-o", tmp_path / "q")
    text = export.write_module(fpq.open_checkpoint(tmp_path / "q"), 512, "bf16")
    tokens = torch.randint(1001, (TOKENS,))
    cache = np.zeros((LAYERS, WIDTH // 128, 512, 64), np.float32)
    inputs = [tokens.numpy(), np.array(0), cache, cache]
    flags = "--entry=prefill", f"--target={chip}", f"--weights={tmp_path}/q"
    (logits,) = run(tmp_path, text, inputs, 1, *flags)

    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            w = layer.weight.detach().numpy()
            w[:] = oracle.round_trip(w, oracle.SCHEMES["mxfp4"])
            layer.register_forward_pre_hook(lambda _, x: x[0].bfloat16().float())
    with torch.inference_mode():
        expected = model(tokens[None]).logits[0, -1].numpy()
    # An activation beside a tie may round to the other bf16.
    assert relative_rms(logits, expected) < 2**-8
