"""Loads a language model, and reads the text that it is to run on."""

import importlib.util
from pathlib import Path
from typing import Any

from ._errors import Error
from .checkpoint import Checkpoint, open_checkpoint


def require_torch() -> None:
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise Error(
            "this needs PyTorch and Transformers: pip install 'fpq-mlir[torch]'"
        )
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    import transformers

    is_gguf = checkpoint.method == "gguf"
    if not is_gguf and not any(
        any(checkpoint.folder.glob(name)) for name in ("tokenizer*", "vocab.*")
    ):
        raise Error(f"{checkpoint.folder}: has no tokenizer")
    file = {"gguf_file": checkpoint.path.name} if is_gguf else {}
    try:
        return transformers.AutoTokenizer.from_pretrained(
            checkpoint.folder, trust_remote_code=False, **file
        )
    except Exception as error:  # The parsers of its files share no other base.
        raise Error(
            f"{checkpoint.folder}: its tokenizer does not load: {error}"
        ) from None


def read_windows(
    checkpoint: Checkpoint,
    path: Path,
    count: int,
    window: int,
    *,
    may_be_short: bool = False,
) -> list[Any]:
    """Returns the whole windows among the first `count` tokens of a text.

    If it `may_be_short`, a text that fills none is one shorter window, unless empty.
    """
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
    if len(tokens) < window and may_be_short:
        return [tokens[None]] if len(tokens) else []
    if len(tokens) < window:
        advice = f"; pass --window {len(tokens)}, or a longer text"
        advice = advice if len(tokens) > 1 else ""
        raise Error(
            f"{path}: has {len(tokens)} tokens, but a window takes {window}{advice}"
        )
    return list(tokens[: len(tokens) // window * window].view(-1, 1, window))


def load_model(source: str | Path | Checkpoint, **options: Any) -> Any:
    """Returns the class that was saved if it predicts tokens, or else one that does."""
    import transformers

    from .torch import load

    checkpoint = source if isinstance(source, Checkpoint) else open_checkpoint(source)
    saved = checkpoint.for_transformers().config.get("architectures") or [""]
    predicts = str(saved[0]).endswith(("ForCausalLM", "ForConditionalGeneration"))
    model_class = None if predicts else transformers.AutoModelForCausalLM
    return load(checkpoint, model_class=model_class, **options)


def verify_vocabulary(model: Any, reference: Any, name: str | Path) -> None:
    """Refuses a reference whose predictions cannot be compared with the model's."""
    sizes = [each.config.get_text_config().vocab_size for each in (reference, model)]
    if sizes[0] != sizes[1]:
        raise Error(
            f"{name}: has another vocabulary, of {sizes[0]} tokens and not {sizes[1]}"
        )
