"""Writes the floats that a quantized checkpoint stands for."""

import json
import shutil

import numpy as np
import safetensors.numpy

import fpq

PIECES = {"gate_up_proj": ["gate_proj", "up_proj"], "down_proj": ["down_proj"]}


def read_stack(checkpoint, original):
    """Joins experts that were written one by one."""
    stack, _, kind = original.name.rpartition(".")
    experts = [
        [
            checkpoint[f"{stack}.{e}.{piece}.weight"].read_rows()
            for piece in PIECES[kind]
        ]
        for e in range(original.shape[0])
    ]
    rows = np.stack([*map(np.concatenate, experts)])
    is_transposed = original.transposed or rows.shape != original.shape
    return rows.swapaxes(-1, -2) if is_transposed else rows


def write_decoded(quantized, source):
    """The result has the names, types and configuration of the floats `source`."""
    checkpoint, arrays = fpq.open_checkpoint(quantized), {}
    for name, original in fpq.open_checkpoint(source).items():
        if name not in checkpoint:
            values = read_stack(checkpoint, original)
        else:
            values = checkpoint[name].read_rows()
            values = values.swapaxes(-1, -2) if checkpoint[name].transposed else values
        arrays[name] = np.array(values, original.dtype, order="C")
    output = quantized.with_name(f"{quantized.name}.decoded")
    shutil.copytree(source, output, ignore=shutil.ignore_patterns("*.safetensors"))
    safetensors.numpy.save_file(arrays, output / "model.safetensors", {"format": "pt"})
    return output


def list_quantized(folder):
    return {name for name, e in fpq.open_checkpoint(folder).items() if e.scheme}


def read_quantization(folder):
    return json.loads((folder / "config.json").read_text())["quantization_config"]
