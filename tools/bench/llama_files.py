"""SmolLM2 as a GGUF file that llama.cpp has quantized."""

import ctypes
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np

import fpq

MODELS = {size: f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M")}
#: A callback for llama.cpp's log, which must outlive its use.
SILENCE: Any = llama_cpp.llama_log_callback(lambda *_: None)
llama_cpp.llama_log_set(SILENCE, None)


def name_tensors(model: fpq.Checkpoint) -> dict[str, str]:
    """Returns GGUF's name for each tensor."""
    names = gguf.get_tensor_name_map(
        gguf.MODEL_ARCH.LLAMA, model.config["num_hidden_layers"]
    )
    renamed = {}
    for name in model:
        if not (found := names.get_name(name, try_suffixes=[".weight"])):
            raise ValueError(f"GGUF has no name for the tensor {name!r}")
        renamed[name] = found
    return renamed


def write_gguf(path: Path, model: fpq.Checkpoint, file_type: int) -> None:
    """Keeps Transformers' order of rows for RoPE, which runs just as fast."""
    floats = path.with_suffix(".f32")
    writer, config = gguf.GGUFWriter(floats, "llama"), model.config
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    for name, renamed in name_tensors(model).items():
        writer.add_tensor(renamed, model[name].read().astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = file_type
    if llama_cpp.llama_model_quantize(
        bytes(floats), bytes(path), ctypes.byref(options)
    ):
        raise SystemExit("bench: llama.cpp could not quantize the model")
    floats.unlink()
