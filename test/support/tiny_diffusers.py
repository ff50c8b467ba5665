"""A small, seeded FLUX transformer."""

import torch
from diffusers import FluxTransformer2DModel


def build_flux():
    torch.manual_seed(0)
    return FluxTransformer2DModel(
        num_layers=1,
        num_single_layers=1,
        attention_head_dim=32,
        num_attention_heads=2,
        joint_attention_dim=64,
        pooled_projection_dim=64,
        axes_dims_rope=(8, 12, 12),
    ).eval()


def draw_flux_inputs():
    return {
        "hidden_states": torch.randn(8, 16, 64),
        "encoder_hidden_states": torch.randn(8, 4, 64),
        "pooled_projections": torch.randn(8, 64),
        "timestep": torch.rand(8),
        "img_ids": torch.rand(16, 3),
        "txt_ids": torch.zeros(4, 3),
    }
