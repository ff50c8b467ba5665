"""SmolLM2 from C through fpq, beside llama.cpp's Q4_0."""

import ctypes
import os
import re
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import llama_cpp
import numpy as np

import fpq
from demo import generation

MODELS = {size: f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M")}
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


def write_gguf(path: Path, model: fpq.Checkpoint) -> None:
    """Has llama.cpp quantize the model. Its other order of RoPE costs the same."""
    floats = path.with_suffix(".f32")
    writer, config = gguf.GGUFWriter(floats, "llama"), model.config
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, entry in model.items():
        array = entry.read().astype(np.float32)
        if not (renamed := names.get_name(name, try_suffixes=[".weight"])):
            raise ValueError(f"GGUF has no name for the tensor {name!r}")
        writer.add_tensor(renamed, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0
    if llama_cpp.llama_model_quantize(
        bytes(floats), bytes(path), ctypes.byref(options)
    ):
        raise SystemExit("bench: llama.cpp could not quantize the model")
    floats.unlink()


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
    silence: Any = llama_cpp.llama_log_callback(lambda *_: None)
    llama_cpp.llama_log_set(silence, None)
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
        write_gguf(folder / "q4_0.gguf", model)
        for label, settings in SETTINGS.items():
            contenders[f"llama.cpp, {label}"] = LlamaCpp(
                folder / "q4_0.gguf", threads, *settings
            )
        for length in lengths:
            print(f"\n{titles[length]}\n")
            compare(contenders, length)
