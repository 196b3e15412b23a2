import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from slotlab.reports import statistics

INF = np.inf
times = (
    st.lists(st.integers(1, 30) | st.just(INF), min_size=1, max_size=40)
    .map(np.array)
    .map(np.float64)
    .map(np.atleast_1d)
)


def test_unsolved_learners_count_as_the_cap():
    sample = np.array([10, 20, 150, INF])
    assert statistics.restricted_mean(sample, 100).value == (10 + 20 + 100 + 100) / 4
    assert statistics.share(sample, 100).value == 0.5
    assert statistics.median(sample, 100).value == 20
    assert statistics.median(sample, 15).value == INF


def test_wilsons_interval_as_published():
    """Newcombe (1998), 81 of 263."""
    estimate = statistics.share(np.where(np.arange(263) < 81, 1, INF), 1)
    assert (estimate.low, estimate.high) == pytest.approx((0.2553, 0.3662), abs=1e-4)


@given(times)
def test_the_restricted_mean_is_the_area_above_the_kaplan_meier_curve(sample):
    value, low, high = statistics.kaplan_meier(sample, 20, np.arange(21))
    assert (1 - value[:20]).sum() == pytest.approx(statistics.restricted_mean(sample, 20).value)
    assert value[-1] == pytest.approx(statistics.share(sample, 20).value)
    assert ((low <= value) & (value <= high)).all()


@given(times, times)
def test_contrasts_of_any_samples_are_sound(a, b):
    x, y = np.where(a > 20, INF, a)[:, None], np.where(b > 20, INF, b)
    assert statistics.chance_sooner(a, b, 20) == pytest.approx(np.mean((x < y) + (x == y) / 2))
    (z, p), (other_z, other_p) = statistics.log_rank(a, b, 20), statistics.log_rank(b, a, 20)
    assert (z, p) == pytest.approx((-other_z, other_p), abs=1e-9)
    assert 0 <= p <= 1


def test_a_paired_interval_matches_students():
    random = np.random.default_rng(0)
    a = random.normal(100, 20, 400)
    b = a + random.normal(5, 3, 400)
    difference, ratio = statistics.effect(a, b, 1000, paired=True)
    assert difference[1:] == pytest.approx(stats.ttest_rel(a, b).confidence_interval(), abs=0.03)
    assert ratio.value == pytest.approx(a.mean() / b.mean())
    unpaired, _ = statistics.effect(a, b, 1000, paired=False)
    assert unpaired[1:] == pytest.approx(stats.ttest_ind(a, b).confidence_interval(), abs=0.3)


def test_holm_by_hand():
    assert statistics.holm([0.01, 0.04, 0.03, 0.005, 0.6]) == pytest.approx(
        [0.04, 0.09, 0.09, 0.025, 0.6]
    )


def test_power_matches_simulated_studies():
    random = np.random.default_rng(0)

    def study(n):
        return statistics.log_rank(random.exponential(100, n), random.exponential(150, n), 300)

    simulated = np.mean([study(100)[1] < 0.05 for _ in range(300)])
    assert statistics.power(study(20_000)[0], (20_000, 20_000), 100) == pytest.approx(
        simulated, abs=0.08
    )


def test_an_interactions_interval_and_test_hold_their_level():
    random, covered, rejected = np.random.default_rng(0), 0, 0
    for _ in range(100):
        samples = [random.gamma(4, scale, 100) for scale in (30, 15, 20, 10)]
        _, ratio = statistics.interaction(samples, 1e9, paired=False)
        covered += ratio.low < 1 < ratio.high
        rejected += statistics.ratio_test(ratio)[1] < 0.05
    assert covered >= 89
    assert rejected <= 11


def test_an_interactions_z_is_that_of_the_delta_method():
    random = np.random.default_rng(1)
    samples = [random.gamma(4, scale, 500) for scale in (36, 15, 20, 10)]
    _, ratio = statistics.interaction(samples, 1e9, paired=False)
    error = np.sqrt(sum((stats.sem(sample) / sample.mean()) ** 2 for sample in samples))
    assert statistics.ratio_test(ratio)[0] == pytest.approx(np.log(ratio.value) / error, rel=0.06)


def test_the_test_of_means_is_scipys():
    random = np.random.default_rng(0)
    a, b, c, d = random.normal([[0], [0.3], [0.1], [0]], [[1], [2], [1], [1]], (4, 30))
    for samples, paired, expected in [
        ([a, b], True, stats.ttest_rel(a, b)),
        ([a, b[:12]], False, stats.ttest_ind(a, b[:12], equal_var=False)),
        ([a, b, c, d], True, stats.ttest_rel(a - b, c - d)),
    ]:
        assert statistics.mean_test(samples, paired) == pytest.approx(tuple(expected))
    assert statistics.mean_test([a, a], True) == (0, 1)
    assert statistics.mean_test([a * 0, a * 0 + 1], True)[1] < 1e-9
