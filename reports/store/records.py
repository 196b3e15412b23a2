"""Reads the files that say what a run folder holds: its manifest and its study."""

import json
import tomllib
from pathlib import Path
from typing import Any

from slotlab.reports.store.columns import schema
from slotlab.reports.store.errors import RESTORE, FolderError, readable
from slotlab.reports.store.release import release_numbers
from slotlab.training.tables import TABLES
from slotlab.training.tables.schema import Column, TableSpec

FORMAT_VERSION = 2
# The tables of releases whose manifests do not name them.
TABLES_OF_0_1 = (
    *("results", "curves", "events", "errors", "slots"),
    *("gates", "course", "scores", "visits", "answers"),
)
TABLES_OF_0_2 = (*TABLES_OF_0_1, "suites", "heads", "audit", "relearning")
STUDY_KEYS = ("name", "question", "seeds", "first_seed", "assumptions", "contrasts", "conditions")


def load_manifest(folder: Path) -> dict[str, Any]:
    path = folder / "manifest.json"
    try:
        manifest = json.loads(path.read_bytes())
        if (version := manifest["format_version"]) not in range(1, FORMAT_VERSION + 1):
            raise FolderError(
                f"{folder} has format version {version}, which needs a newer slotlab."
            )
        texts = manifest["created"], manifest["versions"]["slotlab"]
        texts += manifest["hardware"]["system"], manifest["hardware"]["processor"]  # type: ignore[assignment]
        if not all(isinstance(text, str) for text in texts):
            raise TypeError("a value is not a string")
    except FolderError:
        raise
    except OSError as error:
        raise FolderError(f"{folder} is not a run folder: {error.strerror}: {path}") from None
    except (ValueError, KeyError, TypeError) as error:
        raise FolderError(f"{path} is damaged: {error!r:.200}.") from None
    return dict(manifest)


def load_study(folder: Path, name: str, manifest: dict[str, Any]) -> dict[str, Any]:
    """Read `study.toml`, or `chosen.toml`, which has no conditions until the search is over."""
    path = folder / f"{name}.toml"
    is_due = name in manifest or ("study" not in manifest and (folder / "learners").exists())
    if name == "chosen" and not (path.exists() or is_due):
        return {"conditions": {}}
    with readable(path, ValueError):
        text = path.read_text(encoding="utf-8")
        document, whole = tomllib.loads(text), str(manifest.get(name, ""))
    is_cut_short = whole.startswith(text) and whole.rstrip() != text.rstrip() and bool(whole)
    if is_cut_short or not all(key in document for key in STUDY_KEYS) or not document["conditions"]:
        raise FolderError(f"{path} is incomplete. {RESTORE}")
    return document


def table_specs(folder: Path, manifest: dict[str, Any]) -> dict[str, TableSpec]:
    """The built-in tables, and those that the manifest declares under `table_specs`."""
    specs = dict(TABLES)
    try:
        for entry in manifest.get("table_specs", []):
            columns = tuple(Column(**column) for column in entry["columns"])
            schema(spec := TableSpec(**entry | {"columns": columns}))  # refuses an unknown type
            specs.setdefault(spec.name, spec)
    except (ValueError, KeyError, TypeError) as error:
        raise FolderError(f"{folder / 'manifest.json'} is damaged: {error!r:.200}.") from None
    return specs


def table_names(manifest: dict[str, Any]) -> tuple[str, ...]:
    """The tables that the folder must have, even if they are empty."""
    is_first = release_numbers(manifest["versions"]["slotlab"]) < (0, 2)
    return tuple(manifest.get("table_names", TABLES_OF_0_1 if is_first else TABLES_OF_0_2))
