"""Compiles a language model, and continues a text or holds a conversation."""

import argparse
import itertools
import re
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from .._activations import choose_activations
from .._config import Config
from .._errors import Error, Remark
from .._rules import DEFAULT
from ..checkpoint import Checkpoint, open_checkpoint
from ..export import MAX_CONTEXT, Unexportable
from ..export.cache import CacheFormat
from ..generation.engines import CompiledModel, Engine, Settings, TransformersModel
from ..generation.sampling import Sampler
from ..generation.session import Session, verify_length
from ..generation.text import Tokenizer
from . import export, plan
from .text import escape_controls, print_note

DEFAULT_PROMPT = "A compiler is a program that"
# Each context is a compiled model of its own, so prompts share a few sizes.
LEAST_CONTEXT = 4096
# As in Transformers, unless the model's generation_config.json has another.
DEFAULT_TOP_K = 50
# Fields of that file that change Transformers' text, unless they are empty or 1.
UNFOLLOWED = [
    "bad_words_ids",
    "begin_suppress_tokens",
    "forced_bos_token_id",
    "forced_eos_token_id",
    "min_length",
    "min_new_tokens",
    "min_p",
    "no_repeat_ngram_size",
    "num_beams",
    "sequence_bias",
    "suppress_tokens",
    "typical_p",
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", nargs="?")
    plan.add_scheme_arguments(parser, "for a float checkpoint; mostly nvfp4 by default")
    plan.add_embeddings_argument(parser)
    export.add_cache_argument(parser)
    parser.add_argument(
        "--context",
        type=int,
        help="the tokens that the cache holds; by default, enough",
    )
    parser.add_argument(
        "--tokens", type=int, help="the most to add: 64, or no limit in a conversation"
    )
    parser.add_argument(
        "--temperature",
        type=float,
        help="0, the default, takes the likeliest token; with --top-p the default is 1",
    )
    parser.add_argument(
        "--top-p", type=float, help="draw from the likeliest tokens with this much mass"
    )
    parser.add_argument("--seed", type=int, help="makes the draws repeatable")
    parser.add_argument(
        "--chat",
        action="store_true",
        help="ask the prompt as a question; with none, read questions line by line",
    )
    parser.add_argument(
        "--system", metavar="TEXT", help="a system prompt; implies --chat"
    )
    parser.add_argument("--device", default="cpu", help="cpu, or cuda")


def verify_options(arguments: argparse.Namespace, source: Checkpoint) -> None:
    for name in ("tokens", "context"):
        if (count := getattr(arguments, name)) is not None and count < 1:
            raise Error(f"--{name} must be positive, but is {count}")
    for name in ("temperature", "seed"):
        if not (getattr(arguments, name) or 0) >= 0:
            raise Error(f"--{name} must not be negative")
    if arguments.top_p is not None and not 0 < arguments.top_p <= 1:
        raise Error(f"--top-p must be above 0 and at most 1, but is {arguments.top_p}")
    if not re.fullmatch(r"cpu|cuda(:\d+)?", arguments.device):
        raise Error(f"expected the device cpu or cuda, but got '{arguments.device}'")
    for name in ("weights", "embeddings"):
        if source.method and getattr(arguments, name):
            raise Error(f"{source.path}: is quantized already, so it takes no --{name}")
    if arguments.activations == "stored" and not any(
        entry.activations for entry in source.values()
    ):
        raise Error(f"{source.path}: stores no scheme for activations")
    choose_activations(arguments.activations, None)
    CacheFormat(arguments.kv_cache)


def read_configs(source: Checkpoint) -> list[Config]:
    """Returns those that may describe the text, the one that counts most first."""
    model = Config(str(source.folder / "config.json"), source.config)
    configs = [model, model.get_section("text_config")]
    if not source.has_companions:
        return configs
    return [source.origin.read_config("generation_config.json"), *configs]


def choose_context(
    arguments: argparse.Namespace, configs: Sequence[Config], length: int
) -> int:
    keys = "max_position_embeddings", "n_positions"
    limits = (config.get(key, int) for config in configs for key in keys)
    limit = min(next((x for x in limits if x and x > 0), MAX_CONTEXT), MAX_CONTEXT)
    if (arguments.context or 0) > limit:
        raise Error(f"--context is {arguments.context}, but this model's is {limit}")
    needed = max(length + (arguments.tokens or 0), LEAST_CONTEXT)
    return int(arguments.context or min(1 << (needed - 1).bit_length(), limit))


def find_short_context(configs: Sequence[Config]) -> int | None:
    """Returns the length past which LongRoPE takes its long frequencies."""
    key = "original_max_position_embeddings"
    for config, name in itertools.product(configs, ("rope_scaling", "rope_parameters")):
        rope = config.get_section(name)
        if rope.fields.get("long_factor") != rope.fields.get("short_factor"):
            return config.get(key, int) or rope.get(key, int)
    return None


def verify_tokens(prompt: Sequence[int], configs: Sequence[Config]) -> None:
    sizes = (config.get("vocab_size", int) for config in reversed(configs))
    if (size := next(filter(None, sizes), None)) and max(prompt, default=0) >= size:
        raise Error(f"the prompt has token {max(prompt)}, but the model has {size}")


def list_stops(configs: Sequence[Config], tokenizer: Tokenizer) -> set[int]:
    given = [config.fields.get("eos_token_id") for config in configs]
    first = next((each for each in given if each is not None), None)
    stops = [*(first if isinstance(first, list) else [first]), tokenizer.fields["end"]]
    return {stop for stop in stops if isinstance(stop, int)}


def make_sampler(arguments: argparse.Namespace, config: Config) -> Sampler:
    for key in ("repetition_penalty", "top_p"):
        if not (config.get(key, float) or 1) > 0:
            raise config.complain(f"'{key}' must be positive")
    if keys := [key for key in UNFOLLOWED if (config.fields.get(key) or 1) != 1]:
        print_note(f"the model's settings of {', '.join(keys)} are not followed")
    temperature, top_k = arguments.temperature, config.get("top_k", int)
    return Sampler(
        np.random.default_rng(arguments.seed),
        config.get("repetition_penalty", float) or 1.0,
        float(bool(arguments.top_p)) if temperature is None else temperature,
        DEFAULT_TOP_K if top_k is None else max(top_k, 0),
        arguments.top_p or min(config.get("top_p", float) or 1.0, 1.0),
    )


def load(arguments: argparse.Namespace, source: Checkpoint, context: int) -> Engine:
    settings = Settings(
        None if source.method else arguments.weights or DEFAULT,
        arguments.embeddings,
        arguments.activations,
        arguments.kv_cache,
        context,
        arguments.device,
    )
    start = time.perf_counter()

    def progress(stage: str) -> None:
        print_note(f"{time.perf_counter() - start:3.0f} s: {stage}")

    try:
        if arguments.device not in ("cpu", "cuda", "cuda:0"):
            raise Unexportable(source, "a compiled model runs on the first visible GPU")
        return CompiledModel(source, settings, progress)
    except Unexportable as error:
        cache = "" if arguments.kv_cache == "f32" else ", with no --kv-cache"
        print_note(f"running through Transformers{cache}: {error}")
        return TransformersModel(source, settings)


def answer(
    session: Session, tokenizer: Tokenizer, prompt: list[int], count: int, is_chat: bool
) -> str:
    """Prints the text as it comes, and then how fast it came."""
    times, pieces = [time.perf_counter()], []

    def timed(tokens: Iterable[int]) -> Iterator[int]:
        for token in tokens:
            times.append(time.perf_counter())
            yield token

    tokens = timed(session.generate(prompt, count))
    for piece in tokenizer.stream([] if is_chat else prompt, tokens):
        pieces.append(piece)
        print(escape_controls(piece), end="", flush=True)
    print(flush=True)
    added, times = len(times) - 1, [*times, time.perf_counter()]
    rate = session.prefilled / (times[1] - times[0])
    rates = [f"prompt: {session.prefilled} tokens, {rate:.1f} a second"]
    if added > 1:
        rate = (added - 1) / (times[added] - times[1])
        rates.append(f"output: {added} tokens, {rate:.1f} a second")
    if session.is_full and added < count:
        print_note(f"the context of {session.context} tokens is full")
    print("; ".join(rates), file=sys.stderr)
    return "".join(pieces)


def read_questions() -> Iterator[str]:
    while True:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.buffer.readline()):
            return
        if question := line.decode("utf-8-sig", "surrogateescape").strip():
            yield question


def run(arguments: argparse.Namespace) -> None:
    source = open_checkpoint(arguments.model).for_transformers()
    verify_options(arguments, source)
    tokenizer, configs = Tokenizer(source), read_configs(source)
    is_chat = arguments.chat or arguments.system is not None
    is_conversation = is_chat and arguments.prompt is None
    arguments.tokens = arguments.tokens or (None if is_conversation else 64)
    messages = []
    if arguments.system is not None:
        messages.append({"role": "system", "content": arguments.system})
    text = DEFAULT_PROMPT if arguments.prompt is None else arguments.prompt
    # What is wrong with a prompt or a template shows before anything is compiled.
    prompt = (
        tokenizer.encode_chat([*messages, {"role": "user", "content": text}])
        if is_chat
        else tokenizer.encode(text, adds_special=True)
    )
    context = choose_context(arguments, configs, len(prompt))
    if not is_conversation:
        verify_length(len(prompt), context)
    sampler, stops = make_sampler(arguments, configs[0]), list_stops(configs, tokenizer)
    verify_tokens(prompt, configs)
    with warnings.catch_warnings(record=True) as remarks:
        engine = load(arguments, source, context)
    for remark in remarks:
        if remark.category is Remark:
            print_note(str(remark.message))
    session = Session(engine, sampler, context, stops, find_short_context(configs))
    count = arguments.tokens or context
    if not is_conversation:
        if not is_chat:
            print(escape_controls(tokenizer.decode(prompt)), end="", flush=True)
        answer(session, tokenizer, prompt, count, is_chat)
        return
    for question in read_questions():
        messages.append({"role": "user", "content": question})
        prompt = tokenizer.encode_chat(messages)
        verify_tokens(prompt, configs)
        reply = answer(session, tokenizer, prompt, count, is_chat)
        messages.append({"role": "assistant", "content": reply})
