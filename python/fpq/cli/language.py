"""What the commands that run a language model share."""

import argparse
import importlib.util
import re
from pathlib import Path
from typing import Any

from .._errors import Error
from ..checkpoint import Checkpoint


def require_torch() -> None:
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise Error(
            "this needs PyTorch and Transformers: pip install 'fpq-mlir[torch]'"
        )
    import transformers

    transformers.logging.set_verbosity_error()


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    import transformers

    is_gguf = checkpoint.method == "gguf"
    if not is_gguf and not any(
        any(checkpoint.folder.glob(name)) for name in ("tokenizer*", "vocab.*")
    ):
        raise Error(f"{checkpoint.folder}: has no tokenizer")
    file = {"gguf_file": checkpoint.path.name} if is_gguf else {}
    return transformers.AutoTokenizer.from_pretrained(
        checkpoint.folder, trust_remote_code=False, **file
    )


def add_window_arguments(parser: argparse.ArgumentParser, tokens: int) -> None:
    parser.add_argument(
        "--tokens",
        type=int,
        default=tokens,
        help=f"how many of the text's first to take; {tokens} by default",
    )
    parser.add_argument(
        "--window", type=int, default=512, help="how many run together; 512 by default"
    )


def read_windows(
    checkpoint: Checkpoint, path: Path, count: int, window: int
) -> list[Any]:
    """Returns the whole windows among the first `count` tokens of a text."""
    longest = (
        checkpoint.config.get("max_position_embeddings")
        or checkpoint.config.get("n_positions")
        or count
    )
    if not 2 <= window <= min(count, longest):
        raise Error(
            f"--window must be 2 to {min(count, longest)}, for this model and --tokens"
        )
    try:
        with path.open(encoding="utf-8-sig") as file:
            # No token is this long.
            text = file.read(256 * count)
    except UnicodeError as error:
        raise Error(f"{path}: is not UTF-8: {error}") from None
    tokens = load_tokenizer(checkpoint)(
        text, return_tensors="pt", add_special_tokens=False
    ).input_ids[0, :count]
    if len(tokens) < window:
        advice = f"; pass --window {len(tokens)}, or a longer text" * (len(tokens) > 1)
        raise Error(
            f"{path}: has {len(tokens)} tokens, but a window takes {window}{advice}"
        )
    return list(tokens[: len(tokens) // window * window].view(-1, 1, window))


def spare_tied_head(model: Any, exclude: str | None) -> str | None:
    """As in a checkpoint, a head that is the table of tokens stays in floats."""
    head = model.get_output_embeddings()
    if head is None or head.weight is not model.get_input_embeddings().weight:
        return exclude
    name = next(name for name, layer in model.named_modules() if layer is head)
    return "|".join(filter(None, [exclude, f"^{re.escape(name)}$"]))
