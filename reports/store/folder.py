"""Reads a run folder. `docs/run-folder.md` describes the format."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from slotlab.reports.store.arrays import block_files, read_arrays
from slotlab.reports.store.columns import schema
from slotlab.reports.store.errors import RESTORE, FolderError
from slotlab.reports.store.names import folder_names, shown_path, spelt_ranges, user_path
from slotlab.reports.store.records import load_manifest, load_study, table_names, table_specs
from slotlab.reports.store.release import release_numbers
from slotlab.reports.store.stored_tables import StoredTables, read_parquet
from slotlab.reports.store.study_keys import SECTIONS

MOST_CURVES = 8192  # seeds of a condition, in a figure

Settings = dict[str, dict[str, Any]]  # by condition, then by a key such as "model.slots"


class Run:
    """A run folder. Each table is an attribute: a data frame, read when it is first used.

    `specs` declares the tables and their columns, as `docs/glossary.md` lists them.

    >>> run.results.groupby("condition")["epochs_to_solved"].median()
    >>> run.settings["gru"]["model.hidden"]
    7
    """

    def __init__(self, path: str | Path) -> None:
        self.path = user_path(path).absolute()
        self.manifest = load_manifest(self.path)
        self.release = release_numbers(self.manifest["versions"]["slotlab"])  # that began it
        self.table_names = table_names(self.manifest)
        self.specs = table_specs(self.path, self.manifest)
        self._frames: dict[str, pd.DataFrame] = {}
        self.study = load_study(self.path, "study", self.manifest)
        try:
            self.seeds = range(first := self.study["first_seed"], first + self.study["seeds"])
            self.tables = tables_of(self.study)
            if "search" in self.study:
                self.tables |= tables_of(load_study(self.path, "chosen", self.manifest))
            self.settings: Settings = {name: _flat(tables) for name, tables in self.tables.items()}
            self.folders = folder_names(self.settings)
            # `settings` holds only the stages' names, and `stages` their tables.
            self.stages: dict[str, list[dict[str, Any]]] = {}
            for name, settings in self.settings.items():
                self.stages[name] = stages = settings.get("curriculum.stages", [])
                if stages:
                    settings["curriculum.stages"] = ", ".join(stage["name"] for stage in stages)
        except FolderError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise FolderError(f"{self.path / 'study.toml'} is damaged: {error!r}.") from None

    @property
    def shown(self) -> str:
        return shown_path(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in vars(self).get("specs", ()):
            raise AttributeError(f"a run has no table or attribute {name!r}")
        return self.table(name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.specs]

    def table(self, name: str) -> pd.DataFrame:
        """A whole table, read once and then kept. `run.table("curves")` is `run.curves`."""
        if name not in self._frames:
            self._frames[name] = self.read(name)
        return self._frames[name]

    def learners(
        self, condition: str, seed: int | range | None = None, units: int | None = None
    ) -> dict[str, NDArray[Any]]:
        """The saved state of a condition's learners, as `[learner, ...]` arrays in order of seed.

        Nets that grew to different sizes cannot share arrays: then pick a `seed`, or the `units`.

        >>> run.learners("gru", range(8))["weights/readout.weight"].shape
        (8, 2, 7)
        """
        condition = self.condition(condition)
        blocks, sizes = [], set()
        if isinstance(seed, range):
            wanted = seed
        else:
            wanted = self.seeds if seed is None else range(seed, seed + 1)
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
            results = self.results[self.results["condition"] == condition]
            what = (
                "seed" if seed is not None and not results["seed"].isin(wanted).any() else "units"
            )
            raise FolderError(
                f"{condition!r} has no learner with {what} {seed if what == 'seed' else units}. "
                f"There are: {spelt_ranges(results[what].unique()) or 'none yet'}."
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
        """The folder's spelling of a condition's name: `run.condition("GRU")` gives `"gru"`."""
        alike = [known for known in self.settings if _folded(known) == _folded(name)]
        if name not in self.settings and len(alike) != 1:
            separator = "; " if any("," in other for other in self.settings) else ", "
            raise FolderError(f"no condition {name!r}. There are: {separator.join(self.settings)}.")
        return name if name in self.settings else alike[0]

    def blocks(self, condition: str) -> Iterator[dict[str, NDArray[Any]]]:
        """Yield a condition's finished learners, as `[learner, ...]` arrays, one file at a time."""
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

    def in_order(self, table: pd.DataFrame, name: str) -> pd.DataFrame:
        """Sort the table `name` by condition and seed, and give its nullable columns `Int64`."""
        place = table["condition"].map({name: k for k, name in enumerate(self.settings)})
        table = table.iloc[np.lexsort((table["seed"], place))].reset_index(drop=True)
        nullable = [
            column.name
            for column in self.specs[name].columns
            if column.dtype == "int64" and (column.nullable or column.kind == "censored time")
        ]
        return table.astype({key: "Int64" for key in nullable if key in table})

    def folder_of(self, kind: str, condition: str) -> Path:
        return self.path / kind / self.folders[condition]

    def first_curves(self, condition: str) -> pd.DataFrame:
        """The curves of a condition's first `MOST_CURVES` seeds, enough for their quartiles."""
        return self.read("curves", condition, self.seeds[:MOST_CURVES])

    def read(
        self, name: str, condition: str | None = None, seeds: range | None = None
    ) -> pd.DataFrame:
        """Read a table from disk now, for all learners or for some.

        >>> run.read("curves", "gru", range(8))  # a row for each of 8 seeds and logged epoch
        """
        if name not in self.specs:
            raise FolderError(f"no table {name!r}. There are: {', '.join(self.specs)}.")
        if (spec := self.specs[name]).source not in ("training", "verifier"):
            return self._read_file(name, condition, seeds)
        stored = StoredTables(self.path, self.table_names).read(name, condition, seeds)
        joined = pa.concat_tables(
            [schema(spec).empty_table(), *stored], promote_options="permissive"
        )
        table = self.in_order(joined.to_pandas(), name)
        if name == "results":
            table["device"] = table["device"].fillna("cpu")  # format 1 had no other
            table = table.drop(
                columns=[key for key in table.columns if "." in key and "/" not in key]
            )
            for key, values in varied(self.settings).items():
                table[key] = table["condition"].map(values)
        return table

    def _read_file(self, name: str, condition: str | None, seeds: range | None) -> pd.DataFrame:
        """Read a table that is written in one piece, and only if the study calls for it."""
        if not (path := self.path / f"{name}.parquet").exists():
            if name == "search" and "chosen" in self.manifest:
                raise FolderError(f"{path} is missing. {RESTORE}")
            return pd.DataFrame(columns=["condition", "seed"])
        table: pd.DataFrame = read_parquet(path).to_pandas()
        if condition is not None:
            table = table[table["condition"] == condition]
        return table[table["seed"].isin(seeds)] if seeds and "seed" in table else table


def tables_of(document: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each condition's tables of settings, from a resolved study."""
    return {
        name: {key: document.get(key, {}) | changes.get(key, {}) for key in SECTIONS}
        for name, changes in document["conditions"].items()
    }


def varied(settings: Mapping[str, Mapping[str, Any]]) -> Settings:
    """The settings that differ, by key and then by condition. A key's values share a type."""
    found = {}
    for key in dict.fromkeys(key for flat in settings.values() for key in flat):
        values = {name: flat[key] for name, flat in settings.items() if key in flat}
        if len(values) < len(settings) or len(set(map(repr, values.values()))) > 1:
            kinds = set(map(type, values.values()))
            uniform = kinds <= {int, float} or kinds == {bool}
            found[key] = values if uniform else {name: str(value) for name, value in values.items()}
    return found


def _flat(tables: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {
        f"{name}.{key}": value for name, table in tables.items() for key, value in table.items()
    }


def _folded(name: str) -> str:
    return "".join(str(name).lower().split())
