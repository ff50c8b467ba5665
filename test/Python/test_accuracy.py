"""Calibration, recipes, rotation and low-rank branches, on MLIR modules."""

import json

import numpy as np
import pytest

import fpq
import layouts
import oracle
import tiny
from demo import resources
from fpq._recipe import Choice
from fpq._rules import Rules, search
from harness import call, optimize, relative_rms, run
from scripts import run_fpq

F32 = np.float32
MODULE = """
func.func @main(%x: tensor<?x96xf32>, %c: tensor<?x40xf32>) -> tensor<?x40xf32> {
  %w = arith.constant dense_resource<model.proj.weight> : tensor<96x40xf32>
  %y = linalg.matmul ins(%x, %w : tensor<?x96xf32>, tensor<96x40xf32>)
                     outs(%c : tensor<?x40xf32>) -> tensor<?x40xf32>
  return %y : tensor<?x40xf32>
}
"""
rng = np.random.default_rng(0)
X, C, W = (rng.standard_normal(shape, F32) for shape in ((9, 96), (9, 40), (40, 96)))


def attach(w):
    return resources.attach(MODULE, {"model.proj.weight": w.T})


def multiply(w, options, folder):
    return (
        run(folder, optimize(attach(w), f"--fpq-quantize={options}"), [X, C], 1)[0] - C
    )


def round_trip(x, name):
    return oracle.round_trip(x, oracle.SCHEMES[name])


def test_calibrating_a_module():
    ((name, layer),) = fpq.calibrate(
        attach(W), [(X[:4], C[:4]), (X[4:], C[4:])], ["nf4", "int8"]
    ).items()
    assert (name, layer.shape, layer.amax) == ("model.proj", (40, 96), abs(X).max())
    for scheme, loss in layer.losses.items():
        assert loss == pytest.approx(
            relative_rms(X @ round_trip(W, scheme.name).T, X @ W.T) ** 2, rel=1e-3
        )
    assert layer.get_activations("nvfp4").scale == pytest.approx(
        abs(X).max() / 2688, rel=1e-5
    )


def test_hadamard(tmp_path):
    """96 has no run of 64, so it takes 32."""
    x, w = (round_trip(oracle.hadamard(each, 32), "mxfp4") for each in (X, W))
    assert (
        relative_rms(
            multiply(W, "weights=mxfp4 hadamard=64 activations=mxfp4", tmp_path),
            x @ w.T,
        )
        < 1e-5
    )


def test_low_rank_branch(tmp_path):
    w = W / 100 + W[:, :3] @ W[:3]
    plain, branched = (
        relative_rms(
            multiply(w, f"activations=mxfp4 low-rank={rank}", tmp_path), X @ w.T
        )
        for rank in (0, 3)
    )
    assert plain > 0.1 and branched < 0.002
    for flat in (W * 0, W * 0 + 1):
        assert multiply(flat, "low-rank=8", tmp_path) == pytest.approx(
            X @ flat.T, abs=1e-2
        )


def build_layers(*weights):
    losses = {"mxfp4": 16, "nvfp4": 10, "int8": 10, "mxfp6_e2m3": 1}
    return {
        str(index): fpq.Sensitivity(
            (32, 64),
            1,
            {fpq.Scheme(name): weight * loss for name, loss in losses.items()},
        )
        for index, weight in enumerate(weights)
    }


def test_bits_go_where_they_save_most():
    recipe = fpq.mix(build_layers(1, 100, 2, 0.01), 4.9)
    assert [choice.weights.name for choice in recipe.layers.values()] == [
        "nvfp4",
        "mxfp6_e2m3",
        "nvfp4",
        "mxfp4",
    ]
    with pytest.raises(
        fpq.Error, match=r"4 bits are too few; these schemes need 4\.25"
    ):
        fpq.mix(build_layers(1), 4)


def test_one_recipe_for_the_pass_and_the_command(tmp_path):
    text = (tiny.INPUTS / "llama.mlir").read_text()
    weights, path = tiny.Weights(text, "none", None), tmp_path / "recipe.json"
    module = resources.attach(text, weights.arrays)
    recipe = fpq.mix(fpq.calibrate(module, [(tiny.TOKENS,)]), 6.5, "fp8_tensor")
    del recipe.layers[next(name for name in recipe.layers if "lm_head" in name)]
    path.write_text(str(recipe))
    assert fpq.Recipe.load(path) == recipe
    assert len({choice.weights for choice in recipe.layers.values()}) > 1

    source = layouts.write(
        tmp_path / "in", {name.split("__")[0]: w for name, w in weights.arrays.items()}
    )
    run_fpq("quantize", source, "--recipe", path, "-o", tmp_path / "q")
    checkpoint, process = (
        fpq.open_checkpoint(tmp_path / "q"),
        call("fpq-opt", f"--fpq-quantize=recipe={path}", text=module),
    )
    assert "quantized 7 of" in process.stderr
    assert process.stdout.count("scale(") >= 4
    for name, choice in recipe.layers.items():
        entry = checkpoint[f"{name}.weight"]
        assert (entry.scheme, entry.activations) == choice[:2]
        assert f"{name}.weight: quantized to {choice.weights}" in process.stderr
    run_fpq("report", source, "--recipe", path, "-o", tmp_path / "r.html")
    assert "Error against bits" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    "names",
    [["model.proj", "proj"], ["a.model.proj", "proj"], ["model.proj", "z.model.proj"]],
)
def test_both_readers_follow_a_recipe_alike(names, tmp_path):
    """The closest name wins, and its scale rule is for the weights alone."""
    closest = {"weights": "mxfp4", "activations": "mxint8", "scale_rule": "ceil"}
    layers = {names[1]: {"weights": "nf4"}, names[0]: closest}
    (path := tmp_path / "r.json").write_text(
        json.dumps({"version": 1, "layers": layers})
    )
    weights, activations, rule = Rules(None, recipe=path).choose("model.proj")
    assert (weights.name, activations.scale_rule, rule) == ("mxfp4", None, "ceil")
    process = call("fpq-opt", f"--fpq-quantize=recipe={path}", text=attach(W))
    assert "quantized to mxfp4" in process.stderr and "ceil" not in process.stdout


@pytest.mark.parametrize("nothing", [None, ""])
def test_an_empty_field_is_left_out(nothing, tmp_path):
    layer = {"weights": "mxfp4", "activations": nothing, "scale_rule": nothing}
    (path := tmp_path / "r.json").write_text(
        json.dumps({"version": 1, "layers": {"proj": layer}})
    )
    assert Rules(None, recipe=path).choose("proj")[1] is None
    expected = multiply(W, "weights=mxfp4", tmp_path)
    assert (multiply(W, f"recipe={path}", tmp_path) == expected).all()


@pytest.mark.parametrize(
    ("scheme", "rule"), [("mxfp4", "ceil"), ("nvfp4", "four_over_six")]
)
def test_scale_rule_of_the_activations_in_a_recipe(scheme, rule, tmp_path):
    recipe = fpq.Recipe(
        {"proj": Choice(fpq.Scheme("nf4"), fpq.Activations(scheme, rule))}
    )
    (path := tmp_path / "r.json").write_text(str(recipe))
    assert fpq.Recipe.load(path) == recipe
    spec = oracle.SCHEMES[scheme]
    x = oracle.dequantize(oracle.quantize(X, spec, rule), spec, X.shape)
    assert not np.array_equal(x, round_trip(X, scheme))
    y = multiply(W, f"recipe={path}", tmp_path)
    assert relative_rms(y, x @ round_trip(W, "nf4").T) < 1e-5


def test_static_scale_in_a_recipe(tmp_path):
    layer = {"weights": "nf4", "activations": "nvfp4", "activation_scale": 0.0005}
    (tmp_path / "r.json").write_text(
        json.dumps({"version": 1, "layers": {"proj": layer}}), "utf-8-sig"
    )
    nvfp4 = oracle.SCHEMES["nvfp4"]
    x = oracle.dequantize(oracle.quantize(X, nvfp4, given=F32(0.0005)), nvfp4, X.shape)
    assert (
        relative_rms(
            multiply(W, f"recipe={tmp_path}/r.json", tmp_path),
            x @ round_trip(W, "nf4").T,
        )
        < 1e-5
    )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"layers": {"model.porj": {"weights": "nf4"}}}, "the nearest is '"),
        ({"layers": {"proj": {"weights": "nf4", "activation": "int8"}}}, "unknown key"),
        (
            {"layers": {"proj": {"weights": "nf4", "activation_scale": 1}}},
            "needs activations",
        ),
        (
            {"layers": {"proj": {"weights": "nf4", "activation_scale_rule": "mse"}}},
            "activation_scale_rule needs activations",
        ),
        (
            {
                "layers": {
                    "proj": {
                        "weights": "mxfp4",
                        "activations": "nvfp4",
                        "activation_scale_rule": "ceil",
                    }
                }
            },
            "the activations' scale rule 'ceil' chooses a power of two",
        ),
        ({"layers": {}}, "names no layer"),
        ({"layers": {"proj": {"weights": "nf5"}}}, "cannot read layer 'proj'"),
        ({"layers": {"proj": {"weights": "nf4", "scale_rule": "up"}}}, "unknown scale"),
        ({"version": 2}, "has version 2"),
        ({"layers": {"a." * 600: {"weights": "nf4"}}}, "the limit of 1024 bytes"),
    ],
)
def test_bad_recipes(fields, message, tmp_path):
    (path := tmp_path / "r.json").write_text(json.dumps({"version": 1} | fields))
    process = call("fpq-opt", f"--fpq-quantize=recipe={path}", text=attach(W))
    assert process.returncode == 1 and message in process.stderr
    with pytest.raises(fpq.Error, match=message):
        Rules(None, recipe=path).verify(["model.proj"])


def test_a_recipe_is_read_alike_however_it_is_saved(tmp_path):
    path, layer = tmp_path / "r.json", '"proj": {"weights": "nf4"}'
    path.write_text(f'{{"version": 1, "layers": {{{layer}, {layer}}}}}', "utf-16")
    assert fpq.Recipe.load(path).layers["proj"].weights.name == "nf4"
    process = call("fpq-opt", f"--fpq-quantize=recipe={path}", text=attach(W))
    assert "quantized to nf4" in process.stderr

    other = layer.replace("nf4", "int8")
    path.write_text(f'{{"version": 1, "layers": {{{layer}, {other}}}}}')
    with pytest.raises(fpq.Error, match='"proj" has two values'):
        fpq.Recipe.load(path)
    process = call("fpq-opt", f"--fpq-quantize=recipe={path}", text=attach(W))
    assert process.returncode == 1 and '"proj" has two values' in process.stderr


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("q_proj|proj", True),
        (r"h\.[[:digit:]]+\.", True),
        ("[]z]|h[\\]", False),
        (r"[^]x]\.12", True),
        (r"h\.\d\d\.\w+", True),
        (r"h\.\d\b", False),
        (r"(?:h|g)\..*?proj", True),
        (r"12\.(?!proj)", False),
        ("PROJ", False),
    ],
)
def test_the_pass_and_python_read_a_pattern_alike(pattern, matches):
    assert search(pattern, "h.12.proj") == matches
    text = resources.attach(
        MODULE.replace("model.", "h.12."), {"h.12.proj.weight": W.T}
    )
    process = call("fpq-opt", f"--fpq-quantize=include='{pattern}'", text=text)
    assert ("quantized 1 of" if matches else "matches no matmul") in process.stderr


def test_a_pattern_neither_backtracks_nor_recurses():
    assert search(r"^(\w|\.)*$", "a" * 200_000)
    assert not search(r"^(\w+)+$", "a" * 200 + ".")
    with pytest.raises(fpq.Error, match="is no regular expression"):
        search("(?<=a)b", "ab")
