"""What decides a study's results beside its own files: libraries, and what its code reads."""

import contextlib
import importlib.metadata
import json
import math
import platform
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import torch

from slotlab.reports.store.release import RELEASE
from slotlab.studies.code.caches import study_cache
from slotlab.studies.code.libraries import library_version, refuse_if_replaced, slotlab_source
from slotlab.studies.code.plugins import plugin
from slotlab.studies.code.snapshot import Snapshot
from slotlab.studies.code.trust import importing_environments
from slotlab.studies.config.condition import Condition
from slotlab.studies.config.tables.task import build_task
from slotlab.studies.digests import digest
from slotlab.tasks.task import SequenceTask, required
from slotlab.training.model.learner import initial_state, private_randomness

ALWAYS = ("python", "slotlab", "slotlab-source", "torch", "llvmlite", "numba", "numpy")
FOR_TABLES = ("pandas", "pyarrow", "scipy")
RECORDED = (*ALWAYS, "ray", *FOR_TABLES)  # in every manifest, whether or not they bear on training


@dataclass(frozen=True)
class Provenance:
    versions: dict[str, str]  # of the libraries that bear on training
    reads: dict[str, str]  # by path, the digests of the data files that are not copied
    tasks: dict[str, str]  # by condition, a digest of the steps that a task's Python code gave
    models: dict[str, list[float]]  # by `model_name`, sums of a newborn net's weights and outputs

    @staticmethod
    def of(
        conditions: list[Condition], snapshots: Collection[Snapshot], *, searches: bool
    ) -> "Provenance":
        names, tables = list(ALWAYS), [condition.tables for condition in conditions]
        if any("path" in condition.task for condition in conditions):
            names += [*FOR_TABLES, "python_calamine"]
        if searches:
            names += ["optuna"]
        if '"kind": "neurogym"' in json.dumps(tables, default=str):
            names += ["neurogym", "gymnasium"]
        imported = {name for snapshot in snapshots for name in snapshot.libraries}
        imported |= {env.partition(":")[0] for env in importing_environments(tables)}
        names += sorted({name.partition(".")[0] for name in imported})
        reads = {
            str(path): mark
            for snapshot in snapshots
            for path, mark in sorted(snapshot.data.uncopied.items())
        }
        tasks = {each.name: mark for each in conditions if (mark := task_digest(each))}
        models = {}
        for name, each in {model_name(each): each for each in conditions}.items():
            # A model that takes chance from elsewhere differs every time, and cannot be compared.
            if (sums := model_sums(each)) and sums == model_sums(each):
                models[name] = sums
        return Provenance(versions_of(names), reads, tasks, models)


def versions_of(names: Iterable[str]) -> dict[str, str]:
    """Each library's version, by its import name. A library that is absent is left out."""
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


def model_name(condition: Condition) -> str:
    """The condition's name and a digest of its model, since a search's trials share a name."""
    settings = {key: value for key, value in condition.model.items() if key != "kind"}
    code = condition.code.get("model.kind")
    kind = code and (digest(code.source), code.name)
    return f"{condition.name} {digest(repr((kind, settings, condition.remedy)).encode())[:12]}"


def model_sums(condition: Condition) -> list[float]:
    """Sums of a user's newborn net's weights and outputs, to catch changes that no file shows."""
    if "model.kind" not in condition.code:
        return []
    with condition.user_errors("model"), private_randomness(), torch.no_grad():
        module = (trainer := condition.trainer()).learner.born(condition.first_seed)
        tensors = [*module.parameters(), *module.buffers()]
        sums = [sum(each.double().abs().sum().item() for each in tensors)]
        if not trainer.has_columns:
            state, x = initial_state(module), torch.linspace(0, 1, len(trainer.task.inputs))
            with contextlib.suppress(Exception):  # it need not take inputs that no task gives
                for _ in range(2):
                    state, outputs = module(state, x.clone())
                sums.append(outputs.double().abs().sum().item())
    return [total for total in sums if math.isfinite(total)]


def other_sums(first: list[float], second: list[float]) -> bool:
    """Whether two `model_sums` differ by more than rounding, which depends on the processor."""
    return len(first) != len(second) or not np.allclose(first, second, rtol=1e-4, atol=1e-5)


def task_digest(condition: Condition) -> str | None:
    """A digest of the steps that a task's Python code gives, or None if it has no such code.

    It catches changes that no file shows, such as an environment variable or the order of a set.
    """
    code = plugin(kind := condition.task["kind"])
    if kind == "neurogym" or (code and code.name):
        return _digest_of(required(SequenceTask, build_task(condition.task)))
    return None


@study_cache(maxsize=4)
def _digest_of(task: SequenceTask) -> str:
    """Real numbers count by a rounded sum, since their last bits depend on the processor."""
    arrays, squares = task.fingerprint()
    sums = np.abs(task.features).sum(dtype=np.float64), squares
    parts = [task.symbols, task.responses, *(f"{total:.4g}" for total in sums)]
    return digest(repr([*parts, *(digest(array.tobytes()) for array in arrays)]).encode())[:12]
