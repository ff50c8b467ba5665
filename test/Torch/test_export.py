"""`fpq.torch.export`, and the pass on what it writes."""

import copy
import re
import warnings

import numpy as np
import pytest
import torch
from torch import nn

import fpq
import fpq.torch
from harness import call, optimize, relative_rms, run
from hosts import run_in_iree
from rounding import round_weights_
from tiny_models import MODELS

OPTIONS = "weights=int4 embeddings=true"
pytestmark = pytest.mark.filterwarnings("ignore::fpq.Remark")


def get_first(result):
    return np.asarray(result[0] if isinstance(result, tuple) else result)


def quantize(path, options=OPTIONS):
    process = call("fpq-opt", path, f"--fpq-quantize={options}")
    assert process.returncode == 0, process.stderr
    return process.stdout, process.stderr


@pytest.mark.parametrize("make", MODELS)
def test_stock_models(make, tmp_path):
    model, inputs = make()
    fpq.torch.export(model.eval(), inputs, tmp_path / "model.mlir")
    text, remarks = quantize(tmp_path / "model.mlir")
    before = int(re.search(r"(\d+) bytes of weights", remarks)[1])
    floats = re.findall(r"constant dense_resource<.*> : tensor<([\dx]+)xf32>", text)
    assert sum(4 * np.prod([*map(int, s.split("x"))]) for s in floats) < before / 10

    round_weights_(model, text)
    with torch.no_grad():
        expected = model(**inputs)[0].numpy()
    actual = fpq.compile(text)(*(x.numpy() for x in inputs.values()))
    assert relative_rms(get_first(actual), expected) < 1e-4
    if make.__name__ == "qwen3_moe":
        assert text.count("fpq.grouped_matmul") == 2
        assert "mlp.gate.weight: left in float, since it routes rows" in remarks
        asked = quantize(tmp_path / "model.mlir", "include=mlp")[1]
        assert "mlp.gate.weight: quantized" in asked


class Convolutions(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 32, 3, 2, 1),
            nn.BatchNorm2d(32),
            nn.Conv2d(32, 32, 3, 1, 2, 2, groups=32),
            nn.Conv2d(32, 40, (1, 3), (1, 2), (0, 2), (1, 2), groups=2),
            nn.MaxPool2d(3, 2, 1),
            nn.ConvTranspose2d(40, 8, 2, 2),
            nn.utils.parametrizations.weight_norm(nn.Conv2d(8, 8, 3, padding=1)),
        )

    def forward(self, x):
        return self.layers(x)


@pytest.mark.parametrize("target", ["cpu", "sm_89"])
def test_float_convolutions_with_a_dynamic_batch(target, tmp_path):
    model, path = Convolutions().eval(), tmp_path / "model.mlirbc"
    batch = {"x": {0: torch.export.Dim("batch")}}
    fpq.torch.export(model, torch.randn(2, 3, 14, 17), path, batch)
    x = torch.randn(3, 3, 14, 17)
    text, remarks = quantize(path, "weights=<f32>")
    assert "4 of 5 convolutions" in remarks
    (y,) = run(tmp_path, text, [x.numpy()], 1, f"--target={target}")
    assert relative_rms(y, model(x).detach().numpy()) < 1e-5


class Orders(nn.Module):
    def forward(self, x):
        return *x.topk(3), *x.topk(2, 0, largest=False), x.sort()[0], x.cumsum(1)


def test_ops_that_linalg_lacks(tmp_path):
    x = torch.randn(5, 9)
    x[1, 2], x[3, :7] = torch.inf, -torch.inf
    x[3, 6] = -1e38
    fpq.torch.export(Orders(), (x,), tmp_path / "model.mlir")
    for actual, expected in zip(
        fpq.compile(tmp_path / "model.mlir")(x), Orders()(x), strict=True
    ):
        torch.testing.assert_close(actual, expected)
    process = call("fpq-compile", tmp_path / "model.mlir", "-o", tmp_path / "m.vmfb")
    assert process.returncode == 1 and "loops for sort and scatter" in process.stderr


class Scans(nn.Module):
    def forward(self, x):
        signs = torch.where(x > 2, -1.0, 1.0)
        counts = (x > 0).cumsum(1) + (x > 1).cumsum(0)
        return torch.stack([x.cumsum(1), signs.cumprod(1), counts.float()])


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_scans_run_on_every_target(is_dynamic, tmp_path):
    torch.manual_seed(0)
    path, example = tmp_path / "model.mlir", torch.randint(-3, 4, (3, 300)).float()
    length = ({1: torch.export.Dim("length")},) if is_dynamic else None
    fpq.torch.export(Scans(), example, path, length)
    text = optimize("", path)
    assert "memref" not in text
    for count in (1, 2, 64, 65, 300) if is_dynamic else (300,):
        x = example[:, :count].contiguous()
        np.testing.assert_array_equal(fpq.compile(text)(x), Scans()(x))
    inputs, expected = [example.numpy()], Scans()(example)
    (on_gpu,) = run(tmp_path, text, inputs, 1, "--target=sm_89")
    np.testing.assert_array_equal(on_gpu, expected)
    np.testing.assert_array_equal(run_in_iree(text, inputs, tmp_path), expected)


class NarrowScan(nn.Module):
    def forward(self, x):
        return x.cumsum(0, dtype=torch.bfloat16).float()


def test_a_scan_rounds_only_its_results(tmp_path):
    x = torch.arange(1000.0) % 7
    fpq.torch.export(NarrowScan(), x, tmp_path / "model.mlir")
    expected = x.cumsum(0).bfloat16().float()
    np.testing.assert_array_equal(fpq.compile(tmp_path / "model.mlir")(x), expected)


def test_the_default_scheme_runs_in_iree(tmp_path):
    """The model has a scan over its positions, an embedding table and experts."""
    model, inputs = next(m for m in MODELS if m.__name__ == "qwen3_moe")()
    fpq.torch.export(model.eval(), inputs, tmp_path / "model.mlir")
    text = optimize("", tmp_path / "model.mlir", "--fpq-quantize")
    assert "fpq.gather" in text and "fpq.grouped_matmul" in text
    arrays = [x.numpy() for x in inputs.values()]
    expected = get_first(fpq.compile(text)(*arrays))
    for target in ("cpu", "reference"):
        actual = run_in_iree(text, arrays, tmp_path, f"--target={target}")
        assert relative_rms(actual, expected) < 1e-5


def test_the_model_is_left_as_it_was(tmp_path):
    model, inputs = next(m for m in MODELS if m.__name__ == "qwen3_moe")()
    before = copy.deepcopy(vars(model.config))
    fpq.torch.export(model.eval(), inputs, tmp_path / "model.mlir")
    assert vars(model.config) == before


def test_weights_are_bytes_under_their_names(tmp_path):
    layer = nn.Linear(256, 256, bias=False, dtype=torch.bfloat16)
    model = nn.Sequential()
    model.add_module("é 'b'/c", layer)
    fpq.torch.export(model, torch.zeros(1, 256).bfloat16(), tmp_path / "model.mlir")
    data = (tmp_path / "model.mlir").read_bytes()
    assert layer.weight.detach().view(torch.int16).numpy().tobytes() in data
    assert "é 'b'/c.weight: quantized" in quantize(tmp_path / "model.mlir")[1]


def test_refusals_leave_the_file(tmp_path):
    path, x = tmp_path / "model.mlir", torch.randn(4, 64)
    path.write_text("old")

    class Spectrum(nn.Module):
        def forward(self, x):
            return torch.linalg.eigvalsh(x @ x.T)

    with warnings.catch_warnings(action="ignore"):
        quantized = fpq.torch.quantize_(nn.Sequential(nn.Linear(64, 64)), "int4")
    for model, message in [
        (nn.BatchNorm1d(64), "call eval"),
        (quantized, "'0.weight' is quantized"),
        (nn.Linear(64, 64, device="meta"), "meta device"),
        (Spectrum(), "torch-mlir cannot lower"),
    ]:
        with pytest.raises(fpq.Error, match=message):
            fpq.torch.export(model, x, path)
    with pytest.raises(fpq.Error, match="MLIR bytecode"):
        fpq.torch.export(nn.ReLU(), x, tmp_path / "model.safetensors")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
