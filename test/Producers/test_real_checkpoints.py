"""Small models that each producer's own library quantizes, and the way back."""

import copy
import types

import compressed_tensors as ct
import gguf
import pytest
import safetensors.torch
import torch
import transformers
from bitsandbytes import functional as bnb
from compressed_tensors.quantization import apply_quantization_config
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

import fpq
import layouts
from scripts import run_fpq
from tiny_transformers import EXPERTS, SIZES, assert_close, build, get_logits

load_model = transformers.AutoModelForCausalLM.from_pretrained


def build_llama(dtype=torch.float32):
    return build("llama", hidden_size=256, head_dim=64, intermediate_size=384).to(dtype)


def assert_decodes_as(path, expected):
    """Each weight, rounded once to the library's type, has the library's bits."""
    quantized = [entry for entry in fpq.open_checkpoint(path).values() if entry.scheme]
    assert len(quantized) >= 7
    for entry in quantized:
        theirs = expected[entry.name].detach().contiguous()
        ours = torch.from_numpy(entry.read_rows()).to(theirs.dtype)
        assert torch.equal(ours.view(torch.uint8), theirs.view(torch.uint8)), entry.name


def decode_flat(w):
    """As a matrix, its AVX-512 kernel misreads the blocks that cross rows."""
    state = copy.copy(w.quant_state)
    state.shape = torch.Size([1, state.shape.numel()])
    values = bnb.dequantize_4bit(w.data, state).view(w.quant_state.shape)
    # FP4's code 8 is +0 in the stored map, but -0 in some of the library's kernels.
    return values + 0.0 if state.quant_type == "fp4" else values


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(("kind", "width"), [("nf4", 256), ("fp4", 256), ("nf4", 96)])
def test_bitsandbytes(kind, width, nested, tmp_path):
    build("llama", hidden_size=width).save_pretrained(tmp_path / "floats")
    config = transformers.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type=kind, bnb_4bit_use_double_quant=nested
    )
    model = load_model(
        tmp_path / "floats", quantization_config=config, dtype=torch.float32
    )
    model.save_pretrained(tmp_path / "q")
    expected = {
        name: decode_flat(w)
        for name, w in model.named_parameters()
        if hasattr(w, "quant_state")
    }
    assert_decodes_as(tmp_path / "q", expected)
    reference = load_model(tmp_path / "floats")
    reference.load_state_dict(expected, strict=False)
    assert_close(get_logits(fpq.torch.load(tmp_path / "q")), get_logits(reference))


def calibrate(layer):
    """Takes each block's range as it is, as llm-compressor's plain observer does."""
    args, w = layer.quantization_scheme.weights, layer.weight.data
    rows, columns = {
        "tensor": w.shape,
        "channel": (1, w.shape[1]),
        "block": args.block_structure,
    }.get(args.strategy, (1, args.group_size))
    blocks = w.view(len(w) // rows, rows, -1, columns)
    outer = (
        generate_gparam(w.min(), w.max()) if args.strategy == "tensor_group" else None
    )
    values = (
        *calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), args, outer),
        outer,
    )
    for name, value in zip(
        ("scale", "zero_point", "global_scale"), values, strict=True
    ):
        if hasattr(layer, f"weight_{name}"):
            stored = getattr(layer, f"weight_{name}").data
            stored.copy_(value.view(stored.shape))
    for name in ("input_scale", "input_global_scale"):
        if hasattr(layer, name):
            getattr(layer, name).data.fill_(0.25)


def decompress(path, dtype):
    options = transformers.CompressedTensorsConfig(dequantize=True)
    return load_model(path, quantization_config=options, dtype=dtype)


@pytest.mark.parametrize(
    "preset",
    [
        "NVFP4",
        "MXFP4",
        "MXFP8",
        "FP8",
        "FP8_DYNAMIC",
        "FP8_BLOCK",
        "W4A16",
        "W4A16_ASYM",
        "W8A8",
    ],
)
def test_compressed_tensors(preset, tmp_path):
    model = build_llama(torch.bfloat16)
    config = ct.QuantizationConfig(
        config_groups={preset: ["Linear"]}, ignore=["lm_head"]
    )
    apply_quantization_config(model, config)
    for layer in model.modules():
        if hasattr(layer, "quantization_scheme"):
            calibrate(layer)
    compressor = ct.ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(tmp_path)
    compressor.update_config(tmp_path)
    compressor.decompress_model(model)
    assert_decodes_as(tmp_path, dict(model.named_parameters()))
    how = fpq.open_checkpoint(tmp_path)["model.layers.0.mlp.up_proj.weight"].activations
    assert (how is None) == ("A16" in preset)
    assert (how and how.scale) == (0.25 if preset in ("NVFP4", "FP8") else None)


@pytest.mark.parametrize(
    ("weights", "activations"),
    [
        *(
            (name, "none")
            for name in ("nvfp4", "mxfp4", "mxfp8_e4m3", "fp8_tensor", "int4")
        ),
        ("<ui4, block = [128], scale = f16, zero_point = i8>", "none"),
        ("fp8_row", "fp8_row"),
        ("fp8_block", "fp8_group"),
        ("int8_row", "int8_row"),
    ],
)
def test_transformers_loads_what_fpq_writes(weights, activations, tmp_path):
    build_llama(torch.bfloat16).save_pretrained(tmp_path / "floats")
    options = (
        f"--weights={weights}",
        f"--activations={activations}",
        "--exclude=lm_head",
    )
    run_fpq(
        "quantize",
        tmp_path / "floats",
        "-o",
        tmp_path / "q",
        "--format=compressed-tensors",
        *options,
    )
    assert_decodes_as(
        tmp_path / "q",
        dict(decompress(tmp_path / "q", torch.bfloat16).named_parameters()),
    )
    theirs = get_logits(load_model(tmp_path / "q")).float()
    ours = fpq.torch.load(
        tmp_path / "q", activations=None if activations == "none" else "stored"
    )
    assert_close(get_logits(ours), theirs, 3e-2 if activations == "none" else 0.15)


@pytest.fixture
def mtq(monkeypatch):
    # Model Optimizer still names this decorator, which PyTorch has removed.
    monkeypatch.setattr(torch.jit, "script", lambda function: function, raising=False)
    import modelopt.torch.quantization

    return modelopt.torch.quantization


def export_with_modelopt(mtq, model, path, preset, *rules):
    """Returns the exported arrays. `rules` go after those of the preset."""
    from modelopt.torch.export import export_hf_checkpoint

    config = copy.deepcopy(getattr(mtq, f"{preset}_CFG"))
    config["quant_cfg"] += rules
    model.config.architectures = [type(model).__name__]
    mtq.quantize(model, config, get_logits)
    export_hf_checkpoint(model, export_dir=path)
    return safetensors.torch.load_file(path / "model.safetensors")


def decode_with_modelopt(codes, scales, outer):
    """Decodes one matrix whose groups lie along its rows."""
    from modelopt.torch.quantization import qtensor

    rows, columns = codes.shape
    shape = torch.Size([rows, 2 * columns if codes.dtype == torch.uint8 else columns])
    if scales.ndim == 4:
        kind, sizes, scales = qtensor.FP8QTensor, {-1: 128, -2: 128}, scales[:, 0, :, 0]
    elif scales.dtype == torch.float32:
        return codes.float() * scales.reshape(-1, 1)
    else:
        kind, sizes = qtensor.MXFP8QTensor, {-1: shape[1] // scales.shape[1]}
    if outer is not None:
        kind = qtensor.NVFP4QTensor
    elif codes.dtype == torch.uint8:
        kind, scales = qtensor.MXFP4QTensor, scales.reshape(-1, 1)
    return kind(shape, torch.float32, codes).dequantize(
        torch.float32, block_sizes=sizes, scale=scales, double_scale=outer
    )


def decode_linear_layers(arrays):
    return {
        key: decode_with_modelopt(
            w, arrays[f"{key}_scale"], arrays.get(f"{key}_scale_2")
        )
        for key, w in arrays.items()
        if f"{key}_scale" in arrays
    }


MODELOPT_PRESETS = [
    "NVFP4_DEFAULT",
    "NVFP4_MLP_WEIGHT_ONLY",
    "W4A8_NVFP4_FP8",
    "MXFP4_DEFAULT",
    "W4A8_MXFP4_FP8",
    "MXFP8_DEFAULT",
    "FP8_DEFAULT",
    "FP8_PER_CHANNEL_PER_TOKEN",
    "FP8_2D_BLOCKWISE_WEIGHT_ONLY",
]


@pytest.mark.parametrize(
    "preset", [*MODELOPT_PRESETS, "INT8_DEFAULT", "INT8_WEIGHT_ONLY"]
)
def test_model_optimizer(preset, mtq, tmp_path):
    model = build("llama", hidden_size=256, intermediate_size=320, num_hidden_layers=3)
    arrays = export_with_modelopt(mtq, model.bfloat16(), tmp_path, preset)
    assert_decodes_as(tmp_path, decode_linear_layers(arrays))
    layer = "model.layers.0.mlp.down_proj"
    how = fpq.open_checkpoint(tmp_path)[f"{layer}.weight"].activations
    assert (how is None) == ("WEIGHT_ONLY" in preset)
    assert (how and how.scale) == arrays.get(f"{layer}.input_scale")
    if how:
        loaded = fpq.torch.load(tmp_path, activations="stored").get_submodule(layer)
        assert loaded.weight.activations == how


def test_model_optimizer_mixed_precision(mtq, tmp_path):
    blocks = {-1: 32, "type": "dynamic", "scale_bits": (4, 3)}
    fp4 = {"num_bits": (2, 1), "block_sizes": blocks}
    arrays = export_with_modelopt(
        mtq,
        build_llama(torch.bfloat16),
        tmp_path,
        "FP8_DEFAULT",
        {"quantizer_name": "*mlp*weight_quantizer", "cfg": fp4},
        {"quantizer_name": "*mlp*input_quantizer", "enable": False},
    )
    assert_decodes_as(tmp_path, decode_linear_layers(arrays))
    kinds = {
        (entry.scheme.block, entry.activations and entry.activations.scheme)
        for entry in fpq.open_checkpoint(tmp_path).values()
        if entry.scheme
    }
    assert kinds == {((32,), None), ((None, None), "fp8_tensor")}


def test_model_optimizer_smoothquant(mtq, tmp_path):
    arrays = export_with_modelopt(mtq, build_llama(), tmp_path, "INT8_SMOOTHQUANT")
    reference = build_llama()
    folded = {
        key: w * arrays[key.removesuffix("weight") + "pre_quant_scale"]
        for key, w in decode_linear_layers(arrays).items()
    }
    reference.load_state_dict(arrays | folded, strict=False)
    assert_close(get_logits(fpq.torch.load(tmp_path)), get_logits(reference))


@pytest.mark.parametrize(
    ("architecture", "preset"),
    [
        *(("gpt_oss", preset) for preset in MODELOPT_PRESETS),
        ("llama4_text", "NVFP4_DEFAULT"),
        ("llama4_text", "FP8_DEFAULT"),
    ],
)
def test_model_optimizer_experts(architecture, preset, mtq, tmp_path):
    torch.manual_seed(0)
    sizes = SIZES | EXPERTS | {"hidden_size": 256, "intermediate_size": 384}
    config = transformers.AutoConfig.for_model(architecture, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for w in model.parameters():
        w.data.normal_(std=1 / 8)
    reference = copy.deepcopy(model)
    arrays = export_with_modelopt(mtq, model, tmp_path, preset)
    decoded, floats = decode_linear_layers(arrays), reference.state_dict()
    stacks = [e for e in fpq.open_checkpoint(tmp_path).values() if len(e.shape) == 3]
    assert len(stacks) == 2
    for entry in stacks:
        ours = decoded[entry.name] = torch.from_numpy(entry.read_rows()).mT
        assert entry.transposed
        # Only the weights that were quantized show which way the arrays lie.
        assert_close(ours, floats[entry.name], 0.13 if "FP4" in preset else 0.03)
        scales = arrays[f"{entry.name}_weight_scale"]
        outer = arrays.get(f"{entry.name}_weight_scale_2")
        for expert, codes in enumerate(arrays[entry.name]):
            grid = scales[expert] if scales.ndim else scales
            if grid.ndim == 4:
                grid = grid.reshape(grid.shape[2], 1, -1, 1)
            if preset.startswith("NVFP4"):
                theirs = decode_with_modelopt(codes.T.contiguous(), grid.T, outer).T
            else:
                theirs = decode_with_modelopt(codes, grid, outer)
            assert torch.equal(ours[expert].view(torch.int32), theirs.view(torch.int32))
    reference.load_state_dict(decoded, strict=False)
    assert_close(get_logits(fpq.torch.load(tmp_path)), get_logits(reference), 1e-4)


@pytest.mark.parametrize("is_cast", [False, True])
def test_model_optimizer_kv_cache_in_transformers(is_cast, mtq, tmp_path):
    fp8 = {"num_bits": (4, 3), "axis": None, "use_constant_amax": is_cast}
    rule = {"quantizer_name": "*[kv]_bmm_quantizer", "cfg": fp8}
    source, own, output = (tmp_path / name for name in ("source", "own", "output"))
    arrays = export_with_modelopt(mtq, build_llama(), source, "FP8_DEFAULT", rule)
    run_fpq("quantize", source, "-o", own)
    run_fpq("quantize", own, "-o", output, "--format=compressed-tensors")
    model, report = load_model(output, output_loading_info=True)
    assert not report["missing_keys"]
    assert not report["unexpected_keys"]
    attention = model.model.layers[0].self_attn
    for kind in "kv":
        name = f"model.layers.0.self_attn.{kind}_proj.{kind}_scale"
        assert getattr(attention, f"{kind}_scale") == (1 if is_cast else arrays[name])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale_fmt": "ue8m0"},
        {"scale_fmt": "ue8m0", "weight_block_size": (1, 32), "quant_method": "mxfp8"},
    ],
)
def test_transformers_fp8_tiles(options, tmp_path):
    from transformers.integrations.finegrained_fp8 import Fp8Quantize

    config = transformers.FineGrainedFP8Config(**options)
    quantizer, model = types.SimpleNamespace(quantization_config=config), build_llama()
    arrays = model.state_dict()
    for key in [key for key in arrays if "proj" in key]:
        arrays |= Fp8Quantize(quantizer).convert({key: [arrays[key]]})
    if options == {"scale_fmt": "ue8m0"}:
        arrays = {k.replace("weight_scale_inv", "scale"): x for k, x in arrays.items()}
    layouts.write(tmp_path, {}, config.to_dict(), **model.config.to_dict())
    safetensors.torch.save_file(
        arrays, tmp_path / "model.safetensors", {"format": "pt"}
    )
    config.dequantize = True
    theirs = load_model(tmp_path, quantization_config=config, dtype=torch.float32)
    assert_decodes_as(tmp_path, theirs.state_dict())


@pytest.mark.parametrize("name", ["Q4_0", "Q8_0", "MXFP4"])
def test_gguf_model(name, tmp_path):
    """Transformers reads the same file, with its own names and order of rows."""
    model, kind = build_llama(), gguf.GGMLQuantizationType[name]
    file, config = gguf.GGUFWriter(tmp_path / "m.gguf", "llama"), model.config
    file.add_block_count(1)
    file.add_context_length(64)
    file.add_vocab_size(config.vocab_size)
    file.add_embedding_length(config.hidden_size)
    file.add_feed_forward_length(config.intermediate_size)
    file.add_head_count(config.num_attention_heads)
    file.add_head_count_kv(config.num_key_value_heads)
    file.add_rope_dimension_count(config.head_dim)
    file.add_layer_norm_rms_eps(1e-6)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 1)
    for key, w in model.state_dict().items():
        stored = (
            {"tensor": gguf.quantize(w.numpy(), kind), "raw_dtype": kind}
            if w.ndim > 1
            else {"tensor": w.numpy()}
        )
        file.add_tensor(names.get_name(key, try_suffixes=[".weight"]), **stored)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
    theirs = load_model(tmp_path, gguf_file="m.gguf", dtype=torch.float32)
    assert_close(get_logits(fpq.torch.load(tmp_path / "m.gguf")), get_logits(theirs))
