"""Times the candidate plans for a model's matmuls here, and keeps the winners."""

import argparse
import json
from pathlib import Path

from .. import _native, _objects
from .._activations import choose_activations
from .._arrays import Cuda
from .._driver import get_device_name
from .._errors import Error, make_printable
from .._output import FileFormat, Outputs
from ..checkpoint import open_checkpoint
from ..tuning.candidates import Candidates, list_candidates, list_for_shapes
from ..tuning.search import Outcome, search, spell_plans
from ..tuning.worker import Settings, Worker
from . import plan
from .text import print_note, print_table

USUAL_ROWS = [1, 8, 16, 64, 256, 1024]
MAX_ROWS = 1 << 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The model may also be a module, in a .mlir or .mlirbc file."
    parser.add_argument(
        "-o", "--output", type=Path, help="a .json file for fpq-compile --plans"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument(
        "--rows",
        type=int,
        nargs="+",
        metavar="M",
        help=f"by default a module's own, or else {' '.join(map(str, USUAL_ROWS))}",
    )
    plan.add_scheme_arguments(parser, "the scheme that a float checkpoint will get")
    parser.add_argument(
        "--dtype",
        choices=["f32", "bf16", "f16"],
        help="a checkpoint's inputs; by default f32 on a CPU and bf16 on a GPU",
    )
    parser.add_argument(
        "--seconds", type=float, default=0.1, help="how long each plan runs at each M"
    )
    parser.add_argument(
        "--cold-mb",
        type=int,
        default=256,
        metavar="MB",
        help="the weights that calls rotate through, so that no cache holds them",
    )
    plan.add_arguments(parser)


def read_model(
    arguments: argparse.Namespace, target: str
) -> tuple[Candidates, list[Path]]:
    """Returns the model's matmuls, and its files."""
    if (path := Path(arguments.model)).suffix in (".mlir", ".mlirbc"):
        if (
            arguments.weights
            or arguments.activations
            or arguments.recipe
            or arguments.dtype
        ):
            raise Error("a module has its own schemes; quantize it with fpq-opt first")
        try:
            return list_candidates(_native.Module(path.read_bytes()), target), [path]
        except Error as error:
            raise Error(f"{path}: {error}") from None

    source = open_checkpoint(arguments.model).for_transformers()
    floats = arguments.dtype or ("f32" if target == "cpu" else "bf16")
    asked = arguments.activations or ("stored" if arguments.recipe else None)
    shapes = []
    for entry in plan.make(source, arguments.weights, arguments):
        if entry.scheme and len(entry.shape) == 2:
            how = choose_activations(asked, entry.activations)
            n, k = entry.row_shape
            shapes.append((n, k, entry.scheme.name, how.scheme if how else floats))
    if not shapes:
        raise Error(f"{source.path}: has no quantized matrix; pass --weights")
    return list_for_shapes(dict.fromkeys(shapes), target), source.list_files()


def describe(rows: int, outcome: Outcome) -> list[str]:
    default, best = (
        f"{each.seconds * 1e6:.1f}" if each else "failed" for each in outcome
    )
    name = str(outcome.best.schedule) if outcome.best else ""
    if outcome.best and outcome.best.splits:
        name += f", K in {outcome.best.splits}"
    return [name, str(rows), default, best]


def check_limits(arguments: argparse.Namespace) -> None:
    if not all(1 <= rows <= MAX_ROWS for rows in arguments.rows or ()):
        raise Error(f"expected --rows of 1 to {MAX_ROWS}")
    if not 0 <= arguments.seconds <= 60 or arguments.cold_mb < 0:
        raise Error("expected --seconds of 0 to 60, and --cold-mb of 0 or more")


def run(arguments: argparse.Namespace) -> None:
    check_limits(arguments)
    target = Cuda().target if arguments.device == "cuda" else "cpu"
    candidates, files = read_model(arguments, target)
    if not candidates.matmuls:
        raise Error(
            f"{arguments.model}: has no matmul that {candidates.target} has kernels for"
        )
    device = candidates.target if target == "cpu" else get_device_name()
    settings = Settings(target, arguments.cold_mb << 20, arguments.seconds)
    plans: dict[str, str] = {}
    with Outputs([*files, arguments.recipe]) as outputs:
        file = arguments.output and outputs.open_file(
            arguments.output, FileFormat("a plan file", ".json")
        )
        for matmul, own in candidates.matmuls.items():
            counts = {rows for each in own for rows in ([each] if each else USUAL_ROWS)}
            with Worker(candidates, matmul, settings) as worker:
                outcomes = search(
                    matmul, sorted(set(arguments.rows or counts)), worker, print_note
                )
            table = [describe(*each) for each in outcomes.items()]
            print_table(
                [[matmul.key, "M", "default, us", "tuned, us"], *table], texts=1
            )
            print(flush=True)
            if failed := [rows for rows, each in outcomes.items() if not each.best]:
                raise Error(f"{matmul.key}: no plan works at M = {failed[0]}")
            plans |= spell_plans(matmul, outcomes)
        if file:
            file.write_text(candidates.write_file(plans, device=device).decode())

    path, earlier = _objects.get_plans_path(target), _objects.read_plans(target)
    kept = candidates.write_file(
        (json.loads(earlier)["plans"] if earlier else {}) | plans, device=device
    )
    _objects.write_entry(path, kept)
    if _objects.read_entry(path) == kept:
        print(make_printable(f"Kept {len(plans)} plans for {device} in {path.parent}"))
    elif file:
        print_note(f"cannot write the cache in {path.parent}")
    else:
        raise Error(f"cannot write the cache in {path.parent}")
