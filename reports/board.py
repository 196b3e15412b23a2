"""Writes TensorBoard's files: one run for each condition, summarised over its seeds.

TensorBoard cannot average runs, and a median changes as seeds come in. So each write is a new
file that holds the whole history, which TensorBoard takes to replace the old.
"""

import io
import struct
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.custom_scalar import metadata as custom_scalar
from tensorboard.plugins.hparams import api_pb2
from tensorboard.plugins.hparams import metadata as hparams_metadata
from tensorboard.plugins.hparams import summary_v2 as hparams
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from slotlab.reports.bands import LOGGED, bands
from slotlab.reports.course import carried
from slotlab.reports.figures.drawing import DrawingError, to_png
from slotlab.reports.figures.figure import MOST_DRAWN
from slotlab.reports.figures.slot_map import slot_map
from slotlab.reports.findings import MILESTONES
from slotlab.reports.measures import column_values
from slotlab.reports.store.atomic import atomic_write
from slotlab.reports.store.folder import Run, varied
from slotlab.training.tables import RESULTS
from slotlab.training.tables.results import STAGE_SCORES

METRICS = (
    *(f"share/{milestone}" for milestone in MILESTONES),
    "result/restricted_mean_epochs",
    "result/test_accuracy",
    "result/diverged",
    *(f"{measure}/median" for measure in ("loss", "accuracy", "units")),
)


SEARCH_METRICS = ("search/score", "search/loss", "search/epochs")


class Board:
    def __init__(self, run: Run) -> None:
        self.run = run
        differing = varied(run.settings)
        shared = next(iter(run.settings.values()))
        self.columns = differing | {
            key: dict.fromkeys(run.settings, value if np.isscalar(value) else str(value))
            for key, value in shared.items()
            if key not in differing
        }
        trials = dict.fromkeys(run.study.get("search", {}).get("ranges", []), "")
        self.searched = {key: run.search.get(key, pd.Series()).dropna() for key in trials}
        staged = any(run.stages.values()) or "task.block" in self.columns
        self.measures = [name for name in LOGGED if staged or name != "stages_passed"]
        suites = [f"suite/{key[7:]}" for key in self.columns if key.startswith("suites.")]
        metrics = [*(f"result/{score.name}" for score in STAGE_SCORES if staged), *suites, *METRICS]
        domains = {key: list(values.values()) for key, values in self.columns.items()}
        for key, tried in self.searched.items():
            # A choice goes by its name in a trial, and so must be text in every row.
            if len(tried) and isinstance(tried.iloc[0], str):
                self.columns[key] = {k: str(v) for k, v in self.columns.get(key, {}).items()}
            domains[key] = [*self.columns.get(key, {}).values(), *tried]
        domains = {key: values for key, values in domains.items() if values}
        self._experiment = _experiment(domains, [*SEARCH_METRICS, *metrics] if trials else metrics)

    def write_all(self) -> None:
        """Write every condition and trial of a finished study."""
        run = self.run
        events, results, course, traces, verdicts = (
            dict(iter(table.groupby("condition")))
            for table in (run.events, run.results, run.course, run.traces, run.verdicts)
        )
        self.write_trials()
        drawn = list(run.settings)[:MOST_DRAWN]
        for condition in results:
            curves = run.first_curves(str(condition))
            learners, cap = results[condition], run.settings[str(condition)]["training.max_epochs"]
            scores = _result_means(learners, cap)
            for domain, rows in verdicts.get(condition, run.verdicts[:0]).groupby("domain"):
                scores[f"not_refuted/{domain}"] = rows["witness"].isna().mean()
            name, last = str(condition), _scalars(scores)
            if name in drawn and name in traces:
                last += _gate_images(run, name, traces[name]["seed"].iloc[0])
            self.write(name, curves, events.get(name, run.events[:0]), None, course.get(name), last)

    def write_trials(self) -> None:
        """A run for each trial of the search, so that HParams shows them all."""
        trials: Any = self.run.search.groupby(["condition", "trial"]) if self.searched else []
        for (condition, number), rows in trials:
            fixed = {k: v for k, v in self._settings(condition).items() if k not in self.searched}
            tried = rows.iloc[-1].reindex(list(self.searched)).dropna().to_dict()
            described = hparams.hparams_pb(fixed | tried, trial_id=f"{condition}, trial {number}")
            records = [Event(summary=self._experiment), Event(summary=described)]
            for epochs, *values in rows[["epochs", "score", "loss", "epochs"]].to_numpy():
                scalars = _scalars(dict(zip(SEARCH_METRICS, values, strict=True)))
                records.append(Event(step=int(epochs), summary=Summary(value=scalars)))
            write_events(self.run.folder_of("tensorboard/search", condition) / str(number), records)

    def write(
        self,
        condition: str,
        curves: pd.DataFrame,
        events: pd.DataFrame,
        reached: "pd.Series[float] | None" = None,
        course: pd.DataFrame | None = None,
        last: Sequence[Any] = (),
    ) -> None:
        """Write one condition. `reached` is as for `bands`, and `last` goes with the last epoch."""
        table = bands(curves, reached)
        if table.empty:
            return
        table = table[self.measures]
        table.columns = pd.Index(map("/".join, table.columns))
        if reached is None:
            reached = pd.Series(np.inf, curves["seed"].unique())
        for milestone in MILESTONES:
            table[f"share/{milestone}"] = _shares(events, milestone, reached, table.index)
        if course is not None:
            for measure, rows in course.groupby("measure", sort=False):
                means = carried(rows, str(measure), table.index.to_numpy()).mean(0)
                tag = measure if str(measure).startswith("task/") else f"course/{measure}"
                table[tag] = np.where(table.index < rows["epoch"].min(), np.nan, means)

        records = [Event(summary=summary) for summary in self._descriptions(condition)]
        points: dict[Any, Any] = table.to_dict("index")
        for epoch, row in points.items():
            values = _scalars({tag: x for tag, x in row.items() if not np.isnan(x)})
            records.append(Event(step=epoch, summary=Summary(value=values)))
        records[-1].summary.value.extend(last)

        write_events(self.run.folder_of("tensorboard", condition), records)

    def _descriptions(self, condition: str) -> Iterator[Any]:
        """A run's settings and layout. Each lists all HParams columns, as any may be read first."""
        yield self._experiment
        yield hparams.hparams_pb(self._settings(condition), trial_id=condition)
        yield _quartile_charts(self.measures)

    def _settings(self, condition: str) -> dict[str, Any]:
        return {k: values[condition] for k, values in self.columns.items() if condition in values}


def _scalars(by_tag: dict[str, float]) -> list[Any]:
    return [Summary.Value(tag=tag, simple_value=value) for tag, value in by_tag.items()]


def _result_means(results: pd.DataFrame, cap: int) -> dict[str, float]:
    """Means over seeds, by tag. One that would have to leave out a diverged learner is omitted."""
    found = {
        "result/restricted_mean_epochs": results["epochs_to_solved"].fillna(cap).mean(),
        "result/test_accuracy": results["test_accuracy"].mean(),
        "result/diverged": float(results["status"].eq("diverged").sum()),
    }
    for key in results.dropna(axis=1, how="all").columns:
        if not (column := RESULTS.column(key)).on_board:
            continue
        tag = key if "/" in key else f"result/{key}"
        if column.kind == "censored time":
            found[tag] = results[key].fillna(cap).mean()
        elif np.isfinite(values := column_values(results, key)).all():
            found[tag] = values.mean()
    return found


def write_events(folder: Path, records: Sequence[Any]) -> None:
    """Write one TensorBoard run, replacing the folder's earlier events."""
    older, content = list(folder.glob("events.out.tfevents.*.slotlab")), io.BytesIO()
    start = Event(step=0, session_log=SessionLog(status=SessionLog.START))
    writer, now = RecordWriter(content), time.time()
    for record in (Event(file_version="brain.Event:2"), start, *records):
        record.wall_time = now
        writer.write(record.SerializeToString())
    atomic_write(
        folder / "next", content.getvalue()
    )  # TensorBoard would read a draft named like events
    (folder / "next").replace(folder / f"events.out.tfevents.{time.time_ns()}.slotlab")
    for path in older:
        path.unlink()


def _experiment(columns: dict[str, list[Any]], metrics: Sequence[str]) -> Any:
    """The HParams table's columns. TensorBoard first shows those that are marked as differing."""
    experiment = api_pb2.Experiment()
    for tag in metrics:
        experiment.metric_infos.add().name.tag = tag
    for key, domain in columns.items():
        values = sorted(set(domain))
        kind = {str: "STRING", bool: "BOOL"}.get(type(values[0]), "FLOAT64")
        info = experiment.hparam_infos.add(
            name=key, type=f"DATA_TYPE_{kind}", differs=len(values) > 1
        )
        info.domain_discrete.extend(values)
    content = hparams_metadata.create_summary_metadata(HParamsPluginData(experiment=experiment))
    tag, tensor = hparams_metadata.EXPERIMENT_TAG, hparams_metadata.NULL_TENSOR
    return Summary(value=[Summary.Value(tag=tag, metadata=content, tensor=tensor)])


def _shares(
    events: pd.DataFrame, milestone: str, reached: "pd.Series[float]", epochs: pd.Index
) -> list[float]:
    def epoch_of(event: str) -> Any:
        when = events.loc[events["event"] == event].set_index("seed")["epoch"]
        return when.reindex(reached.index).to_numpy(float)

    since, lost = epoch_of(milestone), epoch_of("diverged" if milestone == "solved" else "")
    return [((since <= at) & ~(lost <= at))[reached.to_numpy() >= at].mean() for at in epochs]


def _gate_images(run: Run, condition: str, seed: int) -> Iterator[Any]:
    for figure in slot_map(condition, seed, "", run.slots, run.gates):
        try:
            png = to_png(figure.svg, scale=2)
        except DrawingError:  # the report has the same figure, and says why
            return
        width, height = struct.unpack(">II", png[16:24])
        image = Summary.Image(width=width, height=height, encoded_image_string=png)
        yield Summary.Value(tag="gates/median_learner", image=image)


def _quartile_charts(measures: Sequence[str]) -> Any:
    """The layout of the Custom Scalars tab: each median inside its quartiles."""
    category = layout_pb2.Category(title="Median and quartiles over seeds")
    for name in measures:
        category.chart.add(title=name).margin.series.add(
            value=f"{name}/median", lower=f"{name}/lower_quartile", upper=f"{name}/upper_quartile"
        )
    layout = make_tensor_proto(layout_pb2.Layout(category=[category]).SerializeToString())
    tag, metadata = custom_scalar.CONFIG_SUMMARY_TAG, custom_scalar.create_summary_metadata()
    return Summary(value=[Summary.Value(tag=tag, metadata=metadata, tensor=layout)])
