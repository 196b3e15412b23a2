"""A condition's learning curves, as the median and quartiles over its seeds."""

import numpy as np
import pandas as pd

from slotlab.training.tables import CURVES

LOGGED = tuple(column.name for column in CURVES.columns if column.name != "epoch")
QUANTILES = {"lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75}
MOST_POINTS = 400


def bands(curves: pd.DataFrame, reached: "pd.Series[float] | None" = None) -> pd.DataFrame:
    """Quartiles over seeds, indexed by epoch, with a column for each (measure, quantile).

    A learner that has stopped keeps its last value: dropping it would leave only the slow ones.
    One that has diverged counts as the worst. `reached` gives, by seed, the epoch that the seed's
    block has got to; the seed is left out after that, so a block's early finishers add no bias.
    """
    curves = curves.sort_values(["seed", "epoch"])
    seed, epoch = curves["seed"].to_numpy(), curves["epoch"].to_numpy()
    seeds, first, sizes = np.unique(seed, return_index=True, return_counts=True)
    last = first + sizes - 1
    grid = np.union1d(np.delete(epoch, last), epoch.max())
    limit = np.full(len(seeds), np.inf) if reached is None else reached.loc[seeds].to_numpy()
    grid = grid[grid <= limit.max()]
    grid = grid[np.linspace(0, len(grid) - 1, min(len(grid), MOST_POINTS)).round().astype(int)]

    values = curves[list(LOGGED)].to_numpy(float, copy=True)
    loss, accuracy = map(LOGGED.index, ("loss", "accuracy"))
    values[np.ix_(~np.isfinite(values[:, loss]), [loss, accuracy])] = np.inf, 0
    span = epoch.max() + 1
    starts = np.arange(len(seeds)) * span
    keys = np.repeat(starts, sizes) + epoch
    points = []
    for at in grid:
        # A logged point is a mean over the epochs that lead up to it, so look forward for it.
        rows = np.minimum(np.searchsorted(keys, starts + at), last)[limit >= at]
        quantiles = np.quantile(values[rows], list(QUANTILES.values()), 0, method="inverted_cdf")
        points.append(quantiles.T.ravel())
    columns = pd.MultiIndex.from_product([LOGGED, list(QUANTILES)])
    return pd.DataFrame(points, pd.Index(grid, name="epoch"), columns)
