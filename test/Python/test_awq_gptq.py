"""AWQ, GPTQ and activation order. test/Producers has the libraries' own decoders."""

import json
import pickle

import numpy as np
import pytest
import safetensors.numpy

import fpq
import layouts
from awq_gptq import Layer, configure, pack_rows
from fpq.checkpoint import files, source
from harness import assert_same_bits, relative_rms

NAME = "l.weight"


def load(folder, arrays, config):
    return fpq.load(layouts.write(folder, arrays, config))


def assert_refused(folder, arrays, config, message):
    with pytest.raises(fpq.Error, match=message):
        load(folder, arrays, config)


@pytest.fixture(scope="module")
def reordered(tmp_path_factory):
    """A tensor with an activation order, and its values."""
    layer = Layer.draw(sym=True, desc_act=True)
    folder = tmp_path_factory.mktemp("reordered")
    return load(folder, layer.as_gptq(), configure("gptq"))[NAME], layer.values


@pytest.mark.parametrize("format", ["gptq", "gptq_v2"])
@pytest.mark.parametrize("sym", [False, True])
@pytest.mark.parametrize("bits", [2, 3, 4, 8])
def test_gptq(bits, sym, format, tmp_path):
    # Groups of 64 leave a short last one.
    for group_size, desc_act in [(32, False), (64, True), (-1, True), (256, False)]:
        fields = {"group_size": group_size, "sym": sym, "desc_act": desc_act}
        layer = Layer.draw(bits=bits, **fields)
        config = configure("gptq", bits=bits, checkpoint_format=format, **fields)
        q = load(tmp_path, layer.as_gptq(format=format), config)[NAME]
        assert_same_bits(q.dequantize(), layer.values)
        assert q.scheme.element == (f"i{bits}" if sym else f"ui{bits}")
        assert (q.order is not None) == (group_size == 64)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_gptqmodel_lowers_whole_words(bits, tmp_path):
    layer = Layer.draw(bits=bits)
    layer.zeros[::3] = 0
    arrays = layer.as_gptq(format="gptq_v2")
    arrays["l.qzeros"] -= pack_rows(np.ones_like(layer.zeros.T), bits)
    meta = {"quantizer": ["optimum:2.0.0", "gptqmodel:2.2.0"]}
    config = configure("gptq", bits=bits, sym=False, meta=meta)
    assert_same_bits(load(tmp_path, arrays, config)[NAME].dequantize(), layer.values)


def test_stored_zero_points_go_before_a_claim_of_symmetry(tmp_path):
    layer = Layer.draw(sym=True)
    layer.zeros[-1, -1] = 3
    q = load(tmp_path, layer.as_gptq(), configure("gptq", sym=True))[NAME]
    assert_same_bits(q.dequantize(), layer.values)


@pytest.mark.parametrize("sym", [False, True])
@pytest.mark.parametrize(("group_size", "padded"), [(32, 32), (64, 16), (-1, 8)])
def test_awq(group_size, padded, sym, tmp_path):
    layer = Layer.draw((24, 192), group_size=group_size, sym=sym)
    for version, arrays in {
        "GEMM": layer.as_gemm(),
        "gemv": layer.as_gemv(padded),
    }.items():
        fields = {"group_size": group_size, "version": version, "zero_point": not sym}
        q = load(tmp_path, arrays, configure("awq", **fields))[NAME]
        assert_same_bits(q.dequantize(), layer.values)
        assert q.scheme.has_zero_points != sym


def test_awq_activation_scales(tmp_path):
    divisors, config = np.linspace(0.5, 2, 160, dtype="f2"), configure("awq")
    arrays = Layer.draw((160, 32)).as_gemm("mlp.up") | Layer.draw().as_gemm("mlp.down")
    tensors = load(tmp_path, arrays | {"mlp.act.scales": divisors}, config)
    assert list(tensors) == ["mlp.down.smoothing", "mlp.down.weight", "mlp.up.weight"]
    assert_same_bits(tensors["mlp.down.smoothing"], 1 / divisors.astype("f4"))
    arrays["mlp.act.scales"] = divisors[1:]
    assert_refused(tmp_path, arrays, config, "'mlp.act.scales' must scale the input")


def test_dynamic_overrides_and_float_layers(tmp_path):
    layers = {
        "a.up": Layer.draw(bits=8, group_size=64),
        "b.up": Layer.draw(bits=2, sym=True),
        "b.a.down": Layer.draw(),
    }
    dynamic = {
        r"-:c\..*": {},
        r"+:a\.": {"bits": 8, "group_size": 64},
        r".*\.up": {"bits": 2, "sym": True},
    }
    arrays = {"c.up.weight": np.ones((4, 4), "f2")}
    for name, layer in layers.items():
        arrays |= layer.as_gptq(name)
    tensors = load(tmp_path, arrays, configure("gptq", sym=False, dynamic=dynamic))
    assert_same_bits(tensors["c.up.weight"], arrays["c.up.weight"])
    for name, layer in layers.items():
        assert_same_bits(tensors[f"{name}.weight"].dequantize(), layer.values)
    assert tensors["b.up.weight"].scheme.element == "i2"


def test_the_libraries_own_configurations(tmp_path):
    def check(arrays, config, file, **fields):
        folder = layouts.write(
            tmp_path / str(len([*tmp_path.iterdir()])), arrays, config
        )
        (folder / file).write_text(json.dumps(fields))
        assert_same_bits(fpq.open_checkpoint(folder)[NAME].read_rows(), layer.values)

    layer, sizes = Layer.draw(), {"bits": 4, "group_size": 32}
    oldest = {key: x for key, x in layer.as_gptq().items() if key != "l.g_idx"}
    check(oldest, None, "quantize_config.json", **sizes)
    v2 = layer.as_gptq(format="gptq_v2")
    check(v2, configure("gptq"), "quantize_config.json", format="gptq_v2")
    fields = {"w_bit": 4, "q_group_size": 32, "zero_point": True, "version": "GEMM"}
    check(layer.as_gemm(), None, "quant_config.json", **fields)
    # The file outlives the codes in a model that was decoded.
    check({NAME: layer.values}, None, "quantize_config.json", format="marlin")


@pytest.mark.parametrize(
    ("method", "fields", "message"),
    [
        ("awq", {"version": "gemv_fast"}, "AWQ's version 'gemv_fast'"),
        ("awq", {"version": "marlin"}, "AWQ's version 'marlin'"),
        ("awq", {"backend": "llm-awq"}, "AWQ's version 'llm-awq'"),
        ("awq", {"bits": 8}, "AWQ at 4 bits, but 'l' has 8"),
        ("gptq", {"checkpoint_format": "bitblas"}, "GPTQ's format 'bitblas'"),
        ("gptq", {"is_marlin_format": True}, "GPTQ's format 'marlin'"),
        ("gptq", {"bits": 5}, "8 bits, but 'l' has 5"),
        ("gptq", {"bits": None}, "config.json: 'bits' is missing"),
        ("gptq", {"group_size": 0}, "'group_size' must be positive or -1"),
        ("gptq", {"group_size": 64}, r"'l.scales' has the shape \(5, 32\)"),
        ("gptq", {"rotation": "hadamard"}, "rotation 'hadamard'"),
        ("gptq", {"dynamic": {"+:(": {}}}, "'dynamic' is no regular expression"),
        ("auto-round", {}, "unknown quantization method 'auto-round'"),
    ],
)
def test_refused_configurations(method, fields, message, tmp_path):
    arrays = Layer.draw().as_gemm() if method == "awq" else Layer.draw().as_gptq()
    assert_refused(tmp_path, arrays, configure(method, **fields), message)


@pytest.mark.parametrize("method", ["awq", "gptq"])
def test_missing_and_misshapen_arrays(method, tmp_path):
    layer, config = Layer.draw(), configure(method, desc_act=True)
    arrays = layer.as_gemm() if method == "awq" else layer.as_gptq()
    for key, x in arrays.items():
        without = {other: y for other, y in arrays.items() if other != key}
        changes = np.concatenate([x, x]), x[None], x[:0], x.astype("i2")
        for broken in (without, *(arrays | {key: y} for y in changes)):
            assert_refused(tmp_path, broken, config, r"safetensors: tensor 'l\.")


def test_other_refusals(tmp_path):
    config, layer = configure("gptq"), Layer.draw(desc_act=True)
    assert_refused(tmp_path, layer.as_gptq("m.embed_tokens"), config, "embedding table")
    for group in (-1, 5, (layer.g_idx[0] + 1) % 5):
        layer.g_idx[0] = group
        message = "'l.g_idx' does not put 32 columns in each of the groups 0 to 4"
        assert_refused(tmp_path, layer.as_gptq(), config, message)


def test_a_remote_file_is_described_by_its_configuration(tmp_path, monkeypatch):
    def open_as_remote(path):
        file = files.open_safetensors(path)
        read = file.read_bytes
        file.is_remote = True
        file.read_bytes = lambda *span: reads.append(span) or read(*span)
        return file

    def describe(layer, **fields):
        layouts.write(tmp_path, layer.as_gptq(), configure("gptq", **fields))
        return fpq.open_checkpoint(tmp_path)[NAME]

    reads, layer = [], Layer.draw(sym=True, desc_act=True)
    monkeypatch.setattr(source, "open_safetensors", open_as_remote)
    entry = describe(layer, desc_act=True)
    assert (entry.scheme.element, entry.reordered, reads) == ("i4", True, [])
    assert_same_bits(entry.read_rows(), layer.values)
    with pytest.raises(fpq.Error, match=r"'l\.g_idx' reorders the columns, though"):
        describe(layer).read()
    with pytest.raises(fpq.Error, match=r"'l\.qzeros' is not symmetric, though"):
        describe(Layer.draw()).read()


@pytest.mark.parametrize("symmetric", [False, True])
def test_activation_order_of_compressed_tensors(symmetric, tmp_path):
    arrays, config, _ = layouts.compressed_int4(symmetric)
    g_idx = np.random.default_rng(0).permutation(arrays["l.weight_g_idx"])
    zeros = 8 if symmetric else layouts.draw(16, 8, 2)[: layouts.N, g_idx]
    codes = layouts.draw(16, layouts.N, layouts.K).astype("f4")
    values = (codes - zeros) * arrays["l.weight_scale"][:, g_idx]
    q = load(tmp_path, arrays | {"l.weight_g_idx": g_idx}, config)[NAME]
    assert_same_bits(q.dequantize(), values)


@pytest.mark.parametrize(("activations", "bound"), [(None, 1e-6), ("int8", 1e-2)])
def test_matmul_gathers_its_input(activations, bound, reordered):
    q, values = reordered
    x = np.random.default_rng(0).standard_normal((2, 3, 160), "f4")
    assert relative_rms(fpq.matmul(x, q, activations), x @ values.T) < bound


def test_the_order_is_saved_and_pickled(reordered, tmp_path):
    (q, values), path = reordered, tmp_path / "w.safetensors"
    assert q.nbytes == 32 * (80 + 5 * 2) + 160 * 4
    assert_same_bits(pickle.loads(pickle.dumps(q)).dequantize(), values)
    fpq.save(path, {NAME: q})
    ((name, entry),) = fpq.open_checkpoint(path).items()
    assert (name, entry.nbytes, entry.scheme) == (NAME, q.nbytes, q.scheme)
    assert_same_bits(entry.read_rows(), values)

    # A reader that knows no order must not find a weight under the plain name.
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    assert list(json.loads(metadata["fpq"])["tensors"]) == [f"{NAME}.sorted_columns"]

    arrays = safetensors.numpy.load_file(path)
    order = arrays.pop(f"{NAME}.column_order")
    for extra, message in [
        ({}, "needs 'l.weight.column_order'"),
        ({f"{NAME}.column_order": order // 2}, "column_order' .* each of the 160"),
    ]:
        safetensors.numpy.save_file(arrays | extra, path, metadata)
        with pytest.raises(fpq.Error, match=message):
            fpq.load(path)


def test_what_cannot_hold_an_order_refuses_it(reordered, tmp_path):
    q, _ = reordered
    with pytest.raises(fpq.Error, match=r"'l\.weight': an activation order"):
        fpq.save(tmp_path / "out", {NAME: q}, format="compressed-tensors")
    with pytest.raises(fpq.Error, match="from_codes takes no order"):
        q.to_torch()
    with pytest.raises(fpq.Error, match=r"expected an order of shape \(160,\)"):
        q.with_order(q.order[1:])
    kind = q.scheme.spell_type(q.shape)
    module = fpq.compile(f"func.func @main(%w: {kind}) {{ return }}")
    with pytest.raises(fpq.Error, match="its columns are reordered"):
        module["main"](q)
