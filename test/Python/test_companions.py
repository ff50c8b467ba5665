"""Which files go beside a quantized model."""

import fnmatch
import json
import os
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

import fpq
import layouts
from folders import list_files, write_files
from fpq.checkpoint import companions
from scripts import finish, start

NEEDED = {
    "LICENSE.txt": "",
    "USE_POLICY.md": "",
    "generation_config.json": "{}",
    "preprocessor_config.json": "damaged",
    "chat_template.jinja": "",
    "additional_chat_templates/rag.jinja": "",
    "tokenizer.model.v7": "",
    "qformer_tokenizer/vocab.txt": "",
    "tokenizer_config.json": '{"auto_map": {"AutoTokenizer": ["words.Slow", null]}}',
    "words.py": 'VOCAB_FILES_NAMES = {"vocab_file": "world.vocab"}',
    "world.vocab": "",
    "net.py": "from .layers import Block\nfrom . import rope\nimport train",
    "layers.py": "from .ops.fused import add\nfrom .net import Net",
    "rope.py": "not Python",
    "ops/fused.py": "from ..util import one",
    "util.py": "",
    "modules.json": json.dumps([{"path": ""}, {"path": "2_Dense", "type": "st.Dense"}]),
    "st.py": "",
    "2_Dense/config.json": "{}",
    "2_Dense/model.safetensors": "",
    "vision/config.json": "{}",
}
OTHERS = [
    ".env",
    "2_Dense/notes.txt",
    "README.md",
    "checkpoint-500/config.json",
    "data.json",
    "license_key.txt",
    "ops/scratch.py",
    "pytorch_model.bin",
    "tokenizer_corpus.txt",
    "train.py",
    "trainer_state.json",
]


@pytest.fixture
def source(tmp_path):
    config = {
        "auto_map": {"AutoModel": "net.Net"},
        "vision_config": {"subfolder": "vision"},
        "_name_or_path": "checkpoint-500",
        "train_file": "data.json",
    }
    weights = {"l.weight": np.ones((2, 32), "f4")}
    folder = layouts.write(tmp_path / "in", weights, **config)
    write_files(folder, NEEDED | dict.fromkeys(OTHERS, "private"))
    return folder


def list_left_behind(*arguments):
    process = start("-m", "fpq", "quantize", *arguments)
    errors = process.communicate()[1]
    assert process.returncode == 0, errors
    return errors.rpartition(": ")[2].rstrip().split(", ")


def test_only_what_the_model_needs(source):
    left = list_left_behind(source, "-o", source / "q")
    own = {"config.json", "fpq.files", "model.safetensors"}
    assert list_files(source / "q") == NEEDED.keys() | own
    assert left == [name.replace("500/config.json", "500/") for name in OTHERS]


def test_one_file_leaves_everything_behind(source, tmp_path):
    left = list_left_behind(source, "-o", tmp_path / "q.safetensors")
    assert {"config.json", "tokenizer_config.json", "2_Dense/"} <= set(left)


def test_a_lone_file_takes_nothing_from_around_it(source, tmp_path):
    (source / "config.json").unlink()
    finish(
        start(
            "-m", "fpq", "quantize", source / "model.safetensors", "-o", tmp_path / "q"
        )
    )
    assert len(os.listdir(tmp_path / "q")) == 3


def test_a_configuration_reaches_nothing_outside(tmp_path):
    write_files(tmp_path, {"other/config.json": "{}", "key": "", "in/.key": ""})
    paths = ["../other", str(tmp_path / "other"), "../key", ".key", "\0", "n" * 999]
    modules = json.dumps([{"path": path} for path in paths])
    write_files(tmp_path / "in", {"modules.json": modules})
    assert companions.find(tmp_path / "in") == ["modules.json"]


def test_companions_are_fetched_from_the_hub(source, tmp_path, monkeypatch):
    cache = tmp_path / "cache"

    def download(name, allow_patterns, ignore_patterns=(), revision=None):
        for file in list_files(source):
            allowed, ignored = (
                any(fnmatch.fnmatch(file, pattern) for pattern in patterns)
                for patterns in (allow_patterns, ignore_patterns)
            )
            if allowed and not ignored:
                Path(cache, file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source / file, cache / file)
        return cache

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    fpq.open_checkpoint("owner/model").origin.fetch_companions()
    assert companions.find(cache) == sorted(NEEDED)
    assert not (cache / "pytorch_model.bin").exists()


@pytest.mark.parametrize(
    "name",
    [
        "COPYING.LESSER",
        "LICENSE-APACHE-2.0.txt",
        "LICENSE-MODEL",
        "Licence.pdf",
        "MODEL_LICENSE",
        "NOTICE.md",
        "Research License.docx",
        "THIRD_PARTY_NOTICES.md",
        "Tongyi Qianwen LICENSE AGREEMENT",
        "license.rst",
        "tokenizer.model.v11",
    ],
)
def test_names_that_are_taken(name, tmp_path):
    write_files(tmp_path, {name: ""})
    assert companions.find(tmp_path) == [name]


@pytest.mark.parametrize(
    "name",
    [
        "LICENSE.key",
        "LICENSEES.txt",
        "LICENSE_KEY.txt",
        "NOTICE_to_staff.docx",
        "drivers_license.pdf",
        "my_LICENSE_server.key",
        "old_tokenizer/checkpoint-1/tokenizer.json",
        "old_tokenizer/checkpoint-1/wandb_config.json",
        "old_tokenizer/model.safetensors",
        "old_tokenizer/wandb_config.json",
        "tokenizer.model.vault",
    ],
)
def test_names_that_are_left(name, tmp_path):
    write_files(tmp_path, {name: ""})
    assert companions.find(tmp_path) == []


def test_a_subfolder_is_entered_only_where_it_is_named(tmp_path):
    types = {"query": "sentence_transformers.models.Dense"}
    needed = {
        "modules.json": json.dumps([{"path": "router"}]),
        "router/query/model.safetensors": "",
        "router/router_config.json": json.dumps({"types": types}),
    }
    others = ["router/checkpoint-1/model.safetensors", "router/wandb_config.json"]
    write_files(tmp_path, needed | dict.fromkeys(others, ""))
    assert companions.find(tmp_path) == sorted(needed)
