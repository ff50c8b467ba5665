"""Writes each producer's layout from its description, with the values that it means."""

import json

import ml_dtypes
import numpy as np
import safetensors

import oracle

F32, U8, E4M3 = np.float32, np.uint8, ml_dtypes.float8_e4m3fn
E2M1 = np.arange(16, dtype=U8).view(ml_dtypes.float4_e2m1fn).astype(F32)
N, K = 6, 256


def write(folder, arrays, quantization=None, name="model.safetensors", **config):
    folder.mkdir(exist_ok=True)
    arrays = {key: np.require(x, requirements="C") for key, x in arrays.items()}
    specs = {
        key: safetensors.TensorSpec(
            dtype=x.dtype.name, shape=x.shape, data_ptr=x.ctypes.data, data_len=x.nbytes
        )
        for key, x in arrays.items()
    }
    safetensors.serialize_file(specs, folder / name)
    config |= {"quantization_config": quantization} if quantization else {}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def draw(high, *shape, low=0):
    return np.random.default_rng([high, *shape]).integers(low, high, shape).astype(U8)


def draw_scales(*shape):
    return np.random.default_rng(shape).uniform(0.01, 2, shape).astype(F32)


def low_first(codes):
    return codes[..., ::2] + codes[..., 1::2] * U8(16)


def spread(scales, columns, rows=1):
    return scales.astype(F32).repeat(columns, -1).repeat(rows, -2)


def gpt_oss():
    codes, scales = draw(16, 2, N, K), draw(140, 2, N, K // 32, low=110)
    arrays = {
        "up_proj_blocks": low_first(codes).reshape(2, N, -1, 16),
        "up_proj_scales": scales,
    }
    return (
        arrays,
        {"quant_method": "mxfp4"},
        E2M1[codes] * spread(2.0 ** (scales - 127.0), 32),
    )


def draw_nvfp4():
    codes, scales = draw(16, N, K), draw(127, N, K // 16).view(E4M3)
    return low_first(codes), scales, E2M1[codes], spread(scales, 16)


def modelopt_nvfp4():
    data, scales, elements, spread_scales = draw_nvfp4()
    arrays = {
        "l.weight": data,
        "l.weight_scale": scales,
        "l.weight_scale_2": F32(0.3),
        "l.input_scale": F32(0.5),
    }
    return (
        arrays,
        {"quant_method": "modelopt", "quant_algo": "NVFP4"},
        (elements + 0) * (spread_scales * F32(0.3)),
    )


def modelopt_fp8():
    codes = draw(127, N, K).view(E4M3)
    arrays = {"l.weight": codes, "l.weight_scale": F32(0.3), "l.input_scale": F32(0.5)}
    return (
        arrays,
        {"quant_method": "modelopt", "quant_algo": "FP8"},
        codes.astype(F32) * F32(0.3),
    )


def deepseek():
    codes, scales = draw(127, 130, 200).view(E4M3), draw_scales(2, 2)
    config = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    values = codes.astype(F32) * spread(scales, 128, 128)[:130, :200]
    return {"l.weight": codes, "l.weight_scale_inv": scales}, config, values


def draw_grid(element, scale, shape, block):
    """Returns codes of one byte each, their scales, and the factor of each code."""
    *experts, n, k = shape
    rows, columns = block[0] or n, block[1] or k
    grid = *experts, -(-n // rows), -(-k // columns)
    codes = {
        "fp4": draw(16, *shape),
        "fp8": draw(127, *shape).view(E4M3),
        "int8": draw(256, *shape).view("i1"),
    }[element]
    scales = {
        "f32": draw_scales(*grid),
        "e4m3": draw(127, *grid).view(E4M3),
        "e8m0": draw(140, *grid, low=110),
    }[scale]
    factors = 2.0 ** (scales - 127.0) if scale == "e8m0" else scales
    return codes, scales, spread(factors, columns, rows)[..., :n, :k]


def modelopt_weight(prefix, element, scale, shape, block, outer=0.3):
    """Returns the arrays of a weight with its groups along its rows, and its values."""
    codes, scales, factors = draw_grid(element, scale, shape, block)
    name = prefix[:-1] if prefix.endswith("_") else f"{prefix}weight"
    arrays = {
        name: low_first(codes) if element == "fp4" else codes,
        f"{prefix}weight_scale": scales,
    }
    elements = E2M1[codes] if element == "fp4" else codes.astype(F32)
    if scale != "e4m3":
        return arrays, elements * factors
    arrays[f"{prefix}weight_scale_2"] = outer = F32(outer)
    return arrays, (elements + 0) * (factors * outer[..., None, None])


def configure(kind, bits, strategy, inputs=None, **args):
    weights = {"type": kind, "num_bits": bits, "strategy": strategy, **args}
    group = {
        "targets": ["Linear"],
        "weights": weights,
        "input_activations": inputs and weights,
    }
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}}


def compressed_nvfp4():
    data, scales, elements, spread_scales = draw_nvfp4()
    arrays = {
        "l.weight_packed": data,
        "l.weight_scale": scales,
        "l.weight_global_scale": F32([7]),
        "l.input_global_scale": F32([0.5]),
    }
    return (
        arrays,
        configure("float", 4, "tensor_group", True, group_size=16),
        elements * (spread_scales / F32(7)),
    )


def compressed_mxfp8():
    codes, scales = draw(127, N, K).view(E4M3), draw(140, N, K // 32, low=110)
    values = codes.astype(F32) * spread(2.0 ** (scales - 127.0), 32)
    return (
        {"l.weight": codes, "l.weight_scale": scales},
        configure("float", 8, "group", group_size=32),
        values,
    )


def compressed_fp8():
    codes = draw(127, N, K).view(E4M3)
    scales = draw_scales(N, 1).astype(ml_dtypes.bfloat16)
    values = codes.astype(F32) * spread(scales, K)
    return (
        {"l.weight": codes, "l.weight_scale": scales},
        configure("float", 8, "channel"),
        values,
    )


def compressed_int4(symmetric=True):
    codes, scales, zeros = draw(16, N, K), draw_scales(N, 2), draw(16, 8, 2)
    arrays = {
        "l.weight_packed": low_first(codes).view("i4"),
        "l.weight_scale": scales,
        "l.weight_shape": np.array([N, K]),
    }
    arrays["l.weight_g_idx"] = np.arange(K, dtype="i4") // 128
    if not symmetric:
        arrays["l.weight_zero_point"] = low_first(zeros.T).copy().view("i4").T
    values = (
        codes.astype(F32) - (8 if symmetric else spread(zeros[:N], 128))
    ) * spread(scales, 128)
    return (
        arrays,
        configure("int", 4, "group", group_size=128, symmetric=symmetric),
        values,
    )


def compressed_uint4():
    return compressed_int4(symmetric=False)


def bitsandbytes(shape=(N, K), nested=False):
    size = np.prod(shape)
    codes, absmax = draw(16, size + size % 2), draw_scales(-(-size // 64))
    state = {"quant_type": "nf4", "blocksize": 64, "shape": shape}
    arrays = {
        "l.weight": (codes[::2] * U8(16) + codes[1::2])[:, None],
        "l.weight.absmax": absmax,
    }
    arrays["l.weight.quant_map"] = oracle.NF4.astype(F32)
    if nested:
        outer = draw_scales(1)
        table = np.linspace(-1, 1, 256, dtype=F32)
        small = draw(256, len(absmax))
        state |= {"nested_blocksize": 256, "nested_offset": 1.5}
        arrays |= {
            "l.weight.absmax": small,
            "l.weight.nested_absmax": outer,
            "l.weight.nested_quant_map": table,
        }
        absmax = table[small] * outer + F32(1.5)
    arrays["l.weight.quant_state.bitsandbytes__nf4"] = np.frombuffer(
        json.dumps(state).encode(), U8
    )
    values = arrays["l.weight.quant_map"][codes[:size]] * absmax.repeat(64)[:size]
    return arrays, {"quant_method": "bitsandbytes"}, values.reshape(shape)


ALL = {
    layout.__name__: layout
    for layout in (
        gpt_oss,
        modelopt_nvfp4,
        modelopt_fp8,
        deepseek,
        compressed_nvfp4,
        compressed_mxfp8,
        compressed_fp8,
        compressed_int4,
        compressed_uint4,
        bitsandbytes,
    )
} | {
    "double_quantization": lambda: bitsandbytes(nested=True),
    "blocks_across_rows": lambda: bitsandbytes((5, 96), nested=True),
    "odd_rows": lambda: bitsandbytes((5, 27)),
}
