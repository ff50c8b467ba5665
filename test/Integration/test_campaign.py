"""A slice of `./run campaign`, and proof that it finds faults."""

import re

import numpy as np
import pytest

import campaign
from targets import TARGETS


@pytest.mark.parametrize("seed", range(len(campaign.PATHS) - 2))
def test_random_programs(seed):
    paths = [*campaign.PATHS[:2], campaign.PATHS[2 + seed]]
    assert campaign.try_program(seed, 20, paths) == ""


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
