"""The numbers behind a report, computed apart from their wording and their drawing."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.errors import FolderError
from slotlab.reports.folder import Run, Settings
from slotlab.reports.statistics import Estimate, Floats

MEASURES = ("criterion", "solved")
USUAL_SEEDS = (20, 100)


class Findings:
    """The conditions of one run folder, or of several side by side."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = runs
        labels = [run.path.name for run in runs]
        if len(set(labels)) < len(labels):
            labels = [f"{label} ({number})" for number, label in enumerate(labels, 1)]
        self._prefixes = [f"{label}: " * (len(runs) > 1) for label in labels]

        for run in runs:
            if run.results.empty:
                raise FolderError(f"{run.path} holds no results yet.")
        self.results = self.table("results")
        self.by_condition = {
            str(k): rows for k, rows in self.results.groupby("condition", sort=False)
        }
        self.conditions = list(self.by_condition)
        self.planned = sum(run.study["seeds"] * len(run.settings) for run in runs)
        self.settings: Settings = {
            prefix + name: settings
            for prefix, run in zip(self._prefixes, runs, strict=True)
            for name, settings in run.settings.items()
            if prefix + name in self.by_condition
        }

        # Epochs of different lengths cannot be compared, so then time is counted in steps.
        lengths = {name: own["training.epoch_steps"] for name, own in self.settings.items()}
        self.unit = "epochs" if len(set(lengths.values())) == 1 else "steps"
        self.scale: dict[str, int] = lengths if self.unit == "steps" else dict.fromkeys(lengths, 1)
        self.cap: int = min(
            own["training.max_epochs"] * self.scale[name] for name, own in self.settings.items()
        )

    def table(self, name: str, conditions: Sequence[str] | None = None) -> pd.DataFrame:
        """The runs' tables as one, for these conditions or for all."""
        frames = []
        for prefix, run in zip(self._prefixes, self.runs, strict=True):
            frame = getattr(run, name)
            if conditions is not None:
                frame = frame[
                    frame["condition"].isin([c for c in run.settings if prefix + c in conditions])
                ]
            frames.append(frame.assign(condition=prefix + frame["condition"].astype(str)))
        table: pd.DataFrame = pd.concat(frames, ignore_index=True)
        return table

    def times(self, condition: str, measure: str) -> Floats:
        epochs = self.by_condition[condition][f"epochs_to_{measure}"]
        return np.asarray(epochs.to_numpy(float, na_value=np.inf) * self.scale[condition])

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each condition. An estimate `x` has its interval in `x_low` and `x_high`."""
        rows = []
        for name, own in self.by_condition.items():
            criterion, solved = (self.times(name, measure) for measure in MEASURES)
            counts = {"seeds": len(own), "diverged": int((own["status"] == "diverged").sum())}
            estimates = _spread(
                share_criterion=statistics.share(criterion, self.cap),
                median_to_criterion=statistics.median(criterion, self.cap),
                share_solved=statistics.share(solved, self.cap),
                median_to_solved=statistics.median(solved, self.cap),
                restricted_mean_to_solved=statistics.restricted_mean(solved, self.cap),
                test_accuracy=statistics.mean(own["test_accuracy"].to_numpy()),
            )
            about = {
                "condition": name,
                "weights": own["weights"].iloc[0],
                "engine": own["engine"].iloc[0],
            }
            context = {
                "majority_accuracy": own["majority_accuracy"].mean(),
                "unit": self.unit,
                "cap": self.cap,
            }
            rows.append(about | counts | estimates | context)
        return pd.DataFrame(rows)

    @cached_property
    def declared(self) -> list[tuple[str, str, str]]:
        """The study's contrasts. Folders that are put side by side were not planned together."""
        stated = self.runs[0].study["contrasts"] if len(self.runs) == 1 else []
        found = [(c["condition"], c["against"], c["measure"]) for c in stated]
        return [contrast for contrast in found if set(contrast[:2]) <= set(self.conditions)]

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """The declared contrasts or, failing any, each condition against the first."""
        first, *others = self.conditions
        rows = [
            self._contrast(*c)
            for c in self.declared or [(name, first, "solved") for name in others]
        ]
        table = pd.DataFrame(rows)
        if rows:
            table["p_holm"] = statistics.holm(table["p"])
            excludes_one = (table["ratio_low"] > 1) | (table["ratio_high"] < 1)
            table["clear"] = excludes_one & (table["p_holm"] < statistics.ALPHA)
        return table

    def _contrast(self, condition: str, against: str, measure: str) -> dict[str, Any]:
        a, b = self.times(condition, measure), self.times(against, measure)
        seeds = [self.by_condition[name]["seed"] for name in (condition, against)]
        paired = np.array_equal(seeds[0], seeds[1])
        difference, ratio = statistics.effect(a, b, self.cap, paired)
        z, p = statistics.log_rank(a, b, self.cap)
        return {
            "condition": condition,
            "against": against,
            "measure": measure,
            "paired": paired,
            **_spread(difference=difference, ratio=ratio),
            "chance_sooner": statistics.chance_sooner(a, b, self.cap),
            **{f"power_{n}": statistics.power(z, (len(a), len(b)), n) for n in USUAL_SEEDS},
            "p": p,
        }


def _spread(**estimates: Estimate) -> dict[str, float]:
    ends = ("", "_low", "_high")
    return {k + end: x for k, e in estimates.items() for end, x in zip(ends, e, strict=True)}
