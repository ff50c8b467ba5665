"""A slice of `./run campaign`, and proof that it finds faults."""

import re
import sys

import numpy as np
import pytest

import targets
from campaign.matmuls import __main__ as campaign
from campaign.runner import split_paths
from targets import TARGETS


@pytest.mark.parametrize("path", campaign.PATHS[2:])
def test_random_programs(path):
    """The folder and the host take every seed, whether or not `path` is skipped."""
    seed = campaign.PATHS[2:].index(path)
    paths, skipped = split_paths(["folder", "host", path])
    assert campaign.try_program(seed, 20, paths) == ""
    if skipped:
        pytest.skip(skipped[path])


def test_a_path_that_cannot_run_never_passes(monkeypatch, capsys):
    def run_campaign(*paths):
        options = "--programs=1", "--cases=1", "--jobs=1", "--paths", *paths
        monkeypatch.setattr(sys, "argv", ["campaign", *options])
        with pytest.raises(SystemExit) as ending:
            campaign.main()
        return ending.value.code, capsys.readouterr().out

    monkeypatch.setattr(targets, "HOST_FLAGS", set())
    with pytest.raises(pytest.skip.Exception, match="needs avx512bw"):
        campaign.try_program(0, 1, ["avx512"])
    status, output = run_campaign("avx512")
    assert "Nothing was checked" in status and "passes" not in output
    status, output = run_campaign("folder", "avx512")
    assert not status and "Checked: folder. Skipped: avx512." in output


def test_a_planted_fault_is_found_and_shrunk(monkeypatch):
    class Faulty:
        slack = TARGETS["host"].slack

        def run_each(self, module, folder, calls):
            results = TARGETS["reference"].run_each(module, folder, calls)
            return [[*rest, np.where(y > 3, y * 2, y)] for *rest, y in results]

    monkeypatch.setitem(TARGETS, "faulty", Faulty())
    report = campaign.try_program(0, 10, ["faulty"])
    assert "fails on faulty" in report and re.search(
        r"-> tensor<(1x)+b?f\d+>\nreturn", report
    )
