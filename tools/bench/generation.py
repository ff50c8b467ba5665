"""SmolLM2 from C through fpq, beside llama.cpp's Q4_0."""

import ctypes
import re
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np

import fpq
from demo import generate, generation

TOKENS, TURNS = 128, 7


def write_gguf(path: Path, model: fpq.Checkpoint) -> None:
    """Has llama.cpp quantize the model. Its other order of RoPE costs the same."""
    floats = path.with_suffix(".f32")
    writer, config = gguf.GGUFWriter(floats, "llama"), model.config
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(512)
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
    def __init__(self, path: Path, threads: int, flash_attention: bool) -> None:
        model = llama_cpp.llama_model_load_from_file(
            bytes(path), llama_cpp.llama_model_default_params()
        )
        options = llama_cpp.llama_context_default_params()
        options.n_ctx, options.flash_attn_type = 512, int(flash_attention)
        options.n_threads = options.n_threads_batch = threads
        self.context = llama_cpp.llama_init_from_model(model, options)

    def feed(self, tokens: list[int]) -> float:
        array = (llama_cpp.llama_token * len(tokens))(*tokens)
        start = time.perf_counter()
        if llama_cpp.llama_decode(
            self.context, llama_cpp.llama_batch_get_one(array, len(tokens))
        ):
            raise SystemExit("bench: llama.cpp could not decode")
        llama_cpp.llama_synchronize(self.context)
        return (time.perf_counter() - start) * 1e3

    def run(self, prompt: list[int]) -> list[float]:
        """Like the C program it warms up first. Unlike it, it picks no tokens."""
        for _ in range(2):
            llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), True)
            prefill = self.feed(prompt)
        return [prefill, statistics.mean(self.feed([token]) for token in prompt)]


def run_fpq(folder: Path, prompt: list[int]) -> list[float]:
    command = generation.get_command(folder, prompt, TOKENS)
    log = subprocess.run(command, capture_output=True, check=True).stderr
    return [float(number) for number in re.findall(rb"([\d.]+) ms", log)]


def report(build: Path, threads: int) -> None:
    folder = build / "bench-generate"
    folder.mkdir(exist_ok=True)
    model = fpq.open_checkpoint(generate.SMOLLM2)
    generation.build(build / "bin", folder, model, "weights=mxfp4 activations=int8")
    generation.write_vocabulary(folder, "." * model.config["vocab_size"])
    silence: Any = llama_cpp.llama_log_callback(lambda *_: None)
    llama_cpp.llama_log_set(silence, None)
    write_gguf(folder / "q4_0.gguf", model)

    prompt = np.random.default_rng(0).integers(0, 10000, TOKENS).tolist()
    contenders = {
        "fpq, mxfp4 x int8": lambda tokens: run_fpq(folder, tokens),
        "llama.cpp Q4_0": LlamaCpp(folder / "q4_0.gguf", threads, False).run,
        "the same, flash attention": LlamaCpp(folder / "q4_0.gguf", threads, True).run,
    }
    turns = [[run(prompt) for run in contenders.values()] for _ in range(TURNS)]
    print(f"\n| | Prefill of {TOKENS}, ms | Decode, ms a token |\n|---|--:|--:|")
    for name, (prefill, decode) in zip(contenders, np.median(turns, 0), strict=True):
        print(f"| {name} | {prefill:.1f} | {decode:.2f} |")
