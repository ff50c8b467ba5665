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
    """Quantizes a checkpoint one tensor at a time, as `fpq quantize` does.

    A `Remark` says how many bytes stay in floats and why, if there is a matrix among
    them that the options did not leave out. The result always says so.

    Args:
        source: A Hugging Face name, a folder or a file.
        output: A folder, or a `.safetensors` file.
        weights: A scheme, or schemes by pattern. Floats take the default, and
            a quantized source keeps its codes.
        activations: Likewise, a scheme to note for the matmuls' inputs.
        format: "fpq" or "compressed-tensors".
        consumer: "vllm" or "transformers", if compressed-tensors is for that alone.
        include: Takes only the layers whose names match.
        exclude: Leaves the layers whose names match.
        embeddings: Whether to take embedding tables, and a head that is tied to one.
            With None, only the default scheme takes them.
        recipe: A scheme for each layer, in place of `weights`.
        scale_rule: How scales are chosen, as in `fpq.quantize`.
        calibration: A text file to fit the weights to. It loads the whole model.
        rank: With that, the rank of a bf16 branch beside each weight.
        tokens: How many of the text's first tokens to take.
        window: How many of them run together.

    Example:
        print(fpq.quantize_checkpoint("Qwen/Qwen3-0.6B", "qwen", "nvfp4"))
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
