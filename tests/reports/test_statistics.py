import numpy as np
import pandas as pd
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


def overlapping(*samples):
    """As `[arm, seed]`, with every arm's seeds counted from 0."""
    return pd.concat(map(pd.Series, samples), axis=1).to_numpy().T


def apart(*samples):
    """As `[arm, seed]`, with no seed shared."""
    return pd.concat([pd.DataFrame({k: x}) for k, x in enumerate(samples)]).to_numpy().T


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
def test_contrasts_of_any_times_are_sound_and_agree_with_their_p(a, b):
    x, y = np.where(a > 20, INF, a), np.where(b > 20, INF, b)
    sooner = np.mean((x[:, None] < y) + (x[:, None] == y) / 2)
    assert statistics.chance_lower(x, y) == pytest.approx(sooner)
    for values in (apart(a, b), overlapping(a, b)):
        effect, mirrored = (statistics.time_effect(each, 20) for each in (values, values[::-1]))
        assert effect.p == pytest.approx(mirrored.p, nan_ok=True)
        assert effect.ratio.value == pytest.approx(a.clip(max=20).mean() / b.clip(max=20).mean())
        for estimate, none in ((effect.difference, 0), (effect.ratio, 1)):
            if not np.isnan(estimate.low):
                assert estimate.low <= estimate.value <= estimate.high
                assert (estimate.low <= none <= estimate.high) == (effect.p >= 0.05)


def symmetric(random, size):
    """With no skewness to correct, the intervals are Student's."""
    half = random.normal(size=size // 2)
    return np.r_[half, -half]


def test_without_skewness_the_intervals_and_tests_are_scipys():
    random = np.random.default_rng(0)
    a, b, c, d = (mean + sd * symmetric(random, 12) for mean, sd in enumerate((1, 2, 1, 3)))
    for values, expected in [
        (np.array([a, b]), stats.ttest_rel(a, b)),
        (apart(a, np.tile(b, 2)), stats.ttest_ind(a, np.tile(b, 2), equal_var=False)),
        (np.array([a, b, c, d]), stats.ttest_rel(a - b, c - d)),
    ]:
        effect = statistics.mean_effect(values)
        assert (effect.t, effect.p) == pytest.approx(tuple(expected))
        assert effect.difference[1:] == pytest.approx(expected.confidence_interval())
    assert statistics.mean(b)[1:] == pytest.approx(stats.ttest_1samp(b, 0).confidence_interval())


def test_the_ends_of_a_ratio_are_where_scipys_t_test_rejects_it():
    random = np.random.default_rng(0)
    a, b = 150 + 30 * symmetric(random, 10), 100 + 20 * symmetric(random, 10)
    for end in statistics.time_effect(np.array([a, b]), 1000).ratio[1:]:
        assert stats.ttest_rel(a, end * b).pvalue == pytest.approx(0.05)


def test_a_skewed_means_interval_is_close_to_the_studentised_bootstraps_on_its_long_side():
    random = np.random.default_rng(0)
    values = random.exponential(size=200)
    resampled = random.choice(values, (20_000, 200))
    scores = (resampled.mean(1) - values.mean()) / stats.sem(resampled, axis=1)
    found = statistics.mean(values)
    reach = (found.high - found.value) / stats.sem(values)
    assert reach == pytest.approx(-np.quantile(scores, 0.025), abs=0.06)
    assert statistics.mean_effect(np.array([values, 0 * values])).difference == pytest.approx(found)


@given(st.integers(1, 300), st.floats(0, 1))
def test_a_shares_interval_is_scipys(total, share):
    hits = round(share * total)
    expected = stats.binomtest(hits, total).proportion_ci(method="wilson")
    assert statistics.proportion(hits, total)[1:] == pytest.approx(tuple(expected))


@pytest.mark.parametrize("size", [6, 8, 20, 255])
def test_a_medians_interval_lies_just_inside_the_exact_one(size):
    ranks = np.arange(float(size))
    exact, found = stats.quantile_test(ranks).confidence_interval(), statistics.median(ranks, INF)
    assert exact.low <= found.low < exact.low + 1
    assert exact.high - 1 < found.high <= exact.high


def test_values_that_cannot_show_a_spread_give_no_interval():
    one_seed = statistics.time_effect(np.array([[5.0], [9.0]]), 20)
    assert np.isnan([one_seed.p, one_seed.ratio.low, statistics.mean([5]).low]).all()
    for seeds in (3, 8):
        constant = statistics.mean_effect(np.array([[0.1], [0.3]]).repeat(seeds, 1))
        assert constant.p == pytest.approx(stats.binomtest(0, seeds).pvalue)
        assert np.isnan(constant.difference.low)
    assert statistics.mean_effect(apart(np.full(7, 0.1), np.full(30, 0.1))).p == 1


def test_holm_by_hand():
    assert statistics.holm([0.01, 0.04, 0.03, 0.005, 0.6]) == pytest.approx(
        [0.04, 0.09, 0.09, 0.025, 0.6]
    )
    assert statistics.holm([np.nan, 0.01]) == pytest.approx([np.nan, 0.02], nan_ok=True)


def test_power_matches_simulated_studies():
    random = np.random.default_rng(0)

    def study(n):
        return statistics.mean_effect(random.exponential([[100], [140]], (2, n)))

    simulated = np.mean([study(100).p < 0.05 for _ in range(600)])
    assert statistics.power(study(50_000).t, (50_000, 50_000), 100) == pytest.approx(
        simulated, abs=0.08
    )


def test_an_interactions_t_is_that_of_the_delta_method():
    random = np.random.default_rng(1)
    samples = [random.gamma(4, scale, 500) for scale in (36, 15, 20, 10)]
    effect = statistics.time_effect(apart(*samples), 1e9)
    error = np.sqrt(sum((stats.sem(sample) / sample.mean()) ** 2 for sample in samples))
    assert effect.t == pytest.approx(np.log(effect.ratio.value) / error)
