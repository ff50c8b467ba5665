"""Files with what release 0.2 added must keep opening. Never regenerate them."""

from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file

import fpq.torch

STORED = Path(__file__).parent / "Inputs/release-0.2"
#: What each tensor decoded to when it was written.
VALUES = load_file(STORED / "values.safetensors")


def test_a_checkpoint():
    tensors = fpq.load(STORED / "tensors.safetensors")
    assert tensors.keys() == {"q4_k", "q5_k", "q6_k", "iq4_nl", "offsets", "ordered"}
    for name, q in tensors.items():
        assert np.array_equal(q.dequantize(), VALUES[name]), name


def test_pickled_weights_of_both_versions():
    weights = torch.load(STORED / "weights.pt", weights_only=True)
    assert weights.keys() == {"refined", "reordered"}
    assert weights["refined"].activations == fpq.Activations("nvfp4", "four_over_six")
    for name, w in weights.items():
        torch.testing.assert_close(w.dequantize(), torch.from_numpy(VALUES[name]))
