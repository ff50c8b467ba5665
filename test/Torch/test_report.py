"""What `fpq report --text` says that a model has lost."""

import json
import re

import pytest
import torch

from commands import run_here
from tiny_transformers import build, decode_weights, get_logits, save_with_tokenizer

WINDOWS = torch.randint(96, (2, 24), generator=torch.Generator().manual_seed(0))
TEXT = "<b>\x1b.txt"
MEASURE = "--text", TEXT, "--window=24"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_with_tokenizer(build("llama"), "m")
    (tmp_path / TEXT).write_text(" ".join(map(str, WINDOWS.flatten().tolist())))
    return tmp_path


def test_the_figures_are_those_of_the_decoded_weights(folder):
    floats, rounded = build("llama"), decode_weights(build("llama"), "mxfp4")
    exact, actual = (
        m(WINDOWS, labels=WINDOWS).loss.exp().item() for m in (floats, rounded)
    )
    p, q = (
        torch.distributions.Categorical(logits=get_logits(m, WINDOWS)[:, :-1])
        for m in (floats, rounded)
    )
    divergence = torch.distributions.kl_divergence(p, q).mean().item()
    linear = sum(
        m.weight.numel() for m in floats.modules() if isinstance(m, torch.nn.Linear)
    )
    before = 4 * floats.num_parameters()
    after = before - 4 * linear + linear * 17 // 32

    run_here("quantize", "m", "--weights=mxfp4", "-o", "q")
    for source in (["m", "--weights=mxfp4"], ["q", "--reference=m"]):
        report = json.loads(run_here("report", *source, *MEASURE, "--json")[0])
        (study,) = report["studies"]
        assert study["quality"] == pytest.approx(
            {
                "perplexity": actual,
                "reference_perplexity": exact,
                "kl_divergence": divergence,
            },
            rel=1e-4,
        )
        assert (report["floats"]["bytes"], study["total"]["bytes"]) == (before, after)

    printed = run_here("report", "m", "--weights=mxfp4", *MEASURE)[0]
    cells = re.split(r"  +", printed.splitlines()[2])
    assert cells[2:4] == [f"{actual / exact - 1:+.1%}", f"{divergence:.4f}"]
    assert cells[5] == f"{after / before:.1%}"
    page = (folder / "report.html").read_text()
    assert "</td><td>".join(cells[1:]) in page.split("</table>")[0]
    assert r"<b>\x1b.txt" in printed and r"&lt;b&gt;\x1b.txt" in page


def test_a_rotated_model_is_measured_only_on_a_text(folder):
    options = (
        "--weights=mxfp4",
        "--activations=mxfp4",
        "--window=24",
        "--include=q_proj",
    )
    run_here("quantize", "m", *options, "--calibration", TEXT, "-o", "q")
    with pytest.raises(SystemExit, match="measure such a model with --text"):
        run_here("report", "q", "--reference=m")
    options = "--reference=m", "--activations=stored", "--json"
    (study,) = json.loads(run_here("report", "q", *MEASURE, *options)[0])["studies"]
    expected = json.loads(run_here("eval", "q", *MEASURE[1:], *options)[0])
    assert study["quality"] | {"tokens": 48} == expected
    assert study["total"]["relative_rms"] is None
    printed, notes = run_here("report", "q", *MEASURE)
    assert "pass --reference" in printed and "without --activations stored" in notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--activations=int8"], "needs --text"),
        (["--text", TEXT], "has 48 tokens, but a window takes 512"),
        ([*MEASURE, "--json", "-o", TEXT], "its own source"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(SystemExit, match=message):
        run_here("report", "m", *options)
