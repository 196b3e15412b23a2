"""The conditions of a report, and the numbers that several of its sections share."""

import functools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.comparison import labels_of, lined_up
from slotlab.reports.course import mean_while_learning, plateaus
from slotlab.reports.intervals import Floats
from slotlab.reports.measures import column_times, column_values, judged_by, last_task_times
from slotlab.reports.statistics import SHARE, spread
from slotlab.reports.store.columns import schema
from slotlab.reports.store.errors import FolderError
from slotlab.reports.store.folder import Run, Settings
from slotlab.reports.store.names import folder_names
from slotlab.reports.store.study_keys import CASCADES, NAMED
from slotlab.training.tables.measures import measure_named

MILESTONES = ("criterion", "solved")
FIXATION = "fixation"  # the trial type of a NeuroGym step that is no decision


class Findings:
    """The conditions of one run folder, or of several side by side. `only` picks some by name.

    >>> findings = Findings([slotlab.load("runs/12ax")])
    >>> findings.values("gru", "solved")  # epochs, by seed
    >>> findings.table("errors", ["gru"])
    """

    def __init__(self, runs: Sequence[Run], only: Sequence[str] | None = None) -> None:
        self.runs, self._only = runs, only
        self._prefixes = [f"{label}: " if len(runs) > 1 else "" for label in labels_of(runs)]

        self._counted = list(map(counted_seeds, runs))
        self.results = self.table("results")
        if self.results.empty:
            raise FolderError(f"{runs[0].path} holds no results that can be counted yet.")
        rows_of = {str(k): rows for k, rows in self.results.groupby("condition", sort=False)}
        lines = [
            {self._prefixes[k] + n: (runs[k], n) for k, n in line.items()}
            for line in lined_up(runs)
        ]
        lines = [{label: line[label] for label in line if label in rows_of} for line in lines]
        self._origins = {label: origin for line in lines for label, origin in line.items()}
        self.namesakes = [list(line) for line in lines if len(line) > 1]  # in several runs
        self.conditions = list(self._origins)
        self.slugs = folder_names(self.conditions)  # for the names of files
        self.by_condition = {name: rows_of[name] for name in self.conditions}
        self.settings: Settings = {
            k: run.settings[name] for k, (run, name) in self._origins.items()
        }
        self.stages = {k: run.stages[name] for k, (run, name) in self._origins.items()}
        self.growing = [
            k for k, v in self.settings.items() if v.get("growth.rule", "none") != "none"
        ]
        self.cascades = [k for k, v in self.settings.items() if v["model.kind"] in CASCADES]
        self.scored = [
            name
            for name, rows in self.by_condition.items()
            if "final_accuracy" in rows and rows["final_accuracy"].notna().any()
        ]
        # A stream has a set length. If its tasks come in turn, the question is what is kept.
        self.streams = [name for name in self.scored if not self.stages[name]]
        self.in_turn = [name for name in self.streams if _in_turn(self.settings[name])]
        self.sequential = self.streams == self.conditions and bool(self.in_turn)
        self.judged_by = {
            name: column
            for name, rows in self.by_condition.items()
            if (column := judged_by(rows, self.settings[name]))
        }
        self.untimed = list(self.judged_by)  # nothing solves their tasks: rows, or a grammar
        self.diverged = {
            name: int(rows["status"].eq("diverged").sum())
            for name, rows in self.by_condition.items()
        }
        self.cache: dict[object, Any] = {}  # for `once`
        self._plateaus: dict[str, pd.DataFrame] = {}

        # Epochs of different lengths cannot be compared, so then time is counted in steps.
        lengths = {name: flat["training.epoch_steps"] for name, flat in self.settings.items()}
        timed = {n for name, n in lengths.items() if name not in self.untimed}
        compared = timed or set(lengths.values())
        self.unit = "epochs" if len(compared) == 1 else "steps"
        self.scale: dict[str, int] = lengths if self.unit == "steps" else dict.fromkeys(lengths, 1)
        self.cap = self._common_cap()

    @cached_property
    def timed(self) -> "Findings | None":
        """The findings of only those conditions whose task can be solved, if there are any."""
        names = [name for name in self.conditions if name not in self.untimed]
        return self if not self.untimed else Findings(self.runs, names) if names else None

    def cap_of(self, condition: str) -> int:
        """The condition's `max_epochs`, in this report's unit of time."""
        return int(self.settings[condition]["training.max_epochs"] * self.scale[condition])

    def _common_cap(self) -> int:
        """The lowest cap that cut a learner short. The planned end of a stream does not count."""
        caps, binding = [], []
        for name, results in self.by_condition.items():
            timed = name not in self.untimed or self.untimed == self.conditions
            if (
                self.sequential
                or (timed and name not in self.in_turn)
                or self.in_turn == self.conditions
            ):
                most = self.settings[name]["training.max_epochs"]
                caps.append(self.cap_of(name))
                if ((results["epochs"] >= most) & (results["status"] != "solved")).any():
                    binding.append(caps[-1])
        return int(min(binding) if binding and not self.sequential else max(caps, default=1))

    def table(self, name: str, conditions: Sequence[str] | None = None) -> pd.DataFrame:
        """The runs' tables as one, for these conditions or for all."""
        frames, conditions = [], self._only if conditions is None else conditions
        for prefix, run, counted in zip(self._prefixes, self.runs, self._counted, strict=True):
            if name not in run.specs:  # an observer's table, from after this run was made
                continue
            names = [k for k in run.settings if conditions is None or prefix + k in conditions]
            if name == "curves":
                none = [schema(name).empty_table().to_pandas()]
                frame = pd.concat([run.first_curves(label) for label in names] or none)
            elif len(frame := run.table(name)) and conditions is not None:
                frame = frame[frame["condition"].isin(names)]
            if frame.empty and any(counted[k] and _must_have_rows(run, k, name) for k in names):
                raise FolderError(
                    f"{run.path / name}.parquet has no rows for learners that have finished."
                )
            of_learners = run.specs[name].has_seed and run.specs[name].source != "study"
            if of_learners and len(frame) and any(seeds != run.seeds for seeds in counted.values()):
                stops = frame["condition"].map({k: seeds.stop for k, seeds in counted.items()})
                frame = frame[frame["seed"] < stops]
            labels = frame["condition"].astype(str)
            frames.append(frame.assign(condition=prefix + labels if prefix else labels))
        return pd.concat(frames or [pd.DataFrame(columns=["condition", "seed"])], ignore_index=True)

    def run_of(self, condition: str) -> tuple[Run, str]:
        """A condition's run, and its name in that run."""
        return self._origins[condition]

    def learner(self, condition: str, seed: int) -> dict[str, Any]:
        """One learner's saved arrays."""
        run, name = self.run_of(condition)
        return run.learners(name, seed)

    def values(self, condition: str, measure: str) -> "pd.Series[float]":
        """A contrast's measure, by seed. A time is in this report's unit, or infinite if never."""
        spec, results = measure_named(measure), self.by_condition[condition]
        column = spec.column.name
        if spec.table == "verdicts":
            rows = self.verdicts[self.verdicts["condition"] == condition].set_index("seed")
            return rows["witness"][rows["domain"] == column].isna().astype(float)
        if not spec.is_time:
            if spec.table == "course":
                return mean_while_learning(self.course[condition], column)
            return column_values(results, column)
        if spec.table == "course":
            rows = self.plateaus(condition)
            lengths = (rows["end"] - rows["start"]).astype(float)
            epochs = lengths.where(rows["ended"].astype(bool), np.inf)
        elif spec.table == "visits":
            epochs = last_task_times(self.visits[condition], results, condition in self.streams)
        else:
            epochs = column_times(results, column, spec.since)
        return epochs * self.scale[condition]

    def times(self, condition: str, measure: str) -> Floats:
        return self.values(condition, measure).to_numpy()

    def count_within_cap(self, milestone: str) -> int:
        """How many learners of all the conditions got to one of `MILESTONES` by the common cap."""
        return sum(int((self.times(name, milestone) <= self.cap).sum()) for name in self.conditions)

    @cached_property
    def course(self) -> dict[str, pd.DataFrame]:
        return self._for_each("course")

    @cached_property
    def visits(self) -> dict[str, pd.DataFrame]:
        return self._for_each("visits")

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        return self.table("verdicts")

    @cached_property
    def fixation(self) -> dict[str, "pd.Series[float]"]:
        """For each NeuroGym condition, its learners' accuracy on the steps that are no decision."""
        names = [name for name in self.conditions if self.settings[name]["task.kind"] == "neurogym"]
        if not names:
            return {}
        rows = self.table("errors", names)
        rows = rows[rows["trial_type"] == FIXATION]
        held = 1 - rows["errors"] / rows["trials"]
        return {str(name): each for name, each in held.groupby(rows["condition"], sort=False)}

    def lines(self, key: str) -> dict[str, list[str]]:
        """Series of conditions that differ only in the grid's `key`, by the rest of their name."""
        found: dict[str, list[str]] = {}
        for name, settings in self.settings.items():
            point = {f"{label}={settings.get(key)}" for label in (key, key.partition(".")[2])}
            rest = ", ".join(part for part in name.split(", ") if part not in point)
            if rest != name:
                found.setdefault(rest or "all", []).append(name)
        return found

    def split(self, name: str, conditions: Sequence[str] | None = None) -> dict[str, pd.DataFrame]:
        """As `table`, by condition. A condition with no rows is left out."""
        groups = self.table(name, conditions).groupby("condition", sort=False)
        return {str(condition): rows for condition, rows in groups}

    def _for_each(self, name: str) -> dict[str, pd.DataFrame]:
        return dict.fromkeys(self.conditions, self.table(name, [])) | self.split(name)

    def plateaus(self, condition: str) -> pd.DataFrame:
        if condition not in self._plateaus:
            baseline = self.by_condition[condition]["majority_accuracy"].mean()
            self._plateaus[condition] = plateaus(self.course[condition], baseline)
        return self._plateaus[condition]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each condition. An estimate `x` has its interval in `x_low` and `x_high`."""
        rows = []
        for name, results in self.by_condition.items():
            criterion, solved = (self.times(name, measure) for measure in MILESTONES)
            counts = {"seeds": len(results), "diverged": self.diverged[name]}
            estimates = spread(
                share_criterion=statistics.share(criterion, self.cap),
                median_to_criterion=statistics.median(criterion, self.cap),
                share_solved=statistics.share(solved, self.cap),
                median_to_solved=statistics.median(solved, self.cap),
                restricted_mean_to_solved=statistics.restricted_mean(solved, self.cap),
                test_accuracy=statistics.mean(results["test_accuracy"], SHARE),
            )
            if name in self.fixation:
                estimates |= spread(fixation_accuracy=statistics.mean(self.fixation[name], SHARE))
            about = {
                "condition": name,
                "weights": round(results["weights"].mean()),
                "engine": results["engine"].iloc[0],
            }
            context = {
                "majority_accuracy": results["majority_accuracy"].mean(),
                "unit": self.unit,
                "cap": self.cap,
            }
            rows.append(about | counts | estimates | context)
        return pd.DataFrame(rows)


def once[T](compute: Callable[[Findings], T]) -> Callable[[Findings], T]:
    """Decorate a function of the findings, so that it is computed once for each."""

    @functools.wraps(compute)
    def cached(findings: Findings) -> T:
        if compute not in findings.cache:
            findings.cache[compute] = compute(findings)
        result: T = findings.cache[compute]
        return result

    return cached


def counted_seeds(run: Run) -> dict[str, range]:
    """By condition, the seeds before its first unfinished one. Later ones would bias a mean."""
    results = run.results
    in_step = results["seed"] == run.seeds.start + results.groupby("condition").cumcount()
    counts = in_step.groupby(results["condition"]).sum()
    return {name: run.seeds[: counts.get(name, 0)] for name in run.settings}


def _must_have_rows(run: Run, condition: str, table: str) -> bool:
    """Whether every learner has rows in that table, so that an empty one means damage."""
    settings = run.settings[condition]
    if table in NAMED:
        return any(key.startswith(f"{table}.") for key in settings)
    return table == "curves" or (table == "errors" and settings["task.kind"] == "neurogym")


def _in_turn(stream: dict[str, Any]) -> bool:
    if "task.stage_by" in stream:
        return bool(stream["task.order"] != "interleaved")
    blocks = len(stream["task.sequence"] or stream["task.operators"]) * stream["task.repeats"]
    return bool(stream["task.order"] != "interleaved" and blocks > 1)
