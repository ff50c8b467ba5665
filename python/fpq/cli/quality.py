"""What a report's models lose on a text, against the float model."""

import argparse
import copy
from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

from .. import _language as language
from ..checkpoint import Checkpoint, Entry
from .inspect import add_up
from .text import print_note, spell_bytes

Json = dict[str, Any]
HEADS = ["Scheme", "Perplexity", "Change", "KL divergence", "Size", "Of floats"]


class Judge:
    """Runs one quantized model at a time beside the floats, a window at a time."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        floats: Checkpoint | None,
        arguments: argparse.Namespace,
    ) -> None:
        language.require_torch()
        self.checkpoint, self.floats, self.arguments = checkpoint, floats, arguments
        self.windows = language.read_windows(
            checkpoint, arguments.text, arguments.tokens, arguments.window
        )
        self.reference = None if floats is None else language.load_model(floats.path)

    def load(self, entries: Sequence[Entry], is_stored: bool) -> Any:
        """Returns the model of these very tensors, with `fpq eval`'s activations."""
        activations = self.arguments.activations
        if not activations and any(entry.activations for entry in entries):
            if is_stored:
                print_note("activations stay in floats without --activations stored")
            else:
                activations = "stored"
        # A copy keeps its class, which knows how to rename GGUF's tensors.
        planned = copy.copy(self.checkpoint)
        planned.entries = {entry.name: entry for entry in entries}
        planned.method = planned.method or "fpq"
        return language.load_model(planned, activations=activations)

    def measure(self, entries: Sequence[Entry], is_stored: bool) -> Json:
        from ..torch import evaluate

        model = self.load(entries, is_stored)
        if self.floats is not None:
            language.verify_vocabulary(model, self.reference, self.floats.path)
        windows = tqdm(self.windows, unit=" windows", disable=None)
        return evaluate(model, windows, self.reference)._asdict()

    def describe(self) -> Json:
        """Returns the report's fields that hold for all its models."""
        window, floats = self.arguments.window, self.floats
        return {
            "text": {
                "path": str(self.arguments.text),
                "tokens": len(self.windows) * window,
                "window": window,
                "activations": self.arguments.activations,
            },
            "floats": None if floats is None else add_up(list(floats.values())),
        }


def explain(report: Json) -> str:
    """Returns the sentences that go with the table."""
    text = report["text"]
    place = f"On {text['tokens']:,} tokens of {text['path']}"
    place += f", in windows of {text['window']}"
    if text["activations"]:
        place += f", with --activations {text['activations']}"
    if not report["floats"]:
        return f"{place}. To compare with the float model, pass --reference."
    return f"{place}. KL divergence is from the float model, in nats a token."


def list_rows(report: Json) -> list[list[str]]:
    """Returns the cells under `HEADS`: any float model's row, and then each study's."""
    rows, floats = [], report["floats"]
    if floats:
        exact = report["studies"][0]["quality"]["reference_perplexity"]
        rows.append(
            ["floats", f"{exact:.3f}", "", "", spell_bytes(floats["bytes"]), ""]
        )
    for study in report["studies"]:
        quality, nbytes = study["quality"], study["total"]["bytes"]
        change = divergence = share = ""
        if floats:
            change = (
                f"{quality['perplexity'] / quality['reference_perplexity'] - 1:+.1%}"
            )
            divergence = f"{quality['kl_divergence']:.4f}"
            share = f"{nbytes / floats['bytes']:.1%}"
        perplexity, size = f"{quality['perplexity']:.3f}", spell_bytes(nbytes)
        rows.append([study["name"], perplexity, change, divergence, size, share])
    return rows
