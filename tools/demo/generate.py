"""Compiles a language model to a library, and generates text with it from C."""

import argparse
import subprocess
from pathlib import Path

import transformers

import fpq

from . import generation
from .progress import step

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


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
        model = fpq.open_checkpoint(arguments.model)
        tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
        pieces = tokenizer.batch_decode(
            [[token] for token in range(model.config["vocab_size"])]
        )
        generation.write_vocabulary(folder, pieces)
    with step(f"Compiling into {folder}"):
        generation.build(arguments.build / "bin", folder, model, arguments.quantize)
    print(arguments.prompt, end="", flush=True)
    prompt = tokenizer.encode(arguments.prompt)
    command = generation.get_command(folder, prompt, arguments.count)
    raise SystemExit(subprocess.run(command, check=False).returncode)


if __name__ == "__main__":
    main()
