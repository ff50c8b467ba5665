"""Quantizes a checkpoint a tensor at a time, or converts one that is quantized."""

import dataclasses
import os
import warnings
from pathlib import Path

from .._errors import Error, Remark, expect
from .._language import require_torch
from .._layers import Selection
from .._output import Outputs
from .._rules import (
    DEFAULT,
    ActivationRules,
    Patterns,
    RecipeLike,
    Rules,
    WeightRules,
    name_one_scheme,
)
from . import open_checkpoint
from .entries import Checkpoint, Entry, describe_decoded
from .planning import Plan, make_plan
from .writer import Progress, Writer


@dataclasses.dataclass(frozen=True)
class Options:
    """The options of `quantize_checkpoint`."""

    weights: WeightRules = None
    activations: ActivationRules = None
    format: str = "fpq"
    consumer: str | None = None
    include: Patterns = None
    exclude: Patterns = None
    embeddings: bool | None = None
    recipe: RecipeLike = None
    scale_rule: str | None = None
    calibration: Path | None = None
    rank: int = 0
    tokens: int = 16384
    window: int = 512

    def plan(self, checkpoint: Checkpoint) -> Plan | None:
        """Returns None if neither weights nor a recipe ask for anything."""
        choices = self.activations, self.scale_rule, self.include, self.exclude
        if self.weights or self.recipe:
            rules = Rules(self.weights, *choices, self.recipe)
            return make_plan(
                checkpoint, rules, self.embeddings, self.format, self.consumer
            )
        if any(choices) or self.embeddings:
            raise Error("these options need --weights")
        return None


@dataclasses.dataclass
class Summary:
    """What `quantize_checkpoint` wrote."""

    #: How many of the source's tensors there are, and how many are now quantized.
    tensors: int
    quantized: int
    #: The sizes of the weights' files.
    bytes_before: int
    bytes_after: int
    bits_per_weight: float
    #: The scheme of each float tensor of the source, or why it stays in floats.
    selection: Selection
    #: Anything else to know, such as the files that were not copied.
    notes: list[str]

    def __str__(self) -> str:
        head = f"{self.quantized} of {self.tensors} tensors quantized"
        return "\n".join([head, *self.selection.summarize(), *self.notes])


def write(
    output: Writer, source: Checkpoint, entries: list[Entry], progress: Progress = iter
) -> list[str]:
    """Writes `entries` with the files that `source` needs, and tells of the rest."""
    left_behind, notes = output.copy_companions(source), []
    output.write(entries, source.config, progress)
    if left_behind:
        notes.append(f"left behind in {source.folder}: {', '.join(left_behind)}")
    floats = [source[e.name] for e in entries if not e.scheme and e.name in source]
    return notes + describe_decoded(floats)


def list_kept(output: Writer) -> list[str]:
    """Returns a note on the user's files, once the output is in its place."""
    if not output.kept:
        return []
    return [
        f"kept your own files in {output.output.path},"
        f" in place of the source's: {', '.join(output.kept)}"
    ]


def convert(
    source: str | os.PathLike[str],
    path: Path,
    options: Options,
    progress: Progress = iter,
) -> Summary:
    if options.rank and not options.calibration:
        raise Error("--rank needs --calibration")
    checkpoint = open_checkpoint(source)
    if options.calibration and (checkpoint.method or options.scale_rule):
        raise Error("--calibration takes floats, and no --scale-rule")
    needs_own_layout = options.activations or options.rank
    if options.calibration and options.format != "fpq" and needs_own_layout:
        raise Error(
            "with --calibration, --activations and --rank need fpq's own layout"
        )
    if not (options.weights or options.recipe or checkpoint.method):
        options = dataclasses.replace(options, weights=DEFAULT)
    if options.weights and options.calibration:
        options = dataclasses.replace(options, weights=name_one_scheme(options.weights))
    inputs = [*checkpoint.list_files(), options.calibration]
    if isinstance(options.recipe, str | os.PathLike):
        inputs.append(Path(options.recipe))
    with Outputs(inputs) as outputs:
        output = Writer(outputs, path, options.format, checkpoint, options.consumer)
        if options.format == "compressed-tensors":
            checkpoint = checkpoint.for_transformers()
        plan = options.plan(checkpoint)
        entries = plan.entries if plan else list(checkpoint.values())
        if plan and options.calibration:
            require_torch()
            from ..torch.calibrated import refine_plan

            entries = refine_plan(checkpoint, plan, options)
        before = sum(file.stat().st_size for file in checkpoint.weight_files)
        notes = plan.list_notes() if plan else []
        notes += write(output, checkpoint, entries, progress)
    size = sum(entry.size for entry in checkpoint.values())
    return Summary(
        len(checkpoint),
        sum(
            bool(e.scheme) and e.name in checkpoint and e.name not in output.decoded
            for e in entries
        ),
        before,
        output.file_bytes,
        8 * output.tensor_bytes / size if size else 0.0,
        plan.selection if plan else Selection({}),
        notes + list_kept(output),
    )


def quantize_checkpoint(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    weights: WeightRules = None,
    activations: ActivationRules = None,
    *,
    format: str = "fpq",
    consumer: str | None = None,
    include: Patterns = None,
    exclude: Patterns = None,
    embeddings: bool | None = None,
    recipe: RecipeLike = None,
    scale_rule: str | None = None,
    calibration: str | os.PathLike[str] | None = None,
    rank: int = 0,
    tokens: int = Options.tokens,
    window: int = Options.window,
) -> Summary:
    """Quantizes or converts a checkpoint one tensor at a time, like `fpq quantize`.

    If a matrix stays in floats although no option excluded it, an `fpq.Remark` says
    how many bytes stay in floats, and why.

    Args:
        source: A folder, a file, or the name of a model on the Hugging Face Hub.
        output: The folder or `.safetensors` file to write.
        weights: A scheme, or a dict of schemes as in `fpq.torch.quantize_`. With None,
            a float source gets the default, and a quantized source keeps its codes.
        activations: A scheme or a dict of schemes for the layers' inputs, which is
            recorded in the checkpoint.
        format: "fpq" for fpq's own layout, or "compressed-tensors".
        consumer: "vllm" or "transformers", to write compressed-tensors for that loader
            alone. By default, it is written for both.
        include: A regular expression or a list of names. Only the layers that match
            are quantized.
        exclude: Like `include`, for layers to leave in floats.
        embeddings: Whether to quantize embedding tables, and an LM head that is tied
            to one. With None, only the default scheme quantizes them.
        recipe: A `Recipe` or its path, instead of `weights`, `activations` and
            `scale_rule`.
        scale_rule: How the weights' scales are chosen, as in `fpq.quantize`.
        calibration: A text file to calibrate on, as `fpq.torch.refine_` does. This
            needs PyTorch, and loads the whole model. See docs/accuracy.md.
        rank: With `calibration`, the rank of a bf16 branch beside each weight.
        tokens: With `calibration`, how many tokens to use from the start of the text.
        window: With `calibration`, the length of each sequence, in tokens.

    Returns:
        A summary with the attributes `tensors`, `quantized`, `bytes_before`,
        `bytes_after`, `bits_per_weight` and `notes`. Print it to see which tensors
        stay in floats, and why.

    Example:
        name = "HuggingFaceTB/SmolLM2-135M-Instruct"
        print(fpq.quantize_checkpoint(name, "smol-nvfp4", "nvfp4"))
    """
    expect(output, str | os.PathLike, "a path")
    options = Options(
        weights=weights,
        activations=activations,
        format=format,
        consumer=consumer,
        include=include,
        exclude=exclude,
        embeddings=embeddings,
        recipe=recipe,
        scale_rule=scale_rule,
        calibration=Path(calibration) if calibration else None,
        rank=rank,
        tokens=tokens,
        window=window,
    )
    summary = convert(source, Path(output), options)
    if summary.selection.leaves_matrices:
        warnings.warn(Remark(*summary.selection.summarize()), stacklevel=2)
    for note in summary.notes:
        warnings.warn(Remark(note), stacklevel=2)
    return summary
