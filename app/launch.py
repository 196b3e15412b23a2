"""What comes before the slow imports: checking the study, and setting Ray going."""

import contextlib
import math
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from slotlab.studies.cluster import check_address, cores
from slotlab.studies.code.session import refuse_changes_in_memory
from slotlab.studies.config.reading import read_study
from slotlab.studies.config.study import Study
from slotlab.studies.config.tables.table_files import home_of
from slotlab.studies.errors import StudyError
from slotlab.studies.execution.tune import OnTune, Request
from slotlab.studies.memory import require_address_space

SMALLEST_BLOCK = 16


def checked_study(
    study: str | Path | dict[str, Any],
    seeds: int | None,
    changes: Mapping[str, Any] | None,
    *,
    local: bool,
    address: str | None,
    live: Collection[Path] = (),
) -> Study:
    """`live` are the files that stand for classes and functions of this Python session."""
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
def pool_for(study: Study, *, local: bool, address: str | None) -> Iterator[OnTune | None]:
    """Ray starts, and its workers import torch, while this process is tracing the models."""
    if local:
        yield None
        return
    resources, warm = study.resources, 0
    if not address:
        gpus = torch.cuda.device_count() if resources.device != "cpu" else 0
        resources.check(slots := resources.slots([{"CPU": cores(), "GPU": gpus}]), "no node here")
        blocks = len(study.conditions) * math.ceil(len(study.seeds) / SMALLEST_BLOCK)
        warm = slots["cpu"] if study.search else min(slots["cpu"], blocks)
    homes = {name: home_of(name) for name in study.tables}
    tables = {k: (str(home), home.read_bytes() if address else b"") for k, home in homes.items()}
    request = Request(resources, address, warm, str(Path.cwd()), tables)
    with contextlib.closing(OnTune(request)) as pool:
        yield pool
