"""The key-value cache of an exported model, in each kind of scheme."""

import subprocess

import numpy as np
import pytest

import fpq
import oracle
import tiny
from commands import run_here
from demo import generation
from fpq import export
from harness import BIN, DTYPES, relative_rms
from scripts import run_script

TOKENS = tiny.TOKENS[0]


def compile_llama(folder, cache):
    weights, source = tiny.write_checkpoint(tiny.llama, folder / "in")
    for name, array in weights.arrays.items():
        if name.endswith("weight") and array.ndim == 2:
            array[:] = oracle.round_trip(array, tiny.MXFP4)
    options = "--weights=mxfp4", "--embeddings", "--context=16", f"--kv-cache={cache}"
    run_here("export", source, "-o", folder / "m.mlir", *options)
    module = fpq.compile(folder / "m.mlir", weights=folder / "m.weights")
    kinds = module["decode"].arguments[2:]
    return weights, module, [np.zeros(kind.shape, kind.dtype) for kind in kinds]


def store(x, cache):
    """Returns what the cache gives back."""
    if cache in DTYPES:
        return x.astype(DTYPES[cache]).astype(float)
    x, scheme = x.astype(np.float32), oracle.NAMED[cache]
    rule = "mse" if scheme.element.bits < 8 else "floor"
    given = np.float32(1) if cache in ("nvfp4", "fp8_tensor") else None
    return oracle.dequantize(oracle.quantize(x, scheme, rule, given), scheme, x.shape)


@pytest.mark.parametrize(
    ("cache", "arrays"),
    [
        ("f16", 2),
        ("bf16", 2),
        ("e4m3", 2),
        ("fp8_tensor", 4),
        ("int8", 4),
        ("mxfp4", 4),
        ("nvfp4", 6),
    ],
)
def test_prefill_and_decode(cache, arrays, tmp_path, monkeypatch):
    weights, module, state = compile_llama(tmp_path, cache)
    assert len(state) == arrays
    exact = tiny.attend

    def attend(q, k, v):
        if cache not in DTYPES:
            q, k = (oracle.hadamard(x.astype(np.float32), 4) for x in (q, k))
        return exact(q, store(k, cache), store(v, cache))

    monkeypatch.setattr(tiny, "attend", attend)
    expected = tiny.llama(weights, TOKENS)
    actual = [module["prefill"](TOKENS[:4], 0, *state)]
    actual.append(module["prefill"](TOKENS[4:9], 4, *state))
    actual += [module["decode"](TOKENS[i : i + 1], i, *state) for i in range(9, 13)]
    # A key that lies beside a tie may round the other way.
    assert relative_rms(np.array(actual), expected[[3, 8, 9, 10, 11, 12]]) < 1e-3


@pytest.mark.parametrize("cache", ["f32", "int8"])
def test_a_refused_call_writes_nothing(cache, tmp_path):
    _, module, state = compile_llama(tmp_path, cache)
    half = state[: len(state) // 2]
    for position, arrays, message in [
        (14, state, "3 from position 14, in a context of 16"),
        (-1, state, "3 from position -1, in a context of 16"),
        (0, half * 2, rf"they have {half[0].nbytes} and {half[0].nbytes} bytes"),
    ]:
        with pytest.raises(fpq.Error, match=message):
            module["prefill"](TOKENS[:3], position, *arrays)
        assert not any(array.any() for array in state)


def test_refused_schemes_and_heads(tmp_path):
    _, source = tiny.write_checkpoint(tiny.llama, tmp_path / "in")
    model = fpq.open_checkpoint(source)
    for cache in ("nvfp4_2d", "fp8_block", "nf4_dq"):
        with pytest.raises(fpq.Error, match="scales span several tokens"):
            export.write_module(model, 16, kv_cache=cache)
    model.config["num_key_value_heads"] = 4
    with pytest.raises(fpq.Error, match=r"k_proj\.weight' has the shape"):
        export.write_module(model, 16)


def test_the_header_says_how_to_allocate(tmp_path):
    _, source = tiny.write_checkpoint(tiny.llama, tmp_path / "in")
    model, outputs = fpq.open_checkpoint(source), []
    generation.write_vocabulary(tmp_path, (f"{token} " for token in range(101)))
    for cache in ("f32", "int8"):
        generation.build(BIN, tmp_path, model, "weights=int8", 16, cache)
        command = generation.get_command(tmp_path, TOKENS[:6], 4)
        outputs.append(subprocess.check_output(command))
    assert outputs[0] == outputs[1]
    header = (tmp_path / "libmodel.h").read_text()
    assert "#define model_decode_STATE_BYTES {1024, 128, 1024, 128}" in header


def test_memory_is_linear_in_the_prompt(tmp_path):
    """Six heads of scores would take 1.6 GB."""
    _, source = tiny.write_checkpoint(tiny.llama, tmp_path / "in")
    run_script(f"""
        import numpy as np, pathlib, re, fpq
        from fpq import export
        def peak():
            status = pathlib.Path("/proc/self/status").read_text()
            return int(re.search(r"VmHWM:\\s*(\\d+)", status)[1]) // 1024
        model = fpq.open_checkpoint({str(source)!r})
        text = export.write_module(model, 8192)
        prefill = fpq.compile(text, weights=model.path)["prefill"]
        caches = np.zeros((2, *prefill.arguments[2].shape), np.float32)
        before = peak()
        prefill(np.zeros(8192, np.int64), 0, *caches)
        assert peak() - before < 100, peak() - before
    """)
