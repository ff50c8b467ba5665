"""The examples of the pages that need PyTorch, on a tiny model."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import fpq.torch
from manual import LINEAR, NEED_TORCH, Reader
from tiny_diffusers import build_flux, draw_flux_inputs
from tiny_transformers import build, save_with_tokenizer


def prepare():
    x = np.ones((2, 64), "f4")
    variables = {
        "fpq": fpq,
        "torch": torch,
        "Path": Path,
        "text": LINEAR,
        "w": x,
        "x": x,
    }
    return variables | {
        "model": build("llama"),
        "samples": torch.randint(96, (2, 4, 16)),
        "flux": build_flux(),
        "flux_inputs": [draw_flux_inputs()],
    }


@pytest.mark.parametrize("page", NEED_TORCH)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_with_tokenizer(build("llama"), "MODEL")
    # A folder goes before the hub's model of the same name.
    shutil.copytree("MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")
    for name in ("test.txt", "train.txt"):
        Path(name).write_text(" ".join(map(str, torch.randint(96, (600,)).tolist())))
    Reader(tmp_path, prepare).follow(page)
