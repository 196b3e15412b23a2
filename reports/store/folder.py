"""Reads a run folder. `docs/run-folder.md` describes the format."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from slotlab.reports.store.arrays import block_files, read_arrays
from slotlab.reports.store.columns import NULLABLE, schema
from slotlab.reports.store.errors import RESTORE, FolderError
from slotlab.reports.store.names import folder_names, shown_path, spelt_ranges, user_path
from slotlab.reports.store.records import FORMAT_VERSION, load_manifest, load_study, table_names
from slotlab.reports.store.release import release_numbers
from slotlab.reports.store.stored_tables import StoredTables, read_parquet
from slotlab.reports.store.study_keys import SECTIONS

__all__ = ["FORMAT_VERSION", "MOST_CURVES", "Run", "Settings", "tables_of", "varied"]

MOST_CURVES = 8192  # seeds of a condition, in a figure

Settings = dict[str, dict[str, Any]]  # by condition, then by a key such as "model.slots"


class Run:
    """A run folder. Its tables are data frames, each read when it is first used."""

    def __init__(self, path: str | Path) -> None:
        self.path = user_path(path).absolute()
        self.manifest = load_manifest(self.path)
        self.release = release_numbers(self.manifest["versions"]["slotlab"])  # that began it
        self.table_names = table_names(self.manifest)
        self.study = load_study(self.path, "study", self.manifest)
        try:
            self.seeds = range(first := self.study["first_seed"], first + self.study["seeds"])
            self.tables = tables_of(self.study)
            if "search" in self.study:
                self.tables |= tables_of(load_study(self.path, "chosen", self.manifest))
            self.settings: Settings = {
                name: {
                    f"{k}.{key}": value for k, own in tables.items() for key, value in own.items()
                }
                for name, tables in self.tables.items()
            }
            self.folders = folder_names(self.settings)
            # Among the settings, stages go by their names.
            self.stages: dict[str, list[dict[str, Any]]] = {}
            for name, own in self.settings.items():
                self.stages[name] = stages = own.get("curriculum.stages", [])
                if stages:
                    own["curriculum.stages"] = ", ".join(stage["name"] for stage in stages)
        except FolderError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise FolderError(f"{self.path / 'study.toml'} is damaged: {error!r}.") from None

    @property
    def shown(self) -> str:
        return shown_path(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @cached_property
    def results(self) -> pd.DataFrame:
        """A row for each condition and seed."""
        return self.read("results")

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each condition, seed and logged epoch."""
        return self.read("curves")

    @cached_property
    def events(self) -> pd.DataFrame:
        """A row for each time a learner began a stage, grew, was solved, and so on."""
        return self.read("events")

    @cached_property
    def errors(self) -> pd.DataFrame:
        """A row for each condition, seed and trial type of the final test."""
        return self.read("errors")

    @cached_property
    def slots(self) -> pd.DataFrame:
        """A row for each slot of each analysed learner."""
        return self.read("slots")

    @cached_property
    def gates(self) -> pd.DataFrame:
        """A row for each of those slots, gate and symbol."""
        return self.read("gates")

    @cached_property
    def course(self) -> pd.DataFrame:
        """A row for each analysed learner, look during learning, and measure."""
        return self.read("course")

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each learner's score on each task, at birth and after each stage."""
        return self.read("scores")

    @cached_property
    def visits(self) -> pd.DataFrame:
        """A row for each stage that a learner was in, with the time that it took to learn."""
        return self.read("visits")

    @cached_property
    def answers(self) -> pd.DataFrame:
        """A row for each learner and case of a truth table, at the end."""
        return self.read("answers")

    @cached_property
    def suites(self) -> pd.DataFrame:
        """A row for each learner, moment and stream of a test suite."""
        return self.read("suites")

    @cached_property
    def audit(self) -> pd.DataFrame:
        """A row for each learner and stage or buffer, if something was withheld."""
        return self.read("audit")

    @cached_property
    def relearning(self) -> pd.DataFrame:
        """A row for each learner and relearning test, and one for the fresh net beside it."""
        return self.read("relearning")

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """A row for each learner and domain. Empty until the run has been verified."""
        return self.read("verdicts")

    @cached_property
    def heads(self) -> pd.DataFrame:
        """A row for each learner and head, if a task of rows has several."""
        return self.read("heads")

    @cached_property
    def slices(self) -> pd.DataFrame:
        """The loss along a line, for the median learner of each condition that learnt rows."""
        return self._optional("slices")

    @cached_property
    def sharing(self) -> pd.DataFrame:
        """A row for each pair of heads, if there are three or more."""
        return self._optional("sharing")

    @cached_property
    def search(self) -> pd.DataFrame:
        """A row for each trial of a search, and each time that it was judged."""
        if "chosen" in self.manifest and not (path := self.path / "search.parquet").exists():
            raise FolderError(f"{path} is missing. {RESTORE}")
        return self._optional("search")

    @cached_property
    def references(self) -> pd.DataFrame:
        """A lookup table, an n-gram learner and the majority response, on the test suites."""
        return self._optional("references")

    @cached_property
    def traces(self) -> pd.DataFrame:
        """One learner of each condition, step by step. Empty until the run is complete."""
        return self._optional("traces")

    @cached_property
    def surfaces(self) -> pd.DataFrame:
        """The same learners' decision surfaces, if they have two inputs and no memory."""
        return self._optional("surfaces")

    def _optional(self, name: str) -> pd.DataFrame:
        path = self.path / f"{name}.parquet"
        return (
            read_parquet(path).to_pandas()
            if path.exists()
            else pd.DataFrame(columns=["condition", "seed"])
        )

    def learners(
        self, condition: str, seed: int | range | None = None, units: int | None = None
    ) -> dict[str, NDArray[Any]]:
        """The whole state of a condition's learners, as `[learner, ...]` arrays.

        Nets that grew to different sizes cannot share arrays: then pick a `seed`, or the `units`.
        """
        condition = self.condition(condition)
        blocks, sizes = [], set()
        wanted = (
            seed
            if isinstance(seed, range)
            else self.seeds
            if seed is None
            else range(seed, seed + 1)
        )
        finished = self.results.loc[self.results["condition"] == condition, "seed"].to_numpy()
        lost = finished[np.isin(finished, wanted)]
        for file in block_files(self.folder_of("learners", condition)):
            if file.first < wanted.stop and wanted.start <= file.last:
                block = read_arrays(file.path)
                lost = np.setdiff1d(lost, block["seed"])
                if units in (None, file.units) and np.isin(block["seed"], wanted).any():
                    blocks.append(block)
                    sizes.add(file.units)
        self._refuse_lost(condition, lost)
        if not blocks:
            own = self.results[self.results["condition"] == condition]
            what = "seed" if seed is not None and not own["seed"].isin(wanted).any() else "units"
            raise FolderError(
                f"{condition!r} has no learner with {what} {seed if what == 'seed' else units}. "
                f"There are: {spelt_ranges(own[what].unique()) or 'none yet'}."
            )
        if len(sizes) > 1:
            raise FolderError(
                f"the learners of {condition!r} differ in size. Give a seed, or units: "
                f"{', '.join(map(str, sorted(sizes)))}."
            )
        seeds, rows = np.unique(np.concatenate([b["seed"] for b in blocks]), return_index=True)
        rows = rows[np.isin(seeds, wanted)]
        return {key: np.concatenate([block[key] for block in blocks])[rows] for key in blocks[0]}

    def condition(self, name: str) -> str:
        """The folder's own spelling of a name, which may differ in its case and its spaces."""
        alike = [own for own in self.settings if _folded(own) == _folded(name)]
        if name not in self.settings and len(alike) != 1:
            known = "; " if any("," in own for own in self.settings) else ", "
            raise FolderError(f"no condition {name!r}. There are: {known.join(self.settings)}.")
        return name if name in self.settings else alike[0]

    def blocks(self, condition: str) -> Iterator[dict[str, NDArray[Any]]]:
        """Each of a condition's finished learners once, a file at a time."""
        left = self.results.loc[self.results["condition"] == condition, "seed"].to_numpy()
        for file in block_files(self.folder_of("learners", condition)):
            block = read_arrays(file.path)
            if (wanted := np.isin(block["seed"], left)).any():
                left = np.setdiff1d(left, block["seed"])
                yield {key: array[wanted] for key, array in block.items()}
        self._refuse_lost(condition, left)

    def _refuse_lost(self, condition: str, seeds: NDArray[Any]) -> None:
        if len(seeds):
            raise FolderError(
                f"the safetensors file of {condition!r}, seeds {spelt_ranges(seeds)}, is missing "
                f"from {self.folder_of('learners', condition)}. {RESTORE}"
            )

    def in_order(self, table: pd.DataFrame) -> pd.DataFrame:
        """In the study's order of conditions, and then of seeds."""
        place = table["condition"].map({name: k for k, name in enumerate(self.settings)})
        table = table.iloc[np.lexsort((table["seed"], place))].reset_index(drop=True)
        return table.astype({key: "Int64" for key in NULLABLE if key in table})

    def folder_of(self, kind: str, condition: str) -> Path:
        return self.path / kind / self.folders[condition]

    def first_curves(self, condition: str) -> pd.DataFrame:
        """Enough for a median and quartiles, however many seeds there are."""
        return self.read("curves", condition, self.seeds[:MOST_CURVES])

    def read(
        self, name: str, condition: str | None = None, seeds: range | None = None
    ) -> pd.DataFrame:
        """A table as it is on disk now, or a part of one."""
        shelf = StoredTables(self.path, self.table_names)
        pieces = [schema(name).empty_table(), *shelf.read(name, condition, seeds)]
        table = self.in_order(pa.concat_tables(pieces, promote_options="permissive").to_pandas())
        if name == "results":
            table["device"] = table["device"].fillna("cpu")  # format 1 had no other
            table = table.drop(
                columns=[key for key in table.columns if "." in key and "/" not in key]
            )
            for key, values in varied(self.settings).items():
                table[key] = table["condition"].map(values)
        return table


def tables_of(document: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """From a resolved study, each condition's whole tables."""
    return {
        name: {key: document.get(key, {}) | own.get(key, {}) for key in SECTIONS}
        for name, own in document["conditions"].items()
    }


def varied(settings: Mapping[str, Mapping[str, Any]]) -> Settings:
    """By key and then by condition, the settings that differ. Each key's values share a type."""
    found = {}
    for key in dict.fromkeys(key for own in settings.values() for key in own):
        values = {name: own[key] for name, own in settings.items() if key in own}
        if len(values) < len(settings) or len(set(map(repr, values.values()))) > 1:
            kinds = set(map(type, values.values()))
            uniform = kinds <= {int, float} or kinds == {bool}
            found[key] = values if uniform else {name: str(value) for name, value in values.items()}
    return found


def _folded(name: str) -> str:
    return "".join(str(name).lower().split())
