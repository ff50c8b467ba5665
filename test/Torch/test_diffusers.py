"""A tiny random FLUX transformer, in SVDQuant and through diffusers' own methods."""

import pytest
import torch
from diffusers import FluxTransformer2DModel

import fpq
import fpq.torch
from scripts import run_script
from tiny_diffusers import build_flux, draw_flux_inputs
from tiny_transformers import assert_close


def run(model, sample):
    with torch.no_grad():
        return model(**sample).sample


def test_svdquant_is_saved_and_loaded(tmp_path):
    model, sample = build_flux(), draw_flux_inputs()
    exact = run(model, sample)
    plain = run(fpq.torch.quantize_(build_flux(), "nvfp4", "nvfp4"), sample)
    samples = [draw_flux_inputs() for _ in range(8)]
    method = fpq.torch.Method(smoothing=True)
    fpq.torch.refine_(model, samples, "nvfp4", "nvfp4", method=method, rank=16)
    expected = run(model, sample)
    assert (expected - exact).norm() < 0.9 * (plain - exact).norm()

    fpq.torch.save(model, tmp_path / "ours")
    model.save_pretrained(tmp_path / "theirs")
    model.save_pretrained(tmp_path / "shards", max_shard_size="20KB")
    for folder in (tmp_path / name for name in ("ours", "theirs", "shards")):
        assert fpq.open_checkpoint(folder)["proj_out.down"].shape == (16, 64)
        loaded, found = FluxTransformer2DModel.from_pretrained(
            folder, output_loading_info=True
        )
        assert not any(found.values())
        assert torch.equal(run(loaded, sample), expected)
        loaded = fpq.torch.load(folder, activations="stored")
        assert torch.equal(run(loaded, sample), expected)
    assert fpq.torch.load(folder).proj_out.weight.activations is None

    script = """
        import sys, diffusers, pytest
        with pytest.raises(ValueError, match="Unknown quantization type, got fpq"):
            diffusers.FluxTransformer2DModel.from_pretrained(sys.argv[1])
        """
    run_script(script, tmp_path / "ours")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_quantizing_while_loading_and_the_way_back(dtype, tmp_path):
    build_flux().to(dtype).save_pretrained(tmp_path / "floats")
    sample = {key: x.to(dtype) for key, x in draw_flux_inputs().items()}
    expected = run(fpq.torch.quantize_(build_flux().to(dtype), "nvfp4"), sample)
    model = FluxTransformer2DModel.from_pretrained(
        tmp_path / "floats",
        quantization_config=fpq.torch.FpqConfig("nvfp4"),
        torch_dtype=dtype,
    )
    assert torch.equal(run(model, sample), expected)

    fpq.quantize_checkpoint(tmp_path / "floats", tmp_path / "q", weights="nvfp4")
    loaded = FluxTransformer2DModel.from_pretrained(tmp_path / "q", torch_dtype=dtype)
    assert torch.equal(run(loaded, sample), expected)

    model.dequantize().save_pretrained(tmp_path / "back")
    assert fpq.open_checkpoint(tmp_path / "back").method is None
    assert_close(run(model, sample).float(), expected.float(), 2e-2)
