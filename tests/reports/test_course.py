import numpy as np
import pandas as pd
import pytest

from slotlab.reports.course import carried, mean_while_learning, plateaus


def course(seed=0, **measures):
    rows = [
        (seed, epoch, name.replace("_", "/"), value)
        for name, looks in measures.items()
        for epoch, value in looks.items()
    ]
    return pd.DataFrame(rows, columns=["seed", "epoch", "measure", "value"])


def test_a_plateau_is_found_where_it_was_put():
    epochs = np.arange(1, 201)
    accuracy = np.interp(epochs, [0, 20, 150, 170, 200], [0.5, 0.7, 0.75, 0.99, 1])
    stepped = course(
        accuracy=dict(zip(epochs, accuracy, strict=True)),
        dedicated_a={100: 0.3, 160: 0.3},
        dedicated_b={100: 0.1, 160: 0.9},
    )
    even = course(1, accuracy={epoch: 0.5 + epoch / 200 for epoch in range(10, 101, 10)})
    stuck = course(2, accuracy={10: 0.7, 500: 0.7})
    found = plateaus(pd.concat([stepped, even, stuck]), baseline=0.5)
    assert found.loc[0, ["start", "end"]].tolist() == pytest.approx([20, 150], abs=0.5)
    assert found["end"][1] - found["start"][1] == pytest.approx(10)
    assert found["ended"].tolist() == [True, True, False]
    assert found["assigned"].tolist() == [160, np.inf, np.inf]


def test_looks_are_weighted_by_their_epochs_and_a_stopped_learner_keeps_its_last():
    table = pd.concat([course(0, ay={10: 0.6, 12: 0}), course(1, ay={10: 0.2, 20: 0.4})])
    assert mean_while_learning(table, "ay").tolist() == pytest.approx([0.5, 0.3])
    assert carried(table, "ay", np.array([10, 20])).tolist() == [[0.6, 0], [0.2, 0.4]]
