"""The committed Python reference is up to date, and its examples run."""

import re

import python_reference
from tiny_transformers import build, save_with_tokenizer


def test_page_is_what_the_generator_writes():
    committed = python_reference.PAGE.read_text()
    assert committed == python_reference.generate(), "./run docs regenerates the page"


def test_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A folder goes before the hub's model of the same name.
    save_with_tokenizer(build("llama"), "HuggingFaceTB/SmolLM2-135M-Instruct")
    imports, *examples = re.findall(
        r"(?s)(?:imports:|\*\*Example\*\*)\n\n```python\n(.*?)```",
        python_reference.generate(),
    )
    assert examples
    for example in examples:
        exec(imports + example, {})
