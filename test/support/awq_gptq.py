"""Writes AWQ's and GPTQ's layouts from their descriptions, with Python's integers."""

import json
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import layouts

Arrays = dict[str, np.ndarray]


def pack_rows(codes: np.ndarray, bits: int) -> np.ndarray:
    """Makes each row one little-endian number, and cuts that into words."""
    size = -(-codes.shape[1] * bits // 32) * 4
    numbers = (sum(x << bits * i for i, x in enumerate(row)) for row in codes.tolist())
    return np.array([np.frombuffer(x.to_bytes(size, "little"), "i4") for x in numbers])


class Layer(NamedTuple):
    bits: int
    #: [N, K]
    codes: np.ndarray
    #: Both are [N, groups].
    scales: np.ndarray
    zeros: np.ndarray
    g_idx: np.ndarray

    @classmethod
    def draw(
        cls,
        shape: Sequence[int] = (32, 160),
        bits: int = 4,
        group_size: int = 32,
        *,
        sym: bool = False,
        desc_act: bool = False,
        seed: int = 0,
    ) -> "Layer":
        (n, k), rng = shape, np.random.default_rng(seed)
        g_idx = np.arange(k, dtype="i4") // (k if group_size == -1 else group_size)
        grid = n, g_idx[-1] + 1
        zeros = np.full(grid, 2**bits // 2) if sym else rng.integers(0, 2**bits, grid)
        scales = (rng.uniform(0.1, 0.5, grid) / 2**bits).astype("f2")
        g_idx = rng.permutation(g_idx) if desc_act else g_idx
        return cls(bits, rng.integers(0, 2**bits, shape), scales, zeros, g_idx)

    @property
    def values(self) -> np.ndarray:
        steps = (self.codes - self.zeros[:, self.g_idx]).astype("f4")
        return np.ascontiguousarray(steps * self.scales[:, self.g_idx])

    def as_gptq(self, name: str = "l", format: str = "gptq") -> Arrays:
        zeros = self.zeros if format == "gptq_v2" else (self.zeros - 1) % 2**self.bits
        return {
            f"{name}.qweight": pack_rows(self.codes, self.bits).T,
            f"{name}.qzeros": pack_rows(zeros.T, self.bits),
            f"{name}.scales": self.scales.T,
            f"{name}.g_idx": self.g_idx,
        }

    def as_gemm(self, name: str = "l") -> Arrays:
        """Each word has its even outputs first, and then the odd ones."""
        outputs = np.arange(len(self.codes)).reshape(-1, 4, 2).swapaxes(1, 2).ravel()
        return {
            f"{name}.qweight": pack_rows(self.codes[outputs].T, 4),
            f"{name}.qzeros": pack_rows(self.zeros[outputs].T, 4),
            f"{name}.scales": self.scales.T,
        }

    def as_gemv(self, padded_groups: int, name: str = "l") -> Arrays:
        padding = (0, 0), (0, padded_groups - self.scales.shape[1])
        return {
            f"{name}.qweight": pack_rows(self.codes, 4),
            f"{name}.qzeros": pack_rows(np.pad(self.zeros, padding), 4),
            f"{name}.scales": np.pad(self.scales, padding),
        }


def configure(method: str, **fields: Any) -> dict[str, Any]:
    return {"quant_method": method, "bits": 4, "group_size": 32} | fields


def write_model(model: Any, folder: Path, method: str, **options: Any) -> None:
    """Writes `folder/q` with random layers, and `folder/floats` with their values.

    The first expert of each layer keeps its columns in place, as an unused one does.
    """
    import safetensors.numpy

    model.save_pretrained(folder / "floats")
    floats = safetensors.numpy.load_file(folder / "floats/model.safetensors")
    config = json.loads((folder / "floats/config.json").read_text())
    arrays = dict(floats)
    for key, weight in floats.items():
        if not (match := re.fullmatch(r"(.*(_proj|\.w\d|\.c_\w+))\.weight", key)):
            continue
        is_conv1d = config["model_type"] == "gpt2"
        own = options | ({"desc_act": False} if ".experts.0." in key else {})
        shape = weight.T.shape if is_conv1d else weight.shape
        layer = Layer.draw(shape, seed=zlib.crc32(key.encode()), **own)
        del arrays[key]
        arrays |= (layer.as_gemm if method == "awq" else layer.as_gptq)(match[1])
        floats[key] = layer.values.T if is_conv1d else layer.values
    layouts.write(folder / "floats", floats, **config)
    layouts.write(folder / "q", arrays, configure(method, **options), **config)
