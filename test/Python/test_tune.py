"""`fpq tune`, on this processor and on an emulated GPU."""

import json
import os

import numpy as np
import pytest

import fpq
import gpu
from fpq._builder import Builder
from fpq._scheme import Scheme
from fpq.tuning.candidates import add_product
from harness import call
from scripts import finish, run_script, start

QUICK = "--seconds=0", "--cold-mb=0"


def write_module(folder, activations, target):
    b = Builder()
    y = add_product(b, Scheme("mxfp4").spell_type((64, 128)), 128, activations, target)
    (folder / "m.mlir").write_text(b.finish(y))
    return folder / "m.mlir"


def tune(folder, *arguments, env=os.environ):
    env = env | {"FPQ_CACHE_DIR": str(folder / "cache")}
    return start(
        "-m", "fpq", "tune", *arguments, "-o", folder / "plans.json", *QUICK, env=env
    )


def compile_with(plans, module, *flags):
    return call(
        "fpq-compile",
        module,
        f"--plans={plans}",
        "--mlir-print-ir-after=fpq-plan",
        "-o",
        module.with_suffix(".o"),
        *flags,
    )


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    module = write_module(folder, "int8", "cpu")
    output = finish(tune(folder, module, "--rows", 1, 40))
    return module, json.loads((folder / "plans.json").read_text()), output


def test_a_plan_file_is_followed(tuned, tmp_path):
    module, file, output = tuned
    key = "64x128 mxfp4 by int8"
    assert key in output and "Kept 3 plans" in output
    assert set(file["plans"]) == {key, f"{key}, M=1", f"{key}, M=40"}
    assert compile_with(module.with_name("plans.json"), module).returncode == 0

    # Timing decides the winners, so this plan is one that nothing else would give.
    plan = (
        file["plans"][key].partition("schedules")[0]
        + 'schedules = [#fpq.schedule<name = "staged">]>'
    )
    (tmp_path / "own.json").write_text(json.dumps(file | {"plans": {key: plan}}))
    printed = compile_with(tmp_path / "own.json", module).stderr
    assert printed.count("#fpq.schedule<") == 1 and '"staged"' in printed


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (
            {"version": "0.0.1"},
            [],
            "own.json: the plans are for fpq 0.0.1, but this is",
        ),
        ({}, ["--target=sm_90a"], "but the target is sm_90a"),
        (
            {"plans": {"a": "1"}},
            [],
            "own.json: expected a #fpq.plan for 'a', but got '1'",
        ),
        ({"plans": []}, [], "own.json: expected object at the plan file.plans"),
    ],
)
def test_another_plan_file_is_refused(change, flags, message, tuned, tmp_path):
    (tmp_path / "own.json").write_text(json.dumps(tuned[1] | change))
    process = compile_with(tmp_path / "own.json", tuned[0], *flags)
    assert process.returncode == 1 and message in process.stderr


def test_python_follows_the_cache(tuned, tmp_path):
    script = """
        import json, sys
        from pathlib import Path
        import fpq
        from fpq import _objects

        file = json.loads(sys.argv[2])
        key = min(file["plans"])
        file["plans"][key] = file["plans"][key].replace('name = "', 'name = "no ')
        _objects.write_entry(_objects.get_plans_path("cpu"), json.dumps(file).encode())
        try:
            fpq.compile(Path(sys.argv[1]))
        except fpq.Error as error:
            print(error)
    """
    env = os.environ | {"FPQ_CACHE_DIR": str(tmp_path)}
    output = run_script(script, tuned[0], json.dumps(tuned[1]), env=env)
    assert "cannot follow the matmul's plan" in output


def test_a_checkpoint_gives_its_shapes(tmp_path):
    weight = fpq.quantize(np.ones((32, 64), np.float32), "nvfp4")
    fpq.save(tmp_path / "w.safetensors", {"a.weight": weight, "b.weight": weight})
    output = finish(tune(tmp_path, tmp_path / "w.safetensors", "--rows", 1))
    assert output.count("32x64 nvfp4 by f32") == 1


def test_a_wrong_candidate_is_reported_and_not_kept(tmp_path):
    module = write_module(tmp_path, "bf16", "sm_90")
    fault = {"find": r"(wgmma\.mma_async\S*)\.bf16\.bf16", "put": "$1.f16.f16"}
    process = tune(
        tmp_path, module, "--device=cuda", "--rows", 40, env=gpu.emulating(90, **fault)
    )
    errors = process.communicate(timeout=500)[1]
    assert process.returncode == 0, errors
    assert (
        "warp_specialized_wgmma 64x128x128 on 8x1 warps is not kept: at M = 40"
        in errors
    )
    plans = json.loads((tmp_path / "plans.json").read_text())["plans"]
    assert "wgmma" not in plans["64x128 mxfp4 by bf16, M=40"]


def test_nothing_is_written_if_no_plan_works(tmp_path):
    module, env = (
        write_module(tmp_path, "bf16", "sm_89"),
        gpu.emulating(89, find="mma", put="mm"),
    )
    errors = finish(
        tune(tmp_path, module, "--device=cuda", "--rows", 500, env=env), status=1
    )
    assert "no plan works at M = 500" in errors
    assert (
        not (tmp_path / "plans.json").exists()
        and not (tmp_path / "cache" / "plans").exists()
    )


def test_a_plan_file_is_read_as_other_json_is(tuned, tmp_path):
    module, file, _ = tuned
    (path := tmp_path / "own.json").write_text(json.dumps(file), "utf-16")
    assert compile_with(path, module).returncode == 0
    path.write_text("[" * 200_000)
    process = compile_with(path, module)
    assert process.returncode == 1
    assert "own.json: expected a plan file in JSON" in process.stderr
