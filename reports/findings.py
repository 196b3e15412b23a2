"""The numbers behind a report, computed apart from their wording and their drawing."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from slotlab.reports import statistics
from slotlab.reports.caveats import FIXATION
from slotlab.reports.comparison import labels_of, lined_up
from slotlab.reports.contrasts import contrasts_of
from slotlab.reports.course import plateaus
from slotlab.reports.generalisation import relearning_times
from slotlab.reports.intervals import Floats
from slotlab.reports.measures import MEASURES, SCORES, column_values, judged_by
from slotlab.reports.statistics import ANY, SHARE, spread
from slotlab.reports.store.columns import schema
from slotlab.reports.store.errors import FolderError
from slotlab.reports.store.folder import Run, Settings
from slotlab.reports.store.study_keys import CASCADES, NAMED
from slotlab.reports.suite_findings import SuiteFindings

MILESTONES = ("criterion", "solved")
SHARES = ("final_accuracy", "last_task_agreement")  # of the scores; the rest may be negative
UNSEEDED = ("search", "references", "sharing")  # tables whose rows are not the learners'


class Findings:
    """The conditions of one run folder, or of several side by side."""

    def __init__(self, runs: Sequence[Run], only: Sequence[str] | None = None) -> None:
        self.runs, self._only = runs, only
        self._prefixes = [f"{label}: " * (len(runs) > 1) for label in labels_of(runs)]

        self._counted = list(map(counted_seeds, runs))
        self.results = self.table("results")
        if self.results.empty:
            raise FolderError(f"{runs[0].path} holds no results that can be counted yet.")
        own_rows = {str(k): rows for k, rows in self.results.groupby("condition", sort=False)}
        lines = [
            {
                label: (runs[k], n)
                for k, n in line.items()
                if (label := self._prefixes[k] + n) in own_rows
            }
            for line in lined_up(runs)
        ]
        self._homes = {label: home for line in lines for label, home in line.items()}
        self.namesakes = [list(line) for line in lines if len(line) > 1]  # in several runs
        self.conditions = list(self._homes)
        self.by_condition = {name: own_rows[name] for name in self.conditions}
        self.settings: Settings = {k: run.settings[name] for k, (run, name) in self._homes.items()}
        self.stages = {k: run.stages[name] for k, (run, name) in self._homes.items()}
        self.growing = [
            name for name, own in self.settings.items() if own.get("growth.rule", "none") != "none"
        ]
        self.cascades = [
            name for name, own in self.settings.items() if own["model.kind"] in CASCADES
        ]
        self.scored = [
            name
            for name, own in self.by_condition.items()
            if "final_accuracy" in own and own["final_accuracy"].notna().any()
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
        self.untimed = list(self.judged_by)
        self.diverged = {
            name: int(rows["status"].eq("diverged").sum())
            for name, rows in self.by_condition.items()
        }
        self.suites = SuiteFindings(self)
        self._plateaus: dict[str, pd.DataFrame] = {}

        # Epochs of different lengths cannot be compared, so then time is counted in steps.
        lengths = {name: own["training.epoch_steps"] for name, own in self.settings.items()}
        compared = {n for name, n in lengths.items() if name not in self.untimed} or {
            *lengths.values()
        }
        self.unit = "epochs" if len(compared) == 1 else "steps"
        self.scale: dict[str, int] = lengths if self.unit == "steps" else dict.fromkeys(lengths, 1)
        self.cap = self._common_cap()

    @cached_property
    def timed(self) -> "Findings | None":
        """The conditions that have a time to solve."""
        names = [name for name in self.conditions if name not in self.untimed]
        return self if not self.untimed else Findings(self.runs, names) if names else None

    def longest_life(self, condition: str) -> int:
        """Its own cap, in this report's unit."""
        return int(self.settings[condition]["training.max_epochs"] * self.scale[condition])

    def _common_cap(self) -> int:
        """The lowest that cut a learner short. A stream in blocks ends by design, and cuts none."""
        caps, binding = [], []
        for name, own in self.by_condition.items():
            timed = name not in self.untimed or self.untimed == self.conditions
            if (
                self.sequential
                or (timed and name not in self.in_turn)
                or self.in_turn == self.conditions
            ):
                most = self.settings[name]["training.max_epochs"]
                caps.append(self.longest_life(name))
                if ((own["epochs"] >= most) & (own["status"] != "solved")).any():
                    binding.append(caps[-1])
        return int(min(binding) if binding and not self.sequential else max(caps, default=1))

    def table(self, name: str, conditions: Sequence[str] | None = None) -> pd.DataFrame:
        """The runs' tables as one, for these conditions or for all."""
        frames, conditions = [], self._only if conditions is None else conditions
        for prefix, run, counted in zip(self._prefixes, self.runs, self._counted, strict=True):
            names = [
                own for own in run.settings if conditions is None or prefix + own in conditions
            ]
            if name == "curves":
                none = [schema(name).empty_table().to_pandas()]
                frame = pd.concat([run.first_curves(own) for own in names] or none)
            elif len(frame := getattr(run, name)) and conditions is not None:
                frame = frame[frame["condition"].isin(names)]
            if frame.empty and any(counted[each] and _fills(run, each, name) for each in names):
                raise FolderError(
                    f"{run.path / name}.parquet has no rows for learners that have finished."
                )
            partial = any(own != run.seeds for own in counted.values())
            if partial and len(frame) and name not in UNSEEDED:
                stops = frame["condition"].map({own: seeds.stop for own, seeds in counted.items()})
                frame = frame[frame["seed"] < stops]
            labels = frame["condition"].astype(str)
            frames.append(frame.assign(condition=prefix + labels if prefix else labels))
        table: pd.DataFrame = pd.concat(frames, ignore_index=True)
        return table

    def run_of(self, condition: str) -> tuple[Run, str]:
        """Its folder, and its name there."""
        return self._homes[condition]

    def learner(self, condition: str, seed: int) -> dict[str, Any]:
        """One learner's saved arrays."""
        run, name = self.run_of(condition)
        return run.learners(name, seed)

    def values(self, condition: str, measure: str) -> "pd.Series[float]":
        """By seed. A time is in this report's unit."""
        own = MEASURES[measure]
        return own.values(self, condition) * (self.scale[condition] if own.is_time else 1)

    def times(self, condition: str, measure: str) -> Floats:
        return self.values(condition, measure).to_numpy()

    @cached_property
    def course(self) -> dict[str, pd.DataFrame]:
        return self._split("course")

    @cached_property
    def visits(self) -> dict[str, pd.DataFrame]:
        return self._split("visits")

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

    @cached_property
    def relearning(self) -> dict[tuple[str, str], pd.DataFrame]:
        """By condition and test, each seed's `trained` and `fresh` times."""
        parts: Any = self.table("relearning").groupby(["condition", "test"], sort=False)
        return {key: relearning_times(own) * self.scale[key[0]] for key, own in parts}

    def lines(self, key: str) -> dict[str, list[str]]:
        """The conditions that a grid steps through this setting, by the rest of their name."""
        found: dict[str, list[str]] = {}
        for name, own in self.settings.items():
            point = {f"{label}={own.get(key)}" for label in (key, key.partition(".")[2])}
            rest = ", ".join(part for part in name.split(", ") if part not in point)
            if rest != name:
                found.setdefault(rest or "all", []).append(name)
        return found

    def _split(self, name: str) -> dict[str, pd.DataFrame]:
        table = self.table(name)
        return dict.fromkeys(self.conditions, table[:0]) | {
            str(condition): own for condition, own in table.groupby("condition")
        }

    @cached_property
    def slots_tracked(self) -> list[str]:
        measures = {name: own["measure"].unique() for name, own in self.course.items()}
        return [name for name, own in measures.items() if any("dedicated/" in m for m in own)]

    def plateaus(self, condition: str) -> pd.DataFrame:
        if condition not in self._plateaus:
            baseline = self.by_condition[condition]["majority_accuracy"].mean()
            self._plateaus[condition] = plateaus(self.course[condition], baseline)
        return self._plateaus[condition]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each condition. An estimate `x` has its interval in `x_low` and `x_high`."""
        rows = []
        for name, own in self.by_condition.items():
            criterion, solved = (self.times(name, measure) for measure in MILESTONES)
            counts = {"seeds": len(own), "diverged": self.diverged[name]}
            estimates = spread(
                share_criterion=statistics.share(criterion, self.cap),
                median_to_criterion=statistics.median(criterion, self.cap),
                share_solved=statistics.share(solved, self.cap),
                median_to_solved=statistics.median(solved, self.cap),
                restricted_mean_to_solved=statistics.restricted_mean(solved, self.cap),
                test_accuracy=statistics.mean(own["test_accuracy"], SHARE),
            )
            if name in self.fixation:
                estimates |= spread(fixation_accuracy=statistics.mean(self.fixation[name], SHARE))
            about = {
                "condition": name,
                "weights": round(own["weights"].mean()),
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
    def retention(self) -> pd.DataFrame:
        """A row for each condition that was scored on several tasks."""
        rows = []
        for name in self.scored:
            own = self.by_condition[name]
            about = {"condition": name, **own[["told", "stored_cases"]].iloc[0].to_dict()}
            about |= {
                "weights": own["weights"].mean(),
                "in_turn": bool(self.stages[name]) or name in self.in_turn,
            }
            about |= {"diverged": self.diverged[name]}
            means = {
                key: statistics.mean(column_values(own, key), SHARE if key in SHARES else ANY)
                for key in SCORES
            }
            all_right = statistics.share(1 - own["final_accuracy"].to_numpy(), 0)
            rows.append(about | spread(**means, all_right=all_right))
        return pd.DataFrame(rows)

    @cached_property
    def declared(self) -> list[dict[str, Any]]:
        """The study's contrasts. Folders that are put side by side were not planned together."""
        return [
            contrast
            for contrast in (self.runs[0].study["contrasts"] if len(self.runs) == 1 else [])
            if all(
                name in self.by_condition and len(self.values(name, contrast["measure"]))
                for name in (contrast["condition"], contrast["against"], *contrast["relative_to"])
            )
        ]

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        return contrasts_of(self)


def counted_seeds(run: Run) -> dict[str, range]:
    """By condition, those before the first that is unfinished. Later ones were quick to finish."""
    results = run.results
    in_step = results["seed"] == run.seeds.start + results.groupby("condition").cumcount()
    counts = in_step.groupby(results["condition"]).sum()
    return {name: run.seeds[: counts.get(name, 0)] for name in run.settings}


def _fills(run: Run, condition: str, table: str) -> bool:
    """Whether each of its learners has rows in that table, so that an empty one is damaged."""
    settings = run.settings[condition]
    if table in NAMED:
        return any(key.startswith(f"{table}.") for key in settings)
    return table == "curves" or (table == "errors" and settings["task.kind"] == "neurogym")


def _in_turn(stream: dict[str, Any]) -> bool:
    if "task.stage_by" in stream:
        return bool(stream["task.order"] != "interleaved")
    blocks = len(stream["task.sequence"] or stream["task.operators"]) * stream["task.repeats"]
    return bool(stream["task.order"] != "interleaved" and blocks > 1)
