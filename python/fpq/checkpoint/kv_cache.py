"""Carries the scheme of the KV cache, and its scales, through a conversion.

fpq holds both as compressed-tensors spells them: `kv_cache_scheme` in the
configuration, and `k_scale` and `v_scale` on each attention module. What that
spelling cannot express keeps Model Optimizer's keys and names.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._config import Config
from .._errors import Error
from .._types import F32
from .entries import Entry

SCHEME, ALGORITHM = "kv_cache_scheme", "kv_cache_quant_algo"
LAYERS = "kv_cache_quantized_layers"
# vLLM takes no default for the strategy or the symmetry.
FP8 = {
    "num_bits": 8,
    "type": "float",
    "strategy": "tensor",
    "dynamic": False,
    "symmetric": True,
}
SCALE = re.compile(r"(.*?)(?:\.(?:k|v|qkv)_proj)?\.(k|v|kv)_scale")
ATTENTION = re.compile(r"(.*\.\d+\.(?:self_attn|mixer))\.o_proj\.weight")
NO_CACHE = re.compile(r"vision|visual|audio|encoder")


def get_algorithm(quantization: Config) -> str | None:
    """Returns Model Optimizer's name for the scheme."""
    if isinstance(quantization.fields.get(SCHEME), dict):
        args = quantization.get_section(SCHEME)
        kind = "FP" if args.require("type", str) == "float" else "INT"
        return f"{kind}{args.require('num_bits', int)}"
    name = quantization.get(SCHEME, str) or quantization.get(ALGORITHM, str) or "none"
    # Checkpoints of the method `fp8` call it "static".
    return {"NONE": None, "STATIC": "FP8"}.get(name.upper(), name.upper())


def is_respelled(quantization: Config) -> bool:
    method = quantization.get("quant_method", str) or ""
    return method.lower() in ("compressed-tensors", "fpq")


def respell(quantization: Config) -> dict[str, Any]:
    """Returns the fields that describe the cache, in fpq's spelling."""
    fields = {key: quantization.fields.get(key) for key in (SCHEME, ALGORITHM, LAYERS)}
    if not is_respelled(quantization):
        algorithm = get_algorithm(quantization)
        if algorithm == "FP8":
            return {SCHEME: dict(FP8)}
        fields |= {SCHEME: None, ALGORITHM: algorithm}
    return {key: value for key, value in fields.items() if value}


def move_scales(entries: list[Entry]) -> Iterator[Entry]:
    """Puts each scale on its attention module, as an array of one element."""
    for entry in entries:
        if not (match := SCALE.fullmatch(entry.name)) or entry.size != 1:
            yield entry
            continue
        # One `kv_scale` serves both keys and values.
        for kind in match[2]:
            name = f"{match[1]}.{kind}_scale"
            yield Entry.wrap(name, entry.read().reshape(1))


def list_unit_scales(entries: list[Entry]) -> Iterator[Entry]:
    """Lists scales of 1 for a plain FP8 cast, which Transformers would leave unset."""
    names = {entry.name for entry in entries}
    for entry in entries:
        if (match := ATTENTION.fullmatch(entry.name)) and not NO_CACHE.search(match[1]):
            for name in (f"{match[1]}.k_scale", f"{match[1]}.v_scale"):
                if name not in names:
                    yield Entry.wrap(name, np.ones(1, F32))


def read(
    entries: list[Entry], config: dict[str, Any], quantization: Config
) -> tuple[list[Entry], dict[str, Any]]:
    """Returns a checkpoint's tensors and configuration, in fpq's spelling."""
    if is_respelled(quantization) or not (cache := respell(quantization)):
        return entries, config
    if SCHEME in cache and any(e.name.endswith(".k_proj.k_bias") for e in entries):
        # Only its offsets tell this scheme from plain FP8.
        cache = {ALGORITHM: "FP8_AFFINE"}
    if SCHEME in cache:
        entries = list(move_scales(entries))
        entries += list(list_unit_scales(entries))
    others = {
        key: value
        for key, value in quantization.fields.items()
        if key not in (SCHEME, ALGORITHM, LAYERS)
    }
    return entries, config | {"quantization_config": others | cache}


def get_fields(config: Mapping[str, Any], format: str) -> dict[str, Any]:
    """Returns what a new `quantization_config` takes over from the model's."""
    model = Config("config.json", dict(config))
    cache = respell(model.get_section("quantization_config"))
    if format != "fpq" and ALGORITHM in cache:
        raise Error(
            f"the KV cache's scheme is '{cache[ALGORITHM]}', and vLLM loads only FP8"
            f" from {format}; fpq's own layout keeps any"
        )
    return cache
