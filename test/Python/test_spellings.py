"""The many ways in which producers spell a format, and the scheme of the KV cache."""

import json

import ml_dtypes
import numpy as np
import pytest

import fpq
import layouts
from harness import assert_same_bits
from layouts import E4M3, F32, U8

STACK = "experts.down_proj"
ATTENTION = "model.layers.0.self_attn"
FP8_CACHE = {
    "num_bits": 8,
    "type": "float",
    "strategy": "tensor",
    "dynamic": False,
    "symmetric": True,
}


def modelopt(algorithm, **fields):
    return {"quant_method": "modelopt", "quant_algo": algorithm, **fields}


def write_legacy(folder, **fields):
    (folder / "hf_quant_config.json").write_text(json.dumps({"quantization": fields}))


def assert_reads(folder, name, values):
    """The values also survive fpq's own layout. Returns the entry."""
    checkpoint = fpq.open_checkpoint(folder)
    assert list(checkpoint) == [name]
    fpq.save(folder / "own", checkpoint)
    entry, copy = checkpoint[name], fpq.open_checkpoint(folder / "own")[name]
    assert_same_bits(entry.read_rows(), values)
    assert_same_bits(copy.read_rows(), values)
    assert (copy.transposed, copy.activations) == (entry.transposed, entry.activations)
    return entry


def assert_refused(folder, message):
    with pytest.raises(fpq.Error, match=message):
        fpq.open_checkpoint(folder)


@pytest.mark.parametrize(
    ("algorithm", "element", "scale", "block", "activations"),
    [
        ("NVFP4", "fp4", "e4m3", (1, 16), "nvfp4"),
        ("W4A16_NVFP4", "fp4", "e4m3", (1, 16), None),
        ("W4A8_NVFP4_FP8", "fp4", "e4m3", (1, 32), "fp8_tensor"),
        ("MXFP4", "fp4", "e8m0", (1, 32), "mxfp4"),
        ("W4A16_MXFP4", "fp4", "e8m0", (1, 32), None),
        ("w4a8_mxfp4_fp8", "fp4", "e8m0", (1, 32), "fp8_tensor"),
        ("MXFP8", "fp8", "e8m0", (1, 32), "mxfp8_e4m3"),
        ("FP8_PB_WO", "fp8", "f32", (128, 128), None),
        ("FP8_PER_CHANNEL_PER_TOKEN", "fp8", "f32", (1, None), "fp8_row"),
        ("W8A16", "int8", "f32", (1, None), None),
    ],
)
@pytest.mark.parametrize("experts", [(), (3,)])
def test_algorithms(algorithm, element, scale, block, activations, experts, tmp_path):
    shape, outer = (*experts, 130, 320), layouts.draw_scales(*experts, 1)[..., 0]
    arrays, values = layouts.modelopt_weight("l.", element, scale, shape, block, outer)
    layouts.write(tmp_path, arrays, modelopt(algorithm))
    entry = assert_reads(tmp_path, "l.weight", values)
    assert (entry.activations and entry.activations.scheme) == activations
    assert not entry.transposed


@pytest.mark.parametrize(
    ("config", "legacy"),
    [
        (modelopt("NVFP4", group_size=32), {}),
        (modelopt("NVFP4", config_groups={"g": {"weights": {"group_size": 32}}}), {}),
        (modelopt("NVFP4"), {"group_size": 32}),
        (None, {"quant_algo": "NVFP4", "group_size": 32}),
        (
            {
                "quant_method": "modelopt_fp4",
                "quantization": {"quant_algo": "NVFP4", "group_size": 32},
            },
            {},
        ),
        (modelopt("MIXED_PRECISION"), {}),
        (None, {}),
    ],
)
def test_places_of_the_group_size(config, legacy, tmp_path):
    arrays, values = layouts.modelopt_weight("l.", "fp4", "e4m3", (6, 64), (1, 32))
    layouts.write(tmp_path, arrays | {"l.input_scale": F32(0.5)}, config)
    write_legacy(tmp_path, **legacy)
    how = assert_reads(tmp_path, "l.weight", values).activations
    assert (fpq.Scheme(how.scheme).block, how.scale) == ((32,), 0.5)


def test_mixed_precision(tmp_path):
    layers = {
        "a": ({"quant_algo": "W4A16_NVFP4", "group_size": 32}, "fp4", "e4m3", (1, 32)),
        "b": ({"quant_algo": "FP8_PB_WO", "group_size": 48}, "fp8", "f32", (48, 48)),
        "experts": ({"quant_algo": "NVFP4", "group_size": 16}, "fp4", "e4m3", (1, 16)),
    }
    arrays, expected = {}, {}
    for prefix, (_, element, scale, block) in zip(
        ("a.", "b.", "experts.0.w1."), layers.values(), strict=True
    ):
        parts, expected[f"{prefix}weight"] = layouts.modelopt_weight(
            prefix, element, scale, (64, 64), block
        )
        arrays |= parts
    arrays["b.weight_scale"] = arrays["b.weight_scale"].reshape(2, 1, 2, 1)
    listing = {name: layer[0] for name, layer in layers.items()}
    config = modelopt("MIXED_PRECISION", quantized_layers=listing)
    checkpoint = fpq.open_checkpoint(layouts.write(tmp_path, arrays, config))
    for name, values in expected.items():
        assert_same_bits(checkpoint[name].read_rows(), values)
        assert bool(checkpoint[name].activations) == name.startswith("experts")


@pytest.mark.parametrize("outer", [0.3, [0.3, 0.7]])
def test_nvfp4_experts_are_grouped_along_k(outer, tmp_path):
    arrays, values = layouts.modelopt_weight(
        f"{STACK}_", "fp4", "e4m3", (2, 32, 32), (1, 16), outer
    )
    arrays = {name: x.mT if x.ndim == 3 else x for name, x in arrays.items()}
    arrays[f"{STACK}_input_scale"] = F32([0.25, 0.5])
    layouts.write(tmp_path, arrays, modelopt("NVFP4"))
    entry = assert_reads(tmp_path, STACK, values)
    assert (entry.transposed, entry.activations.scale) == (True, 0.5)


@pytest.mark.parametrize(
    ("algorithm", "element", "scale", "block", "scales_shape"),
    [
        ("MXFP4", "fp4", "e8m0", (1, 32), (2, 33, 2)),
        ("MXFP8", "fp8", "e8m0", (1, 32), (2, 33, 2)),
        ("W4A8_NVFP4_FP8", "fp4", "e4m3", (1, 32), (2, 33, 2)),
        ("FP8", "fp8", "f32", (None, None), (2,)),
        ("FP8_PER_CHANNEL_PER_TOKEN", "fp8", "f32", (None, 1), (2, 64)),
        ("FP8_PB_WO", "fp8", "f32", (16, 16), (2, 4, 1, 3, 1)),
    ],
)
def test_other_experts(algorithm, element, scale, block, scales_shape, tmp_path):
    arrays, values = layouts.modelopt_weight(
        f"{STACK}_", element, scale, (2, 33, 64), block
    )
    scales = f"{STACK}_weight_scale"
    arrays[scales] = arrays[scales].reshape(scales_shape)
    layouts.write(tmp_path, arrays, modelopt(algorithm, group_size=block[1]))
    assert assert_reads(tmp_path, STACK, values.mT.copy()).transposed


def test_experts_share_one_scale(tmp_path):
    codes = layouts.draw(127, 2, 4, 8).view(E4M3)
    arrays = {STACK: codes, f"{STACK}_weight_scale": F32(0.3)}
    layouts.write(tmp_path, arrays, modelopt("FP8"))
    assert_reads(tmp_path, STACK, codes.mT.copy().astype(F32) * F32(0.3))


def test_smoothquant(tmp_path):
    arrays, _ = layouts.modelopt_weight("l.", "int8", "f32", (6, 8), (1, None))
    arrays["l.pre_quant_scale"] = factors = layouts.draw_scales(8)
    layouts.write(tmp_path, arrays, modelopt("W8A8_SQ_PER_CHANNEL"))
    assert_same_bits(fpq.load(tmp_path)["l.smoothing"], factors)


def test_refusals_of_model_optimizer(tmp_path):
    arrays, _ = layouts.modelopt_weight("l.", "fp4", "e4m3", (6, 64), (1, 16))
    for name in ("W4A16_AWQ", "NVFP4_AWQ", "NVFP4_SVD", "IQ2_XS"):
        assert_refused(layouts.write(tmp_path, arrays, modelopt(name)), f"'{name}'")
    mixed = modelopt("MIXED_PRECISION", quantized_layers={"m": {"quant_algo": "Q8_0"}})
    assert_refused(layouts.write(tmp_path, arrays, mixed), "layer 'm'.*'Q8_0'")
    for size, message in ((32, r"\(6, 2\) would fit block = \[32\]"), (0, "positive")):
        config = modelopt("NVFP4", group_size=size)
        assert_refused(layouts.write(tmp_path, arrays, config), message)
    arrays["l.pre_quant_scale"] = np.ones(64, F32)
    assert_refused(layouts.write(tmp_path, arrays, modelopt("NVFP4")), "AWQ")


@pytest.mark.parametrize("config", [modelopt("FP8"), {"quant_method": "fp8"}])
def test_experts_without_scales(config, tmp_path):
    layouts.write(tmp_path, {STACK: np.ones((2, 4, 8), E4M3)}, config)
    assert_refused(tmp_path, f"'{STACK}' is quantized, but its scales are missing")


@pytest.mark.parametrize(
    "name", ["weight_scale_inv", "weight_scale", "scale", "qscale_weight"]
)
@pytest.mark.parametrize("dtype", [U8, ml_dtypes.float8_e8m0fnu, F32])
def test_ragged_ue8m0_tiles(name, dtype, tmp_path):
    codes, scales, factors = layouts.draw_grid("fp8", "e8m0", (130, 300), (128, 128))
    if dtype is not U8:
        scales = scales.view(ml_dtypes.float8_e8m0fnu).astype(dtype)
    config = {"quant_method": "fp8", "scale_fmt": "ue8m0"}
    layouts.write(tmp_path, {"l.weight": codes, f"l.{name}": scales}, config)
    how = assert_reads(tmp_path, "l.weight", codes.astype(F32) * factors).activations
    assert (fpq.Scheme(how.scheme).scale, how.scale_rule) == ("f8E8M0FNU", "rceil")


@pytest.mark.parametrize(
    ("config", "scale", "block", "scheme"),
    [
        ({"quant_method": "mxfp8"}, "e8m0", (1, 32), "mxfp8_e4m3"),
        ({"quant_method": "fp8"}, "e8m0", (1, 32), "mxfp8_e4m3"),
        ({"quant_method": "fp8"}, "f32", (1, None), "fp8_row"),
        ({"quant_method": "fp8"}, "f32", (None, None), "fp8_tensor"),
        (None, "f32", (128, 128), "fp8_block"),
    ],
)
def test_other_tiles(config, scale, block, scheme, tmp_path):
    codes, scales, factors = layouts.draw_grid("fp8", scale, (6, 256), block)
    layouts.write(tmp_path, {"l.weight": codes, "l.scale": scales}, config)
    entry = assert_reads(tmp_path, "l.weight", codes.astype(F32) * factors)
    assert entry.scheme.name == scheme


def test_a_parameter_called_scale_stays(tmp_path):
    arrays = {name: F32([2]) for name in ("a.scale", "b.scale", "b.weight")}
    layouts.write(tmp_path, arrays, {"quant_method": "fp8"})
    assert fpq.load(tmp_path) == arrays


@pytest.mark.parametrize(
    ("model", "has_k_first"),
    [
        ({"hidden_size": 24}, False),
        ({"model_type": "qwen3_vl_moe", "text_config": {"hidden_size": 40}}, True),
        ({"model_type": "llama4_text", "hidden_size": 40}, True),
        ({"model_type": "llama4_text"}, True),
    ],
)
def test_tiles_of_experts(model, has_k_first, tmp_path):
    codes, scales, factors = layouts.draw_grid("fp8", "f32", (2, 24, 40), (16, 32))
    arrays = {
        STACK: codes,
        f"{STACK}_scale_inv": scales,
        f"{STACK}_activation_scale": F32([0.5, 0.25]),
    }
    config = {"quant_method": "fp8", "weight_block_size": [16, 32]}
    layouts.write(tmp_path, arrays, config, **model)
    values = codes.astype(F32) * factors
    entry = assert_reads(tmp_path, STACK, values.mT.copy() if has_k_first else values)
    assert entry.transposed == (model.get("model_type") == "llama4_text")
    assert entry.activations.scale == 0.5


@pytest.mark.parametrize(
    ("name", "scale_name", "shape"),
    [
        ("experts.0.w1.weight", "experts.0.w1.scale", (6, 256)),
        (STACK, f"{STACK}_scale_inv", (2, 6, 256)),
    ],
)
def test_fp4_experts_of_deepseek_v4(name, scale_name, shape, tmp_path):
    codes, scales, factors = layouts.draw_grid("fp4", "e8m0", shape, (1, 32))
    arrays = {
        name: layouts.low_first(codes).view("i1"),
        scale_name: scales.view(ml_dtypes.float8_e8m0fnu),
    }
    config = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    layouts.write(tmp_path, arrays, config, expert_dtype="fp4")
    entry = assert_reads(tmp_path, name, layouts.E2M1[codes] * factors)
    assert entry.scheme.name == "mxfp4"
    assert entry.activations == fpq.Activations(
        "<f8E4M3FN, block = [128], scale = f8E8M0FNU>", "rceil"
    )


def test_refusals_of_tiles(tmp_path):
    config = {"quant_method": "fp8"}
    # Bytes are FP4 only if they have a scale for every 32 codes.
    arrays = {"l.weight": np.ones((4, 32), "i1"), "l.scale": np.ones((4, 1), U8)}
    assert_refused(layouts.write(tmp_path, arrays, config), r"where \(4, 2\) would fit")
    # These could be tiles of 48, or ragged ones of 64.
    arrays = {"l.weight": np.ones((96, 96), E4M3), "l.scale": np.ones((2, 2), F32)}
    assert_refused(layouts.write(tmp_path, arrays, config), "'l.scale' has the shape")
    config["weight_block_size"] = [64]
    assert_refused(layouts.write(tmp_path, arrays, config), "two positive sizes")


def write_attention(folder, config, scales):
    arrays = {"o_proj.weight": np.ones((4, 4), E4M3), "o_proj.weight_scale": F32([1])}
    arrays = {f"{ATTENTION}.{name}": x for name, x in (arrays | scales).items()}
    return layouts.write(folder, arrays, config)


def convert(folder, *formats):
    """Returns the last configuration, and the tensors that are no weights."""
    for format in formats:
        fpq.save(folder / format, fpq.open_checkpoint(folder), format=format)
        folder /= format
    config = json.loads((folder / "config.json").read_text())["quantization_config"]
    return config, {
        name.removeprefix(f"{ATTENTION}."): x.tolist()
        for name, x in fpq.load(folder).items()
        if not name.endswith("weight")
    }


@pytest.mark.parametrize(
    "formats", [["fpq"], ["compressed-tensors"], ["fpq", "compressed-tensors"]]
)
@pytest.mark.parametrize("source", ["compressed", "modelopt", "legacy", "cast", "fp8"])
def test_kv_cache(source, formats, tmp_path):
    scheme, expected = FP8_CACHE, {"k_scale": [0.5], "v_scale": [2]}
    scales = {"k_proj.k_scale": F32(0.5), "v_proj.v_scale": F32(2)}
    short = {"dynamic": False, "num_bits": 8, "type": "float"}
    if source == "compressed":
        scheme = FP8_CACHE | {"strategy": "attn_head"}
        config = layouts.configure("float", 8, "tensor") | {"kv_cache_scheme": scheme}
        attention = {"targets": ["LlamaAttention"], "input_activations": scheme}
        config["config_groups"] = {"attention": attention} | config["config_groups"]
        write_attention(tmp_path, config, {k: F32(x) for k, x in expected.items()})
    elif source == "modelopt":
        write_attention(tmp_path, modelopt("FP8", kv_cache_scheme=short), scales)
    elif source == "legacy":
        write_attention(tmp_path, None, scales)
        write_legacy(tmp_path, quant_algo="FP8", kv_cache_quant_algo="FP8")
    elif source == "cast":
        write_attention(tmp_path, modelopt("FP8", kv_cache_scheme=short), {})
        expected = {"k_scale": [1], "v_scale": [1]}
    else:
        config = {"quant_method": "fp8", "kv_cache_scheme": "static"}
        write_attention(tmp_path, config, {"kv_scale": F32(2)})
        expected["k_scale"] = [2]
    config, tensors = convert(tmp_path, *formats)
    assert (config["kv_cache_scheme"], tensors) == (scheme, expected)


def test_no_kv_cache(tmp_path):
    write_attention(tmp_path, modelopt("FP8", kv_cache_quant_algo=None), {})
    config, tensors = convert(tmp_path, "fpq", "compressed-tensors")
    assert (config.get("kv_cache_scheme"), tensors) == (None, {})


@pytest.mark.parametrize(
    ("fields", "tensor", "name"),
    [
        ({"kv_cache_scheme": "NVFP4"}, "k_proj.k_scale", "NVFP4"),
        ({"kv_cache_quant_algo": "FP8"}, "k_proj.k_bias", "FP8_AFFINE"),
    ],
)
def test_kv_cache_that_only_fpq_holds(fields, tensor, name, tmp_path):
    write_attention(tmp_path, modelopt("FP8", **fields), {tensor: F32([2])})
    config, tensors = convert(tmp_path, "fpq")
    assert (config["kv_cache_quant_algo"], tensors) == (name, {tensor: [2]})
    for folder in (tmp_path, tmp_path / "fpq"):
        with pytest.raises(fpq.Error, match=f"KV cache's scheme is '{name}'"):
            convert(folder, "compressed-tensors")
        assert not (folder / "compressed-tensors").exists()
