"""Writes docs/reference/python.md from the public API's signatures and docstrings.

A docstring is a summary line, paragraphs, and the sections `Args`, `Attributes`,
`Returns` and `Example`. A path such as docs/formats.md becomes a link.
"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import fpq.torch

PAGE = Path(__file__).parents[1] / "docs/reference/python.md"
MODULES = fpq, fpq.torch, fpq.torch.distributed
INTRODUCTION = """\
# Python reference

Look up fpq's public functions and classes here. For an introduction, read
[Python](../python.md) and [PyTorch](../pytorch.md). `./run docs` generates this page
from the docstrings.

In a weight's shape, N is the number of output features, and K the number of input
features. The examples assume these imports:

```python
import numpy as np
import torch
import transformers
from torch import nn

import fpq.torch
```"""
# The other members of these classes are there for fpq, PyTorch or Transformers to call.
MEMBERS = {
    "Activations": ["fix_scale"],
    "Checkpoint": ["folder", "weight_files"],
    "FpqConfig": [],
    "Method": [],
    "Weight": ["scheme", "activations", "nbytes", "dequantize"],
}
LINE_LENGTH = 88


def format_parameters(value: Any) -> Iterator[str]:
    """Omits annotations, whose aliases would expand to unions of private names."""
    signature = inspect.signature(value)
    has_star = False
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and not has_star:
            yield "*"
        has_star |= parameter.kind in (parameter.VAR_POSITIONAL, parameter.KEYWORD_ONLY)
        default = parameter.default
        if default is not parameter.empty:
            yield f"{name}={getattr(default, '__name__', repr(default))}"
        elif name != "self":
            yield str(parameter.replace(annotation=parameter.empty))


def format_signature(name: str, value: Any) -> str:
    """Returns a block of code in the style of ruff, which checks Markdown too."""
    parameters = [each.replace("'", '"') for each in format_parameters(value)]
    call = f"{name}({', '.join(parameters)})"
    if len(call) > LINE_LENGTH:
        call = f"{name}(\n" + "".join(f"    {each},\n" for each in parameters) + ")"
    return f"```python\n{call}\n```"


def format_paragraph(paragraph: str) -> str:
    title, _, body = paragraph.partition(":\n")
    body = textwrap.dedent(body)
    match title:
        case "Args" | "Attributes":
            items = re.sub(r"(?m)^(\w+):", r"- `\1`:", body).replace("\n    ", " ")
            return f"**{'Arguments' if title == 'Args' else title}**\n\n{items}"
        case "Returns":
            return f"**Returns**\n\n{body}"
        case "Example":
            return f"**Example**\n\n```python\n{body}\n```"
    return paragraph


def format_docstring(value: Any) -> Iterator[str]:
    text = inspect.cleandoc(value.__doc__)
    text = re.sub(r"docs/([\w/]+\.md)", r"[\1](../\1)", text)
    return map(format_paragraph, text.split("\n\n"))


def list_members(cls: type) -> list[str]:
    """Returns the public methods and properties that have docstrings of their own."""
    documented = [
        name
        for name, member in vars(cls).items()
        if not name.startswith("_")
        and (inspect.isroutine(member) or isinstance(member, property))
        and member.__doc__
    ]
    return MEMBERS.get(cls.__name__, documented)


def describe(name: str, value: Any, level: int = 3) -> Iterator[str]:
    """Yields the paragraphs for a function, a property, or a class and its members."""
    yield f"{'#' * level} `{name}`"
    is_exception = inspect.isclass(value) and issubclass(value, Exception)
    if callable(value) and not is_exception:
        yield format_signature(name, value)
    yield from format_docstring(value)
    if inspect.isclass(value):
        for member in list_members(value):
            member_name = f"{value.__name__}.{member}"
            yield from describe(member_name, getattr(value, member), level + 1)


def describe_module(module: ModuleType) -> Iterator[str]:
    values = {
        f"{module.__name__}.{name}": value
        for name in sorted(module.__all__, key=str.lower)
        if not inspect.ismodule(value := getattr(module, name))
    }
    rows = ["| Name | Summary |", "|---|---|"]
    for name, value in values.items():
        anchor = name.replace(".", "").lower()
        rows.append(f"| [`{name}`](#{anchor}) | {next(format_docstring(value))} |")
    yield f"## `{module.__name__}`"
    yield from format_docstring(module)
    yield "\n".join(rows)
    for name, value in values.items():
        yield from describe(name, value)


def generate() -> str:
    paragraphs = (each for module in MODULES for each in describe_module(module))
    return "\n\n".join([INTRODUCTION, *paragraphs]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(generate())
