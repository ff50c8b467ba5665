"""`fpq generate`, against Transformers' own `generate` and tokenizers."""

import importlib.util
import os
import re
import shutil

import numpy as np
import pytest
import tokenizers
import torch
import transformers

import fpq
import gpu
from commands import run_here
from decoders import build
from fpq.generation import store
from fpq.generation.sampling import Sampler
from fpq.generation.session import Session
from fpq.generation.text import Tokenizer
from scripts import finish, run_script, start
from tiny_transformers import save_with_tokenizer

TEMPLATE = """{% for message in messages %}
  {% if message.content == "13" %}{{ raise_exception("unlucky") }}{% endif %}
  {{ {"system": 1, "user": 2, "assistant": 3}[message.role] }}
  {% generation %}{{ message.content }}{% endgeneration %} {% endfor %}
{% if add_generation_prompt %} 3{% endif %}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    model = build("llama", num_hidden_layers=1, tie_word_embeddings=False)
    model.generation_config.eos_token_id = None
    model.config.eos_token_id = None
    save_with_tokenizer(model, folder)
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


@pytest.fixture(scope="module")
def continue_text(folder):
    model = fpq.torch.quantize_(fpq.torch.load(folder))

    def run(tokens, count):
        output = model.generate(torch.tensor([tokens]), max_new_tokens=count)
        return output[0, len(tokens) :].tolist()

    return run


def read_tokens(text):
    return [*map(int, text.split())]


def test_one_model(folder, continue_text):
    """These share a test, so that the model is compiled only twice."""
    command = "generate", folder, "5 6 7", "--tokens=9"
    text, notes = run_here(*command)
    assert read_tokens(text) == [5, 6, 7, *continue_text([5, 6, 7], 9)]
    assert "compiling" in notes and "output: 9 tokens" in notes

    warm = f"""
        import sys, fpq.cli
        sys.argv = ["fpq", *{[*map(str, command)]}]
        fpq.cli.main()
        assert not {{"torch", "transformers"}} & sys.modules.keys()
    """
    assert run_script(warm) == text

    drawn = [run_here(*command, "--top-p=0.9", f"--seed={n}")[0] for n in (1, 1, 2)]
    assert drawn[0] == drawn[1] != drawn[2]

    output, notes = run_here("generate", folder, "5 " * 60)
    assert len(output.split()) == 65 and "context of 64 tokens is full" in notes

    options = "--system=8", "--tokens=3"
    replies, notes = run_here(
        "generate", folder, *options, stdin="\ufeff9 10\r\n\n11\n"
    )
    first, second = map(read_tokens, replies.splitlines())
    assert first == continue_text([1, 8, 2, 9, 10, 3], 3)
    assert second == continue_text([1, 8, 2, 9, 10, 3, *first, 2, 11, 3], 3)
    assert (
        re.findall(r"prompt: (\d+)", notes) == ["6", "4"] and "compiling" not in notes
    )

    cache = fpq._objects.get_cache_folder()
    for entry in (
        p for p in cache.iterdir() if p.is_file() and b"@decode" in p.read_bytes()
    ):
        data = bytearray(entry.read_bytes())
        data[len(data) // 2] ^= 1
        entry.write_bytes(data)
    again, notes = run_here(*command)
    assert again == text and "compiling" in notes


def test_on_a_gpu(folder, continue_text):
    options = "5 6 7", "--tokens=4", "--device=cuda", "--kv-cache=f16"
    text = finish(
        start("-m", "fpq", "generate", folder, *options, env=gpu.emulating(89))
    )
    assert read_tokens(text)[3:] == continue_text([5, 6, 7], 4)


def test_through_transformers(folder, continue_text, tmp_path, monkeypatch):
    monkeypatch.setenv("FPQ_CACHE_DIR", str(tmp_path))
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util,
        "find_spec",
        lambda name, *x: name != "torch_mlir" and find(name, *x),
    )
    text, notes = run_here("generate", folder, "5 6 7", "--tokens=9")
    assert read_tokens(text)[3:] == continue_text([5, 6, 7], 9)
    assert re.search(r"running through Transformers: .*fpq-mlir\[export\]", notes)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["5 " * 70], "the prompt has 70 tokens, but the context is 64"),
        (["5 6 7", "--context=2"], "the prompt has 3 tokens, but the context is 2"),
        (["5", "--context=65"], "--context is 65, but this model's is 64"),
        ([""], "the prompt has no tokens"),
        (["\udcff"], "not UTF-8"),
        (["13", "--chat"], "chat template says: unlucky"),
        (["--top-p=0"], "--top-p must be"),
        (["--temperature=nan"], "--temperature must"),
        (["--kv-cache=nf4_dq"], "scales span several tokens"),
        (["--device=tpu"], "cpu or cuda"),
    ],
)
def test_refusals(folder, words, message):
    with pytest.raises(SystemExit, match=message):
        run_here("generate", folder, *words)


def test_sampling_has_transformers_distribution():
    logits = np.random.default_rng(0).standard_normal(30, np.float32)
    earlier = [*map(int, logits.argsort()[[-1, -1, -3, 0]])]
    steps = transformers.LogitsProcessorList(
        [
            transformers.RepetitionPenaltyLogitsProcessor(1.5),
            transformers.TemperatureLogitsWarper(0.7),
            transformers.TopKLogitsWarper(12),
            transformers.TopPLogitsWarper(0.8),
        ]
    )
    expected = steps(torch.tensor([earlier]), torch.tensor(logits)[None]).softmax(-1)[0]
    sampler = Sampler(np.random.default_rng(0), 1.5, 0.7, 12, 0.8)
    draws = [sampler.choose(logits, earlier) for _ in range(10000)]
    shares = np.bincount(draws, minlength=30) / len(draws)
    assert np.array_equal(shares > 0, expected > 0)
    assert np.abs(shares - expected.numpy()).max() < 0.02


@pytest.mark.parametrize("can_rewind", [False, True])
def test_stops_and_the_kept_cache(can_rewind):
    class Counter:
        def run(self, tokens, position):
            calls.append((position, [*tokens]))
            return np.eye(9)[tokens[-1] + 1]

    calls, engine = [], Counter()
    engine.can_rewind = can_rewind
    session = Session(engine, Sampler(None), 16, {5})
    assert [*session.generate([1, 2], 9)] == [3, 4]
    assert [*session.generate([1, 2, 3, 4, 0], 1)] == [1]
    assert [*session.generate([1, 2, 7], 1)] == [8]
    assert calls[3:] == [(4, [0]), (2, [7]) if can_rewind else (0, [1, 2, 7])]


def test_long_rope_starts_again_past_its_short_context(tmp_path):
    rope = {
        "rope_type": "longrope",
        "short_factor": [1.0] * 16,
        "long_factor": [9.0] * 16,
    }
    model = build(
        "phi3",
        rope_parameters=rope,
        original_max_position_embeddings=8,
        sliding_window=None,
    )
    save_with_tokenizer(model, tmp_path)
    fpq.torch.quantize_(model)
    tokens = [5, 6, 7, 8, 9, 10]
    for _ in range(8):
        tokens.append(int(model(torch.tensor([tokens])).logits[0, -1].argmax()))
    assert 0 not in tokens, "it would stop there"
    assert (
        read_tokens(run_here("generate", tmp_path, "5 6 7 8 9 10", "--tokens=8")[0])
        == tokens
    )


def make_byte_level():
    byte_level = tokenizers.pre_tokenizers.ByteLevel
    alphabet = {c: i for i, c in enumerate(sorted(byte_level.alphabet()))}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(alphabet, []))
    backend.pre_tokenizer = byte_level(False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    return backend


def make_byte_fallback():
    alphabet = {f"<0x{byte:02X}>": byte for byte in range(256)}
    backend = tokenizers.Tokenizer(
        tokenizers.models.BPE(alphabet, [], byte_fallback=True)
    )
    backend.decoder = tokenizers.decoders.ByteFallback()
    return backend


@pytest.mark.parametrize("make", [make_byte_level, make_byte_fallback])
def test_characters_that_span_tokens(make, tmp_path):
    fast = transformers.PreTrainedTokenizerFast(tokenizer_object=make())
    fast.save_pretrained(tmp_path)
    fpq.save(tmp_path, {"w": np.ones(4, "f4")}, config={"model_type": "llama"})
    tokenizer, text = Tokenizer(fpq.open_checkpoint(tmp_path)), "né 日本語😀😀\n\nx é"
    tokens = tokenizer.encode(text, adds_special=True)
    pieces = [*tokenizer.stream(tokens[:3], tokens[3:])]
    assert [*filter(None, pieces)] == [*text[2:]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("tokenizer.json", '{"version": ', "its tokenizer does not load"),
        ("chat_template.jinja", "{{ 1 / 0 }}", "chat template fails: division"),
        ("generation_config.json", '{"top_p": -1}', "'top_p' must be positive"),
        ("config.json", '{"vocab_size": 50}', "has token 77, but the model has 50"),
    ],
)
def test_bad_files(folder, name, text, message, tmp_path):
    shutil.copytree(folder, tmp_path / "m")
    (tmp_path / "m" / name).write_text(text)
    with pytest.raises(SystemExit, match=message):
        run_here("generate", tmp_path / "m", "77", "--chat")


def test_the_cache_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("FPQ_CACHE_GIB", f"{2500 / 2**30:.12f}")
    (tmp_path / "notes").write_bytes(bytes(5000))
    (tmp_path / "fpq-compiling-killed").mkdir()
    os.utime(tmp_path / "fpq-compiling-killed", (0, 0))
    a, b, c, d = (tmp_path / (digit * 64) for digit in "abcd")
    for age, path in enumerate([a, b]):
        store.write(path, lambda write, _: write(bytes(1000)) or "described")
        os.utime(path, (age, age))
    assert store.read(a) == "described"
    store.write(c, lambda write, _: write(bytes(1000)))
    assert {*tmp_path.iterdir()} == {a, c, tmp_path / "notes"}
    store.write(d, lambda write, _: write(bytes(9000)))
    assert {*tmp_path.iterdir()} == {d, tmp_path / "notes"}
    os.truncate(d, 5)
    assert store.read(d) is None
