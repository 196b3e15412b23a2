"""The default `mlp` on a table, against scikit-learn's `MLPClassifier` on the same test rows.

python benchmarks/default_net.py [FOLDER_WITH_SPAMBASE_AND_SPLICE]
"""

import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import slotlab
from slotlab.studies.storage.saved import saved_condition
from slotlab.tasks.data.splits import TEST

SEEDS = 16


def compare(name: str, task: dict[str, Any], data: Any = None) -> None:
    study = {"seeds": SEEDS, "task": {"kind": "table"} | task, "model": {"kind": "mlp"}}
    with tempfile.TemporaryDirectory() as scratch:
        run = slotlab.run(study, data=data, out=Path(scratch, "run"), local=True, quiet=True)
        splits: Any = saved_condition(run, "mlp").trainer().task.splits
        ours, hidden = run.results["test_accuracy"].mean(), run.settings["mlp"]["model.hidden"]
    x, y, scores = splits.data.x, splits.data.y[:, 0], []
    for seed in range(SEEDS):
        split = splits.split(seed)
        learnt, tested = np.split(
            split.rows, [split.bounds[TEST, 0]]
        )  # it keeps no validation rows
        peer = make_pipeline(StandardScaler(), MLPClassifier(random_state=seed))
        scores.append(peer.fit(x[learnt], y[learnt]).score(x[tested], y[tested]))
    print(f"| {name} | {hidden} | {ours:.1%} | {np.mean(scores):.1%} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    for bundled in ("digits", "wine", "breast_cancer"):
        compare(bundled, {}, getattr(datasets, f"load_{bundled}")(return_X_y=True))
    for folder in map(Path, sys.argv[1:]):
        compare("Spambase", {"path": str(folder / "spambase.data"), "target": -1})
        compare("splice", {"path": str(folder / "splice.data"), "target": 0, "inputs": [2]})
