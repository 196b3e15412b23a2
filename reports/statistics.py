"""Estimates and tests, as pure functions of arrays. Every interval is 95%.

A learner that never got there has a time of infinity. It is censored at the cap, never left out.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from slotlab.reports.intervals import ALPHA, UNKNOWN, Arms, Estimate, Floats, critical_t, margins

Z = critical_t(math.inf)
SIGNS = (1, -1, -1, 1)  # of the arms in a difference, a − b, or in an interaction, a − b − (c − d)
# What a mean can be.
ANY, NOT_NEGATIVE, SHARE = (-math.inf, math.inf), (0, math.inf), (0, 1)


class Effect(NamedTuple):
    """The result of comparing conditions. Whatever cannot be estimated is NaN."""

    difference: Estimate
    ratio: Estimate
    t: float
    p: float


def spread(**estimates: Estimate) -> dict[str, float]:
    """Flatten estimates into columns: `x` becomes `x`, `x_low` and `x_high`."""
    ends = ("", "_low", "_high")
    return {k + end: x for k, e in estimates.items() for end, x in zip(ends, e, strict=True)}


def share(times: Floats, cap: float) -> Estimate:
    """The share that got there by the cap, with Wilson's interval."""
    return proportion(int((times <= cap).sum()), len(times))


def proportion(hits: int, total: int) -> Estimate:
    return Estimate(*map(float, _wilson(np.asarray(hits), total))) if total else UNKNOWN


def kaplan_meier(times: Floats, cap: float, at: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """The share that had got there by each time, with Wilson's interval at each.

    No learner is censored before the cap, so the Kaplan–Meier estimate is a plain share.
    """
    return _wilson(np.searchsorted(np.sort(times), np.minimum(at, cap), "right"), len(times))


def median(times: Floats, cap: float) -> Estimate:
    """The time by which half got there. Its interval needs six learners.

    Each end lies between two order statistics, as in Hettmansperger and Sheather (1986).
    """
    if not (n := len(times)):
        return UNKNOWN
    ordered = np.sort(np.where(times <= cap, times, np.inf)).tolist()
    middle = ordered[(n - 1) // 2]
    # The kth value from either end gives at least 95%, and the next one in gives less.
    if not (k := int(stats.binom.ppf(ALPHA / 2, n, 0.5))):
        return Estimate(middle, math.nan, math.nan)
    outer, inner = special.bdtr([k - 1, k], n, 0.5)
    way = (ALPHA / 2 - outer) / (inner - outer)
    weight = float((n - k) * way / (k + (n - 2 * k) * way))
    low, high = ordered[k - 1], ordered[-k]
    if math.isfinite(ordered[k]):
        low += weight * (ordered[k] - low)
    if math.isfinite(high):
        high += weight * (ordered[-k - 1] - high)
    return Estimate(middle, low, high)


def mean(values: ArrayLike, within: tuple[float, float] = ANY) -> Estimate:
    """The mean of the finite values. If all are equal, so are both ends of the interval."""
    values = np.asarray(values, float)
    if not len(values := values[np.isfinite(values)]):
        return UNKNOWN
    return Estimate(*map(float, mean_band(values, within)))


def mean_band(values: Floats, within: tuple[float, float] = ANY) -> Estimate:
    """As `mean`, for each column of `[learner, ...]` values. The result holds arrays."""
    n = len(values)
    middle: Any = values.mean(axis=0).clip(values.min(axis=0), values.max(axis=0))
    if n < 2:
        return Estimate(middle, middle * math.nan, middle * math.nan)
    error = np.sqrt(np.square(values - middle).sum(axis=0) / (n * (n - 1)))
    scores = (values - middle) / np.where(error > 0, error, 1)
    cubes = (scores * scores * scores).sum(axis=0)
    below, above = margins(n - 1, cubes / (n * (n - 1) * (n - 2)) if n > 2 else 0)
    return Estimate(middle, *np.clip([middle - below * error, middle + above * error], *within))


def mean_slope(sizes: Sequence[float], values: Floats) -> Estimate:
    """The rise in `[learner, size]` values for each doubling of the size."""
    doublings = np.log2(sizes) - np.log2(sizes).mean()
    return mean(values @ doublings / (doublings @ doublings))


def restricted_mean(times: Floats, cap: float) -> Estimate:
    """The area under the survival curve up to the cap.

    Once a learner is at the cap, no longer tail can be unseen. The mean is then like a share of
    the cap, and its interval is Student's on the logit of that share.
    """
    shares = np.minimum(times, cap) / cap
    if len(times) < 2 or shares.max() < 1:
        return mean(np.minimum(times, cap), (0, cap))
    if shares.min() == 1:
        return Estimate(cap, cap * proportion(len(times), len(times)).low, cap)
    middle, error = shares.mean(), shares.std(ddof=1) / math.sqrt(len(times))
    margin = critical_t(len(times) - 1) * error / (middle * (1 - middle))
    low, high = cap * special.expit(special.logit(middle) + np.array([-margin, margin]))
    return Estimate(float(np.minimum(times, cap).mean()), float(low), float(high))


def time_effect(times: Floats, cap: float) -> Effect:
    """Compare two restricted means, or the first two relative to two more.

    Here and below, the values are `[arm, seed]`, with NaN where an arm lacks a seed.
    """
    # Once the cap has cut the tail short, the whole correction for skewness covers 97% to 99%.
    arms = Arms(np.minimum(times, cap), correction=0.5 if (times >= cap).any() else 1)
    effect = _difference(arms, cap)
    if len(arms.means) == 2:
        return effect._replace(ratio=arms.ratio())
    logarithm = arms.log_ratio(SIGNS)
    with np.errstate(over="ignore"):
        ratio = Estimate(*np.exp(logarithm.interval()).tolist())
    p = logarithm.p() if logarithm.error else math.nan
    return Effect(effect.difference, ratio, logarithm.t, p)


def mean_effect(values: Floats, most: float = math.inf) -> Effect:
    """Compare two means, or two relative to two more. No two values are over `most` apart."""
    return _difference(Arms(values), most)


def share_effect(flags: Floats) -> Effect:
    """Compare shares, from values that are 0 or 1."""
    arms, signs = Arms(flags), SIGNS[: len(flags)]
    adjusted = arms.weighted_shares(signs)
    _, low, high = adjusted.interval().clipped(*_reach(arms, 1))
    value = float(arms.means @ signs)
    difference = Estimate(value, min(low, value), max(high, value))
    return Effect(difference, UNKNOWN, adjusted.t, adjusted.p())


def rank_effect(values: Floats) -> Effect:
    """Compare by a t test on ranks, for values of which some are infinite."""
    if len(values) > 2:  # an interaction of ranks is not one of the values
        return Effect(UNKNOWN, UNKNOWN, math.nan, math.nan)
    ranks = stats.rankdata(values, nan_policy="omit").reshape(values.shape)
    effect = _difference(arms := Arms(ranks))
    return Effect(UNKNOWN, UNKNOWN, effect.t, max(effect.p, _least_p(arms)))


def rank_correlation(a: Floats, b: Floats) -> Estimate:
    """Spearman's correlation, with Bonett and Wright's (2000) interval."""
    if (n := len(a)) < 4 or not np.ptp(a) or not np.ptp(b):
        return UNKNOWN
    rho = float(np.corrcoef(stats.rankdata(a), stats.rankdata(b))[0, 1])
    nearly_one = 1 - 6 / (n**3 - n)  # halfway from 1 to the next value that it can take
    centre = math.atanh(np.clip(rho, -nearly_one, nearly_one))
    margin = Z * math.sqrt((1 + rho * rho / 2) / (n - 3))
    return Estimate(rho, min(rho, math.tanh(centre - margin)), max(rho, math.tanh(centre + margin)))


def chance_lower(a: Floats, b: Floats) -> float:
    """The chance that a value from `a` is below one from `b`, with ties counted as half."""
    ordered = np.sort(a)
    below = sum(np.searchsorted(ordered, b, side).sum() for side in ("left", "right"))
    return float(below / (2 * len(a) * len(b)))


def power(t: float, sizes: Sequence[int], seeds: int) -> float:
    """A z test's power with `seeds` an arm, if the effect is the one observed."""
    expected = abs(t) * math.sqrt(seeds * np.mean([1 / size for size in sizes]))
    return float(special.ndtr(expected - Z) + special.ndtr(-expected - Z))


def holm(p_values: ArrayLike) -> Floats:
    """Holm-corrected p values. A NaN stays NaN, and still counts among the tests."""
    p = np.asarray(p_values, float)
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return adjusted.clip(max=1)


def _difference(arms: Arms, most: float = math.inf) -> Effect:
    """A t test of the difference. If it never varies, a sign test with no interval."""
    difference = arms.weighted(SIGNS[: len(arms.means)])
    p = difference.p()
    if not difference.error:
        p = max(p, _least_p(arms))
    return Effect(difference.interval().clipped(*_reach(arms, most)), UNKNOWN, difference.t, p)


def _least_p(arms: Arms) -> float:
    """The p of a sign test in which every seed agrees."""
    return float(2 * 0.5 ** arms.sizes.min())


def _wilson(hits: Any, total: int) -> tuple[Any, Any, Any]:
    """Wilson's interval for an array of counts. scipy's takes only one."""
    centre, margin = hits + Z * Z / 2, Z * np.sqrt(hits * (1 - hits / total) + Z * Z / 4)
    low, high = ((centre + side * margin) / (total + Z * Z) for side in (-1, 1))
    return hits / total, np.where(hits == 0, 0, low), np.where(hits == total, 1, high)


def _reach(arms: Arms, most: float) -> tuple[float, float]:
    """The range of a difference or an interaction, of means that lie between 0 and `most`."""
    return -most * len(arms.means) / 2, most * len(arms.means) / 2
