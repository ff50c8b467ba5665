"""SmolLM2 from C through fpq, beside llama.cpp's Q4_0."""

import os
import re
import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import llama_cpp
import numpy as np

import fpq
from demo import generation

from .llama_files import MODELS, write_gguf

#: How often the contenders take turns, for each length of prompt.
TURNS = {128: 7, 4096: 3}
DECODED = 64
CONTEXT = max(TURNS) + 256
#: llama.cpp's flash attention and type of cache. Each column takes the fastest.
SETTINGS = {
    "f16 cache": (False, llama_cpp.GGML_TYPE_F16),
    "f16 cache, flash attention": (True, llama_cpp.GGML_TYPE_F16),
    "q8_0 cache, flash attention": (True, llama_cpp.GGML_TYPE_Q8_0),
}


class Timing(NamedTuple):
    prefill: float
    decode: float
    megabytes: float = 0


class LlamaCpp:
    def __init__(
        self, path: Path, threads: int, flash_attention: bool, cache: int
    ) -> None:
        model = llama_cpp.llama_model_load_from_file(
            bytes(path), llama_cpp.llama_model_default_params()
        )
        options = llama_cpp.llama_context_default_params()
        options.n_ctx = options.n_batch = CONTEXT
        options.flash_attn_type = int(flash_attention)
        options.type_k = options.type_v = cache
        options.n_threads = options.n_threads_batch = threads
        self.context = llama_cpp.llama_init_from_model(model, options)
        # Like the C program, it warms up first.
        self.feed([0] * 128)

    def feed(self, tokens: list[int]) -> float:
        array = (llama_cpp.llama_token * len(tokens))(*tokens)
        start = time.perf_counter()
        if llama_cpp.llama_decode(
            self.context, llama_cpp.llama_batch_get_one(array, len(tokens))
        ):
            raise SystemExit("bench: llama.cpp could not decode")
        llama_cpp.llama_synchronize(self.context)
        return (time.perf_counter() - start) * 1e3

    def run(self, prompt: list[int]) -> Timing:
        """Unlike the C program, it picks no tokens."""
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), True)
        prefill = self.feed(prompt)
        return Timing(
            prefill, statistics.mean(self.feed([token]) for token in prompt[:DECODED])
        )


class Program:
    """docs/examples/generate.c, around one model and one type of cache."""

    def __init__(
        self, build: Path, folder: Path, model: fpq.Checkpoint, cache: str, threads: int
    ) -> None:
        self.folder, self.threads = folder / cache, threads
        self.folder.mkdir(exist_ok=True)
        options = "weights=mxfp4 activations=int8"
        generation.build(build / "bin", self.folder, model, options, CONTEXT, cache)
        generation.write_vocabulary(self.folder, "." * model.config["vocab_size"])

    def run(self, prompt: list[int]) -> Timing:
        # The library starts a thread for each processor that it may use.
        processors = ",".join(map(str, sorted(os.sched_getaffinity(0))[: self.threads]))
        command = generation.get_command(self.folder, prompt, DECODED)
        log = subprocess.run(
            ["taskset", "-c", processors, *command], capture_output=True, check=True
        ).stderr
        return Timing(*map(float, re.findall(rb"([\d.]+) (?:ms|MB)", log)))


def compare(contenders: dict[str, Program | LlamaCpp], length: int) -> None:
    prompt = np.random.default_rng(0).integers(0, 10000, length).tolist()
    turns = [
        [each.run(prompt) for each in contenders.values()] for _ in range(TURNS[length])
    ]
    medians = dict(zip(contenders, np.median(turns, 0), strict=True))
    best = np.min(
        [medians[n] for n in medians if isinstance(contenders[n], LlamaCpp)], 0
    )
    print("| | Prefill, ms | Decode, ms a token | Speedups | Peak memory, MB |")
    print("|---|--:|--:|--:|--:|")
    for name, (prefill, decode, megabytes) in medians.items():
        rest = " | "
        if isinstance(contenders[name], Program):
            rest = f"{best[0] / prefill:.2f}, {best[1] / decode:.2f} | {megabytes:.0f}"
        print(f"| {name} | {prefill:.1f} | {decode:.2f} | {rest} |", flush=True)


def report(build: Path, threads: int, only: str) -> None:
    """`only` is a pattern for the tables' titles, such as '135M, 128'."""
    for size, name in MODELS.items():
        titles = {length: f"SmolLM2-{size}, {length} tokens" for length in TURNS}
        if not (
            lengths := [n for n, title in titles.items() if re.search(only, title)]
        ):
            continue
        folder = build / "bench-generate" / size
        folder.mkdir(exist_ok=True, parents=True)
        model = fpq.open_checkpoint(name)
        contenders: dict[str, Program | LlamaCpp] = {
            f"fpq, {cache} cache": Program(build, folder, model, cache, threads)
            for cache in ("f16", "int8")
        }
        write_gguf(folder / "q4_0.gguf", model, llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0)
        for label, settings in SETTINGS.items():
            contenders[f"llama.cpp, {label}"] = LlamaCpp(
                folder / "q4_0.gguf", threads, *settings
            )
        for length in lengths:
            print(f"\n{titles[length]}\n")
            compare(contenders, length)
