"""The refusal that `fpq generate` recovers from."""

from .._errors import Error
from ..checkpoint import Checkpoint


class Unexportable(Error):
    """The checkpoint is sound, and Transformers may run it, but fpq cannot trace it."""

    def __init__(self, checkpoint: Checkpoint, cause: str) -> None:
        kind = checkpoint.config.get("model_type")
        super().__init__(f"{checkpoint.path}: cannot export this '{kind}': {cause}")
