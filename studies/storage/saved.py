"""A run folder's conditions and learners, rebuilt. This runs its code, if that is trusted."""

import copy
import re
from collections.abc import Iterator
from pathlib import Path

from slotlab.engine.rule import Population
from slotlab.reports.store.errors import RESTORE, FolderError
from slotlab.reports.store.folder import Run
from slotlab.studies.code import trust
from slotlab.studies.code.user_code import forget_loaded, references_in, require_trust
from slotlab.studies.config.condition import Condition
from slotlab.studies.config.tables.table_files import with_original_reader
from slotlab.studies.digests import file_digest, stat_signature
from slotlab.training.trainer import Trainer


def saved_condition(run: Run, name: str) -> Condition:
    name = run.condition(name)
    _check_copies(run, name)
    if any(references_in(run.tables[name])):
        state = [(path, stat_signature(path)) for path in trust.code_files(run.path)]
        forget_loaded((run.path, state, _outside_state(run)), _trained_with(run))
    require_trust(run.path, run.tables[name])
    tables = with_original_reader(copy.deepcopy(run.tables[name]), run)
    return Condition.resolve(name, tables, run.path, run.seeds.start)


def _check_copies(run: Run, name: str) -> None:
    """Raise if a condition's code is missing, or its data or task file has another digest."""
    if any(references_in(run.tables[name])):
        for file in run.manifest.get("files", {}):
            if not (run.path / file).is_file():
                raise FolderError(f"{run.path / file} is missing. {RESTORE}")
    task = run.tables[name]["task"]
    for file in (str(task.get(key, "")) for key in ("kind", "path")):
        marked = re.fullmatch(r"(?:code|data)/[^/:]*-([0-9a-f]{12})[^/:]*", file)
        if marked and not (file_digest(run.path / file) or "").startswith(marked[1]):
            raise FolderError(f"{run.path / file} is missing or has changed. {RESTORE}")


def _outside_state(run: Run) -> list[object]:
    return [stat_signature(Path(path)) for path in run.manifest.get("reads", {})]


def _trained_with(run: Run) -> dict[str, set[str]]:
    digests: dict[str, set[str]] = {}
    for key in ("files", "reads", "late_reads"):
        for path, mark in run.manifest.get(key, {}).items():
            digests.setdefault(Path(path).name, set()).add(mark)
    return digests


def saved_learner(run: Run, condition: Condition, seed: int) -> tuple[Trainer, Population]:
    """A population of one, and the trainer at its size."""
    learner = run.learners(condition.name, seed)
    return condition.trainer().at_size_of(learner), learner


def saved_blocks(run: Run, condition: Condition) -> Iterator[tuple[Trainer, Population]]:
    trainer = condition.trainer()
    for learners in run.blocks(condition.name):
        yield trainer.at_size_of(learners), learners
