import numpy as np
import pandas as pd

from slotlab.reports.bands import bands


def curves(**by_seed):
    rows = [
        {"seed": seed, "epoch": epoch, "loss": loss, "accuracy": 1 - loss / 10, "units": 4}
        for seed, points in enumerate(by_seed.values())
        for epoch, loss in points.items()
    ]
    return pd.DataFrame(rows).assign(stages_passed=0)


THREE = curves(quick={10: 5, 14: 1}, middling={10: 6, 20: 2}, slow={10: 7, 20: 7, 30: 7})


def test_a_learner_that_stopped_stays_in_the_median():
    loss = bands(THREE)["loss"]
    assert loss.to_dict("index") == {
        10: {"lower_quartile": 5, "median": 6, "upper_quartile": 7},
        20: {"lower_quartile": 1, "median": 2, "upper_quartile": 7},
        30: {"lower_quartile": 1, "median": 2, "upper_quartile": 7},
    }


def test_a_diverged_learner_counts_as_the_worst():
    table = bands(curves(lost={3: np.nan}, a={10: 1}, b={10: 2}))
    assert table.loc[10, "loss"].tolist() == [1, 2, np.inf]
    assert table.loc[10, "accuracy"].tolist() == [0, 0.8, 0.9]


def test_a_running_block_counts_only_as_far_as_it_has_got():
    median = bands(THREE, reached=pd.Series([20, 20, np.inf]))["loss", "median"]
    assert median.to_dict() == {10: 6, 20: 2, 30: 7}
    assert bands(THREE, reached=pd.Series([15, 15, 15])).index.tolist() == [10]
    assert bands(THREE, reached=pd.Series([5, 5, 5])).empty
