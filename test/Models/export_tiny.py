"""Writes the one-layer models in test/Integration/Inputs, without their weights.

Run it after `./run test models`, when torch-mlir's output has changed:

    PYTHONPATH=tools build/venv/bin/python test/Models/export_tiny.py
"""

import re
from pathlib import Path

import torch
import transformers

from demo import export

CONFIGS = {
    "gpt2": transformers.GPT2Config(
        vocab_size=101, n_positions=16, n_embd=48, n_layer=1, n_head=4
    ),
    "llama": transformers.LlamaConfig(
        vocab_size=101,
        hidden_size=72,
        intermediate_size=80,
        num_hidden_layers=1,
        num_attention_heads=6,
        num_key_value_heads=2,
        tie_word_embeddings=True,
    ),
}

CONFIGS["llama-bf16"] = CONFIGS["llama"]

for name, config in CONFIGS.items():
    model = transformers.AutoModelForCausalLM.from_config(
        config,
        attn_implementation="eager",
        dtype=torch.bfloat16 if name.endswith("bf16") else torch.float32,
    )
    path = Path(__file__).parents[1] / "Integration" / "Inputs" / f"{name}.mlir"
    export.export(export.Logits(model).eval(), torch.zeros(1, 13).long(), path)
    text = re.sub(r'(?m)^ *\S*(weight|bias): "0x.*\n', "", path.read_text())
    text = re.sub(r'",(\s*\})', r'"\1', text)
    path.write_text(f"// Written by test/Models/{Path(__file__).name}.\n{text}")
