"""The files that a model needs beside its weights.

A training run's folder also holds logs, data and keys, so a file is taken only if
Transformers knows its name, or if the model's configuration or code names it.
"""

import ast
import fnmatch
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any

from .._config import MAX_FILE_BYTES
from .licences import is_licence

TOKENIZER = [
    "*.tiktoken",
    "added_tokens.json",
    "bpe.codes",
    "byte_maps.json",
    "dict.txt",
    "emoji.json",
    "entity_vocab.json",
    "merges.txt",
    "normalizer.json",
    "prophetnet.tokenizer",
    "sentencepiece*.model",
    "source.spm",
    "special_tokens_map.json",
    "spiece.model",
    "spm.model",
    "spm_char.model",
    "target.spm",
    "target_vocab.json",
    "tekken.json",
    "tiktoken.model",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer.model.v[0-9]",
    "tokenizer.model.v[0-9][0-9]",
    "tokenizer.model.v[0-9][0-9]m[0-9]",
    "tokenizer.model.v[0-9]m[0-9]",
    "vocab-src.json",
    "vocab-tgt.json",
    "vocab.json",
    "vocab.txt",
    "word_pronunciation.json",
    "word_shape.json",
]
CONFIGURATIONS = [
    "audio_tokenizer_config.json",
    "chat_template.jinja",
    "chat_template.json",
    "config_sentence_transformers.json",
    "generation_config.json",
    "modules.json",
    "preprocessor_config.json",
    "processor_config.json",
    "router_config.json",
    "sentence_*_config.json",
    "tokenizer_config.json",
    "video_preprocessor_config.json",
]
# A subfolder that the model names may hold a small model, such as a Dense module.
SUBMODEL = [
    "adapter_config.json",
    "adapter_model.safetensors",
    "cnn_config.json",
    "config.json",
    "lstm_config.json",
    "model-*-of-*.safetensors",
    "model.safetensors",
    "model.safetensors.index.json",
    "phrasetokenizer_config.json",
    "pytorch_model-*-of-*.bin",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "whitespacetokenizer_config.json",
    "wordembedding_config.json",
]
# Transformers looks in these with no word from the configuration.
SUBFOLDERS = ["additional_chat_templates", "custom_generate", "*_tokenizer"]
IN_SUBFOLDERS = [
    "additional_chat_templates/*.jinja",
    "custom_generate/generate.py",
    "custom_generate/requirements.txt",
]


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def is_well_known(name: str) -> bool:
    return matches(name, TOKENIZER + CONFIGURATIONS) or is_licence(name)


def is_local(name: PurePath) -> bool:
    """Returns whether a name from an untrusted file is neither hidden nor outside."""
    return (
        bool(name.parts)
        and not name.is_absolute()
        and not any(part.startswith(".") for part in name.parts)
    )


def list_strings(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        match pending.pop():
            case str() as text:
                yield text
            case dict() as fields:
                pending += fields.values()
            case list() as items:
                pending += items


def list_fields(value: Any) -> Iterator[tuple[str, Any]]:
    """Gives the fields of a JSON value, at any depth."""
    pending = [value]
    while pending:
        match pending.pop():
            case dict() as fields:
                yield from fields.items()
                pending += fields.values()
            case list() as items:
                pending += items


def name_module(reference: str) -> str:
    """`modeling_x.Model` is in `modeling_x.py`."""
    return reference.rpartition(".")[0].replace(".", "/") + ".py"


def list_named_by_json(name: str, text: bytes) -> Iterator[str]:
    is_modules = name == "modules.json"
    for key, value in list_fields(json.loads(text)):
        if key in ("auto_map", "custom_pipelines") or (is_modules and key == "type"):
            yield from map(name_module, list_strings(value))
        elif (
            key.endswith("subfolder")
            or (is_modules and key == "path")
            or (name == "tokenizer_config.json" and key.endswith(("_file", "_files")))
        ):
            yield from list_strings(value)
        elif key == "types" and isinstance(value, dict):
            # A router of Sentence Transformers has a subfolder for each module.
            for folder, kind in value.items():
                if str(kind).startswith("sentence_transformers."):
                    yield folder


def list_named_by_code(text: bytes) -> Iterator[str]:
    """Gives a module's relative imports, and a tokenizer's files. It runs nothing."""
    for node in ast.walk(ast.parse(text)):
        match node:
            case ast.ImportFrom(level=level, module=module, names=names) if level:
                package = "../" * (level - 1)
                if module:
                    package += module.replace(".", "/") + "/"
                    yield from (package[:-1] + ".py", package + "__init__.py")
                yield from (f"{package}{alias.name}.py" for alias in names)
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=ast.Dict(values=files))
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.Dict(values=files))
            ) if name.lower() == "vocab_files_names":
                yield from (str(f.value) for f in files if isinstance(f, ast.Constant))


def list_named_by(path: Path) -> list[str]:
    """Returns the paths that a file refers to. One that is damaged names none."""
    is_configuration = matches(path.name, ["*config.json", "modules.json"])
    if not is_configuration and path.suffix != ".py":
        return []
    if path.stat().st_size > MAX_FILE_BYTES:
        return []
    try:
        if is_configuration:
            return list(list_named_by_json(path.name, path.read_bytes()))
        return list(list_named_by_code(path.read_bytes()))
    except (ValueError, SyntaxError, RecursionError):
        return []


def list_in_subfolder(root: Path, subfolder: str) -> Iterator[str]:
    """Lists one level only, since a deeper folder may be a training run's."""
    may_hold_model = not matches(subfolder, SUBFOLDERS)
    _, _, files = next(os.walk(root / subfolder), ("", [], []))
    for file in files:
        name = os.path.join(subfolder, file)
        if (
            is_well_known(file)
            or matches(name, IN_SUBFOLDERS)
            or (may_hold_model and matches(file, SUBMODEL))
        ):
            yield name


def list_wanted(root: Path) -> set[str]:
    """Returns the files and subfolders that the model refers to, present or not."""
    pending = [
        name
        for name in os.listdir(root)
        if is_well_known(name) or matches(name, ["config.json", *SUBFOLDERS])
    ]
    wanted = set()
    while pending:
        name = os.path.normpath(pending.pop())
        if name in wanted or not is_local(PurePath(name)):
            continue
        wanted.add(name)
        if os.path.isdir(root / name):
            pending += list_in_subfolder(root, name)
        elif os.path.isfile(root / name):
            folder = os.path.dirname(name)
            pending += (os.path.join(folder, n) for n in list_named_by(root / name))
    return wanted


def find(root: Path) -> list[str]:
    """Returns the companions in a model's folder, as paths relative to it."""
    wanted = list_wanted(root) - {"config.json"}
    return sorted(name for name in wanted if os.path.isfile(root / name))


def list_others(root: Path, taken: Iterable[str]) -> list[str]:
    """Returns what else is there. A subfolder of which nothing is taken comes whole."""
    names = set(map(PurePath, taken))
    folders = {PurePath(), *(folder for name in names for folder in name.parents)}
    others = {folder / name for folder in folders for name in os.listdir(root / folder)}
    return sorted(
        f"{name}/" if os.path.isdir(root / name) else str(name)
        for name in others - names - folders
    )
