"""What decides a study's results beside its own files: libraries, and what its code reads."""

import importlib.metadata
import json
import platform
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from slotlab.reports.release import RELEASE
from slotlab.studies.caches import study_cache
from slotlab.studies.condition import Condition
from slotlab.studies.digests import digest
from slotlab.studies.libraries import library_version, refuse_if_replaced, slotlab_source
from slotlab.studies.plugins import plugin
from slotlab.studies.study import Study
from slotlab.studies.task_table import build_task
from slotlab.studies.trust import importing_environments

ALWAYS = ("python", "slotlab", "slotlab-source", "torch", "llvmlite", "numba", "numpy")
FOR_TABLES = ("pandas", "pyarrow", "scipy")
RECORDED = (*ALWAYS, "ray", *FOR_TABLES)  # in every manifest, whether or not they bear on training


@dataclass(frozen=True)
class Provenance:
    versions: dict[str, str]  # of the libraries that bear on training
    reads: dict[str, str]  # by path, the digests of the data files that are not copied
    tasks: dict[str, str]  # by condition, a digest of the steps that a task's Python code gave

    @staticmethod
    def of(study: Study) -> "Provenance":
        names, tables = list(ALWAYS), [condition.tables for condition in study.conditions]
        if any("path" in condition.task for condition in study.conditions):
            names += [*FOR_TABLES, "python_calamine"]
        if study.search:
            names += ["optuna"]
        if '"kind": "neurogym"' in json.dumps(tables, default=str):
            names += ["neurogym", "gymnasium"]
        imported = {name for snapshot in study.homes for name in snapshot.libraries}
        imported |= {env.partition(":")[0] for env in importing_environments(tables)}
        names += sorted({name.partition(".")[0] for name in imported})
        reads = {
            str(path): mark
            for snapshot in study.homes
            for path, mark in sorted(snapshot.data.uncopied.items())
        }
        tasks = {each.name: mark for each in study.conditions if (mark := task_digest(each))}
        return Provenance(versions_of(names), reads, tasks)


def versions_of(names: Iterable[str]) -> dict[str, str]:
    """By the names under which they are imported. Those that are absent are left out."""
    ours = {"python": platform.python_version(), "slotlab": RELEASE}
    ours["slotlab-source"] = slotlab_source()
    found = {}
    for name in dict.fromkeys(names):
        if name in ours:
            found[name] = ours[name]
        elif name in RECORDED:
            found[name] = importlib.metadata.version(name)
            refuse_if_replaced(name, found[name])
        elif version := library_version(name):
            found[name] = version
    return found


def other_versions(first: Mapping[str, str], second: Mapping[str, str]) -> list[str]:
    """The libraries that both have, in versions that could train differently."""

    def significant(name: str, version: str) -> str:
        if name == "torch":  # a cluster may have builds for the CPU and for CUDA
            return version.partition("+")[0]
        return version.rpartition(".")[0] if name == "python" else version

    return [
        name
        for name in second
        if name in first and significant(name, first[name]) != significant(name, second[name])
    ]


def task_digest(condition: Condition) -> str | None:
    """It catches what no file shows, such as an environment variable or the order of a set."""
    code = plugin(kind := condition.task["kind"])
    if kind == "neurogym" or (code and code.name):
        return _machine_digest(build_task(condition.task))
    return None


@study_cache(maxsize=4)
def _machine_digest(machine: Any) -> str:
    """Real numbers count by a rounded sum, since their last bits depend on the processor."""
    arrays = [machine.response, machine.following]
    if recording := machine.recording:
        arrays += [*recording.playing, *recording.probe, *recording.test]
    sums = (
        np.abs(each).sum(dtype=np.float64) for each in (machine.features, machine.probability**2)
    )
    parts = [machine.symbols, machine.responses, *(f"{total:.4g}" for total in sums)]
    return digest(repr([*parts, *(digest(array.tobytes()) for array in arrays)]).encode())[:12]
