"""Gives a PyTorch model the weights that the pass has stored, by the oracle."""

import re

import torch

import oracle


def round_weights_(model, text, scheme="int4"):
    """Rounds each parameter that the quantized module `text` has as codes."""
    keys = re.findall(r'fpq.constant \[dense_resource<"?(.*?)\.data_', text)
    names = {name for key in keys for name in key.split("__")}
    for name, weight in model.named_parameters():
        if name not in names:
            continue
        layer = model.get_submodule(name.rpartition(".")[0])
        # A filter's row runs over its taps, and then over its channels.
        is_filter = isinstance(layer, torch.nn.modules.conv._ConvNd)
        rows = weight.detach().movedim(1, -1) if is_filter else weight.detach()
        flat = rows.flatten(1) if is_filter else rows
        values = oracle.round_trip(flat.numpy(), oracle.SCHEMES[scheme])
        rows.copy_(torch.from_numpy(values).reshape(rows.shape))
