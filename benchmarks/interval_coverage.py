"""How often each kind of 95% interval holds the truth, and each test rejects a true null.

The learners are drawn from known distributions or, with --run, from those of a run folder.
"""

import argparse
import functools
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import slotlab
from slotlab.reports import statistics
from slotlab.reports.findings import Findings
from slotlab.reports.intervals import ALPHA, Estimate, Floats

SIZES = (8, 20, 256)
CAP = 1000
CORRELATION = 0.3  # between the arms' values for one seed
GRID = (np.arange(100_000) + 0.5) / 100_000

# A population is its values in order.
NORMAL = stats.norm(100, 15).ppf(GRID)
SKEWED = stats.lognorm(0.5, scale=100).ppf(GRID)
EXPONENTIAL = stats.expon(scale=60).ppf(GRID)
TENTH_UNSOLVED = stats.lognorm(0.8, scale=360).ppf(GRID)
HALF_UNSOLVED = stats.lognorm(0.8, scale=CAP).ppf(GRID)
NEAR_CEILING = stats.beta(40, 2).ppf(GRID)
AT_CEILING = stats.binom(100, 0.98).ppf(GRID) / 100  # 13% of learners make no error
LONG_TAILED = stats.lognorm(1, scale=30).ppf(GRID)
FEW_STUCK = np.where(
    GRID < 0.9, stats.lognorm(0.5, scale=100).ppf((GRID / 0.9).clip(max=1)), np.inf
)

TIMES = (NORMAL, SKEWED, EXPONENTIAL, TENTH_UNSOLVED, HALF_UNSOLVED)
ACCURACIES = (NEAR_CEILING, AT_CEILING)
PAIRS_OF_TIMES = (
    (NORMAL, 2 * NORMAL),
    (SKEWED, SKEWED),
    (2 * SKEWED, SKEWED),
    (1.5 * EXPONENTIAL, EXPONENTIAL),
    (HALF_UNSOLVED, TENTH_UNSOLVED),
    (HALF_UNSOLVED, SKEWED),
)
PAIRS_OF_ACCURACIES = ((NEAR_CEILING, NEAR_CEILING), (AT_CEILING, NEAR_CEILING))

Random = np.random.Generator
Trial = Callable[[Random, int], bool]  # one study of so many seeds, and whether it was a hit


class Check(NamedTuple):
    name: str
    trials: list[Trial]  # one for each distribution

    def rates(self, seeds: int, studies: int) -> list[float]:
        random = np.random.default_rng([seeds, zlib.crc32(self.name.encode())])
        return [np.mean([trial(random, seeds) for _ in range(studies)]) for trial in self.trials]


def drawn(random: Random, populations: tuple[Floats, ...], seeds: int, shared: float = 1) -> Floats:
    """As `[arm, seed]`. The arms have this share of their seeds in common, and NaN at the rest."""
    arms, common = len(populations), round(shared * seeds)
    total = common + arms * (seeds - common)
    scores = np.sqrt(1 - CORRELATION) * random.normal(size=(arms, total))
    places = special.ndtr(scores + np.sqrt(CORRELATION) * random.normal(size=total))
    values = np.array(
        [each[(at * len(each)).astype(int)] for each, at in zip(populations, places, strict=True)]
    )
    owner = np.arange(total - common) % arms
    values[:, common:][owner != np.arange(arms)[:, None]] = np.nan
    return values


def holds(estimate: Estimate, truth: float) -> bool:
    return bool(estimate.low <= truth <= estimate.high)


def of_one(population: Floats, estimate: Callable[[Floats], Estimate], truth: float) -> Trial:
    return lambda random, seeds: holds(estimate(random.choice(population, seeds)), truth)


def mean(population: Floats) -> Trial:
    return of_one(population, statistics.mean, population.mean())


def restricted_mean(population: Floats, cap: float = CAP) -> Trial:
    estimate = functools.partial(statistics.restricted_mean, cap=cap)
    return of_one(population, estimate, population.clip(max=cap).mean())


def median(population: Floats) -> Trial:
    return of_one(population, lambda times: statistics.median(times, CAP), np.median(population))


def share(random: Random, seeds: int) -> bool:
    """Coverage of a count jumps with the true share, so this is its mean over all true shares."""
    truth = random.random()
    return holds(statistics.proportion(random.binomial(seeds, truth), seeds), truth)


def survival_band(random: Random, seeds: int) -> bool:
    """At a random point of the curve."""
    at = random.choice(TENTH_UNSOLVED[TENTH_UNSOLVED < CAP][::100])
    band = statistics.kaplan_meier(random.choice(TENTH_UNSOLVED, seeds), CAP, at)
    return holds(Estimate(*band), np.searchsorted(TENTH_UNSOLVED, at, "right") / len(GRID))


def slope(random: Random, seeds: int) -> bool:
    """Counts of units that rise by 3 with each doubling."""
    units = random.poisson(np.array([4, 7, 10, 13]) * random.gamma(8, 1 / 8, (seeds, 1)))
    return holds(statistics.mean_slope([16, 32, 64, 128], units), 3)


def rank_correlation(pearson: float) -> Trial:
    def trial(random: Random, seeds: int) -> bool:
        x, noise = random.normal(size=(2, seeds))
        found = statistics.rank_correlation(x, pearson * x + np.sqrt(1 - pearson**2) * noise)
        return holds(found, 6 / np.pi * np.arcsin(pearson / 2))

    return trial


def effect(populations: tuple[Floats, ...], kind: str, shared: float, cap: float = CAP) -> Trial:
    capped = tuple(population.clip(max=cap) for population in populations)
    means = np.array([population.mean() for population in capped])
    signs = np.array(statistics.SIGNS[: len(means)])
    truth = means @ signs if kind == "difference" else np.prod(means**signs)

    def trial(random: Random, seeds: int) -> bool:
        values = drawn(random, capped, seeds, shared)
        # A difference of times that the cap never cuts is a difference of plain means.
        as_times = kind == "ratio" or (values >= cap).any()
        found = statistics.time_effect(values, cap) if as_times else statistics.mean_effect(values)
        return holds(getattr(found, kind), truth)

    return trial


def difference_of_shares(shared: float) -> Trial:
    """As for one share, the mean over all true shares."""

    def trial(random: Random, seeds: int) -> bool:
        truths, places = random.random((2, 1)), drawn(random, (GRID, GRID), seeds, shared)
        hits = np.where(np.isnan(places), np.nan, places < truths)
        return holds(statistics.share_effect(hits).difference, truths[0, 0] - truths[1, 0])

    return trial


def rejects(populations: tuple[Floats, ...], test: Callable[[Floats], float]) -> Trial:
    return lambda random, seeds: test(drawn(random, populations, seeds)) < ALPHA


def intervals() -> Iterator[Check]:
    yield Check("Mean", [mean(each) for each in (NORMAL, SKEWED, EXPONENTIAL, *ACCURACIES)])
    yield Check("Restricted mean", list(map(restricted_mean, TIMES)))
    yield Check("Median", list(map(median, TIMES[:-1])))
    yield Check("Share", [share])
    yield Check("Kaplan–Meier band", [survival_band])
    yield Check("Slope", [slope])
    yield Check("Rank correlation", list(map(rank_correlation, (0, 0.5, 0.8))))
    for name, shared in (("paired", 1), ("half paired", 0.5), ("unpaired", 0)):
        pairs = (*PAIRS_OF_TIMES, *PAIRS_OF_ACCURACIES)
        yield Check(f"Difference, {name}", [effect(pair, "difference", shared) for pair in pairs])
        yield Check(f"Ratio, {name}", [effect(pair, "ratio", shared) for pair in PAIRS_OF_TIMES])
    yield Check("Difference of shares", list(map(difference_of_shares, (1, 0.5, 0))))
    fours = [
        (NORMAL, 2 * NORMAL, NORMAL, NORMAL),
        (2 * SKEWED, SKEWED, SKEWED, SKEWED),
        (HALF_UNSOLVED, TENTH_UNSOLVED, SKEWED, EXPONENTIAL),
    ]
    for kind in ("difference", "ratio"):
        yield Check(f"Interaction, as a {kind}", [effect(four, kind, 1) for four in fours])


def tests() -> Iterator[Check]:
    def of_means(values: Floats) -> float:
        return statistics.time_effect(values, CAP).p

    def of_shares(values: Floats) -> float:
        return statistics.share_effect(values).p

    nulls = [(each, each) for each in (*TIMES, *ACCURACIES)]
    yield Check("p of two means", [rejects(null, of_means) for null in nulls])
    nulls = [(2 * each, each, 2 * each, each) for each in (NORMAL, SKEWED)]
    yield Check("p of an interaction", [rejects(null, of_means) for null in nulls])
    nulls = [((1 - truth < GRID).astype(float),) * 2 for truth in (0.2, 0.5)]
    yield Check("p of two shares", [rejects(null, of_shares) for null in nulls])
    nulls = [(np.where(GRID < 0.75, SKEWED, np.inf),) * 2]
    yield Check("p of ranks", [rejects(n, lambda x: statistics.rank_effect(x).p) for n in nulls])


def hard_cases() -> Iterator[Check]:
    """Much of the mean is owed to learners that a small study seldom holds."""
    yield Check("Restricted mean, long tail", [restricted_mean(LONG_TAILED)])
    yield Check("Restricted mean, one in ten stuck", [restricted_mean(FEW_STUCK)])
    yield Check("Ratio, one in ten stuck", [effect((FEW_STUCK, SKEWED), "ratio", 1)])


def from_run(folder: Path) -> Iterator[Check]:
    findings = Findings([slotlab.load(folder)])
    times = {name: np.sort(findings.times(name, "solved")) for name in findings.conditions}
    first, *others = findings.conditions
    for name in findings.conditions:
        yield Check(f"Restricted mean, {name}", [restricted_mean(times[name], findings.cap)])
    for name in others:
        yield Check(
            f"Ratio, {name}", [effect((times[name], times[first]), "ratio", 1, findings.cap)]
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=4000, help="simulated for each figure")
    parser.add_argument("--run", type=Path, help="a run folder with times to solve")
    options = parser.parse_args()
    print("| Quantity |", " | ".join(f"{seeds} seeds" for seeds in SIZES), "|")
    for check in from_run(options.run) if options.run else (*intervals(), *tests(), *hard_cases()):
        rates = (check.rates(seeds, options.studies) for seeds in SIZES)
        ranges = (dict.fromkeys(f"{100 * end(each):.1f}" for end in (min, max)) for each in rates)
        print(f"| {check.name} |", " | ".join(map(" to ".join, ranges)), "|", flush=True)
