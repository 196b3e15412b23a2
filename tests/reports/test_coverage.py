"""Seeded simulations of the intervals and the tests. `docs/reports.md` has the full table."""

import importlib
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def simulation(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("interval_coverage")


def noise(studies):
    """Two and a half standard errors of a simulated rate near 5% or 95%."""
    return 2.5 * np.sqrt(0.05 * 0.95 / studies)


def test_each_kind_of_interval_covers_with_eight_seeds_over_all_its_distributions(simulation):
    for check in simulation.intervals():
        studies = 400 if check.name.startswith("Ratio") else 1000
        covered = np.mean(check.rates(8, studies // len(check.trials)))
        assert 0.93 - noise(studies) / 2 < covered < 0.97 + noise(studies) / 2, check.name


def test_each_test_holds_its_level_with_eight_seeds(simulation):
    for check in simulation.tests():
        assert 0.01 < np.mean(check.rates(8, 600 // len(check.trials))) < 0.05 + noise(600)


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [8, 256])
def test_intervals_and_tests_hold_for_each_distribution(simulation, seeds):
    studies = 500
    for check in simulation.intervals():
        for covered in check.rates(seeds, studies):
            assert 0.93 - noise(studies) < covered < 0.97 + noise(studies), check.name
    for check in simulation.tests():
        assert max(check.rates(seeds, studies)) < 0.05 + noise(studies), check.name
