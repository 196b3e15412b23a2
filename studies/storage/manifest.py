"""Writes `manifest.json`, the record of what a run folder's learners were trained with."""

import datetime
import json
import platform
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from slotlab.engine.lanes.native import Processor
from slotlab.reports.store.atomic import atomic_write
from slotlab.reports.store.records import FORMAT_VERSION
from slotlab.studies.cluster import cores
from slotlab.studies.config.provenance import RECORDED, versions_of
from slotlab.studies.config.study import Study
from slotlab.studies.digests import digest
from slotlab.studies.errors import IncompleteRun
from slotlab.studies.work import block_tables
from slotlab.training.tables import TABLES

MANIFEST = "manifest.json"
Manifest = dict[str, Any]


def read_manifest(folder: Path) -> Manifest:
    """The folder's manifest, or `{}` if it has none that slotlab wrote."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        return dict(manifest) if manifest["fingerprint"] and manifest["versions"]["slotlab"] else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def update_manifest(folder: Path, changes: Mapping[str, Any]) -> None:
    before = read_manifest(folder)
    if (after := before | dict(changes)) != before:
        atomic_write(folder / MANIFEST, json.dumps(after, indent=2))


def record_study(folder: Path, study: Study) -> None:
    """Begin the manifest, or bring it up to date for a study that extends the folder."""
    before, files, provenance = read_manifest(folder), study.files(), study.provenance
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    versions = versions_of(RECORDED) | provenance.versions
    changes: Manifest = {
        "format_version": FORMAT_VERSION,
        "fingerprint": study.fingerprint,
        "created": before.get("created", now),
        "versions": versions | before.get("versions", {}),
        "hardware": before.get("hardware") or _hardware(),
        "tables": study.tables,
        "table_names": sorted(block_tables()),
        "study": files.pop("study.toml").decode(),
        "files": {name: digest(content) for name, content in files.items()},
        "reads": provenance.reads,
        "tasks": provenance.tasks,
        "models": provenance.models,
    }
    if added := [asdict(spec) for name, spec in block_tables().items() if name not in TABLES]:
        changes["table_specs"] = added  # a reader has no other way to know an observer's tables
    later = before.get("later_versions", [])
    upgraded = {name: new for name, new in versions.items() if new != changes["versions"][name]}
    if upgraded and upgraded not in [entry["versions"] for entry in later]:
        changes["later_versions"] = [*later, {"since": now, "versions": upgraded}]
    update_manifest(folder, changes)


def record_late_reads(folder: Path, reads: Mapping[str, str]) -> None:
    """Record the digests of files that user code first read in training. Raise if one changed."""
    known = read_manifest(folder).get("late_reads", {})
    for path, mark in reads.items():
        if known.get(path, mark) != mark:
            raise IncompleteRun(f"{path} has changed since the run began.")
    update_manifest(folder, {"late_reads": known | dict(reads)})


def _hardware() -> dict[str, Any]:
    processor = Processor.host()
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processor.cpu,
        "cores": cores(),
        "lanes": processor.lanes,
    }
