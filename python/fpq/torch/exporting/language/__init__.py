"""Exports a Transformers language model from its own code, with no weight loaded."""

import functools
from collections.abc import Callable

from ...._builder import Value
from ...._types import DYNAMIC
from ....checkpoint import Checkpoint
from ....export.errors import Unexportable
from ....export.function import Exported, Function, Options
from ....export.weights import Tables
from .model import refusing
from .products import get_shape
from .segments import Segments
from .step import Step, Tracer
from .writer import StepWriter, find_layout


def write_functions(
    checkpoint: Checkpoint, options: Options, progress: Callable[[str], None]
) -> Exported:
    """Returns `prefill` and `decode`, and the constants that are in no checkpoint."""
    progress("tracing")
    tracer, tables = Tracer(checkpoint, options.context), Tables()
    token = tracer.trace_token()
    layout, _ = find_layout(token)
    if not layout:
        raise Unexportable(checkpoint, "it does not use Transformers' cache")
    # A recurrent layer's code for prompts is a loop in Python over their length.
    prompt = None if tracer.states else tracer.trace(True, options.all_logits)
    if prompt and find_layout(prompt)[0] != layout:
        raise Unexportable(checkpoint, "it caches a prompt and a token differently")
    segments = Segments(tracer.mode)

    def write(function: Function, step: Step, tokens: Value, position: Value) -> Value:
        with refusing(checkpoint):
            return StepWriter(step, function, segments, tokens, position).write()

    progress("lowering")
    prefill, decode = (
        Function(checkpoint, options, tables, layout, length) for length in (DYNAMIC, 1)
    )
    if prompt:
        logits = write(prefill, prompt, prefill.tokens, prefill.position)
    else:
        size = get_shape(token.module.graph.output_node().all_input_nodes[0])[0]
        logits = prefill.for_each_token(functools.partial(write, prefill, token), size)
    text = prefill.close("prefill", logits)
    text += decode.close("decode", write(decode, token, decode.tokens, decode.position))
    return Exported(text + tables.spell(), bool(tracer.states))
