"""95% intervals and p values for means, and for differences and ratios of means.

Each comes from one t statistic, so an interval excludes no effect exactly when p is below 0.05.
Student's t misses the long side of skewed values, such as times and accuracies near 100%. So an
interval is the union of Student's and of Willink's (2005), which corrects for skewness.
`benchmarks/interval_coverage.py` measures how often each holds the truth.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, special

Floats = NDArray[np.floating[Any]]

ALPHA = 0.05
FEWEST_PAIRS = 3  # from which a correlation is estimated
ROUNDING = 1e-13  # a variance that is this small, beside those that it came from, is none


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def clipped(self, lowest: float, highest: float) -> "Estimate":
        """The same estimate, with its interval cut to this range."""
        return Estimate(self.value, *np.clip(self[1:], lowest, highest).tolist())


UNKNOWN = Estimate(math.nan, math.nan, math.nan)


def critical_t(freedom: float) -> float:
    return float(special.stdtrit(freedom, 1 - ALPHA / 2))


def margins(freedom: float, skewness: Any) -> tuple[Any, Any]:
    """How many standard errors an interval reaches below its estimate, and above it."""
    t, a = critical_t(freedom), skewness / 6

    def corrected(quantile: float) -> Any:
        """The inverse of the cubic in `Statistic.p`, in a form that holds at a = 0."""
        root = np.cbrt(1 + 6 * a * (quantile - a))
        return 3 * (quantile - a) / (root * root + root + 1)

    return np.maximum(t, corrected(t)), np.maximum(t, -corrected(-t))


class Statistic(NamedTuple):
    """An estimate, with the standard error and the skewness of its sampling distribution."""

    value: float
    error: float
    freedom: float  # the degrees of freedom of that error
    skewness: float = 0

    @property
    def t(self) -> float:
        return self.value / self.error if self.error else math.nan

    def interval(self) -> Estimate:
        """The 95% interval. It is NaN if the values do not vary."""
        if not self.error > 0:
            return Estimate(self.value, math.nan, math.nan)
        below, above = map(float, margins(self.freedom, self.skewness))
        return Estimate(
            self.value, self.value - below * self.error, self.value + above * self.error
        )

    def p(self) -> float:
        """The two-sided p for a true value of 0."""
        if not self.error:
            return float(not self.value)
        t, a = self.t, self.skewness / 6
        corrected = t + a * (1 + 2 * t * t) + 4 / 3 * a * a * t**3
        return float(2 * special.stdtr(self.freedom, -min(abs(t), abs(corrected))))


class Arms:
    """The values of some conditions, as `[arm, seed]`, with NaN where an arm lacks a seed.

    Seeds that arms share are paired. So the t statistic of a difference is the paired one if they
    share all, and Welch's if none. In between, only the shared seeds add to the covariance, and
    the degrees of freedom go from one to the other with the share of seeds that are paired.
    `correction` is the share of the correction for skewness that is made.
    """

    def __init__(self, values: Floats, correction: float = 1) -> None:
        self.correction = correction
        self.values, self.present = values, ~np.isnan(values)
        self.shared = self.present.astype(float) @ self.present.T  # seeds, for each pair of arms
        self.sizes = sizes = self.shared.diagonal()
        # Rounding must not move the mean of equal values.
        self.means = np.clip(
            np.nansum(values, axis=1) / sizes, np.nanmin(values, axis=1), np.nanmax(values, axis=1)
        )
        self._residuals = np.where(self.present, values - self.means[:, None], 0)
        self._errors = np.sqrt(
            np.square(self._residuals).sum(axis=1) / (sizes * np.maximum(sizes - 1, 1))
        )
        overlap = self.shared / np.sqrt(np.outer(sizes, sizes))
        self._covariance = self._correlations() * overlap * np.outer(self._errors, self._errors)
        self.paired = int(self.present.all(axis=0).sum())

    def weighted(self, weights: ArrayLike) -> Statistic:
        """A weighted sum of the arms' means: `[1, -1]` gives a difference."""
        weights = np.asarray(weights, float)
        value, apart = float(weights @ self.means), np.square(weights * self._errors)
        if self.sizes.min() < 2:
            return Statistic(value, math.nan, math.nan)
        variance = float(weights @ self._covariance @ weights)
        if variance <= ROUNDING * apart.sum():
            return Statistic(value, 0, math.nan)
        welch = 1 / (np.square(apart / apart.sum()) / (self.sizes - 1)).sum()
        pairs = self.paired if self.paired >= FEWEST_PAIRS else 0
        unpaired = 1 - pairs / self.values.shape[1]
        freedom = (pairs - 1) * (1 - unpaired) + welch * unpaired
        if self.paired == self.sizes.max():
            freedom = self.paired - 1
        return Statistic(value, math.sqrt(variance), float(freedom), self._skewness(weights))

    def weighted_shares(self, weights: ArrayLike) -> Statistic:
        """As `weighted`, for values of 0 and 1. Each arm gains a success and a failure.

        That is Agresti and Caffo's (2000) adjustment, and for pairs Agresti and Min's (2005).
        """
        weights, hits = np.asarray(weights, float), np.nan_to_num(self.values)
        sizes, shared = self.sizes + 2, self.shared + 2
        among_shared = (hits @ self.present.T + 1) / shared
        both = (hits @ hits.T + 0.5 + 0.5 * np.eye(len(sizes))) / shared
        covariance = (both - among_shared * among_shared.T) * shared / np.outer(sizes, sizes)
        error = math.sqrt(max(weights @ covariance @ weights, 0))
        return Statistic(float(weights @ among_shared.diagonal()), error, math.inf)

    def ratio(self) -> Estimate:
        """The ratio of the means of two arms that are never negative, by Fieller's method.

        The interval holds every r for which a − r·b could be 0, so it may reach 0 or infinity.
        """
        a, b = self.means.tolist()
        value = a / b if b else math.inf if a else math.nan
        if not self.weighted([1, -1]).error > 0:
            return Estimate(value, math.nan, math.nan)

        def excess(share: float) -> float:
            """How far p is above 0.05 at the ratio r, where `share` is r / (1 + r)."""
            return self.weighted([1 - share, -share]).p() - ALPHA

        def end(limit: float) -> float:
            inside = a / (a + b)
            if (inside - 0.5) * (limit - 0.5) <= 0:  # r = 1 is on the way, and p decides its side
                inside, limit = (0.5, limit) if excess(0.5) >= 0 else (inside, 0.5)
            if excess(limit) < 0:
                found = excess(inside) > 0
                limit = optimize.brentq(excess, inside, limit, xtol=1e-10) if found else inside
            return limit / (1 - limit) if limit < 1 else math.inf

        return Estimate(value, end(0), end(1))

    def log_ratio(self, powers: ArrayLike) -> Statistic:
        """The logarithm of the product of the means, each to its power, by the delta method."""
        if self.means.min() <= 0:
            return Statistic(math.nan, math.nan, math.nan)
        value = float(np.log(self.means) @ np.asarray(powers))
        return self.weighted(np.asarray(powers) / self.means)._replace(value=value)

    def _correlations(self) -> Floats:
        found = np.eye(len(self.values))
        for j, k in zip(*np.triu_indices(len(found), 1), strict=True):
            if self.shared[j, k] >= FEWEST_PAIRS or self.shared[j, k] == self.sizes.max():
                both = self.present[j] & self.present[k]
                x, y = (row[both] - row[both].mean() for row in self._residuals[[j, k]])
                if scale := np.linalg.norm(x) * np.linalg.norm(y):
                    found[j, k] = found[k, j] = x @ y / scale
        return found

    def _skewness(self, weights: Floats) -> float:
        """The weighted sum's skewness, with the usual corrections for small samples."""
        n = self.sizes
        if n.min() < 3:
            return 0
        second = (weights / np.sqrt(n * (n - 1))) @ self._residuals
        third = (weights / np.cbrt(n * (n - 1) * (n - 2))) @ self._residuals
        third /= np.linalg.norm(second) or 1
        return self.correction * float(third * third @ third)
