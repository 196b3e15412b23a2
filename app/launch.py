"""Checks a study and starts Ray, before the slow imports that training and reports need."""

import contextlib
import math
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from slotlab.studies.cluster import ClusterRequest, check_address, cores
from slotlab.studies.code.session import refuse_changes_in_memory
from slotlab.studies.config.reading import read_study
from slotlab.studies.config.study import Study
from slotlab.studies.config.tables.table_files import table_path
from slotlab.studies.errors import StudyError
from slotlab.studies.execution.tune import TunePool
from slotlab.studies.memory import require_address_space

SEEDS_PER_WORKER = 16  # the fewest that justify starting a worker ahead of its first job


def checked_study(
    study: str | Path | dict[str, Any],
    seeds: int | None,
    changes: Mapping[str, Any] | None,
    *,
    local: bool,
    address: str | None,
    live: Collection[Path] = (),
) -> Study:
    """Read and check a study. `live` lists the files that `as_files` gave for session objects."""
    require_address_space(has_torch=True)
    if address is not None:
        if local:
            raise StudyError("--local runs without Ray, so it cannot be used with --address.")
        check_address(address)
    checked = read_study(study, {**(changes or {}), **({} if seeds is None else {"seeds": seeds})})
    checked.freeze()
    for code in checked.places:
        refuse_changes_in_memory(code, is_live=code.path in live)
    return checked


@contextlib.contextmanager
def pool_for(study: Study, *, local: bool, address: str | None) -> Iterator[TunePool | None]:
    """A Ray Tune pool, or None if `local`. Ray starts while this process traces the models."""
    if local:
        yield None
        return
    resources, prestarted = study.resources, 0
    if not address:
        gpus = torch.cuda.device_count() if resources.device != "cpu" else 0
        resources.check(slots := resources.slots([{"CPU": cores(), "GPU": gpus}]), "no node here")
        blocks = len(study.conditions) * math.ceil(len(study.seeds) / SEEDS_PER_WORKER)
        prestarted = slots["cpu"] if study.search else min(slots["cpu"], blocks)
    paths = {name: table_path(name) for name in study.tables}
    tables = {k: (str(path), path.read_bytes() if address else b"") for k, path in paths.items()}
    request = ClusterRequest(resources, address, prestarted, str(Path.cwd()), tables)
    with contextlib.closing(TunePool(request)) as pool:
        yield pool
