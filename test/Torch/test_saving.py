"""How PyTorch's models, and the commands that run them, write their files."""

import ast
import importlib
import re
from pathlib import Path

import pytest
import transformers

import fpq.torch
from folders import snapshot
from fpq.checkpoint import companions
from scripts import run_fpq

SIZES = {"n_layer": 1, "n_embd": 32, "n_head": 2, "vocab_size": 64}
CUSTOM = """
import transformers

class Config(transformers.GPT2Config):
    model_type = "custom-gpt2"

class Model(transformers.GPT2LMHeadModel):
    config_class = Config

Config.register_for_auto_class()
Model.register_for_auto_class("AutoModelForCausalLM")
"""


@pytest.fixture
def model():
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**SIZES))


def test_a_tokenizer_may_be_saved_first(model, tmp_path):
    (tmp_path / "tokenizer.json").write_text("mine")
    fpq.torch.save(fpq.torch.quantize_(model), tmp_path)
    (tmp_path / "generation_config.json").write_text('{"top_k": 1}')
    with pytest.warns(fpq.Remark, match="keeps your own 'generation_config.json'"):
        fpq.torch.save(fpq.torch.load(tmp_path), tmp_path)
    assert (tmp_path / "tokenizer.json").read_text() == "mine"
    assert (tmp_path / "generation_config.json").read_text() == '{"top_k": 1}'


def test_the_floats_are_not_replaced(model, tmp_path):
    model.save_pretrained(tmp_path)
    before = snapshot(tmp_path)
    with pytest.raises(fpq.Error, match="which fpq did not write"):
        fpq.torch.save(fpq.torch.quantize_(fpq.torch.load(tmp_path)), tmp_path)
    assert snapshot(tmp_path) == before


def test_custom_code_goes_along(tmp_path, monkeypatch):
    (tmp_path / "custom_gpt2.py").write_text(CUSTOM)
    monkeypatch.syspath_prepend(tmp_path)
    custom = importlib.import_module("custom_gpt2")
    model = fpq.torch.quantize_(custom.Model(custom.Config(**SIZES)))
    fpq.torch.save(model, tmp_path / "q")
    assert (tmp_path / "q/custom_gpt2.py").read_text() == CUSTOM
    assert fpq.open_checkpoint(tmp_path / "q").config["auto_map"] == {
        "AutoConfig": "custom_gpt2.Config",
        "AutoModelForCausalLM": "custom_gpt2.Model",
    }


def test_calibrate_keeps_its_text(model, tmp_path):
    model.save_pretrained(tmp_path / "in")
    text = tmp_path / "train.txt"
    text.write_text("mine")
    errors = run_fpq("calibrate", tmp_path / "in", text, "-o", text, status=1)
    assert "would replace its own source" in errors and text.read_text() == "mine"


def test_every_tokenizers_files_are_known():
    names = set()
    for path in Path(transformers.__file__).parent.rglob("tokenization_*.py"):
        pattern = r'^VOCAB_FILES_NAMES = (\{\s*"[^}]*"[,\s]*\})'
        for files in re.findall(pattern, path.read_text(), re.MULTILINE):
            values = ast.parse(files, mode="eval").body.values
            names |= {v.value for v in values if isinstance(v, ast.Constant)}
    assert len(names) > 20
    assert [name for name in names if not companions.is_well_known(name)] == []
