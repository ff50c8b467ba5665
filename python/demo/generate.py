"""Compiles a Hugging Face Llama to a library, and generates text with it from C."""

import argparse
import subprocess
from pathlib import Path
from typing import Any

import transformers

from . import export, generation, llama
from .progress import step
from .resources import Array

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def describe(model: Any) -> tuple[llama.Config, dict[str, Array]]:
    """Returns what `llama.write` takes. The arrays are the model's own."""
    config, rope = model.config, model.config.rope_parameters
    weights = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    has_bias = any(name.endswith("bias") for name in weights)
    if config.model_type != "llama" or rope["rope_type"] != "default" or has_bias:
        raise SystemExit("demo: generate takes a Llama with plain RoPE and no bias")
    if config.tie_word_embeddings:
        del weights["model.embed_tokens.weight"]
    sizes = config.num_attention_heads, config.num_key_value_heads, config.head_dim
    numbers = rope["rope_theta"], config.rms_norm_eps
    return llama.Config(config.num_hidden_layers, *sizes, *numbers), weights


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run generate", description=__doc__)
    parser.add_argument("prompt", nargs="?", default="A compiler is a program that")
    parser.add_argument("--model", default=SMOLLM2)
    parser.add_argument("--quantize", default="weights=nvfp4 activations=int8")
    parser.add_argument("--count", type=int, default=128)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    folder = arguments.build / "generate"
    folder.mkdir(exist_ok=True)
    with step(f"Loading {arguments.model}"):
        model = export.load(arguments.model).model
        tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
        pieces = (tokenizer.decode(token) for token in range(model.config.vocab_size))
        generation.write_vocabulary(folder, pieces)
    with step(f"Compiling into {folder}"):
        module = llama.write(*describe(model))
        generation.build(arguments.build / "bin", folder, module, arguments.quantize)
    print(arguments.prompt, end="", flush=True)
    prompt = tokenizer.encode(arguments.prompt)
    command = generation.get_command(folder, prompt, arguments.count)
    raise SystemExit(subprocess.run(command, check=False).returncode)


if __name__ == "__main__":
    main()
