"""The demo, on a language model in a folder."""

import re
import subprocess
import sys

import transformers

from harness import BIN, ROOT


def test_a_model_whose_table_stays_in_floats(tmp_path):
    config = transformers.GPT2Config(
        n_layer=1, n_embd=64, n_head=2, vocab_size=96, bos_token_id=0, eos_token_id=1
    )
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path / "m")
    (tmp_path / "bin").symlink_to(BIN)
    command = sys.executable, "-m", "demo", "--build", tmp_path, tmp_path / "m"
    table = subprocess.check_output(command, cwd=ROOT / "tools", text=True)
    floats, *quantized = map(float, re.findall(r"([\d.]+) MB", table))
    assert len(quantized) == 2 and 0 < max(quantized) < floats
