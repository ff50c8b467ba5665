"""A random Llama on the GPU against PyTorch. On a card it is a large one."""

import numpy as np
import pytest
import torch
import transformers

import gpu
import oracle
from demo import llama
from harness import optimize, relative_rms, run

WIDTH, LAYERS, TOKENS = (1024, 4, 300) if gpu.DEVICE else (128, 1, 20)


@pytest.mark.parametrize("chip", gpu.CHIPS)
def test_logits(chip, tmp_path):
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
    config, weights = llama.describe(model)
    text = optimize(llama.write(config, weights), "--fpq-quantize=activations=bf16")
    tokens = torch.randint(1001, (TOKENS,))
    cache = np.zeros((LAYERS, config.kv_heads, config.context, 64), np.float32)
    inputs = [tokens.numpy(), np.array(0), cache, cache]
    (logits,) = run(tmp_path, text, inputs, 1, "--entry=prefill", f"--target={chip}")

    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            w = layer.weight.detach().numpy()
            w[:] = oracle.round_trip(w, oracle.SCHEMES["mxfp4"])
            layer.register_forward_pre_hook(lambda _, x: x[0].bfloat16().float())
    with torch.inference_mode():
        expected = model(tokens[None]).logits[0, -1].numpy()
    # An activation beside a tie may round to the other bf16.
    assert relative_rms(logits, expected) < 2**-8
