"""A model's tokenizer and chat template, kept so that they need no Transformers."""

import datetime
import functools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn

from .._errors import Error
from .._language import load_tokenizer, require_torch
from .._objects import read_entry, write_entry
from ..checkpoint import Checkpoint
from .store import get_path, mark_used

Message = dict[str, str]


def describe(tokenizer: Any) -> dict[str, Any]:
    backend = getattr(tokenizer, "backend_tokenizer", None)
    template = tokenizer.chat_template
    return {
        "backend": backend and backend.to_str(),
        "template": template.get("default") if isinstance(template, dict) else template,
        "names": tokenizer.special_tokens_map,
        "end": tokenizer.eos_token_id,
    }


def refuse_chat(message: str) -> NoReturn:
    raise Error(f"the model's chat template says: {message}")


class Tokenizer:
    def __init__(self, checkpoint: Checkpoint) -> None:
        path = get_path(checkpoint, "tokenizer")
        self.backend: Any = None
        if entry := read_entry(path):
            self.fields = json.loads(entry)
            mark_used(path)
        else:
            require_torch()
            self.original = load_tokenizer(checkpoint)
            self.fields = describe(self.original)
            # One that is written in Python is loaded each time.
            if not self.fields["backend"]:
                return
            write_entry(path, json.dumps(self.fields).encode())
        import tokenizers

        self.backend = tokenizers.Tokenizer.from_str(self.fields["backend"])
        self.backend.no_truncation()
        self.backend.no_padding()

    def encode(self, text: str, adds_special: bool) -> list[int]:
        if re.search("[\ud800-\udfff]", text):
            raise Error("the prompt is not UTF-8")
        if not self.backend:
            return list(self.original.encode(text, add_special_tokens=adds_special))
        return list(self.backend.encode(text, add_special_tokens=adds_special).ids)

    def decode(self, tokens: Sequence[int]) -> str:
        decoder = self.backend or self.original
        return str(decoder.decode(tokens, skip_special_tokens=True))

    def stream(self, earlier: Sequence[int], tokens: Iterable[int]) -> Iterator[str]:
        """Gives the text that `tokens` add, as soon as its characters are whole."""
        # A token's spacing depends on those before it, so the last piece stays in.
        window, kept = list(earlier), len(earlier)
        shown = text = self.decode(window)
        for token in tokens:
            window.append(token)
            text = self.decode(window)
            if len(text) > len(shown) and not text.endswith(
                "\N{REPLACEMENT CHARACTER}"
            ):
                yield text[len(shown) :]
                window = window[kept:]
                kept = len(window)
                shown = text = self.decode(window)
        yield text[len(shown) :]

    def encode_chat(self, messages: Sequence[Message]) -> list[int]:
        """Returns the conversation, and the start of the model's next turn."""
        import jinja2.sandbox

        if not (template := self.fields["template"]):
            raise Error("--chat and --system need a tokenizer with a chat template")
        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = functools.partial(
            json.dumps, ensure_ascii=False
        )
        # Transformers' own tag, which only marks the model's turns.
        template = re.sub(r"(\{%[-+\s]*(?:end)?)generation\b", r"\1with", template)
        try:
            text = environment.from_string(template).render(
                messages=messages,
                tools=None,
                documents=None,
                add_generation_prompt=True,
                raise_exception=refuse_chat,
                strftime_now=datetime.datetime.now().astimezone().strftime,
                **self.fields["names"],
            )
        except Error:
            raise
        except Exception as error:  # A template is a program, and may raise anything.
            raise Error(f"the model's chat template fails: {error}") from None
        return self.encode(text, adds_special=False)
