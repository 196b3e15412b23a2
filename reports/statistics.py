"""Pure functions of arrays. A learner that never got there has a time of infinity.

Every interval is 95%. Such a learner is censored at the cap: it is never left out.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

Floats = NDArray[np.floating[Any]]

RESAMPLES = 2000
MOST_RESAMPLED = 2500  # seeds
ALPHA = 0.05


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


UNKNOWN = Estimate(math.nan, math.nan, math.nan)


def spread(**estimates: Estimate) -> dict[str, float]:
    ends = ("", "_low", "_high")
    return {k + end: x for k, e in estimates.items() for end, x in zip(ends, e, strict=True)}


def share(times: Floats, cap: float) -> Estimate:
    """The share that got there by the cap, with Wilson's interval."""
    return proportion(int((times <= cap).sum()), len(times))


def proportion(hits: int, total: int) -> Estimate:
    if not total:
        return UNKNOWN
    low, high = stats.binomtest(int(hits), total).proportion_ci(method="wilson")
    return Estimate(hits / total, float(low), float(high))


def median(times: Floats, cap: float) -> Estimate:
    """The time by which half got there, with an exact interval from order statistics."""
    if not len(times):
        return UNKNOWN
    times = np.where(times <= cap, times, np.inf)
    interval: Any = stats.quantile_test(times).confidence_interval()
    middle = np.quantile(times, 0.5, method="inverted_cdf")
    return Estimate(float(middle), float(interval.low), float(interval.high))


def mean(values: Floats) -> Estimate:
    return _bootstrap(lambda a: a, values)[0] if len(values) else UNKNOWN


def mean_slope(sizes: Sequence[float], values: Floats) -> Estimate:
    """The rise in `[learner, size]` values for each doubling of the size."""
    doublings = np.log2(sizes) - np.log2(sizes).mean()
    return mean(values @ doublings / (doublings @ doublings))


def restricted_mean(times: Floats, cap: float) -> Estimate:
    """The area under the survival curve up to the cap."""
    return mean(np.minimum(times, cap))


def effect(a: Floats, b: Floats, cap: float, paired: bool) -> tuple[Estimate, Estimate]:
    """The difference and the ratio of two restricted means. A pair may lack one side, as NaN."""
    samples = np.minimum(a, cap), np.minimum(b, cap)
    difference, ratio = _bootstrap(lambda a, b: np.stack([a - b, a / b]), *samples, paired=paired)
    return difference, ratio


def interaction(samples: Sequence[Floats], cap: float, paired: bool) -> tuple[Estimate, Estimate]:
    """The first against the second, relative to the third against the fourth."""
    difference, ratio = _bootstrap(
        lambda a, b, c, d: np.stack([a - b - (c - d), a / b / (c / d)]),
        *(np.minimum(sample, cap) for sample in samples),
        paired=paired,
    )
    return difference, ratio


def ratio_test(ratio: Estimate) -> tuple[float, float]:
    """The z score and the two-sided p value of a ratio's logarithm, from its interval's width."""
    if not 0 < ratio.low < ratio.high < math.inf:
        return 0.0, 1.0
    z = math.log(ratio.value) * 2 * stats.norm.isf(ALPHA / 2) / math.log(ratio.high / ratio.low)
    return float(z), float(2 * stats.norm.sf(abs(z)))


def mean_test(samples: Sequence[Floats], paired: bool) -> tuple[float, float]:
    """The t score and two-sided p of a − b, or of a − b − (c − d). Unpaired, it is Welch's."""
    signed = [sign * sample for sign, sample in zip((1, -1, -1, 1), samples, strict=False)]
    parts = [np.sum(signed, axis=0)] if paired else signed
    sizes, difference = np.array([len(part) for part in parts]), sum(map(np.mean, parts))
    if sizes.min() < 2 or not difference:
        return 0.0, 1.0
    variances = np.array([part.var(ddof=1) for part in parts]) / sizes + 1e-30
    t = float(difference / math.sqrt(variances.sum()))
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    return t, float(2 * stats.t.sf(abs(t), freedom))


def rank_correlation(a: Floats, b: Floats) -> Estimate:
    """Spearman's, with the interval of Fieller, Hartley & Pearson (1957)."""
    if len(a) < 4 or not np.ptp(a) or not np.ptp(b):
        return UNKNOWN
    rho = float(stats.spearmanr(a, b).statistic)
    centre = np.arctanh(np.clip(rho, -1 + 1e-12, 1 - 1e-12))
    margin = stats.norm.isf(ALPHA / 2) * math.sqrt(1.06 / (len(a) - 3))
    return Estimate(rho, math.tanh(centre - margin), math.tanh(centre + margin))


def chance_sooner(a: Floats, b: Floats, cap: float) -> float:
    """The chance that a learner from `a` beats one from `b`, with ties counted as half."""
    a, b = (np.where(times <= cap, times, np.inf) for times in (a, b))
    return float(stats.mannwhitneyu(b, a, method="asymptotic").statistic / (len(a) * len(b)))


def kaplan_meier(times: Floats, cap: float, at: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """The share that had got there by each time, with Greenwood's pointwise interval."""
    curve = stats.ecdf(_censored(times, cap)).cdf
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        band: Any = curve.confidence_interval()  # undefined once every learner is there
    value = curve.evaluate(np.asarray(at))
    low, high = (edge.evaluate(np.asarray(at)) for edge in (band.low, band.high))
    return value, np.where(np.isnan(low), value, low), np.where(np.isnan(high), value, high)


def log_rank(a: Floats, b: Floats, cap: float) -> tuple[float, float]:
    """The z score and the two-sided p value. Without events, there is no evidence."""
    with np.errstate(invalid="ignore", divide="ignore"):
        result = stats.logrank(_censored(a, cap), _censored(b, cap))
    z = float(result.statistic)
    return (z, float(result.pvalue)) if math.isfinite(z) else (0.0, 1.0)


def power(z: float, sizes: Sequence[int], seeds: int) -> float:
    """A z test's power with `seeds` an arm, if the effect is the one observed."""
    expected = abs(z) * math.sqrt(seeds * np.mean([1 / size for size in sizes]))
    critical = stats.norm.isf(ALPHA / 2)
    return float(stats.norm.sf(critical - expected) + stats.norm.sf(critical + expected))


def holm(p_values: ArrayLike) -> Floats:
    p = np.asarray(p_values, float)
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return adjusted.clip(max=1)


def _censored(times: Floats, cap: float) -> Any:
    return stats.CensoredData.right_censored(np.minimum(times, cap), times > cap)


def _bootstrap(
    of_means: Callable[..., Any], *samples: Floats, paired: bool = False
) -> list[Estimate]:
    """Percentile intervals for functions of the samples' means. They are reproducible."""
    average: Any = np.nanmean if any(np.isnan(own).any() for own in samples) else np.mean

    def statistic(*resamples: Floats, axis: int = -1) -> Any:
        return of_means(*(average(resample, axis) for resample in resamples))

    # A ratio of error rates may have nothing below the line.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        values = np.atleast_1d(statistic(*samples))
        if min(map(len, samples)) < 2:
            return [Estimate(float(value), math.nan, math.nan) for value in values]
        if min(map(len, samples)) > MOST_RESAMPLED:
            ends = np.quantile(of_means(*_likely_means(samples, paired)), [0.025, 0.975], axis=-1)
            return [
                Estimate(*map(float, row)) for row in zip(values, *ends.reshape(2, -1), strict=True)
            ]
        interval = stats.bootstrap(
            samples,
            statistic,
            n_resamples=RESAMPLES,
            batch=max(1, 2_000_000 // len(samples[0])),
            paired=paired,
            method="percentile",
            rng=np.random.default_rng(0),
        ).confidence_interval
    lows, highs = np.atleast_1d(interval.low), np.atleast_1d(interval.high)
    return [Estimate(*map(float, row)) for row in zip(values, lows, highs, strict=True)]


def _likely_means(samples: Sequence[Floats], paired: bool) -> Floats:
    """With so many seeds, the resampled means are normal, and can be drawn directly."""
    if paired:
        spread = np.atleast_2d(np.cov(samples)) / len(samples[0])
    else:
        spread = np.diag([sample.var() / len(sample) for sample in samples])
    sizes, axes = np.linalg.eigh(np.nan_to_num(spread))
    draws = np.random.default_rng(0).standard_normal((len(samples), 10 * RESAMPLES))
    means = np.array([[sample.mean()] for sample in samples])
    return np.asarray(means + axes * np.sqrt(sizes.clip(0)) @ draws)
