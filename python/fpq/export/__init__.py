"""A language model with a key-value cache, as the functions `prefill` and `decode`.

Both take tokens, the first one's position, and the two caches, which they update.
They return the last token's logits. No frontend exports such updates to upstream
dialects, so the linalg is written here.
"""

from .._config import Config
from .._errors import Error
from .._types import DYNAMIC
from ..checkpoint import Checkpoint
from .cache import CacheFormat
from .decoder import Decoder
from .gpt2 import Gpt2
from .llama import Llama

MAX_CONTEXT = 1 << 18
ARCHITECTURES: dict[str, type[Decoder]] = {
    "gpt2": Gpt2,
    "llama": Llama,
    "mistral": Llama,
    "qwen2": Llama,
}


def write_module(
    checkpoint: Checkpoint,
    context: int,
    activations: str | None = None,
    kv_cache: str = "f32",
    all_logits: bool = False,
    device_position: bool = False,
) -> str:
    """Returns MLIR that names each weight as `checkpoint` does.

    With `all_logits`, `prefill` returns every token's, as a perplexity needs.
    With `device_position`, the position is a tensor, which a GPU's kernels read.
    """
    config = Config(str(checkpoint.folder / "config.json"), checkpoint.config)
    if (kind := config.require("model_type", str)) not in ARCHITECTURES:
        raise config.complain(
            f"fpq exports {', '.join(ARCHITECTURES)}, but not '{kind}'"
        )
    if not 1 <= context <= MAX_CONTEXT:
        raise Error(
            f"expected a context of 1 to {MAX_CONTEXT} tokens, but got {context}"
        )
    cache = CacheFormat(kv_cache)
    prefill, decode = (
        ARCHITECTURES[kind](
            checkpoint, config, context, activations, cache, length, device_position
        )
        for length in (DYNAMIC, 1)
    )
    text = prefill.write("prefill", all_logits) + decode.write("decode")
    # A blob starts with its alignment.
    blobs = ",\n".join(
        f'{name}: "0x04000000{x.tobytes().hex()}"' for name, x in decode.tables.items()
    )
    return f"{text}\n{{-# dialect_resources: {{ builtin: {{\n{blobs}\n}} }} #-}}\n"
